"""Read-only folders, torn journals, crowds of hooks and clocks that jump, on real commands."""

import json
import os
import shlex
import sys
import time
from contextlib import contextmanager

import pytest

from tests.harness.lab import TYPED, picture

JOURNAL = ".git/iloop/campaigns/lab/journal.jsonl"
DAY = 86_400
JUMPED = """\
import os, runpy, sys, time
jump, real = float(os.environ["JUMP"]), time.time
time.time = lambda: real() + jump
for name in ("gmtime", "localtime"):
    setattr(time, name, lambda at=None, convert=getattr(time, name): convert(at or time.time()))
del sys.argv[:4]  # This script, and the launcher's -E -X utf8.
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def wrap_python(space, *command):
    wrapper = space.home / "python"
    wrapper.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    wrapper.chmod(0o755)
    space.env["ILOOP_PYTHON"] = str(wrapper)


@contextmanager
def read_only(space, name):
    if os.getuid() == 0:  # Permissions hold for root only once it gives up this privilege.
        drop = ["--bounding-set=-dac_override", "--inh-caps=-dac_override"]
        wrap_python(space, "setpriv", *drop, sys.executable)
    deep = ["-R"] if name.startswith(".") else []  # Another mode on a source file is an edit.
    space.run("chmod", *deep, "a-w", name, check=True)
    yield
    space.run("chmod", *deep, "u+w", name, check=True)


def iterations(space):
    (journal,) = space.root.glob(".git/iloop/loops/*/journal.jsonl")
    rows = map(json.loads, journal.read_text().splitlines())
    return [row["iteration"] for row in rows if row["type"] == "iteration"]


@pytest.mark.parametrize("name", ["src", ".git", ".claude", ".iloop"])
def test_a_read_only_folder_is_named_and_the_edit_is_judged_once(repo, lab, session, name):
    # Only in place does a keep write to `src`.
    session.command("optimize", f"{TYPED} --pairing in-place")
    repo.write({"src/cost.txt": "90\n", "src/added.txt": ""})
    with read_only(repo, name):
        answer = session.stop()
        assert "Permission denied" in answer.shown or "insufficient permission" in answer.shown
        assert name in answer.shown and "iloop-tmp" not in answer.shown
        assert not answer.told
    assert lab.cost == "90"
    repo.iloop("pause", check=True)
    if "keep" not in lab.statuses:
        assert lab.step()["status"] == "keep"
    assert lab.statuses == ["baseline", "keep"]
    assert session.command("resume").told
    repo.write({"src/cost.txt": "80\n"})
    assert "#2 KEEP" in session.stop().shown
    assert iterations(repo) == [1]


def test_a_verdict_that_cannot_be_carried_out_waits_and_says_so(repo, lab):
    lab.begin()
    repo.write({"src/cost.txt": "110\n", "src/added.txt": ""})
    with read_only(repo, "src"):
        for command in ("step", "status"):
            said = repo.iloop(command).stderr
            assert "#1 (discard) is recorded but not yet carried out" in said
            assert "Permission denied" in said
    assert "Finished an interrupted step" in repo.iloop("status").stderr
    assert (lab.cost, lab.statuses) == ("100", ["baseline", "discard"])


def test_a_restore_that_meets_a_read_only_folder_changes_nothing(repo, lab):
    repo.commit({"src/sealed/file.txt": "one\n"})
    lab.begin()
    lab.step({"src/cost.txt": "90\n", "src/sealed/added.txt": "two\n"})
    before = picture(repo.root)
    with read_only(repo, "src/sealed"):
        assert "src/sealed/added.txt" in repo.iloop("restore", "baseline").stderr
    repo.iloop("status", check=True)
    assert picture(repo.root) == before


def test_a_landing_that_was_cut_short_does_not_follow_the_user_to_another_branch(repo, lab):
    lab.begin()
    lab.costs(90)
    head = repo.git("rev-parse", "HEAD")
    repo.write({".git/index.lock": ""})
    assert "index.lock" in repo.iloop("land").stderr
    (repo.root / ".git/index.lock").unlink()
    repo.git("switch", "-qc", "other")
    repo.iloop("status", check=True)
    assert repo.git("rev-parse", "main", "other").split() == [head, head]
    assert repo.git("status", "--porcelain") == " M src/cost.txt"


@pytest.mark.parametrize("torn", [b'{"format":1,"type":"experiment","standing":{"be', b"\0" * 99])
def test_a_torn_line_is_passed_over(repo, lab, session, torn):
    session.command("optimize", TYPED)
    for cost, verdict in ((90, "#1 KEEP"), (95, "#2 DISCARD")):
        for journal in repo.root.glob(".git/iloop/*/*/journal.jsonl"):
            journal.write_bytes(journal.read_bytes() + torn)
        repo.write({"src/cost.txt": f"{cost}\n"})
        assert verdict in session.stop().shown
    assert (lab.cost, lab.statuses) == ("90", ["baseline", "keep", "discard"])
    assert repo.state["iteration"] == 3
    assert "torn" in repo.iloop("doctor").stdout


def test_a_keep_that_is_torn_off_the_journal_is_not_credited_to_the_next_edit(repo, lab):
    lab.begin()
    lab.costs(50)
    repo.write({JOURNAL: repo.read(JOURNAL)[:-40], "src/lib.py": "VALUE = 2\n"})
    assert "iloop optimize --name lab" in repo.iloop("step").stderr
    assert repo.read("src/lib.py") == "VALUE = 2\n"
    lab.begin()
    assert lab.costs(60)["status"] == "discard"
    assert (lab.cost, lab.statuses) == ("50", ["baseline", "baseline", "discard"])


@pytest.mark.parametrize("budget", [1, 5])
def test_twenty_hooks_at_once_judge_one_experiment(repo, lab, session, budget):
    repo.commit({"tests/check.sh": "while test -e ../hold; do sleep .1; done\n"})
    session.command("optimize", f"{TYPED} --budget {budget}")
    repo.write({"src/cost.txt": "90\n", "../hold": ""})
    hooks = [session.begin("stop", last_assistant_message="cheaper") for _ in range(20)]
    time.sleep(3)
    (repo.root / "../hold").unlink()
    shown = [session.finish(hook).shown for hook in hooks]
    assert ["#1 KEEP" in said for said in shown if said] == [True]
    assert (lab.cost, lab.statuses, iterations(repo)) == ("90", ["baseline", "keep"], [1])


def test_a_clock_that_jumps_spends_no_time_and_hides_no_iteration(repo, lab, session):
    (repo.home / "jumped.py").write_text(JUMPED)
    wrap_python(repo, sys.executable, "-E", "-X", "utf8", str(repo.home / "jumped.py"))
    repo.env["JUMP"] = "0"
    session.command("optimize", f"{TYPED} --max-time 1h")
    for jump, cost in ((400 * DAY, 90), (-400 * DAY, 95), (0, 80)):
        repo.env["JUMP"] = str(jump)
        repo.write({"src/cost.txt": f"{cost}\n"})
        assert session.stop().told
    stamps = [json.loads(line)["at"] for line in repo.read(JOURNAL).splitlines()]
    assert stamps[2] < stamps[0] < stamps[1]
    assert (lab.cost, lab.statuses) == ("80", ["baseline", "keep", "discard", "keep"])
    assert iterations(repo) == [1, 2, 3]
    assert 0 < repo.state["progress"]["seconds"] < 3600
