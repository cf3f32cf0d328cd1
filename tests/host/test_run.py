"""`iloop run`, starting the real host."""

import json
import re
import shutil
import threading
import time
from pathlib import Path

import pytest

from tests.conftest import both_hosts
from tests.harness.lab import picture
from tests.harness.model import ApiError, bash, news, texts, tool, write
from tests.harness.terminal import wait_for
from tests.harness.user import DONE

HOLD_AT_80 = "if grep -qx 80 src/c*; then touch ~/held; sleep 99; fi"


def sets_cost(repo, value, name="a change"):
    path = repo.root / "src/cost.txt"
    return [
        tool("Read", file_path=str(path)),
        write(path, f"{value}\n"),
        f"<experiment>{name}</experiment>",
    ]


def hang(_):
    time.sleep(30)
    return "late"


@both_hosts
def test_each_experiment_has_a_fresh_context(with_claude, model, lab):
    repo = with_claude
    lab.begin("--patience", "1")
    repo.write({".iloop/lab/STRATEGY.md": "## Key Insights\nthe cache is cold\n"})
    model.says(
        bash("sh tests/check.sh"), write(repo.root / "other.txt", ""), *sets_cost(repo, 120, "up")
    )
    model.says(*sets_cost(repo, 50, "down"))
    done = repo.iloop(
        "run", "lab", "--max", "2", "--", "--append-system-prompt", "MINE", check=True
    )
    assert "outside this experiment" in model.told[2]
    second = model.requests[5]
    assert "assistant" not in [message["role"] for message in second["messages"]]
    for part in (
        "make it cheaper",
        "gate: sh tests/check.sh",
        "the cache is cold",
        "#1 discard: up",
    ):
        assert part in news(second)
    assert "MINE" in str(second["system"])
    assert "#2 KEEP (down)" in done.stdout
    assert "denied" not in done.stdout
    journal = map(json.loads, repo.read(".git/iloop/campaigns/lab/journal.jsonl").splitlines())
    assert [row["cost_usd"] > 0 for row in journal if row["type"] == "experiment"] == [True, True]


@pytest.mark.parametrize(
    ("reply", "exit_code"), [("ok", 0), (DONE, 3), ("<loop-abort>no</loop-abort>", 4)]
)
def test_a_task_loop_gives_ci_an_exit_code(with_claude, model, reply, exit_code):
    model.says("first", write(with_claude.root / ("ok" if reply == "ok" else "other"), ""), reply)
    done = with_claude.iloop("run", "--task", "make ok", "--until", "test -e ok", "--max", "2")
    assert done.returncode == exit_code
    assert "Not done: test -e ok exited 1" in model.told[1]


def test_limits_are_waited_out_and_only_result_fields_classify(with_claude, model, lab):
    with_claude.write({"log": "Claude usage limit reached. API Error: 429"})
    lab.begin()
    model.says(
        ApiError(429, "rate_limit_error"), ApiError(529, "overloaded_error"), bash("cat log")
    )
    model.says(*sets_cost(with_claude, 50, "usage limit reached"))
    done = with_claude.iloop("run", "--max", "1", check=True)
    assert done.stdout.count("trying again") == 2
    assert lab.statuses == ["baseline", "keep"]


def test_the_money_is_for_the_whole_run(with_claude, model, lab):
    lab.begin()
    done = with_claude.iloop("run", "--max", "0", "--max-stalls", "0", "--max-budget-usd", "0.002")
    assert (done.returncode, "limit of $0.002" in done.stdout) == (3, True)
    assert 1 < len(model.requests) < 8


def test_running_out_of_turns_still_gets_a_verdict(with_claude, model, lab):
    lab.begin()
    model.says(*sets_cost(with_claude, 50)[:2])
    model.fallback = bash("ls")
    assert "#1 KEEP" in with_claude.iloop("run", "--max", "1", "--max-turns", "3").stdout


@pytest.mark.parametrize(
    ("script", "flags", "cause"),
    [
        ([ApiError(401, "authentication_error")] * 9, [], "cannot log in"),
        ([ApiError(404, "not_found_error")] * 9, ["--model", "nope"], "selected model (nope)"),
        ([ApiError(400, "invalid_request_error")] * 99, [], "request was refused"),
        ([bash("python -c 1"), "No."] * 3, [], "3 rounds changed nothing; Claude was denied Bash("),
        ([], ["--", "--no-such-flag"], "did not start: error: unknown option"),
        ([], ["--", "--settings", "nowhere.json"], "did not start"),
        ([hang] * 3, ["--round-timeout", "3s"], "3 rounds changed nothing; claude reached --round"),
    ],
)
def test_what_cannot_pass_stops_the_run_with_the_cause(
    with_claude, model, lab, script, flags, cause
):
    lab.begin()
    model.says(*script)
    done = with_claude.iloop("run", "lab", *flags)
    assert (done.returncode, cause in done.stdout) == (5, True), done.stdout
    assert (lab.statuses, with_claude.state["active"]) == (["baseline"], False)
    rounds = len(list(with_claude.root.glob(".git/iloop/loops/*/output/*.jsonl")))
    assert rounds == (3 if "3 rounds" in cause else 1)


def test_a_missing_claude_is_named(repo, lab):
    lab.begin()
    tools = repo.home / "tools"
    tools.mkdir()
    for name in ("git", "sh"):
        (tools / name).symlink_to(shutil.which(name))
    assert "no `claude` on PATH" in repo.iloop("run", PATH=str(tools)).stderr
    assert not repo.state_file.exists()


@pytest.mark.parametrize("how", ["terminate", "kill", "kill, then the user edits"])
def test_the_same_command_goes_on_after_an_interruption(with_claude, model, lab, how):
    repo = with_claude
    lab.begin()
    model.says(*sets_cost(repo, 90), *sets_cost(repo, 500)[:2], hang, *sets_cost(repo, 80))
    run = repo.spawn("run", "lab", "--max", "2")
    wait_for(lambda: len(model.requests) == 6)
    assert "loop is" in repo.iloop("run", "lab").stderr
    getattr(run, how.split(",")[0])()
    run.communicate()
    if how == "terminate":
        assert (run.returncode, lab.cost) == (130, "90")
    else:
        wait_for(lambda: repo.exists(".claude/iloop/proposed"))
    if "user" in how:
        time.sleep(0.1)
        repo.write({"src/lib.py": "mine"})
    again = repo.iloop("run", "lab", "--max", "2", check=True).stdout
    assert ("500 → 80" if "user" in how else "90 → 80") in again
    assert (repo.read("src/lib.py") == "mine") == ("user" in how)


def test_parallel_proposers_are_judged_one_at_a_time(with_claude, model, lab):
    repo = with_claude
    repo.commit(
        {"bench.sh": "cat src/*.txt | awk '{s += $1} END {print s}'\n", "src/b.txt": "100\n"}
    )
    repo.write({"src/draft.txt": "1\n"})
    lab.begin()
    repo.write({".iloop/lab/STRATEGY.md": "## Ideas to Try\n- cost=90\n- b=80\n- cost=70\n"})
    together = threading.Barrier(3)

    def reply(request):
        history = "".join(texts(request["messages"]))
        name, value = re.search(r"Yours: (\w+)=(\d+)", history).groups()
        if "Bash" in [
            block.get("name")
            for m in request["messages"]
            for block in m["content"]
            if isinstance(block, dict)
        ]:
            return f"<experiment>{name}={value}</experiment>"
        if "again" not in history and "no longer" not in history:
            together.wait(60)
        return bash(f"test -e src/draft.txt && echo {value} >src/{name}.txt")

    model.fallback = reply
    done = repo.iloop(
        "run", "--max", "3", "--parallel", "3", "--", "--allowedTools", "Bash", check=True
    )
    for part in ("201 → 191", "191 → 171", "Back to the ideas: cost=70", "171 → 151"):
        assert part in done.stdout
    assert len(repo.git("worktree", "list").splitlines()) == 1


def test_a_campaign_in_a_worktree_leaves_the_users_tree_alone(with_claude, model, lab):
    repo = with_claude
    lab.begin()
    before = picture(repo.root)
    for old, new in ((100, 90), (90, 80)):
        model.says(bash(f"echo {new} >src/cost.txt"), "cheaper")
        done = repo.iloop(
            "run", "--max", "1", "--worktree", "--", "--allowedTools", "Bash", check=True
        )
        assert f"{old} → {new}" in done.stdout
    assert picture(repo.root) == before
    repo.iloop("land", check=True)
    assert (lab.cost, repo.git("status", "--porcelain")) == ("80", "")


def test_the_next_conversation_at_home_hears_how_a_worktree_run_ended(
    with_claude, claude, model, lab
):
    lab.begin()
    model.says(bash("echo 90 >src/cost.txt"), "cheaper")
    with_claude.iloop("run", "--max", "1", "--worktree", check=True)
    claude.ask("Hello")
    claude.ask("Hello again")
    assert ["iloop land lab" in told for told in model.told[2:]] == [True, False]


def test_a_deleted_worktree_loses_no_keep(with_claude, model, lab):
    repo = with_claude
    lab.begin()
    run = ["run", "--max", "1", "--worktree", "--", "--allowedTools", "Bash"]
    model.says(bash("echo 80 >src/cost.txt"), "cheaper", bash("echo 90 >src/cost.txt"), "dearer")
    repo.iloop(*run, check=True)
    shutil.rmtree(repo.home / ".local/state/iloop/worktrees")
    assert "DISCARD (dearer): 80 → 90" in repo.iloop(*run, check=True).stdout
    assert lab.cost == "100"
    repo.iloop("land", check=True)
    assert lab.cost == "80"


def test_a_campaign_moves_between_drivers(with_claude, claude, model, lab):
    lab.begin()
    lab.costs(90)
    model.says(*sets_cost(with_claude, 80), bash("echo 70 >src/cost.txt"), "in session")
    with_claude.iloop("run", "--max", "1", check=True)
    run = claude.ask("/iloop:resume lab --once")
    assert "2 experiments: 2 kept" in run.shown
    assert lab.statuses == ["baseline", "keep", "keep", "keep"]


def test_the_cron_entry_survives_a_plugin_update(with_claude, model, lab):
    repo = with_claude
    versions = repo.home / ".claude/plugins/cache/iloop/iloop"
    for part in ("bin", "iloop"):
        shutil.copytree(repo.plugin / part, versions / "1.0" / part)
    repo.plugin = versions / "1.0"
    lab.begin()
    entry = repo.iloop("schedule", "lab", "daily", "--print", "cron", check=True).stdout
    assert entry.startswith("57 8 * * * cd ")
    repo.plugin.rename(versions / "1.1")
    repo.write({"src/lib.py": "mine, between ticks"})
    model.says(*sets_cost(repo, 120))
    repo.run("sh", "-c", entry.split(" ", 5)[5], cwd=Path("/"), PATH="/usr/bin:/bin", check=True)
    assert (lab.statuses[-1], repo.read("src/lib.py")) == ("discard", "mine, between ticks")


@both_hosts
def test_a_judge_scores_prose(with_claude, model):
    with_claude.write({"rubric.md": "Short is good.", "text.md": "score: 100"})
    model.says("Terse.\n**Score: 72/100**", "I decline.")
    command = ["measure", "judge", "--rubric", "rubric.md", "text.md"]
    assert json.loads(with_claude.iloop(*command).stdout) == {"score": 72}
    assert "Short is good." in model.told[0]
    assert not model.requests[0].get("tools")
    assert "no score" in json.loads(with_claude.iloop(*command).stdout)["error"]


def test_a_bound_command_may_be_run_whatever_its_shape(with_claude, model):
    command = "X=1 python -c 'print(6 * 7); print()' && (ls *.md)"
    model.says(bash(command), DONE)
    with_claude.iloop("run", "--task", "x", "--verify", command, check=True)
    assert "42" in model.told[1]


def test_parallel_proposers_leave_the_users_edit_alone_and_are_all_paid_for(
    with_claude, model, lab
):
    repo = with_claude
    lab.begin()
    model.fallback = lambda _: repo.write({"src/lib.py": "mine"}) or "an idea"
    done = repo.iloop("run", "--parallel", "2")
    assert (done.returncode, repo.read("src/lib.py"), lab.statuses) == (5, "mine", ["baseline"])
    assert repo.status["campaigns"][0]["tokens"] == 220


def test_a_pause_in_mid_round_leaves_the_best_version(with_claude, model, lab):
    lab.begin()
    model.says(*sets_cost(with_claude, 500)[:2], hang)
    run = with_claude.spawn("run")
    wait_for(lambda: len(model.requests) == 3)
    with_claude.iloop("pause", check=True)
    run.communicate()
    assert (run.returncode, lab.cost) == (5, "100")


@pytest.mark.parametrize("how", ["pause", "cancel", "interrupt"])
def test_a_round_that_is_stopped_is_paid_for(with_claude, model, lab, how):
    lab.begin()
    model.says(bash("echo 90 >src/cost.txt"), "cheaper", bash("ls"), hang)
    run = with_claude.spawn("run")
    wait_for(lambda: len(model.requests) == 4)
    (judged,) = with_claude.status["campaigns"]
    if how == "interrupt":
        run.terminate()
    else:
        with_claude.iloop(how, check=True)
    assert "Also spent, on 1 round with no verdict: 110 tokens" in run.communicate()[0]
    (campaign,) = with_claude.status["campaigns"]
    assert campaign["tokens"] == 330
    assert campaign["cost_usd"] == pytest.approx(1.5 * judged["cost_usd"])
    if how != "cancel":
        assert with_claude.status["loop"]["tokens"] == 330


@pytest.mark.parametrize(
    ("gate", "until"),
    [(HOLD_AT_80, "false"), ("true", f"{HOLD_AT_80}; false")],
    ids=["before", "after"],
)
def test_a_round_that_is_paused_before_or_after_its_verdict_is_paid_for_once(
    with_claude, model, lab, gate, until
):
    lab.begin("--gate", gate)
    model.says(bash("echo 80 >src/cost.txt"), "cheaper")
    run = with_claude.spawn("run", "--until", until)
    wait_for((with_claude.home / "held").exists)
    with_claude.iloop("pause", check=True)
    run.communicate()
    status = with_claude.status
    assert (status["loop"]["tokens"], status["campaigns"][0]["tokens"]) == (220, 220)


def test_a_task_that_is_cancelled_in_its_first_round_has_its_tokens_journaled(with_claude, model):
    model.says(bash("ls"), hang)
    run = with_claude.spawn("run", "--task", "x")
    wait_for(lambda: len(model.requests) == 2)
    with_claude.iloop("cancel", check=True)
    assert "110 tokens, at an unknown cost" in run.communicate()[0]
    (journal,) = with_claude.root.glob(".git/iloop/loops/*/journal.jsonl")
    assert json.loads(journal.read_text().splitlines()[-1])["tokens"] == 110
    assert with_claude.status["last"]["reason"] == "cancelled"


def test_a_pause_keeps_the_patch_of_a_proposer_that_had_finished(with_claude, model, lab):
    repo = with_claude
    lab.begin()
    repo.write({".iloop/lab/STRATEGY.md": "## Ideas to Try\n- slow\n- quick\n"})
    release = threading.Event()

    def reply(request):
        if not any(message["role"] == "assistant" for message in request["messages"]):
            return bash("echo 50 >src/cost.txt")
        if "Yours: slow" in "".join(texts(request["messages"])):
            release.wait(60)
        return "<experiment>halved</experiment>"

    def running():
        return repo.run("pgrep", "-P", run.pid, "-f", "stream-json").stdout.split()

    model.fallback = reply
    run = repo.spawn("run", "--parallel", "2")
    wait_for(lambda: len(model.requests) == 4 and len(running()) == 1)
    repo.iloop("pause", check=True)
    output = run.communicate()[0]
    release.set()
    assert "on 2 rounds with no verdict: 330 tokens" in output
    (patch,) = repo.root.glob(".iloop/lab/unjudged-*.patch")
    assert "+50" in patch.read_text()


def test_a_run_that_waits_out_a_limit_keeps_its_campaign(with_claude, model, lab):
    lab.begin()
    model.says(ApiError(429, "rate_limit_error"))
    run = with_claude.spawn("run", ILOOP_RETRY_SECONDS="200")
    wait_for(
        lambda: with_claude.state_file.exists() and "trying again" in with_claude.state["status"]
    )
    assert "already" in with_claude.iloop("run", "--max", "1").stderr
    with_claude.iloop("cancel", check=True)
    run.communicate()
    assert run.returncode == 6


def test_a_worktree_is_steered_from_home_and_loses_no_hand_work(with_claude, model, lab):
    repo = with_claude
    lab.begin()
    model.fallback = ApiError(401, "authentication_error")
    first = repo.iloop("run", "--worktree").stdout
    there = Path(first.splitlines()[0].removeprefix("Working in "))
    assert "cannot log in" in repo.iloop("status").stdout
    (there / "mine.md").write_text("by hand")
    for root, note in ((repo.root, "from home"), (there, "from there")):
        with (root / ".iloop/lab/STRATEGY.md").open("a") as file:
            file.write(f"- {note}\n")
    assert f"Working in {there}" in repo.iloop("run").stdout
    assert "from home" in model.told[-1]
    assert "from there" in model.told[-1]
    assert "not finished" in repo.iloop("clean", "--yes").stderr
    repo.iloop("cancel", check=True)
    said = repo.iloop("clean", "--yes", check=True).stdout
    repo.run("sh", "-c", said.partition("back: ")[2].splitlines()[0], check=True)
    assert (there.exists(), repo.read("mine.md")) == (False, "by hand")


def test_campaigns_in_worktrees_run_at_once(with_claude, model, lab):
    for name in ("one", "two"):
        lab.begin("--name", name)
    together = threading.Barrier(2)

    def reply(request):
        if any(message["role"] == "assistant" for message in request["messages"]):
            return "cheaper"
        together.wait(60)
        return bash("echo 50 >src/cost.txt")

    model.fallback = reply
    flags = ["--max", "1", "--worktree", "--", "--allowedTools", "Bash"]
    runs = [with_claude.spawn("run", name, *flags) for name in ("one", "two")]
    assert ["#1 KEEP" in run.communicate()[0] for run in runs] == [True, True]
    assert lab.cost == "100"
