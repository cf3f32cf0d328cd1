"""What release 0.1.0 leaves, made afresh by its own code, goes on with no new approval."""

import subprocess

import pytest

from tests.harness.environment import CHECKOUT
from tests.harness.lab import TYPED
from tests.harness.scripted_agent import ScriptedAgent
from tests.harness.user import DONE

RELEASE = "4c5e4b9"


@pytest.fixture
def old(repo, tmp_path):
    archive = subprocess.run(["git", "archive", RELEASE], cwd=CHECKOUT, capture_output=True)
    if archive.returncode:
        pytest.skip("this needs the project's git history")
    repo.use_extras()  # It needed filelock.
    repo.plugin = tmp_path / "old"
    repo.plugin.mkdir()
    subprocess.run(["tar", "-x"], cwd=repo.plugin, input=archive.stdout, check=True)
    assert repo.iloop("--version").stdout == "iloop 0.1.0\n"
    return repo


def test_a_paused_task_goes_on(old, session):
    old.commit({"spec.txt": "fixed\n"})
    session.start("finish it --verify 'test -e finished' --protect spec.txt --max-iterations 9")
    session.stop()
    session.command("pause")
    old.plugin = CHECKOUT
    assert "iteration 2 of 9" in session.command("resume").told
    old.write({"spec.txt": "bent\n"})
    assert "spec.txt" in session.stop(DONE).told
    assert old.read("spec.txt") == "fixed\n"
    old.write({"finished": ""})
    assert "promise verified by test -e finished" in session.stop(DONE).shown


def test_the_answer_to_its_question_resumes_a_task(old, session):
    session.start("finish it")
    session.stop("<loop-pause>Which table?</loop-pause>")
    old.plugin = CHECKOUT
    assert "finish it" in session.send("prompt", prompt="The old one.").told
    assert old.state["active"]


def test_a_paused_campaign_goes_on_and_lands_with_its_old_keeps(old, lab, session):
    session.command("optimize", TYPED)
    for cost in (90, 95):
        old.write({"src/cost.txt": f"{cost}\n"})
        session.stop(f"<experiment>try {cost}</experiment>")
    session.command("pause")
    old.plugin = CHECKOUT
    session.command("resume")
    old.write({"src/cost.txt": "80\n"})
    assert "#3 KEEP" in session.stop("<experiment>try 80</experiment>").shown
    session.command("cancel")
    agent = ScriptedAgent(old, "echo 70 >src/cost.txt")
    old.iloop("run", "lab", "--max", "1", *agent.flags, check=True)
    assert lab.statuses == ["baseline", "keep", "discard", "keep", "keep"]
    old.iloop("land", check=True)
    assert old.git("log", "-3", "--format=%s").splitlines() == ["idea-01", "try 80", "try 90"]
    assert old.git("status", "--short") == ""
