"""Turns that end before the loop does, and waking the conversation afterwards.

Esc or an API error may cut a turn short. Or it is ended on purpose, to let in a slash command, a
message or the result of background work.
"""

from __future__ import annotations

import time

from iloop import prompts
from iloop.claude import bash
from iloop.claude.event import (
    Event,
    Reply,
    is_headless,
    is_in_a_panel,
    with_own_loop,
)
from iloop.claude.transcript import Transcript
from iloop.loop import briefing, changes, control, step
from iloop.loop.checks import LONGEST_PENDING, LONGEST_POLL, Checks
from iloop.loop.state import history, lifecycle, statefile
from iloop.loop.state.history import EndRow, Proof
from iloop.loop.state.lifecycle import (
    BeginTurn,
    Continue,
    Ended,
    EndTurn,
    Pause,
    StepResult,
    Wait,
    Wake,
)
from iloop.loop.state.loop import Loop, Phase
from iloop.loop.work import work_of
from iloop.record import locks
from iloop.record.locks import FOREVER
from iloop.record.project import Project
from iloop.run import backoff
from iloop.system import clock, files, text
from iloop.tree.tracker import Control

ESC = Pause("you interrupted it", phase=Phase.INTERRUPTED)
PLAN_MODE = Pause(
    "Claude Code is in plan mode, where no file can change. Shift+Tab leaves it", Phase.QUESTION
)
_SECONDS_FOR_COMMAND_TO_START = 1

_TRANSIENT_ERRORS = ("rate_limit", "overloaded", "server_error")
_SECONDS_FOR_TRANSCRIPT = 0.3


def end_turn(project: Project, loop: Loop, held_prompt: str = "", pending: str = "") -> StepResult:
    """End the turn. What is queued starts another, or else `wake_after_stop` does."""
    signature = changes.signature(project) if held_prompt else ""
    if lifecycle.apply(project, loop, EndTurn(held_prompt, signature, loop.iteration, pending)):
        return Wait()
    return step.stopped_meanwhile(project, loop)


def yield_to_slash_command(
    project: Project, loop: Loop, transcript: Transcript, result: StepResult
) -> StepResult:
    """A slash command runs only between turns. If one may be queued, hold the prompt back."""
    if not isinstance(result, Continue) or is_headless():
        return result
    transcript.read()
    if not any(not queued or queued.startswith("/") for queued in transcript.queued):
        return result
    return Wait(text.lines(result.message, end_turn(project, loop, result.prompt).message))


def go_on(event: Event, loop: Loop) -> Continue:
    """Go on after `end_turn`, with the prompt that was held back, if any."""
    project = event.project
    turn = loop.driver.turn
    notice = ""
    # What a slash command changed is the user's work, and must not pass for the next experiment.
    is_changed = turn.held_prompt and turn.held_signature != changes.signature(project)
    if is_changed and (context := lifecycle.context(project, loop)):
        notice = work_of(project, loop).begin(context).notice

    lifecycle.apply(project, loop, BeginTurn(event.prompt_id))
    with lifecycle.amending(project, loop) as latest:
        if not latest:
            return Continue("")
        prompt = turn.held_prompt
        headline = briefing.headline(latest)
        if prompt:
            _count_tokens(latest)
            prompt = text.lines(prompt, briefing.hints(latest))  # The command may have been a hint.
            latest.progress.mark_hints_as_sent()
    return Continue(prompt, notice, headline)


def _after_other_hook(event: Event) -> Loop | None:
    """For a background hook: the conversation's loop, once the hook beside it has finished."""
    for _ in range(2):  # Twice, in case that hook was slow to take the lock.
        if not event.own_loop():
            return None
        with locks.tree(event.project, FOREVER):
            pass
        time.sleep(_SECONDS_FOR_COMMAND_TO_START)
    return event.own_loop()


def wake_after_stop(event: Event) -> Reply:
    """A background hook: if the Stop hook let the turn end, start the next one."""
    loop = _after_other_hook(event)
    if loop and loop.driver.turn.pending:
        _wait_while_pending(event, loop)
    if loop and lifecycle.apply(event.project, loop, Wake()):
        return Reply(wake=prompts.WAKE)
    return Reply()


def _wait_while_pending(event: Event, loop: Loop) -> None:
    """The conversation is idle meanwhile, so the user's commands run at once."""
    turn = loop.driver.turn
    deadline = clock.now() + min(loop.seconds_left, LONGEST_PENDING)
    delay = 1
    while clock.now() < deadline:
        with locks.tree(event.project, FOREVER):
            latest = event.own_loop()
            if not (latest and latest.phase is Phase.WAITING and latest.driver.turn == turn):
                return
            context = lifecycle.context(event.project, latest)
            if not (context and Checks(context, latest).is_still_pending(turn.pending)):
                return
        time.sleep(delay)
        delay = min(2 * delay, LONGEST_POLL)


def pause(project: Project, loop: Loop, cause: Pause, how: Control | None) -> str:
    """Pause a loop whose turn was cut short, counting the tokens that the turn used."""
    return control.interrupt(project, loop, cause, how, _count_tokens)


def pause_and_tell(project: Project, loop: Loop, cause: Pause, how: Control | None) -> str:
    """The same, with what became of the turn's files, for a reply that the user is sure to see."""
    return text.lines(pause(project, loop, cause, how), control.take_notices(project))


@with_own_loop
def after_tool_calls(event: Event, loop: Loop) -> Reply | None:
    """PostToolBatch, during a pause: what changes while the model thinks is the user's doing."""
    from iloop.loop import handover

    if not loop.active and handover.is_calling_tools(event.project, in_foreground_only=True):
        return Reply(user=end_paused_turn(event, loop))
    return None


def end_paused_turn(event: Event, loop: Loop, how: Control = Control.DURING_PAUSE) -> str:
    """Returns what the user should be told of a turn that the model took during a pause."""
    from iloop.loop import handover

    project = event.project
    if not handover.is_calling_tools(project):
        return ""
    with locks.tree(project, FOREVER):
        handover.end_tool_calls(project, loop, how)
        return text.lines(control.take_notices(project), control.pause_if_in_doubt(project, loop))


def _count_tokens(loop: Loop) -> None:
    loop.driver.cursor, tokens = Transcript(loop).consume()
    loop.progress.tokens += tokens


@with_own_loop
def on_interrupt(event: Event, loop: Loop) -> Reply:
    if not loop.active:
        return Reply(user=end_paused_turn(event, loop))

    cause = ESC
    if event.text("reason") == "permission_denied":
        cause = Pause("you refused a permission", Phase.INTERRUPTED)
    if event.text("source") not in ("", "user"):
        cause = Pause("something other than you interrupted Claude's turn")
    return Reply(user=pause_and_tell(event.project, loop, cause, Control.INTERRUPTED))


@with_own_loop
def on_api_error(event: Event, loop: Loop) -> Reply:
    project = event.project
    if not loop.active:
        return Reply(user=end_paused_turn(event, loop))
    kind = event.text("error")
    cause = Pause(f"API error ({kind}): {text.one_line(event.text('last_assistant_message'), 120)}")
    with locks.tree(project, FOREVER):  # `wake_after_error` waits for this.
        # First, since the user has seen the error, and whatever they change from now on is theirs.
        control.settle(project, loop, Control.BROKEN_OFF)
        if kind in _TRANSIENT_ERRORS and not is_headless():
            time.sleep(_SECONDS_FOR_TRANSCRIPT)
            resets_at = Transcript(loop, event.transcript).resets_at
            cause = backoff.pause(cause.why, loop.progress.retries, resets_at)
        # The host shows nothing of this reply, so notices wait for the next hook.
        return Reply(user=pause(project, loop, cause, None))


def wake_after_error(event: Event) -> Reply:
    """A background hook: start the next turn when it is time to try again."""
    loop = _after_other_hook(event)
    if loop and loop.phase is Phase.RETRYING and backoff.sleep(event.project, loop):
        return Reply(wake=prompts.WAKE)
    return Reply()


def last_words(event: Event, result: StepResult) -> Reply:
    """Some hosts show only the model's reply, which may well say that all is done."""
    project = event.project
    loop = statefile.load(project) if isinstance(result, Wait) and result.message else None
    has_stopped = not isinstance(result, Wait) or (loop and not loop.active)
    end = history.journal(project).last(EndRow) if isinstance(result, Ended) else None
    if not has_stopped or (end and end.proof in (Proof.VERIFIED, Proof.REVIEWED)):
        return Reply(user=result.message)
    if is_headless():  # `hooks/guard` prints this file when the host exits.
        files.write(project.paths.last_words(), text.plain(f"iloop: {result.message}\n"))
    ending = text.fenced(f"iloop: {result.message}")  # The model's reply is read as Markdown.
    relay = prompts.RELAY.format(ending=ending) if is_in_a_panel() else ""
    return Reply(user=result.message, model=relay)


def end_spent_turn(event: Event) -> Reply:
    """For a turn that has run past the limit of time or tokens. No Stop follows this reply."""
    from iloop.loop import handover

    project = event.project
    denial = Reply(deny=prompts.LIMIT_REACHED)
    bash.adopt_environment(event.session_id)  # The checks run once more.
    with locks.tree(project, FOREVER):
        loop = event.own_loop()  # Several tool calls may have waited for the lock.
        if not (loop and loop.active):
            return denial
        with lifecycle.amending(project, loop) as latest:
            if latest:
                _count_tokens(latest)
        loop = latest or loop
        handover.cut_short(project, loop, Control.BROKEN_OFF, "a limit was reached")
        ended = step.end_if_spent(project, loop)
        if not ended:
            return denial
        message = text.lines(ended.message, control.take_notices(project))
        shown = last_words(event, ended._replace(message=message)).user
        return denial._replace(answer=f"iloop: {shown}")
