"""Read-only folders, torn journals, crowds of hooks and clocks that jump, on real commands."""

import json
import os
import shlex
from contextlib import contextmanager

import pytest

from tests.harness import scripted_machine
from tests.harness.environment import core_python
from tests.harness.lab import TYPED, picture
from tests.harness.terminal import wait_for

JOURNAL = ".git/iloop/campaigns/lab/journal.jsonl"
DAY = 86_400
JUMPED = """\
import os, runpy, sys, time
jump, real = float(os.environ["JUMP"]), time.time
time.time = lambda: real() + jump
for name in ("gmtime", "localtime"):
    setattr(time, name, lambda at=None, convert=getattr(time, name): convert(at or time.time()))
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""
# The event is padded to more than a pipe holds, so a hook is counted once it is reading.
COUNT_ONCE_READING = """{ cat; printf '%1000000s' ''; echo >>~/reading; } | "$@" """


def wrap_python(space, *command):
    wrapper = space.home / "python"
    wrapper.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    wrapper.chmod(0o755)
    space.env["ILOOP_PYTHON"] = str(wrapper)


@contextmanager
def read_only(space, name):
    python = space.env["ILOOP_PYTHON"]
    if os.getuid() == 0:  # Permissions hold for root only once it gives up this privilege.
        drop = ["--bounding-set=-dac_override", "--inh-caps=-dac_override"]
        wrap_python(space, "setpriv", *drop, python)
    deep = ["-R"] if name.startswith(".") else []  # Another mode on a source file is an edit.
    space.run("chmod", *deep, "a-w", name, check=True)
    yield
    space.run("chmod", *deep, "u+w", name, check=True)
    space.env["ILOOP_PYTHON"] = python


def iterations(space):
    return [row["iteration"] for row in space.rows("iteration")]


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
    assert session.stop().told
    assert (lab.cost, lab.statuses) == ("80", ["baseline", "keep", "keep"])
    assert iterations(repo) == [1]


def test_a_verdict_that_cannot_be_carried_out_waits_and_says_so(repo, begun, screen):
    repo.write({"src/cost.txt": "110\n", "src/added.txt": ""})
    with read_only(repo, "src"):
        said = {command: repo.iloop(command).stderr for command in ("step", "status")}
    assert all("Permission denied" in each for each in said.values())
    assert (begun.cost, begun.last["status"]) == ("110", "discard")
    said["status, once mended"] = repo.iloop("status", check=True).stderr
    assert (begun.cost, begun.statuses) == ("100", ["baseline", "discard"])
    assert said == screen


def test_a_restore_that_meets_a_read_only_folder_changes_nothing(repo, lab):
    repo.commit({"src/sealed/file.txt": "one\n"})
    lab.begin()
    lab.step({"src/cost.txt": "90\n", "src/sealed/added.txt": "two\n"})
    before = picture(repo.root)
    with read_only(repo, "src/sealed"):
        assert "src/sealed/added.txt" in repo.iloop("restore", "baseline").stderr
    repo.iloop("status", check=True)
    assert picture(repo.root) == before


def test_a_landing_that_was_cut_short_does_not_follow_the_user_to_another_branch(repo, begun):
    begun.costs(90)
    head = repo.git("rev-parse", "HEAD")
    repo.write({".git/index.lock": ""})
    assert "index.lock" in repo.iloop("land").stderr
    (repo.root / ".git/index.lock").unlink()
    repo.git("switch", "-qc", "other")
    repo.iloop("status", check=True)
    assert repo.git("rev-parse", "main", "other").split() == [head, head]
    assert repo.git("status", "--porcelain") == " M src/cost.txt"


@pytest.mark.parametrize(
    "torn", [b'{"format":1,"type":"experiment","standing":{"be', b"\0" * 99], ids=["cut", "zeros"]
)
def test_a_torn_line_is_passed_over(repo, lab, session, torn, screen):
    session.command("optimize", TYPED)
    for cost in (90, 95):
        for journal in repo.root.glob(".git/iloop/*/*/journal.jsonl"):
            journal.write_bytes(journal.read_bytes() + torn)
        repo.write({"src/cost.txt": f"{cost}\n"})
        assert session.stop().told
    assert (lab.cost, lab.statuses) == ("90", ["baseline", "keep", "discard"])
    assert [row[0] for row in lab.ledger[1:]] == ["0", "1", "2"]
    assert repo.state["iteration"] == 3
    (diagnosis,) = [line for line in repo.iloop("doctor").stdout.splitlines() if JOURNAL in line]
    assert diagnosis == screen


def test_a_keep_that_is_torn_off_the_journal_is_not_credited_to_the_next_edit(repo, begun):
    begun.costs(50)
    repo.write({JOURNAL: repo.read(JOURNAL)[:-40], "src/lib.py": "VALUE = 2\n"})
    assert "iloop optimize --name lab" in repo.iloop("step").stderr
    assert repo.read("src/lib.py") == "VALUE = 2\n"
    begun.begin()
    assert begun.costs(60)["status"] == "discard"
    assert (begun.cost, begun.statuses) == ("50", ["baseline", "baseline", "discard"])


@pytest.mark.parametrize("budget", [1, 5])
@pytest.mark.parametrize("crowd", [3, pytest.param(20, marks=pytest.mark.exhaustive)])
def test_many_hooks_at_once_judge_one_experiment(repo, lab, session, crowd, budget):
    repo.commit({"tests/check.sh": "while test -e ~/hold; do sleep .1; done\n"})
    session.command("optimize", f"{TYPED} --budget {budget}")
    repo.write({"src/cost.txt": "90\n"})
    hold, reading = repo.home / "hold", repo.home / "reading"
    hold.touch()
    reading.touch()
    wrap_python(repo, "sh", "-c", COUNT_ONCE_READING, "sh", repo.env["ILOOP_PYTHON"])
    hooks = [session.begin("stop", last_assistant_message="cheaper") for _ in range(crowd)]
    try:
        wait_for(lambda: reading.read_text().count("\n") == crowd, seconds=300)
    finally:
        hold.unlink()
    (shown,) = filter(None, [session.finish(hook).shown for hook in hooks])
    assert "90" in shown
    assert (lab.cost, lab.statuses, iterations(repo)) == ("90", ["baseline", "keep"], [1])


def test_a_clock_that_jumps_spends_no_time_and_hides_no_iteration(repo, lab, session):
    (repo.home / "jumped.py").write_text(JUMPED)
    scripts = [str(repo.home / "jumped.py"), scripted_machine.__file__]
    wrap_python(repo, core_python(), "-E", "-X", "utf8", *scripts)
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
