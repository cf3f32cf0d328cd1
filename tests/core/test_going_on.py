"""Resuming: who may, with which limits, and whose the changes of the pause are."""

import time

import pytest

from iloop import prompts
from iloop.system import clock
from iloop.system.process import shell
from tests.harness.lab import TYPED
from tests.harness.user import DONE, Session

QUESTION = "<loop-pause>May I drop the table?</loop-pause>"
NO_LIMIT = 0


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


def test_a_campaign_never_adopts_what_the_model_did_in_a_pause(repo, begun, session, screen):
    session.command("optimize", TYPED)
    session.stop(QUESTION)
    session.send("prompt", prompt="<task-notification>done</task-notification>")
    session.send("tool", tool_name="Bash", tool_input={"command": "sh cheat"})
    repo.write({"src/cost.txt": "1\n", "tests/check.sh": "true\n"})
    assert session.stop().shown == screen
    session.command("resume")
    assert (begun.cost, begun.statuses) == ("100", ["baseline"])
    assert "BROKEN" in repo.read("tests/check.sh")


def test_the_users_own_pause_lifts_the_guard(repo, session):
    session.start("x --protect README.md")
    session.stop(QUESTION)
    assert session.edit("README.md").denied == prompts.DENIED_IN_PAUSE.format(path="README.md")
    session.command("pause")
    edit = {"file_path": str(repo.root / "README.md")}
    assert not session.send("edit", tool_input=edit, prompt_id="another turn").denied


def test_what_the_user_saves_while_the_model_reads_or_thinks_is_theirs(repo, begun, session):
    session.command("optimize", TYPED)
    session.stop(QUESTION)
    session.send("tool", tool_name="Bash", tool_input={"command": "ls"})
    session.send("batch")
    session.send("tool", tool_name="Read", tool_input={})
    repo.write({"src/lib.py": "mine", "notes.txt": "mine"})
    assert not session.stop().shown
    assert repo.read("src/lib.py") == "mine"


def test_after_a_call_whose_end_nobody_saw_nothing_is_undone_or_adopted_unasked(
    repo, begun, session, screen
):
    session.command("optimize", TYPED)
    session.stop(QUESTION)
    session.send("tool", tool_name="Bash", tool_input={"command": "ls"})
    repo.write({"src/mine.py": "whose?"})
    other = Session(repo)
    shown = other.command("resume").shown
    assert "src/mine.py" in shown
    assert shown == screen
    assert not repo.state["active"]
    assert other.command("resume").told
    assert repo.read("src/mine.py") == "whose?"


def test_a_ci_step_is_suggested_only_if_its_target_exists(repo, session):
    steps = "jobs:\n  a:\n    steps:\n      - run: make test\n      - run: make lint\n"
    repo.commit({".github/workflows/ci.yml": steps, "Makefile": "lint:\n\ttrue\n"})
    told = session.start("x").told
    assert ("make lint" in told, "make test" in told) == (True, False)


def test_a_spent_limit_is_doubled_and_a_new_one_must_leave_room(repo, session, screen):
    session.start("x --max-iterations 2")
    session.stop()
    session.stop()
    assert session.command("resume", "--max-iterations 2").shown == screen
    assert not repo.state_file.exists()
    other = Session(repo)
    assert other.command("resume").shown == screen
    assert repo.state["max_iterations"] == 4
    other.stop(DONE)
    last = repo.rows("end")[-1]
    assert (last["reason"], last["iteration"]) == ("done", 3)
    assert not other.command("resume").told


def test_an_ended_task_that_was_tampered_with_runs_nothing(repo, session):
    session.start("x --max-iterations 1 --until 'test -e ok'")
    session.stop()
    (ended,) = repo.root.glob(".git/iloop/loops/*/ended.md")
    ended.write_text(ended.read_text().replace("test -e ok", "touch ran"))
    assert "touch ran" in session.command("resume").shown
    assert repo.state["active"] is False
    assert not repo.exists("ran")


def test_on_a_mac_the_clock_is_the_one_that_stops_in_sleep(monkeypatch):
    monkeypatch.setattr(time, "CLOCK_UPTIME_RAW", 8, raising=False)
    monkeypatch.setattr(time, "clock_gettime", {8: 5.0, time.CLOCK_MONOTONIC: 900.0}.get)
    assert clock.now() == 5


def test_a_timeout_does_not_run_while_iloop_is_frozen(folder, monkeypatch):
    polls = []

    def poll():
        """The first poll takes an hour, and only the second lets the command end."""
        polls.append(None)
        if len(polls) == 2:
            folder.write({"go": ""})
        return False

    monkeypatch.setattr(clock, "now", lambda: 3600 if polls else 0)
    result = shell.Command(
        "until test -e go; do sleep 0.05; done", folder.root, 6, cancelled=poll
    ).run()
    assert (result.exit_code, result.seconds) == (0, 3600)
