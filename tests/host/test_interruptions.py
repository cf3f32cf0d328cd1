"""Background work, Esc, errors and exits, on the real host."""

import time

import pytest

from tests.conftest import both_hosts
from tests.harness.model import ApiError, bash, texts, tool
from tests.harness.terminal import wait_for
from tests.harness.user import DONE

UNTIL_GO = "until test -e go; do sleep 0.1; done"
UNTIL_AWAITED = "until grep -q 'waiting for background' .claude/iloop.local.md; do sleep 0.1; done"


def asked(model, count):
    wait_for(lambda: len(model.requests) >= count, explain=lambda: model.told[-1:])


@both_hosts
def test_no_round_is_spent_on_a_background_build(claude, model):
    model.says(bash(UNTIL_AWAITED, run_in_background=True), "Building.", DONE)
    assert "Done after 1 iteration" in claude.ask("/iloop x").shown
    assert "task-notification" in model.told[2]


def test_no_round_is_spent_on_a_subagent_and_its_tokens_count(claude, model, repo):
    def reply(request):
        history = "".join(texts(request["messages"]))
        if "[iloop " not in history:
            time.sleep(3)
            return "Found it."
        return DONE if "<task-notification>" in history else "Waiting."

    model.says(tool("Agent", description="look", prompt="look", run_in_background=True))
    model.fallback = reply
    assert "Done after 1 iteration" in claude.ask("/iloop x").shown
    assert repo.status["last"]["tokens"] == 110 * len(model.requests)


def test_a_server_that_never_exits_is_waited_for_once(claude, model, repo):
    model.says(bash(UNTIL_GO, run_in_background=True), "Serving.", bash("true"), "More.", DONE)
    process = claude.begin("/iloop x --max-wait 2s")
    asked(model, 5)
    wait_for(lambda: not repo.state_file.exists())
    repo.write({"go": ""})
    assert "Done after 3" in claude.finish(process).shown
    assert "stopped waiting" in model.told[2]
    assert "stopped waiting" not in model.told[4]


@both_hosts
def test_the_interactive_terminal(open_terminal, model):
    model.says(bash(UNTIL_AWAITED, run_in_background=True), "Building.", "Not yet.", DONE)
    terminal = open_terminal()
    terminal.type('/iloop "get CI green"')
    terminal.expect("Done after 2 iterations")
    terminal.expect("Cancel: rm .claude/iloop.local.md")
    assert "reported a problem" not in terminal.screen
    assert "hook error" not in terminal.screen


@both_hosts
def test_cancel_typed_mid_loop_runs_when_the_iteration_ends(open_terminal, model, repo):
    model.says(bash(UNTIL_GO), "One.")
    terminal = open_terminal()
    terminal.type("/iloop x")
    asked(model, 1)
    terminal.type("/iloop:cancel")
    repo.write({"go": ""})
    terminal.expect("Cancelled after 1 iteration ")
    time.sleep(5)
    assert len(model.requests) == 2


@both_hosts
@pytest.mark.parametrize("command", ["/iloop:status", "/compact"])
def test_the_loop_goes_on_after_another_command(open_terminal, model, repo, command):
    model.says(bash(UNTIL_GO), "One.")
    model.fallback = lambda request: DONE if "iteration 2 of" in str(request) else "A summary."
    terminal = open_terminal()
    terminal.type("/iloop my task")
    asked(model, 1)
    terminal.type(command)
    repo.write({"go": ""})
    terminal.expect("Done after 2 iterations")
    if command == "/compact":
        assert "5. Look for related faults." in str(model.requests[-1])
    else:
        terminal.expect("Running: my task")


@both_hosts
@pytest.mark.parametrize("during", ["tool", "request", "check"])
def test_after_esc_a_question_is_not_loop_work(open_terminal, model, repo, during):
    def stall(_):
        repo.write({"busy": ""})
        time.sleep(5)
        return "late"

    block = f"touch busy; {UNTIL_GO}"
    script = {
        "tool": [bash(block)],
        "request": [bash("true"), stall],
        "check": [bash("touch on"), "a"],
    }
    model.says(*script[during], "Paris.")
    terminal = open_terminal()
    terminal.type(f"/iloop x --until 'test -e on || exit 1; {block}'")
    wait_for(lambda: repo.exists("busy"))
    terminal.press("Escape")
    time.sleep(2)
    terminal.type("capital of France?")
    terminal.expect("Paris.")
    time.sleep(1)
    assert (repo.state["active"], repo.state["iteration"]) == (False, 1)
    assert "you interrupted it" in repo.state["status"]
    assert len(model.requests) == len(script[during]) + 1


def test_words_typed_mid_iteration_steer_it(open_terminal, model, repo):
    model.says(bash(UNTIL_GO), "Will do.", DONE)
    terminal = open_terminal()
    terminal.type("/iloop x")
    asked(model, 1)
    terminal.type("use tabs")
    repo.write({"go": ""})
    terminal.expect("Done after 2 iterations")


def test_clear_pauses_and_the_new_conversation_can_go_on(open_terminal, model, repo):
    model.says(bash(UNTIL_GO), "One.", DONE)
    terminal = open_terminal()
    terminal.type("/iloop x")
    asked(model, 1)
    terminal.type("/clear")
    repo.write({"go": ""})
    terminal.expect("the conversation was cleared")
    terminal.type("/iloop:resume")
    terminal.expect("Done after 2 iterations")


@both_hosts
def test_a_rate_limit_is_waited_out(claude, open_terminal, model, repo):
    claude.env["ILOOP_RETRY_SECONDS"] = "2"
    model.says(ApiError(429, "rate_limit_error"), ApiError(529, "overloaded_error"), DONE)
    terminal = open_terminal()
    terminal.type("/iloop x")
    wait_for(lambda: repo.state_file.exists() and "trying again in 4s" in repo.state["status"])
    assert repo.state["active"] is False
    terminal.expect("Done after 1 iteration")


def test_a_headless_api_error_pauses(claude, model, repo):
    model.fallback = ApiError(400, "invalid_request_error")
    claude.ask("/iloop x")
    assert repo.state["active"] is False
    assert "API error" in repo.state["status"]


@pytest.mark.parametrize("how", ["terminate", "kill"])
def test_a_loop_whose_host_is_gone_is_not_active(claude, model, repo, how):
    model.says(lambda _: time.sleep(20) or "late")
    process = claude.begin("/iloop x")
    asked(model, 1)
    getattr(process, how)()
    process.communicate()
    assert repo.state["active"] is (how == "kill")
    assert "Claude Code exited. To resume it" in repo.status["loop"]["status"]
    assert repo.state["active"] is False


def test_a_long_task_can_be_pasted_after_the_command(open_terminal, model):
    task = "\n".join(f"step {number}: don't `stop`" for number in range(60))
    model.says("One.", bash("true"), "Two.")
    terminal = open_terminal()
    terminal.paste("/iloop --max-iterations 2 ", task)
    terminal.expect("Stopped after 2 iterations")
    assert f"Task:\n{task}" in model.told[2]
