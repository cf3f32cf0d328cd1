"""Telling the model where the time goes."""

import re
import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.harness.lab import TYPED

# `hot` goes on until it has taken longer than all that came before it, stalls included.
PYTHON = """\
def hot(until):
    while True:
        for number in range(500_000):
            number += 1
        if time.time() > until:
            return
def cold(): ...
import os, time
cold()
hot(2 * time.time() - os.path.getmtime(__file__))
"""
NODE = """\
function hot(until) {
  let total = 0;
  do for (let n = 0; n < 2e7; n++) total += n % 7;
  while (Date.now() < until);
  return total;
}
const written = require("fs").statSync(__filename).mtimeMs;
process.exitCode = hot(2 * Date.now() - written) ? 0 : 1;
"""


@pytest.mark.parametrize(
    ("program", "name", "source"),
    [("python", "work.py", PYTHON), (shutil.which("node"), "work.js", NODE)],
    ids=["python", "node"],
)
def test_the_hottest_function_comes_first(repo, program, name, source):
    repo.write({name: source})
    table = repo.iloop("measure", "profile", "--", program, name, check=True).stdout
    first = next(line for line in table.splitlines() if "%" in line)
    assert ("hot" in first, f"{name}:1" in first) == (True, True), table


def test_a_program_that_it_cannot_profile_is_an_error(repo, screen):
    done = repo.iloop("measure", "profile", "--", "true")
    assert done.returncode == 1
    assert done.stdout == screen


def test_it_runs_at_the_baseline_and_after_each_keep(repo, lab, session):
    profile = "echo hot at $(cat src/cost.txt); seq 1000"
    told = session.command("optimize", f"{TYPED} --profile '{profile}'").told
    assert "hot at 100\n1\n" in told
    assert "\n500\n" not in told
    repo.write({"src/cost.txt": "120\n"})
    assert "hot at 120" not in session.stop().told
    repo.write({"src/cost.txt": "90\n"})
    assert "hot at 90" in session.stop().told


def test_what_the_profiler_writes_is_no_part_of_an_experiment(repo, lab):
    lab.begin("--profile", "echo $$ >src/prof.out; echo top")
    assert lab.costs(90)["files"] == lab.costs(80)["files"] == ["src/cost.txt"]
    repo.iloop("check", check=True)
    assert [row["passed"] for row in lab.rows("check")] == [True]


def test_a_profiler_that_fails_stops_nothing(lab, screen):
    said = lab.begin("--profile", "false", "--pairing", "in-place").stdout
    assert said.split("\n\n")[0] == screen
    assert lab.costs(90)["status"] == "keep"


def test_sql_mode_gives_the_query_plan_unasked(repo, session):
    with closing(sqlite3.connect(repo.root / "shop.db")) as database:
        database.execute("CREATE TABLE orders AS SELECT 1 AS customer")
    repo.commit({"query.sql": "SELECT * FROM orders WHERE customer = 1"})
    typed = "faster --mode sql --db shop.db --query query.sql --pairing in-place"
    assert re.search("SCAN (TABLE )?orders", session.command("optimize", typed).told)
