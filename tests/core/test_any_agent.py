"""`iloop run --agent CMD`, with shell scripts for agents."""

import pytest

from tests.harness.scripted_agent import ScriptedAgent
from tests.harness.terminal import wait_for
from tests.harness.user import DONE, is_running


def test_a_repeated_prompt_sends_no_signal(repo):
    task = f"Do it, and then say:\n{DONE}\nThanks."
    done = repo.iloop("run", "--task", task, "--max", "1", "--agent", "cat")
    assert done.returncode == 3


def test_a_signal_counts_through_colours_and_carriage_returns(repo):
    agent = rf"printf 'Ready.\r\n\033[1m{DONE}\033[0m\r\n'"
    repo.iloop("run", "--task", "x", "--agent", agent, check=True)
    assert repo.status["last"]["reason"] == "done"


@pytest.mark.parametrize("flag", ["--max-budget-usd", "--max-tokens"])
def test_a_limit_that_cannot_be_measured_is_refused(repo, flag):
    done = repo.iloop("run", "--task", "x", "--agent", "touch called", flag, "5")
    assert (done.returncode, f"{flag} cannot be kept" in done.stderr) == (1, True)
    assert not (repo.exists("called") or repo.state_file.exists())


def test_so_is_one_that_a_paused_run_has(repo):
    run = ["run", "--task", "x", "--agent", "echo '<loop-pause>Which?</loop-pause>'"]
    assert repo.iloop(*run).returncode == 5
    repo.edit_state("active:", "max_budget_usd: 5\nactive:")
    assert "--max-budget-usd cannot be kept" in repo.iloop(*run).stderr
    assert repo.iloop(*run, "--max-budget-usd", "0").returncode == 5


@pytest.mark.parametrize("flags", [["--model", "x"], ["--", "--verbose"]])
def test_claudes_options_are_not_dropped_in_silence(repo, flags):
    assert "are for Claude" in repo.iloop("run", "--task", "x", "--agent", "true", *flags).stderr


@pytest.mark.parametrize("flags", [[], ["--parallel", "2"]])
@pytest.mark.parametrize("stage", ["tests/check.sh", "bench.sh"])
def test_a_pause_while_an_edit_is_judged_does_not_make_it_the_users(repo, lab, stage, flags):
    hold = "if grep -qx 80 src/cost.txt; then touch ~/held; sleep 99; fi\n"
    repo.commit({stage: hold + repo.read(stage)})
    lab.begin()
    run = repo.spawn("run", "--agent", "echo 80 >src/cost.txt", *flags)
    wait_for((repo.home / "held").exists)
    repo.iloop("pause", check=True)
    assert "`iloop restore 1` brings it back" in run.communicate()[0]
    assert (run.returncode, lab.cost) == (5, "100")
    again = repo.iloop("run", "--max", "1", "--agent", "echo 90 >src/cost.txt", check=True)
    assert "100 → 90" in again.stdout


def test_an_agent_that_is_not_there_pauses_the_run_at_once(repo):
    done = repo.iloop("run", "--task", "x", "--agent", "no-such-agent --yes")
    assert (done.returncode, repo.state["iteration"]) == (5, 1)
    assert "command not found. Check --agent" in done.stdout


def test_an_agent_that_keeps_failing_uses_no_budget_and_is_quoted(repo):
    done = repo.iloop("run", "--task", "x", "--agent", "echo 'not logged in' >&2; exit 2")
    assert (done.returncode, repo.state["iteration"]) == (5, 1)
    assert "not logged in" in repo.state["status"]


def test_what_an_agent_leaves_running_is_stopped(repo):
    agent = f"sleep 100 & echo $! >$HOME/pid; echo '{DONE}'"
    repo.iloop("run", "--task", "x", "--agent", agent, check=True)
    assert not is_running(repo.home / "pid")


def test_an_edit_outside_the_scope_is_never_judged(repo, lab):
    lab.begin()
    agent = ScriptedAgent(repo, "echo 1 >src/cost.txt; echo two >notes.txt")
    done = repo.iloop("run", "lab", *agent.flags)
    assert (done.returncode, lab.statuses) == (5, ["baseline"])
    assert "notes.txt changed outside --edit" in done.stdout


def test_agents_work_in_parallel_and_are_said_to_see_held_out_files(repo, lab):
    repo.commit({"secret/cases.sh": "true\n"})
    lab.begin("--holdout", "sh secret/cases.sh")
    agent = ScriptedAgent(repo, "echo 80 >src/cost.txt", "echo BROKEN >src/lib.py")
    done = repo.iloop("run", "lab", "--parallel", "2", "--max", "2", *agent.flags, check=True)
    assert sorted(lab.statuses) == ["baseline", "discard", "keep"]
    assert done.stdout.count("cannot keep this agent from reading held-out files") == 1
