"""Claude Code as people set it up: headless, in a panel, with their own hooks, with a team."""

import json
import subprocess

import pytest

from tests.harness.model import bash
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


def test_in_a_panel_the_model_passes_the_ending_on(repo, session):
    repo.env["CLAUDE_CODE_ENTRYPOINT"] = "claude-vscode"
    session.start("fix it --until false --max-iterations 1")
    assert repo.status["loop"] and "1 iteration" in session.stop("All green").told
    assert not session.stop("The limit was reached.").fields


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


def test_a_teammate_that_has_finished_holds_up_no_promise(repo, session):
    session.start("go --verify 'test -e done' --max-wait 1s")
    repo.write({"done": ""})
    rows = session.transcript.with_suffix("") / "subagents/agent-helper.jsonl"
    rows.parent.mkdir(parents=True)
    message = {"role": "assistant", "content": [{"type": "text", "text": "Helped."}]}
    rows.write_text(f"{json.dumps({'message': message})}\n")
    session.transcript.write_text('{"type": "queue-operation", "operation": "enqueue"}\n')
    session.stop(DONE, background_tasks=[{"id": "t", "type": "teammate", "status": "running"}])
    assert repo.status["last"]["reason"] == "done"
