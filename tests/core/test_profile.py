"""Telling the model where the time goes."""

import re
import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.harness.lab import TYPED

PYTHON = """\
def hot():
    total = 0
    for number in range(2_000_000):
        total += number
def cold(): ...
cold()
hot()
"""
NODE = """\
function hot() { let t = 0; for (let n = 0; n < 2e8; n++) t += n % 7; return t; }
console.log(hot());
"""


@pytest.mark.parametrize(
    ("program", "name", "source"),
    [("python", "work.py", PYTHON), (shutil.which("node"), "work.js", NODE)],
    ids=["python", "node"],
)
def test_the_hottest_function_comes_first(repo, program, name, source):
    repo.write({name: source})
    table = repo.iloop("measure", "profile", "--", program, name, check=True).stdout
    assert table.splitlines()[1].endswith(f"hot ({name}:1)")


def test_a_program_that_it_cannot_profile_is_an_error(repo):
    done = repo.iloop("measure", "profile", "--", "true")
    assert done.returncode == 1
    assert "a profiler of your own" in done.stdout


def test_it_runs_at_the_baseline_and_after_each_keep(repo, lab, session):
    profile = "echo hot at $(cat src/cost.txt); seq 1000"
    told = session.command("optimize", f"{TYPED} --profile '{profile}'").told
    assert "spends its time:\nhot at 100\n1\n" in told
    assert "\n500\n" not in told
    repo.write({"src/cost.txt": "120\n"})
    assert "hot at 120" not in session.stop().told
    repo.write({"src/cost.txt": "90\n"})
    assert "hot at 90" in session.stop().told


def test_what_the_profiler_writes_is_no_part_of_an_experiment(repo, lab):
    lab.begin("--profile", "echo $$ >src/prof.out; echo top")
    assert lab.costs(90)["files"] == lab.costs(80)["files"] == ["src/cost.txt"]
    assert "passed the gate once more" in repo.iloop("check").stdout


def test_a_profiler_that_fails_stops_nothing(lab):
    assert "Warning: there is no profile" in lab.begin("--profile", "false").stdout
    assert lab.costs(90)["status"] == "keep"


def test_sql_mode_gives_the_query_plan_unasked(repo, session):
    with closing(sqlite3.connect(repo.root / "shop.db")) as database:
        database.execute("CREATE TABLE orders AS SELECT 1 AS customer")
    repo.commit({"query.sql": "SELECT * FROM orders WHERE customer = 1"})
    told = session.command("optimize", "faster --mode sql --db shop.db --query query.sql").told
    assert re.search(r"The query plan:\nSCAN (TABLE )?orders", told)
