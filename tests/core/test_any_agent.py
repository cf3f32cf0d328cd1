"""`iloop run --agent CMD`, with shell scripts for agents."""

import re
import shlex
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from iloop import prompts
from iloop.agents.agent import Trouble, TroubleKind
from iloop.run.runner import why_stuck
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
def test_a_limit_that_cannot_be_measured_is_refused(repo, flag, screen):
    done = repo.iloop("run", "--task", "x", "--agent", "touch called", flag, "5")
    assert (done.returncode, flag in done.stderr) == (1, True)
    assert done.stderr == screen
    assert not (repo.exists("called") or repo.state_file.exists())


def test_so_is_one_that_a_paused_run_has(repo):
    run = ["run", "--task", "x", "--agent", "echo '<loop-pause>Which?</loop-pause>'"]
    assert repo.iloop(*run).returncode == 5
    repo.edit_state("active:", "max_budget_usd: 5\nactive:")
    refused = repo.iloop(*run)
    assert (refused.returncode, "--max-budget-usd" in refused.stderr) == (1, True)
    assert repo.iloop(*run, "--max-budget-usd", "0").returncode == 5


@pytest.mark.parametrize("flags", [["--model", "x"], ["--", "--verbose"]])
def test_claudes_options_are_not_dropped_in_silence(repo, flags, screen):
    refused = repo.iloop("run", "--task", "x", "--agent", "true", *flags)
    assert (refused.returncode, refused.stderr) == (1, screen)


@pytest.mark.parametrize("flags", [[], ["--parallel", "2"]])
@pytest.mark.parametrize("stage", ["tests/check.sh", "bench.sh"])
def test_a_pause_while_an_edit_is_judged_does_not_make_it_the_users(
    repo, lab, stage, flags, screen
):
    hold = "if grep -qx 80 src/cost.txt; then touch ~/held; sleep 99; fi\n"
    repo.commit({stage: hold + repo.read(stage)})
    lab.begin()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(repo.iloop, "run", "--agent", "echo 80 >src/cost.txt", *flags)
        wait_for((repo.home / "held").exists)
        repo.iloop("pause", check=True)
    run = running.result()
    assert "iloop restore 1" in run.stdout
    if stage == "bench.sh" and not flags:  # The other cases print the same.
        assert run.stdout == screen
    assert (run.returncode, lab.cost) == (5, "100")
    repo.iloop("run", "--max", "1", "--agent", "echo 90 >src/cost.txt", check=True)
    assert (lab.statuses[-1], lab.cost) == ("keep", "90")


@pytest.mark.parametrize("kind", [["--task", "x"], ["lab"], ["lab", "--parallel", "2"]])
class TestAStartWithReplace:
    @pytest.fixture
    def running(self, repo, begun, kind):
        """A run whose first round never ends. Any later one finishes the work."""
        first = "echo 50 >src/cost.txt; touch ~/held; sleep 99"
        agent = f"if [ -e ~/held ]; then echo 80 >src/cost.txt; echo '{DONE}'; else {first}; fi"
        with ThreadPoolExecutor() as pool:
            running = pool.submit(repo.iloop, "run", *kind, "--max", "1", "--agent", agent)
            wait_for((repo.home / "held").exists)
            yield running

    def test_that_is_refused_leaves_the_run_going(self, lab, session, running):
        typed = "other --edit 'src/**' --metric 'sh bench.sh' --gate false --replace"
        assert not session.command("optimize", typed).told
        assert (running.result().returncode, lab.cost) == (0, "80")

    def test_that_succeeds_ends_the_run(self, repo, session, running):
        assert session.start("another --replace").told
        assert running.result().returncode == 6
        assert (repo.state["active"], repo.state["session_id"]) == (True, session.id)

    def test_by_a_run_that_never_lets_go_of_the_tree_ends_it_too(self, repo, running):
        with ThreadPoolExecutor() as pool:
            pool.submit(repo.iloop, "run", "lab", "--replace", "--agent", "touch ~/new; sleep 99")
            wait_for((repo.home / "new").exists)
            assert running.result().returncode == 6
            repo.iloop("cancel", check=True)


def test_an_agent_that_is_not_there_pauses_the_run_at_once(repo, screen):
    done = repo.iloop("run", "--task", "x", "--agent", "no-such-agent --yes")
    assert (done.returncode, repo.state["iteration"]) == (5, 1)
    assert len(repo.rows("round")) == 1
    assert re.sub(r"\S*bash: .*not found", "<the shell's error>", done.stdout) == screen


def test_an_agent_that_keeps_failing_uses_no_budget_and_is_quoted(repo):
    done = repo.iloop("run", "--task", "x", "--agent", "echo 'not logged in' >&2; exit 2")
    assert (done.returncode, repo.state["iteration"]) == (5, 1)
    assert "not logged in" in repo.state["status"]


def test_what_an_agent_leaves_running_is_stopped(repo):
    agent = f"sleep 100 & echo $! >$HOME/pid; echo '{DONE}'"
    repo.iloop("run", "--task", "x", "--agent", agent, check=True)
    wait_for(lambda: not is_running(repo.home / "pid"))


def test_an_edit_outside_the_scope_is_never_judged(repo, begun, screen):
    agent = ScriptedAgent(repo, "echo 1 >src/cost.txt; echo two >notes.txt")
    done = repo.iloop("run", "lab", *agent.flags)
    assert (done.returncode, begun.statuses) == (5, ["baseline"])
    assert "notes.txt" in done.stdout
    assert done.stdout == screen


def test_agents_work_in_parallel_and_are_said_to_see_held_out_files(repo, lab, screen):
    is_first = f"grep -qF {shlex.quote(prompts.ANGLES[0])}"
    agent = f"if {is_first}; then echo 80 >src/cost.txt; else echo BROKEN >src/lib.py; fi"
    repo.commit({"secret/cases.sh": "true\n"})
    lab.begin("--holdout", "sh secret/cases.sh")
    done = repo.iloop("run", "lab", "--parallel", "2", "--max", "2", "--agent", agent, check=True)
    assert lab.statuses == ["baseline", "keep", "discard"]
    assert done.stdout == screen


def test_a_run_is_stuck_only_on_a_trouble_of_its_last_round():
    """With --parallel, a third denial may come in a round whose rate limit is waited out."""
    fruitless = Counter({TroubleKind.DENIED: 3, TroubleKind.BUSY: 1, TroubleKind.FAILED: 1})
    assert not why_stuck(fruitless, {TroubleKind.FAILED: Trouble(TroubleKind.FAILED, "a crash")})
    assert why_stuck(fruitless, {TroubleKind.DENIED: Trouble(TroubleKind.DENIED, "no Bash")})
