"""Background work, Esc, errors and exits, on the real host."""

import threading

import pytest

from iloop import prompts
from iloop.claude.turns import ESC
from tests.conftest import both_hosts
from tests.harness.model import ApiError, bash, news, texts, tool
from tests.harness.terminal import ending, wait_for
from tests.harness.user import DONE

UNTIL_GO = "until test -e go; do sleep 0.1; done"
UNTIL_AWAITED = "until grep -q 'waits: 1' .claude/iloop.local.md; do sleep 0.1; done"


def asked(model, count):
    wait_for(lambda: len(model.requests) >= count, explain=lambda: model.told[-1:])


def allow_slow_exit(claude):
    """The host gives a SessionEnd hook 1.5 s, which a busy machine may not meet."""
    claude.env["CLAUDE_CODE_SESSIONEND_HOOKS_TIMEOUT_MS"] = "120000"


@pytest.fixture
def no_reply(repo):
    """For the model's script: it makes the file `busy`, and is silent until the test is over."""
    is_over = threading.Event()

    def hang(_):
        repo.write({"busy": ""})
        is_over.wait()
        return "late"

    yield hang
    is_over.set()


@pytest.mark.exhaustive
@both_hosts
def test_no_round_is_spent_on_a_background_build(claude, model, repo):
    model.says(bash(UNTIL_AWAITED, run_in_background=True), "Building.", DONE)
    claude.ask("/iloop x")
    assert ending(repo) == ("done", 1)
    assert "task-notification" in model.told[2]


def test_no_round_is_spent_on_a_subagent_and_its_tokens_count(claude, model, repo):
    def reply(request):
        history = "".join(texts(request["messages"]))
        if "mend the roof" not in history:  # It is the subagent.
            wait_for(lambda: repo.state["seat"].get("waits"))
            return "Found it."
        return DONE if "<task-notification>" in history else "Waiting."

    model.says(tool("Agent", description="look", prompt="look", run_in_background=True))
    model.fallback = reply
    claude.ask("/iloop mend the roof")
    assert ending(repo) == ("done", 1)
    assert repo.status["last"]["tokens"] == 110 * len(model.requests)


def test_a_server_that_never_exits_is_waited_for_once(claude, model, repo):
    model.says(bash(UNTIL_GO, run_in_background=True), "Serving.", bash("true"), "More.", DONE)
    process = claude.begin("/iloop x --max-wait 1s")
    ended = ending(repo)
    repo.write({"go": ""})
    claude.finish(process)
    assert ended == ("done", 3)
    assert prompts.OUTLIVED in model.told[2]
    assert prompts.OUTLIVED not in model.told[4]


@both_hosts
def test_the_interactive_terminal(open_terminal, model, repo):
    model.says(bash(UNTIL_AWAITED, run_in_background=True), "Building.", "Not yet.", DONE)
    terminal = open_terminal()
    terminal.type('/iloop "get CI green"')
    assert terminal.expect_ending(repo) == ("done", 2)
    terminal.expect("rm .claude/iloop.local.md")
    assert "reported a problem" not in terminal.screen
    assert "hook error" not in terminal.screen


@both_hosts
def test_cancel_typed_mid_loop_runs_when_the_iteration_ends(open_terminal, model, repo):
    model.says(bash(UNTIL_GO), "One.", "Paris.")
    terminal = open_terminal()
    terminal.type("/iloop x")
    asked(model, 1)
    host = repo.state["seat"]["pid"]
    terminal.type_mid_turn("/iloop:cancel", repo)
    repo.write({"go": ""})
    assert terminal.expect_ending(repo) == ("cancelled", 1)
    # The hook that would wake the conversation has had its chance once it is gone.
    wait_for(lambda: repo.run("pgrep", "-P", host, "-f", " wake$").returncode == 1)
    terminal.type("capital of France?")
    terminal.expect("Paris.")
    assert len(model.requests) == 3
    assert "capital of France?" in model.told[2]


@both_hosts
@pytest.mark.parametrize(
    "command", ["/compact", pytest.param("/iloop:status", marks=pytest.mark.exhaustive)]
)
def test_the_loop_goes_on_after_another_command(open_terminal, model, repo, command):
    model.says(bash(UNTIL_GO), "One.")
    task = prompts.TASK.format(task="my task")
    model.fallback = lambda request: DONE if task in news(request) else "A summary."
    terminal = open_terminal()
    terminal.type("/iloop my task")
    asked(model, 1)
    notes = f".iloop/notes-{repo.state['progress']['id']}.md"
    headline = repo.iloop("status", check=True).stdout.splitlines()[0]
    assert "my task" in headline and headline not in terminal.screen
    terminal.type_mid_turn(command, repo)
    repo.write({"go": ""})
    assert terminal.expect_ending(repo) == ("done", 2)
    if command == "/compact":
        history = "".join(texts(model.requests[-1]["messages"]))
        assert "A summary." in history
        assert prompts.PROTOCOL.format(notes=notes) in history
    else:
        terminal.expect(headline)


@both_hosts
@pytest.mark.parametrize(
    "during",
    [
        "check",
        pytest.param("tool", marks=pytest.mark.exhaustive),
        pytest.param("request", marks=pytest.mark.exhaustive),
    ],
)
def test_after_esc_a_question_is_not_loop_work(open_terminal, model, repo, no_reply, during):
    block = f"touch busy; {UNTIL_GO}"
    script = {
        "tool": [bash(block)],
        "request": [bash("true"), no_reply],
        "check": [bash("touch on"), "a"],
    }
    model.says(*script[during], "Paris.")
    terminal = open_terminal()
    terminal.type(f"/iloop x --until 'test -e on || exit 1; {block}'")
    wait_for(lambda: repo.exists("busy"))
    terminal.press("Escape")
    terminal.expect_idle()
    terminal.type("capital of France?")
    terminal.expect("Paris.")
    terminal.expect_idle()
    assert (repo.state["active"], repo.state["iteration"]) == (False, 1)
    assert ESC.why in repo.state["status"]
    assert len(model.requests) == len(script[during]) + 1


def test_names_and_commands_reach_the_screen_as_they_are(open_terminal, model, repo):
    repo.commit({"__init__.py": "old\n", "setup.cfg": "old\n"})
    model.says(bash(f"echo new | tee __init__.py setup.cfg; touch busy; {UNTIL_GO}"))
    terminal = open_terminal()
    terminal.type("/iloop x --protect setup.cfg --verify 'ls *.py *.cfg'")
    wait_for(lambda: repo.exists("busy"))
    terminal.press("Escape")
    terminal.expect("Undid")
    assert "\N{REPLACEMENT CHARACTER}" not in terminal.screen
    terminal.type("/iloop:status")
    wait_for(lambda: terminal.screen.count("--verify ls *.py *.cfg") == 2)
    terminal.type("/iloop:cancel")
    terminal.expect("Changed: __init__.py")


def test_a_headless_answer_is_plain_text(claude, repo, session):
    session.start("x --verify 'ls *.txt'")
    shown = claude.ask("/iloop:status").shown
    assert "--verify ls *.txt" in shown
    assert "```" not in shown


def test_words_typed_mid_iteration_steer_it(open_terminal, model, repo):
    model.says(bash(UNTIL_GO), "Will do.", DONE)
    terminal = open_terminal()
    terminal.type("/iloop x")
    asked(model, 1)
    terminal.type_mid_turn("use tabs", repo)
    repo.write({"go": ""})
    assert terminal.expect_ending(repo) == ("done", 2)
    assert "use tabs" in model.told[1]


def test_clear_pauses_and_the_new_conversation_can_go_on(
    claude, open_terminal, model, repo, screen
):
    allow_slow_exit(claude)
    model.says(bash(UNTIL_GO), "One.", DONE)
    terminal = open_terminal()
    terminal.type("/iloop x")
    asked(model, 1)
    terminal.type_mid_turn("/clear", repo)
    repo.write({"go": ""})
    (pause,) = wait_for(lambda: repo.rows("pause"))
    terminal.expect(pause["why"])
    assert repo.state["status"] == screen
    terminal.type("/iloop:resume")
    assert terminal.expect_ending(repo) == ("done", 2)


@both_hosts
def test_a_rate_limit_is_waited_out(claude, open_terminal, model, repo):
    claude.env["ILOOP_RETRY_SECONDS"] = "600"
    model.says(ApiError(429, "rate_limit_error"), ApiError(529, "overloaded_error"), DONE)
    terminal = open_terminal()
    terminal.type("/iloop x")

    def next_try(failures):
        wait_for(lambda: len(repo.rows("pause")) == failures)
        assert (repo.state["active"], len(model.requests)) == (False, failures)
        return repo.state["progress"]["retry_at"]

    first = next_try(1)
    repo.clock.skip(600)
    assert next_try(2) >= first + 1200
    repo.clock.skip(1200)
    assert terminal.expect_ending(repo) == ("done", 1)


def test_a_headless_api_error_pauses(claude, model, repo):
    allow_slow_exit(claude)
    model.fallback = ApiError(400, "invalid_request_error", "the prompt is ill-formed")
    claude.ask("/iloop x")
    assert repo.state["active"] is False
    assert "the prompt is ill-formed" in repo.state["status"]


@pytest.mark.parametrize("how", ["terminate", "kill"])
def test_a_loop_whose_host_is_gone_is_not_active(claude, model, repo, screen, no_reply, how):
    allow_slow_exit(claude)
    model.says(no_reply)
    process = claude.begin("/iloop x")
    asked(model, 1)
    getattr(process, how)()
    process.communicate()
    assert repo.state["active"] is (how == "kill")
    assert repo.status["loop"]["status"] == screen
    assert repo.state["active"] is False


def test_a_long_task_can_be_pasted_after_the_command(open_terminal, model, repo):
    task = "\n".join(f"step {number}: don't `stop`" for number in range(60))
    model.says("One.", bash("true"), "Two.")
    terminal = open_terminal()
    terminal.paste("/iloop --max-iterations 2 ", task)
    assert terminal.expect_ending(repo) == ("max_iterations", 2)
    assert prompts.TASK.format(task=task) in model.told[2]


def test_the_words_of_esc_and_of_an_api_error(session, screen):
    session.start("x")
    assert session.send("interrupt").shown == screen
    assert session.send("prompt", prompt="capital of France?").shown == screen
    session.command("resume")
    error = {"error": "overloaded", "last_assistant_message": "Try later."}
    assert session.send("failure", **error).shown == screen
