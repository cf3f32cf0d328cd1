"""A loop in a conversation that nobody watches, on the real host."""

import json
import time

from tests.conftest import both_hosts
from tests.harness.claude import PINNED
from tests.harness.lab import FLAGS
from tests.harness.model import ApiError, bash, tool, usage_limit, write
from tests.harness.terminal import wait_for
from tests.harness.user import DONE

UNTIL_GO = "until test -e go; do sleep 0.1; done"
NOTIFY = "--notify 'cat >>../events'"


def events(repo, count):
    file = repo.root / "../events"
    wait_for(lambda: file.exists() and file.read_text().count("\n") >= count)
    return [json.loads(line) for line in file.read_text().splitlines()]


def desktop(terminal, repo):
    """Returns a function that waits for a notice."""
    sent = repo.home / "sent"
    terminal.record(sent)

    def expect(words):
        wanted = f"\x1b]9;iloop: project: {words}".encode()
        wait_for(lambda: sent.exists() and wanted in sent.read_bytes())

    return expect


def test_the_hosts_own_prompt_after_a_usage_limit_resumes_the_loop(
    offline, claude, open_terminal, model, repo
):
    claude.subscribe()
    claude.env["ILOOP_RETRY_SECONDS"] = "1000"
    repo.commit({"tests/a": "mine"})
    model.says(lambda _: usage_limit(time.time() + 12), bash("echo cheat >tests/a"), DONE, DONE)
    terminal = open_terminal()
    notice = desktop(terminal, repo)
    terminal.type("/iloop x --protect tests/")
    notice("Paused at iteration 1")
    assert "The usage limit resets at" in repo.state["status"]
    terminal.expect("Done after 2 iterations", seconds=200)
    assert "usage limit has reset" in model.told[1]
    assert repo.read("tests/a") == "mine"


@both_hosts
def test_what_the_model_does_while_iloop_waits_is_not_the_users(claude, open_terminal, model, repo):
    claude.env["ILOOP_RETRY_SECONDS"] = "1000"
    repo.commit({"tests/a": "a", "tests/b": "b"})
    model.says(ApiError(529, "overloaded_error"))
    model.says(write(repo.root / "tests/c", ""), bash("echo cheat >tests/a"), "Did it.", DONE)
    terminal = open_terminal()
    terminal.type("/iloop x --protect tests/")
    wait_for(lambda: repo.state_file.exists() and not repo.state["active"])
    repo.write({"tests/b": "mine"})
    terminal.type("how is it going?")
    terminal.expect("Undid what Claude changed while the loop was paused: tests/a.")
    assert "the loop is paused, and any change" in model.told[2]
    terminal.type("/iloop:resume")
    terminal.expect("protected files changed during a pause: tests/b.")
    assert (repo.read("tests/a"), repo.read("tests/b")) == ("a", "mine")


@both_hosts
def test_a_cron_job_answers_no_question(open_terminal, model, repo):
    job = tool("CronCreate", cron="* * * * *", prompt="yes, check the build", recurring=False)
    model.says(tool("ToolSearch", query="select:CronCreate"), job)
    model.says("<loop-pause>May I drop the table?</loop-pause>", "The build is fine.", DONE)
    terminal = open_terminal()
    notice = desktop(terminal, repo)
    terminal.type(f"/iloop x {NOTIFY}")
    terminal.expect("May I drop the table? Reply in its conversation")
    notice("Paused at iteration 1")
    terminal.expect("The build is fine.", seconds=150)
    assert repo.state["active"] is False
    assert "not the user's answer" in model.told[3]
    terminal.type("no")
    notice("Done after 1 iteration")
    assert [each["reason"] for each in events(repo, 2)] == ["question", "done"]


@both_hosts
def test_esc_is_told_even_if_status_ran_first(open_terminal, model, repo, host_version):
    repo.commit({"tests/a": "a"})
    model.says(bash(f"echo cheat >tests/a; touch busy; {UNTIL_GO}"), "Paris.")
    terminal = open_terminal()
    terminal.type("/iloop x --protect tests/")
    wait_for(lambda: repo.exists("busy"))
    terminal.press("Escape")
    if host_version == PINNED:
        terminal.expect("you interrupted it. To resume it, type /iloop:resume.")
        assert (repo.state["active"], repo.read("tests/a")) == (False, "a")
    wait_for(lambda: not repo.status["loop"]["active"])
    terminal.type("capital of France?")
    terminal.expect("Loop paused: you interrupted it")
    terminal.expect("Paris.")
    assert "The loop is paused" in model.told[1]


@both_hosts
def test_only_bound_commands_and_the_notes_need_no_permission(claude, model, repo):
    check = "python -c 'print(6 * 7)' | tee /dev/null"
    claude.permissions = []

    def notes(_):
        return write(repo.root / f".iloop/notes-{repo.state['progress']['id']}.md", "found")

    others = [bash(f"{check}; touch x"), bash("iloop cancel"), write(repo.root / ".iloop/x", "")]
    model.says(bash(check), notes, others, DONE)
    run = claude.ask(f'/iloop x --verify "{check}"', "--permission-mode", "default")
    assert "42" in model.told[1]
    denied = [each["tool_input"] for each in run.events[-1]["permission_denials"]]
    assert denied == [each["input"] for each in others]
    assert "needs somebody to allow edits" in run.shown


@both_hosts
def test_a_wait_for_permission_shows_calls_and_takes_no_time(
    claude, open_terminal, model, repo, host_version
):
    claude.permissions = ["--permission-mode", "acceptEdits"]
    model.says(bash(f"sh -c 'touch busy; {UNTIL_GO}'"), "One.", DONE)
    terminal = open_terminal()
    notice = desktop(terminal, repo)
    terminal.type(f"/iloop x --max-time 1h {NOTIFY}")
    terminal.expect("the loop stops and waits for you to allow commands")
    wait_for(lambda: "waiting for your permission: Bash sh -c" in repo.state["status"])
    before = repo.status["loop"]["seconds"]
    notice("At iteration 1 of 20, waiting for your permission")
    assert events(repo, 1)[0]["event"] == "permission"
    assert repo.status["loop"]["seconds"] == before
    waited_until = time.time()
    terminal.press("Enter")
    wait_for(lambda: repo.exists("busy"))
    if host_version == PINNED:
        wait_for(lambda: repo.status["loop"]["status"] == "started")
    time.sleep(2)
    repo.write({"go": ""})
    terminal.expect("Done after 2 iterations")
    assert 2 <= repo.status["last"]["seconds"] - before <= time.time() - waited_until + 0.5


def test_a_hint_typed_mid_iteration_reaches_the_very_next(open_terminal, model, repo):
    model.says(bash(UNTIL_GO), "One.", DONE)
    terminal = open_terminal()
    terminal.type("/iloop x")
    wait_for(lambda: model.requests)
    terminal.type("/iloop:hint try the cache")
    repo.write({"go": ""})
    terminal.expect("Done after 2 iterations")
    assert "Hint from the user: try the cache" in model.told[2]


@both_hosts
def test_a_task_that_reached_a_limit_goes_on_and_its_end_is_told_once(claude, model, repo):
    model.says("One.", "Two.", bash("touch ok"), DONE)
    assert "type /iloop:resume" in claude.ask("/iloop x --verify 'ls ok' --max-iterations 2").shown
    run = claude.ask("/iloop:resume --max-iterations 5")
    assert "iteration 3 of 5" in model.told[2]
    assert "Done after 3 iterations" in run.shown
    heard = ["ended at" in json.dumps(claude.ask("hello").events) for _ in range(2)]
    assert heard == [True, False]
    assert "promise verified by ls ok" in model.told[-2]


def test_the_printed_paths_work_from_the_shell_that_ran_claude_w(claude, model, repo):
    def cancel(_):
        state_file = next(repo.root.glob(".claude/worktrees/*/.claude/iloop.local.md"))
        paths.append(state_file)
        return "<loop-pause>x</loop-pause>"

    paths = []
    model.says(cancel)
    shown = claude.ask("/iloop x", "-w", "side").shown
    monitor = shown.partition("Monitor: ")[2].splitlines()[0]
    assert "active: false" in repo.run("sh", "-c", monitor, check=True).stdout
    repo.run("sh", "-c", shown.partition("Cancel: ")[2].splitlines()[0], check=True)
    assert not paths[0].exists()


def test_the_wizard_takes_two_approvals_and_shows_the_baseline(claude, open_terminal, model, lab):
    repo = lab.space
    (repo.root / "bench.sh").rename(repo.home / "bench.sh")
    start = "iloop optimize cheaper --once --save " + " ".join(f"'{each}'" for each in FLAGS)
    model.says(write(repo.root / "bench.sh", (repo.home / "bench.sh").read_text()), bash(start))
    strategy = repo.root / ".iloop/lab/STRATEGY.md"
    model.says(tool("Read", file_path=str(strategy)), write(strategy, "## Key Insights\nnone\n"))
    model.says(bash("sh tests/check.sh"), "No change.")
    claude.permissions = ["--permission-mode", "manual"]
    terminal = open_terminal()
    terminal.type("/iloop:optimize cheaper")
    for question in ("Do you want to create bench.sh", "Do you want to proceed"):
        terminal.expect(question)
        time.sleep(0.5)
        terminal.press("Enter")
    terminal.expect("the budget of 1 is spent")
    assert "says: iloop: Loop started" in terminal.screen
    assert "Baseline: cost 100" in terminal.screen
    assert "metric_cmd: sh bench.sh" in repo.read("loop.run.yaml")
