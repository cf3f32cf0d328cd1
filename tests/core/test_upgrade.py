"""What release 0.1.0 leaves, made afresh by its own code, goes on with no new approval."""

import subprocess
import sys

import pytest

from tests.harness.environment import CHECKOUT, bare_environment
from tests.harness.lab import TYPED
from tests.harness.scripted_agent import ScriptedAgent
from tests.harness.user import DONE

RELEASE = "4c5e4b9"


@pytest.fixture
def old(repo, tmp_path):
    archive = subprocess.run(["git", "archive", RELEASE], cwd=CHECKOUT, capture_output=True)
    if archive.returncode:
        pytest.skip("this needs the project's git history")
    repo.env["ILOOP_PYTHON"] = sys.executable  # It needs filelock, and knows no scripted machine.
    repo.plugin = tmp_path / "old"
    repo.plugin.mkdir()
    subprocess.run(["tar", "-x"], cwd=repo.plugin, input=archive.stdout, check=True)
    assert repo.iloop("--version").stdout == "iloop 0.1.0\n"
    return repo


def upgrade(space):
    space.plugin, space.env = CHECKOUT, bare_environment(space.home)


def test_a_paused_task_goes_on(old, session, screen):
    old.commit({"spec.txt": "fixed\n"})
    session.start("finish it --verify 'test -e finished' --protect spec.txt --max-iterations 9")
    session.stop()
    session.command("pause")
    upgrade(old)
    assert session.command("resume").told
    assert (old.state["iteration"], old.state["max_iterations"]) == (2, 9)
    old.write({"spec.txt": "bent\n"})
    assert "spec.txt" in session.stop(DONE).told
    assert old.read("spec.txt") == "fixed\n"
    old.write({"finished": ""})
    assert session.stop(DONE).shown == screen
    assert [row["reason"] for row in old.rows("end")] == ["done"]
    (check,) = old.rows("iteration")[-1]["checks"]
    assert (check["command"], check["exit_code"]) == ("test -e finished", 0)


def test_the_answer_to_its_question_resumes_a_task(old, session):
    session.start("finish it")
    session.stop("<loop-pause>Which table?</loop-pause>")
    upgrade(old)
    assert "finish it" in session.send("prompt", prompt="The old one.").told
    assert old.state["active"]


def test_a_paused_campaign_goes_on_and_lands_with_its_old_keeps(old, lab, session):
    session.command("optimize", TYPED)
    for cost in (90, 95):
        old.write({"src/cost.txt": f"{cost}\n"})
        session.stop(f"<experiment>try {cost}</experiment>")
    session.command("pause")
    upgrade(old)
    session.command("resume")
    old.write({"src/cost.txt": "80\n"})
    session.stop("<experiment>try 80</experiment>")
    assert (lab.last["n"], lab.last["status"]) == (3, "keep")
    session.command("cancel")
    agent = ScriptedAgent(old, "echo 70 >src/cost.txt")
    old.iloop("run", "lab", "--max", "1", *agent.flags, check=True)
    assert lab.statuses == ["baseline", "keep", "discard", "baseline", "keep", "keep"]
    old.iloop("land", check=True)
    assert old.git("log", "-3", "--format=%s").splitlines() == ["idea-01", "try 80", "try 90"]
    assert old.git("status", "--short") == ""
