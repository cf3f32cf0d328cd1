"""Claude Code as people set it up: headless, in a panel, with their own hooks, with a team."""

import json
import subprocess

import pytest

from tests.harness.claude import DUMMY_KEY
from tests.harness.model import bash, tool
from tests.harness.user import DONE


def test_plain_output_has_the_true_ending(claude, model, repo):
    model.says(bash("true"), "All green")
    command = "/iloop fix it --until false --max-iterations 1"
    done = subprocess.run(
        [claude.program, "-p", command, *claude.flags, *claude.permissions],
        cwd=repo.root,
        env=claude.env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert (done.stdout, repo.status["last"]["why"] in done.stderr) == ("All green\n", True)
    assert not list(repo.root.glob(".claude/iloop/last-words*"))


def test_in_a_panel_the_model_passes_the_ending_on(claude, model, repo):
    """The editor's extension starts the same program, with this variable."""
    claude.env["CLAUDE_CODE_ENTRYPOINT"] = "claude-vscode"
    approved = {"customApiKeyResponses": {"approved": [DUMMY_KEY[-20:]]}}
    (repo.home / ".claude.json").write_text(json.dumps(approved))
    model.says(bash("true"), "All green", "The limit was reached.")
    run = claude.ask("/iloop fix it --until false --max-iterations 1")
    assert repo.status["last"]["why"] in model.told[2]
    assert (len(model.requests), run.events[-1]["result"]) == (3, "The limit was reached.")


@pytest.mark.parametrize("is_run", [False, True])
def test_a_spent_limit_ends_a_turn_that_never_stops(claude, with_claude, model, repo, is_run):
    model.fallback = bash("echo >>calls")
    if is_run:
        with_claude.iloop("run", "--task", "go", "--allow", "echo >>calls", "--max-tokens", "500")
    else:
        assert "500 tokens" in claude.ask("/iloop go --max-tokens 500").shown
    assert repo.status["last"]["reason"] == "max_tokens"
    assert len(repo.read("calls")) <= 6


def test_a_check_has_the_environment_that_a_hook_of_the_users_sets(claude, model, repo):
    hook = {"type": "command", "command": 'echo "export STAGE=test" >>"$CLAUDE_ENV_FILE"'}
    settings = json.dumps({"hooks": {"SessionStart": [{"hooks": [hook]}]}})
    model.says(bash("touch done"), DONE)
    claude.ask("""/iloop go --verify 'test -e done -a "$STAGE" = test'""", "--settings", settings)
    assert repo.status["last"]["proof"] == "verified"


def test_a_check_has_the_environment_in_which_it_was_bound(claude, model, repo):
    bind = """export STAGE=test; iloop verify 'test -e done -a "$STAGE" = test'"""
    model.says(bash(bind), bash("touch done"), DONE)
    claude.ask("/iloop go --max-iterations 1")
    assert repo.status["last"]["reason"] == "done"


def test_a_bound_command_is_allowed_only_in_its_own_folder(repo, session):
    repo.commit({"deep/file": ""})
    session.start("go --verify 'rm -rf out && false'")
    call = {"tool_name": "Bash", "tool_input": {"command": "rm -rf out && false"}}
    assert session.send("edit", **call).fields
    assert not session.send("edit", **call, cwd=str(repo.root / "deep")).fields


def test_a_teammate_that_has_finished_holds_up_no_promise(open_terminal, claude, model, repo):
    claude.env["CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS"] = "1"
    stops = repo.home / "stops"
    hook = {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": f"cat >>{stops}"}]}]}}

    def reply(request):
        if "the main task" in str(request["messages"]):
            return DONE if (repo.root / "done").exists() else "Waiting."
        return "Helped." if (repo.root / "done").exists() else bash("touch done")

    model.says(tool("Agent", description="help", prompt="help", name="helper"))
    model.fallback = reply
    terminal = open_terminal("--settings", json.dumps(hook))
    terminal.type("/iloop the main task --verify 'test -e done'")
    terminal.expect_ending(repo)
    assert (repo.status["last"]["proof"], '"teammate"' in stops.read_text()) == ("verified", True)


def test_a_run_says_who_pays(offline, claude, model, repo):
    model.fallback = DONE
    claude.subscribe()
    claude.put_on_path(repo)
    assert "subscription pays" in repo.iloop("run", "--task", "x", "--no-review").stdout
    with_key = repo.iloop("run", "--task", "x", "--no-review", ANTHROPIC_API_KEY=DUMMY_KEY)
    assert "An API key" in with_key.stdout


def test_native_windows_gets_one_line_that_points_to_wsl(claude, model, repo):
    claude.env["OS"] = "Windows_NT"  # As in Git Bash, where the host runs its hooks there.
    model.fallback = "No loop started."
    shown = claude.ask("/iloop x").shown
    assert ("WSL" in shown, "Traceback" in shown, repo.state_file.exists()) == (True, False, False)
