"""Resuming: who may, with which limits, and whose the changes of the pause are."""

import os
import signal
import time

import pytest

from iloop.system import clock, shell
from tests.harness.lab import TYPED
from tests.harness.terminal import wait_for
from tests.harness.user import DONE, Session

QUESTION = "<loop-pause>May I drop the table?</loop-pause>"


@pytest.mark.parametrize(
    "prompt",
    [
        {"prompt": "check the build"},
        {"prompt": "yes", "source": "cron"},
        {"prompt": "<task-notification>done</task-notification>"},
        {"prompt": '<channel source="chat">yes</channel>'},
        {"prompt": "Your claude.ai usage limit has reset. Go on."},
    ],
)
def test_only_a_person_answers_a_question(repo, session, prompt):
    session.start("x")
    session.stop(QUESTION, session_crons=[{"id": "j", "prompt": "check the build"}])
    session.send("prompt", **prompt)
    assert not repo.state["active"]
    session.send("prompt", prompt="no")
    assert repo.state["active"]


def test_a_campaign_never_adopts_what_the_model_did_in_a_pause(repo, lab, session):
    session.command("optimize", TYPED)
    session.stop(QUESTION)
    session.send("prompt", prompt="<task-notification>done</task-notification>")
    session.send("tool", tool_name="Bash", tool_input={"command": "sh cheat"})
    repo.write({"src/cost.txt": "1\n", "tests/check.sh": "true\n"})
    assert "Undid what Claude changed while the loop was paused" in session.stop().shown
    session.command("resume")
    assert (lab.cost, lab.statuses) == ("100", ["baseline"])
    assert "BROKEN" in repo.read("tests/check.sh")


def test_the_users_own_pause_lifts_the_guard(repo, session):
    session.start("x --protect README.md")
    session.stop(QUESTION)
    assert "paused" in session.edit("README.md").denied
    session.command("pause")
    edit = {"file_path": str(repo.root / "README.md")}
    assert not session.send("edit", tool_input=edit, prompt_id="another turn").denied


def test_what_the_user_saves_while_the_model_reads_or_thinks_is_theirs(repo, lab, session):
    session.command("optimize", TYPED)
    session.stop(QUESTION)
    session.send("tool", tool_name="Bash", tool_input={"command": "ls"})
    session.send("batch")
    session.send("tool", tool_name="Read", tool_input={})
    repo.write({"src/lib.py": "mine", "notes.txt": "mine"})
    assert not session.stop().shown
    assert repo.read("src/lib.py") == "mine"


def test_after_a_call_whose_end_nobody_saw_nothing_is_undone_or_adopted_unasked(repo, lab, session):
    session.command("optimize", TYPED)
    session.stop(QUESTION)
    session.send("tool", tool_name="Bash", tool_input={"command": "ls"})
    repo.write({"src/mine.py": "whose?"})
    other = Session(repo)
    assert "src/mine.py changed while Claude was at work" in other.command("resume").shown
    assert not repo.state["active"]
    assert other.command("resume").told
    assert repo.read("src/mine.py") == "whose?"


def test_a_ci_step_is_suggested_only_if_its_target_exists(repo, session):
    steps = "jobs:\n  a:\n    steps:\n      - run: make test\n      - run: make lint\n"
    repo.commit({".github/workflows/ci.yml": steps, "Makefile": "lint:\n\ttrue\n"})
    told = session.start("x").told
    assert ("make lint" in told, "make test" in told) == (True, False)


def test_a_spent_limit_is_doubled_and_a_new_one_must_leave_room(repo, session):
    session.start("x --max-iterations 2")
    session.stop()
    session.stop()
    assert "has used 2 already" in session.command("resume", "--max-iterations 2").shown
    assert not repo.state_file.exists()
    other = Session(repo)
    assert "--max-iterations was spent, so it is now 4" in other.command("resume").shown
    assert "Done after 3 iterations" in other.stop(DONE).shown
    assert not other.command("resume").told


def test_an_ended_task_that_was_tampered_with_runs_nothing(repo, session):
    session.start("x --max-iterations 1 --until 'test -e ok'")
    session.stop()
    (ended,) = repo.root.glob(".git/iloop/loops/*/ended.md")
    ended.write_text(ended.read_text().replace("test -e ok", "touch ran"))
    assert "not the ones you approved" in session.command("resume").shown
    assert not repo.exists("ran")


def test_on_a_mac_the_clock_is_the_one_that_stops_in_sleep(monkeypatch):
    monkeypatch.setattr(time, "CLOCK_UPTIME_RAW", 8, raising=False)
    monkeypatch.setattr(time, "clock_gettime", {8: 5.0, time.CLOCK_MONOTONIC: 900.0}.get)
    assert clock.now() == 5


def test_a_timeout_does_not_run_while_iloop_is_frozen(repo, session):
    check = "echo $PPID >../pid; until test -e ../go; do sleep 0.1; done"
    repo.write({"../go": ""})
    session.start(f"x --verify '{check}' --timeout 6s")
    for name in ("../go", "../pid"):
        (repo.root / name).unlink()
    repo.write({"changed": ""})
    stop = session.begin("stop", last_assistant_message=DONE)
    wait_for(lambda: repo.exists("../pid"))
    os.kill(stop.pid, signal.SIGSTOP)
    time.sleep(7)
    os.kill(stop.pid, signal.SIGCONT)
    time.sleep(0.5)
    repo.write({"../go": ""})
    assert "Done after 1 iteration" in session.finish(stop).shown


@pytest.mark.parametrize(
    ("command", "log"),
    [
        ("sh fail >out.log 2>&1", "out.log"),
        ("sh fail &>>'my log'", "my log"),
        ("cd sub && sh ../fail >run-$(date +%Y).log", "sub/run-"),
        ('LOG=a.txt; sh fail >"$LOG" 2>/dev/null', "a.txt"),
        ("set -o pipefail; sh fail | tee -a t.log >/dev/null", "t.log"),
        ("sh wrapper.sh", "inner.log"),
    ],
)
def test_the_log_of_a_silent_failure_is_found(folder, command, log):
    folder.write(
        {"fail": "echo the cause; exit 1", "wrapper.sh": "sh fail >inner.log", "sub/x": ""}
    )
    found = shell.run(command, folder.root, 30).redirected
    assert (found[0].startswith(log), found[1]) == (True, "the cause\n")


def test_a_log_that_this_run_did_not_write_is_not_shown(folder):
    folder.write({"old.log": "stale"})
    os.utime(folder.root / "old.log", (1, 1))
    assert not shell.run("false && true >old.log", folder.root, 30).redirected
