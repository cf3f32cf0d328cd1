"""A loop's phases, and which hooks each one needs."""

from copy import deepcopy

import pytest

from iloop.loop.state import statefile
from iloop.loop.state.lifecycle import (
    Answered,
    Ask,
    Begin,
    BeginTurn,
    EndTurn,
    Pause,
    Wake,
    transition,
)
from iloop.loop.state.loop import RUNNING, Loop, PermissionPrompt, Phase, Progress

ASK = Ask("waiting for you", PermissionPrompt("call"))
NOT_RUNNING = [phase for phase in Phase if phase not in RUNNING]


def loop_in(phase):
    return Loop(task="x", status="working", progress=Progress(phase=phase, counted_at=100))


def after(loop, *timed_events):
    for now, event in timed_events:
        loop = transition(loop, event, now)
    return loop


def test_a_transition_leaves_the_loop_that_it_was_given_alone():
    loop = loop_in(Phase.WORKING)
    before = deepcopy(loop)
    assert transition(loop, Pause("why"), 200).phase is Phase.BLOCKED
    assert loop == before


@pytest.mark.parametrize("phase", NOT_RUNNING)
@pytest.mark.parametrize("event", [ASK, Answered(), EndTurn("", "", 1), Wake(), BeginTurn("p")])
def test_no_late_hook_sets_a_paused_loop_going(phase, event):
    assert transition(loop_in(phase), event, 200) is None


def test_a_conversation_is_woken_once():
    woken = after(loop_in(Phase.WORKING), (110, EndTurn("next", "", 1)), (111, Wake()))
    assert transition(woken, Wake(), 112) is None
    assert transition(woken, BeginTurn("p"), 112).phase is Phase.WORKING


def test_neither_a_permission_prompt_nor_a_pause_counts_as_running_time():
    asked_twice = [(110, ASK), (500, ASK), (900, Answered(seconds_run=5))]
    loop = after(loop_in(Phase.WORKING), *asked_twice)
    assert (loop.status, loop.seconds_at(900)) == ("working", 15)

    loop = after(loop, (901, Pause("why")), (5000, Begin()))
    assert loop.seconds_at(5002) == 18


def test_the_users_own_pause_outlasts_any_other():
    assert transition(loop_in(Phase.PAUSED), Pause("why", Phase.RETRYING), 0).phase is Phase.PAUSED


@pytest.mark.parametrize(("phase", "then"), [("question", "working"), ("waiting", "paused")])
def test_an_edit_of_active_overrules_the_phase(phase, then):
    loop = loop_in(Phase(phase))
    edited = statefile.render(loop).replace(
        str(loop.active).lower(), str(not loop.active).lower(), 1
    )
    assert statefile.parse(edited).phase == then


def test_the_guard_starts_python_only_for_hooks_that_have_work(repo, session):
    def busy_hooks():
        env = {**session._env, "ILOOP_PYTHON": "false"}
        hooks = ["read", "tool", "batch", "after-tool", "unanswered", "started", "job-created"]
        guard = repo.plugin / "hooks/guard"
        return [hook for hook in hooks if repo.run("sh", guard, hook, **env).returncode]

    session.start("x")
    assert busy_hooks() == []
    session.send("permission", tool_name="Bash", tool_input={"command": "ls"})
    assert busy_hooks() == ["after-tool", "unanswered"]
    session.stop("<loop-pause>Which table?</loop-pause>")
    assert busy_hooks() == ["tool", "batch"]

    (repo.root / ".claude/iloop/hooks").unlink()
    assert "read" in busy_hooks()
    session.command("cancel")
    assert busy_hooks() == []
