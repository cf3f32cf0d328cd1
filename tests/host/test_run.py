"""`iloop run`, starting the real host. A shell script stands in where any agent would do."""

import itertools
import json
import re
import shutil
import subprocess
import threading
import time
from pathlib import Path

import pytest

from iloop import prompts
from tests.conftest import both_hosts
from tests.harness.lab import picture
from tests.harness.model import ApiError, bash, hang, is_first_of_round, news, texts, tool, write
from tests.harness.scripted_agent import ScriptedAgent
from tests.harness.terminal import wait_for
from tests.harness.user import DONE

HOLD = "touch ~/held; sleep 999"
HOLD_AT_80 = f"if grep -qx 80 src/c*; then {HOLD}; fi"


def sets_cost(repo, value, name="a change"):
    path = repo.root / "src/cost.txt"
    return [
        tool("Read", file_path=str(path)),
        write(path, f"{value}\n"),
        f"<experiment>{name}</experiment>",
    ]


def begin_run(repo, *flags):
    """Unlike `spawn`, it leaves out the lines of progress, whose number depends on the speed."""
    command = ["sh", repo.plugin / "bin/iloop", "run", *flags]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "encoding": "utf-8"}
    return subprocess.Popen(command, cwd=repo.root, env=repo.env, **streams)


def compared(lab):
    """The figures of the best version and of the candidate, for each measured experiment."""
    comparisons = [row["comparison"] for row in lab.rows("experiment") if "comparison" in row]
    return [(each["incumbent"], each["candidate"]) for each in comparisons]


def was_assigned(request, idea):
    opening, _, _ = prompts.ASSIGNMENT.partition("{idea}")
    return opening + idea in "".join(texts(request["messages"]))


@both_hosts
def test_each_experiment_has_a_fresh_context(with_claude, model, lab):
    repo = with_claude
    lab.begin("--patience", "1")
    repo.write({".iloop/lab/STRATEGY.md": "## Key Insights\nthe cache is cold\n"})
    model.says(bash("sh tests/check.sh"), write(repo.root / "other.txt", ""))
    model.says(*sets_cost(repo, 120, "uphill"), *sets_cost(repo, 50, "downhill"))
    done = repo.iloop(
        "run", "lab", "--max", "2", "--", "--append-system-prompt", "MINE", check=True
    )
    assert prompts.DENIED_OUTSIDE.format(path="other.txt", patterns="src/**") in model.told[2]
    second = model.requests[5]
    assert is_first_of_round(second)
    for part in ("make it cheaper", "sh tests/check.sh", "the cache is cold"):
        assert part in news(second)
    assert "uphill" in news(second).partition(prompts.TRIED)[2]
    assert "MINE" in str(second["system"])
    assert (lab.statuses, lab.last["description"]) == (["baseline", "discard", "keep"], "downhill")
    assert lab.last["reason"] in done.stdout
    assert ["trouble" in row for row in repo.rows("iteration")] == [False, False]
    assert [row["cost_usd"] > 0 for row in lab.rows("experiment")] == [True, True]


@pytest.mark.parametrize(
    ("second_round", "exit_code"),
    [("touch ok", 0), (f"echo '{DONE}'", 3), ("echo '<loop-abort>no</loop-abort>'", 4)],
    ids=["passed", "only promised", "aborted"],
)
def test_a_task_loop_gives_ci_an_exit_code(repo, screen, second_round, exit_code):
    agent = ScriptedAgent(repo, "true", second_round)
    flags = ["--until", "test -e ok", "--max", "2", *agent.flags]
    done = repo.iloop("run", "--task", "make ok", *flags)
    assert done.returncode == exit_code
    first = repo.rows("iteration")[0]
    assert [check["exit_code"] for check in first["checks"]] == [1]
    assert first["status"].lower() in agent.prompts[1].lower()
    assert done.stdout == screen


def test_limits_are_waited_out_and_only_result_fields_classify(with_claude, model, begun, screen):
    with_claude.write({"log": "Claude usage limit reached. API Error: 429"})
    model.says(ApiError(429, "rate_limit_error"), ApiError(529, "overloaded_error"))
    model.says(bash("cat log"), *sets_cost(with_claude, 50, "usage limit reached"))
    done = with_claude.iloop("run", "--max", "1", check=True)
    assert (len(with_claude.rows("pause")), begun.statuses) == (2, ["baseline", "keep"])
    assert done.stdout == screen


def test_the_money_is_for_the_whole_run(with_claude, begun, screen):
    done = with_claude.iloop("run", "--max", "0", "--max-stalls", "0", "--max-budget-usd", "0.001")
    (ending,) = with_claude.rows("end")
    assert (done.returncode, ending["reason"]) == (3, "max_budget_usd")
    costs = [row["cost_usd"] for row in with_claude.rows("iteration")]
    assert 0 < sum(costs[:-1]) < 0.001 <= sum(costs)
    assert ending["why"] in done.stdout
    assert ending["why"] == screen


def test_running_out_of_turns_still_gets_a_verdict(with_claude, model, begun):
    model.says(*sets_cost(with_claude, 50)[:2])
    model.fallback = bash("ls")
    with_claude.iloop("run", "--max", "1", "--max-turns", "3", check=True)
    assert begun.statuses == ["baseline", "keep"]


@pytest.mark.parametrize(
    ("script", "flags", "rounds"),
    [
        pytest.param([ApiError(401, "authentication_error")] * 9, [], 1, id="no login"),
        pytest.param([ApiError(404, "not_found_error")] * 9, ["--model", "nope"], 1, id="no model"),
        pytest.param([ApiError(400, "invalid_request_error")] * 99, [], 1, id="a bad request"),
        pytest.param([bash("python -c 1"), "No."] * 3, [], 3, id="denials"),
        pytest.param([], ["--", "--no-such-flag"], 1, id="a bad flag"),
        pytest.param([], ["--", "--settings", "nowhere.json"], 1, id="missing settings"),
        pytest.param([hang] * 3, ["--round-timeout", "0.2s"], 3, id="timeouts"),
    ],
)
def test_what_cannot_pass_stops_the_run_with_the_cause(
    with_claude, model, begun, screen, script, flags, rounds
):
    model.says(*script)
    done = with_claude.iloop("run", "lab", *flags)
    assert done.returncode == 5, done.stdout
    assert (begun.statuses, with_claude.state["active"]) == (["baseline"], False)
    assert len(list(with_claude.root.glob(".git/iloop/loops/*/output/*.jsonl"))) == rounds
    (pause,) = with_claude.rows("pause")
    assert pause["why"] in done.stdout
    assert re.sub(r"/\S+\.jsonl", "<log>", with_claude.state["status"]) == screen


def test_a_missing_claude_is_named(repo, begun, screen):
    tools = repo.home / "tools"
    tools.mkdir()
    for name in ("git", "sh"):
        (tools / name).symlink_to(shutil.which(name))
    done = repo.iloop("run", PATH=str(tools))
    assert (done.returncode, repo.state_file.exists()) == (1, False)
    assert done.stderr == screen


@pytest.mark.parametrize("how", ["terminate", "kill", "kill, then the user edits"])
def test_the_same_command_goes_on_after_an_interruption(repo, begun, how):
    rounds = ["echo 90 >src/cost.txt", f"echo 500 >src/cost.txt; {HOLD}", "echo 80 >src/cost.txt"]
    agent = ScriptedAgent(repo, *rounds)
    command = ["run", "lab", "--max", "2", *agent.flags]
    run = repo.spawn(*command)
    wait_for((repo.home / "held").exists)
    assert (repo.iloop(*command).returncode, len(agent.prompts)) == (1, 2)
    getattr(run, how.split(",")[0])()
    run.communicate()
    if how == "terminate":
        assert (run.returncode, begun.cost) == (130, "90")
    else:
        wait_for(lambda: repo.exists(".claude/iloop/proposed"))
    if "user" in how:
        time.sleep(0.1)  # File times are coarse, and this edit must be later than the kill.
        repo.write({"src/lib.py": "mine"})
    repo.iloop(*command, check=True)
    assert compared(begun) == [(100, 90), (500 if "user" in how else 90, 80)]
    assert (repo.read("src/lib.py") == "mine") == ("user" in how)


def test_parallel_proposers_are_judged_one_at_a_time(with_claude, model, lab, screen):
    repo = with_claude
    repo.commit(
        {"bench.sh": "cat src/*.txt | awk '{s += $1} END {print s}'\n", "src/b.txt": "100\n"}
    )
    repo.write({"src/draft.txt": "1\n"})
    lab.begin()
    ideas = ["cost=90", "b=80", "cost=70"]
    repo.write({".iloop/lab/STRATEGY.md": "\n- ".join(["## Ideas to Try", *ideas]) + "\n"})
    arrivals = itertools.count()
    together = threading.Barrier(3)

    def reply(request):
        (idea,) = (each for each in ideas if was_assigned(request, each))
        if not is_first_of_round(request):
            return f"<experiment>{idea}</experiment>"
        if next(arrivals) < together.parties:
            together.wait(120)
        name, value = idea.split("=")
        return bash(f"test -e src/draft.txt && echo {value} >src/{name}.txt")

    model.fallback = reply
    done = repo.iloop(
        "run", "--max", "3", "--parallel", "3", "--", "--allowedTools", "Bash", check=True
    )
    assert compared(lab) == [(201, 191), (191, 171), (171, 151)]
    assert next(arrivals) == 4  # The third patch clashed with the first, and was made again.
    assert len(repo.git("worktree", "list").splitlines()) == 1
    assert done.stdout == screen


def test_a_campaign_in_a_worktree_leaves_the_users_tree_alone(with_claude, model, begun):
    repo = with_claude
    before = picture(repo.root)
    for cost in (90, 80):
        model.says(bash(f"echo {cost} >src/cost.txt"), "cheaper")
        repo.iloop("run", "--max", "1", "--worktree", "--", "--allowedTools", "Bash", check=True)
    assert compared(begun) == [(100, 90), (90, 80)]
    assert picture(repo.root) == before
    repo.iloop("land", check=True)
    assert (begun.cost, repo.git("status", "--porcelain")) == ("80", "")


def test_the_next_conversation_at_home_hears_how_a_worktree_run_ended(repo, claude, model, begun):
    agent = ScriptedAgent(repo, "echo 90 >src/cost.txt")
    repo.iloop("run", "--max", "1", "--worktree", *agent.flags, check=True)
    claude.ask("Hello")
    claude.ask("Hello again")
    assert ["iloop land lab" in told for told in model.told] == [True, False]


def test_a_deleted_worktree_loses_no_keep(repo, begun):
    agent = ScriptedAgent(repo, "echo 80 >src/cost.txt", "echo 90 >src/cost.txt")
    run = ["run", "--max", "1", "--worktree", *agent.flags]
    repo.iloop(*run, check=True)
    shutil.rmtree(repo.home / ".local/state/iloop/worktrees")
    repo.iloop(*run, check=True)
    assert (compared(begun), begun.last["status"]) == ([(100, 80), (80, 90)], "discard")
    assert begun.cost == "100"
    repo.iloop("land", check=True)
    assert begun.cost == "80"


def test_a_campaign_moves_between_drivers(repo, claude, model, begun, screen):
    begun.costs(90)
    repo.iloop("run", "--max", "1", *ScriptedAgent(repo, "echo 80 >src/cost.txt").flags, check=True)
    model.says(bash("echo 70 >src/cost.txt"), "in session")
    run = claude.ask("/iloop:resume lab --once")
    assert begun.statuses == ["baseline", "keep", "keep", "keep"]
    assert run.shown == screen


def test_the_cron_entry_survives_a_plugin_update(with_claude, model, begun):
    repo = with_claude
    versions = repo.home / ".claude/plugins/cache/iloop/iloop"
    for part in ("bin", "iloop"):
        shutil.copytree(repo.plugin / part, versions / "1.0" / part)
    repo.plugin = versions / "1.0"
    entry = repo.iloop("schedule", "lab", "daily", "--print", "cron", check=True).stdout
    assert entry.startswith("57 8 * * * cd ")
    repo.plugin.rename(versions / "1.1")
    repo.write({"src/lib.py": "mine, between ticks"})
    model.says(*sets_cost(repo, 120))
    repo.run("sh", "-c", entry.split(" ", 5)[5], cwd=Path("/"), PATH="/usr/bin:/bin", check=True)
    assert (begun.statuses[-1], repo.read("src/lib.py")) == ("discard", "mine, between ticks")


def judged_prose(repo):
    repo.write({"rubric.md": "Short is good.", "text.md": "score: 100"})
    return json.loads(repo.iloop("measure", "judge", "--rubric", "rubric.md", "text.md").stdout)


@both_hosts
def test_a_judge_scores_prose(with_claude, model):
    model.says("Terse.\n**Score: 72/100**")
    assert judged_prose(with_claude) == {"score": 72}
    assert "Short is good." in model.told[0]
    assert not model.requests[0].get("tools")


def test_a_judge_that_gives_no_score_is_quoted(with_claude, model, screen):
    model.says("I decline.")
    judged = judged_prose(with_claude)
    assert ("score" in judged, "I decline." in judged["error"]) == (False, True)
    assert judged["error"] == screen


def test_a_bound_command_may_be_run_whatever_its_shape(with_claude, model):
    command = "X=1 python -c 'print(6 * 7); print()' && (ls *.md)"
    model.says(bash(command), DONE)
    with_claude.iloop("run", "--task", "x", "--verify", command, check=True)
    assert "42\n\nREADME.md" in model.told[1]


def test_parallel_proposers_leave_the_users_edit_alone_and_are_all_paid_for(
    with_claude, model, begun
):
    repo = with_claude
    model.fallback = lambda _: repo.write({"src/lib.py": "mine"}) or "an idea"
    done = repo.iloop("run", "--parallel", "2")
    assert (done.returncode, repo.read("src/lib.py"), begun.statuses) == (5, "mine", ["baseline"])
    assert repo.status["campaigns"][0]["tokens"] == 220


@pytest.mark.parametrize(("how", "exit_code"), [("pause", 5), ("cancel", 6), ("interrupt", 130)])
def test_a_round_that_is_stopped_is_paid_for_and_a_pause_leaves_the_best_version(
    with_claude, model, begun, screen, how, exit_code
):
    model.says(bash("echo 90 >src/cost.txt"), "cheaper", bash("echo 500 >src/cost.txt"), hang)
    run = begin_run(with_claude)
    wait_for(lambda: len(model.requests) == 4)
    (judged,) = with_claude.status["campaigns"]
    if how == "interrupt":
        run.terminate()
    else:
        with_claude.iloop(how, check=True)
    output, _ = run.communicate()
    status = with_claude.status
    (campaign,) = status["campaigns"]
    assert (run.returncode, campaign["tokens"]) == (exit_code, 330)
    assert campaign["cost_usd"] == pytest.approx(1.5 * judged["cost_usd"])
    if how != "cancel":
        assert (status["loop"]["tokens"], begun.cost) == (330, "90")
    assert output == screen


@pytest.mark.parametrize(
    ("gate", "until"),
    [(HOLD_AT_80, "false"), ("true", f"{HOLD_AT_80}; false")],
    ids=["before", "after"],
)
def test_a_round_that_is_paused_before_or_after_its_verdict_is_paid_for_once(
    with_claude, model, lab, gate, until
):
    lab.begin("--gate", gate)
    model.reviews_keeps = True
    model.says(bash("echo 80 >src/cost.txt"), "cheaper", "A review without a verdict.")
    run = with_claude.spawn("run", "--until", until)
    wait_for((with_claude.home / "held").exists)
    with_claude.iloop("pause", check=True)
    run.communicate()
    status = with_claude.status
    spent = 110 * len(model.requests)
    assert (status["loop"]["tokens"], status["campaigns"][0]["tokens"]) == (spent, spent)


def test_a_task_that_is_cancelled_in_its_first_round_has_its_tokens_journaled(
    with_claude, model, screen
):
    model.says(bash("ls"), hang)
    run = begin_run(with_claude, "--task", "x")
    wait_for(lambda: len(model.requests) == 2)
    with_claude.iloop("cancel", check=True)
    output, _ = run.communicate()
    assert [(row["tokens"], row["cost_usd"]) for row in with_claude.rows("round")] == [(110, 0)]
    assert with_claude.status["last"]["reason"] == "cancelled"
    assert output == screen


def test_a_pause_keeps_the_patch_of_a_proposer_that_had_finished(with_claude, model, begun, screen):
    repo = with_claude
    repo.write({".iloop/lab/STRATEGY.md": "## Ideas to Try\n- slow\n- quick\n"})

    def reply(request):
        if is_first_of_round(request):
            return bash("echo 50 >src/cost.txt")
        return hang(request) if was_assigned(request, "slow") else "<experiment>halved</experiment>"

    def running():
        return repo.run("pgrep", "-P", run.pid, "-f", "stream-json").stdout.split()

    model.fallback = reply
    run = begin_run(repo, "--parallel", "2")
    wait_for(lambda: len(model.requests) == 4 and len(running()) == 1)
    repo.iloop("pause", check=True)
    output, _ = run.communicate()
    assert [row["tokens"] for row in begun.rows("round")][-1] == 330
    (patch,) = repo.root.glob(".iloop/lab/unjudged-*.patch")
    assert "+50" in patch.read_text()
    assert output == screen


def test_a_run_that_waits_out_a_limit_keeps_its_campaign(with_claude, model, begun, screen):
    model.says(ApiError(429, "rate_limit_error"))
    run = with_claude.spawn("run", ILOOP_RETRY_SECONDS="1800")
    wait_for(lambda: with_claude.rows("pause"))
    second = with_claude.iloop("run", "--max", "1")
    with_claude.iloop("cancel", check=True)
    run.communicate()
    assert (run.returncode, second.returncode, len(model.requests)) == (6, 1, 1)
    assert second.stderr.replace(str(run.pid), "<pid>") == screen


def test_a_worktree_is_steered_from_home_and_loses_no_hand_work(repo, begun, screen):
    agent = ScriptedAgent(repo, *["echo '<loop-pause>a new key</loop-pause>'"] * 2)
    first = repo.iloop("run", "--worktree", *agent.flags)
    _, there = map(
        Path, re.findall("(?m)^worktree (.*)", repo.git("worktree", "list", "--porcelain"))
    )
    assert str(there) in first.stdout
    assert "a new key" in repo.iloop("status").stdout
    (there / "mine.md").write_text("by hand")
    for root, note in ((repo.root, "written at home"), (there, "written there")):
        with (root / ".iloop/lab/STRATEGY.md").open("a") as file:
            file.write(f"- {note}\n")
    assert str(there) in repo.iloop("run", *agent.flags).stdout
    assert "written at home" in agent.prompts[1]
    assert "written there" in agent.prompts[1]
    refused = repo.iloop("clean", "--yes")
    assert (refused.returncode, there.exists()) == (1, True)
    assert refused.stderr == screen
    repo.iloop("cancel", check=True)
    repo.follow_the_way_back(repo.iloop("clean", "--yes", check=True).stdout)
    assert (there.exists(), repo.read("mine.md")) == (False, "by hand")


def test_campaigns_in_worktrees_run_at_once(repo, begun):
    begun.begin("--name", "other")
    agent = ScriptedAgent(
        repo, *["until [ -e ~/go ]; do sleep 0.1; done; echo 50 >src/cost.txt"] * 2
    )
    names = ["lab", "other"]
    runs = [repo.spawn("run", name, "--max", "1", "--worktree", *agent.flags) for name in names]
    try:
        wait_for(lambda: len(agent.prompts) == 2)
    finally:
        (repo.home / "go").touch()
    for name, run in zip(names, runs):
        output, _ = run.communicate()
        assert [row["status"] for row in repo.rows("experiment", campaign=name)] == ["keep"], output
    assert begun.cost == "100"
