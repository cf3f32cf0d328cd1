"""Turns that end before the loop does, and waking the conversation afterwards.

A turn is ended on purpose to let in a slash command, a message or the result of background work.
"""

from __future__ import annotations

import time
from contextlib import suppress

from iloop import prompts
from iloop.claude.event import Event, Reply, is_headless
from iloop.claude.transcript import Transcript
from iloop.loop import briefing, changes, control, history, statefile, step, stopping
from iloop.loop.kinds import work_of
from iloop.loop.results import Continue, StepResult, Wait
from iloop.loop.rows import DamageRow
from iloop.loop.state import Loop, ResumesOn
from iloop.loop.work import Pause
from iloop.record import locks
from iloop.record.locks import FOREVER, TreeLock
from iloop.record.project import Project
from iloop.system import text
from iloop.system.errors import IloopError

ESC = Pause("you interrupted it", by_user=True)
PLAN_MODE = Pause(
    "Claude Code is in plan mode, where no file can change. Shift+Tab leaves it", ResumesOn.REPLY
)
_SECONDS_FOR_COMMAND_TO_START = 1


def let_end(project: Project, loop: Loop, held_prompt: str = "") -> StepResult:
    """End the turn. What is queued starts another, or else `wake_after_stop` does."""
    signature = changes.signature(project) if held_prompt else ""
    with statefile.latest(project, loop) as (lock, latest):
        if latest and latest.active:
            turn = latest.driver.turn
            turn.waiting = True
            turn.woken = False
            turn.held_prompt = held_prompt
            turn.held_signature = signature
            latest.progress.is_unbegun |= latest.iteration > loop.iteration
            statefile.save(lock, latest)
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
    return Wait(text.lines(result.message, let_end(project, loop, result.prompt).message))


def go_on(lock: TreeLock, event: Event, loop: Loop) -> Continue:
    """Go on after `let_end`, with the prompt that was held back, if any."""
    project = lock.project
    turn = loop.driver.turn
    notice = ""
    # What a slash command changed is the user's work, and must not pass for the next experiment.
    is_changed = turn.held_prompt and turn.held_signature != changes.signature(project)
    if is_changed and (permit := stopping.permit(project, loop)):
        notice = work_of(project, loop).begin(lock, permit).notice
    with statefile.latest(project, loop) as (state_lock, latest):
        if not latest:
            return Continue("")
        prompt = turn.held_prompt
        headline = briefing.headline(latest)
        if prompt:
            _count_tokens(latest)
            prompt = text.lines(prompt, briefing.hints(latest))  # The command may have been a hint.
            latest.progress.mark_hints_as_sent()
        latest.progress.is_unbegun = False
        latest.driver.turn.held_prompt = ""
        latest.driver.turn.waiting = False
        latest.driver.turn.prompt_id = event.prompt_id
        statefile.save(state_lock, latest)
    return Continue(prompt, notice, headline)


def after_other_hook(event: Event) -> Loop | None:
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
    if not after_other_hook(event):
        return Reply()
    with locks.state(event.project) as lock:
        loop = event.own_loop()
        if not (loop and loop.active and loop.driver.turn.waiting) or loop.driver.turn.woken:
            return Reply()
        loop.driver.turn.woken = True
        statefile.save(lock, loop)
    return Reply(wake=prompts.WAKE)


def pause(project: Project, loop: Loop, cause: Pause) -> str:
    """Pause a loop whose turn was cut short, counting the tokens that the turn used."""
    return control.pause_after_mishap(project, loop, cause, _count_tokens)


def pause_unjudged(lock: TreeLock, loop: Loop, cause: Pause) -> str:
    """Pause in place of a step, so that resuming does not adopt what the step would have undone."""
    project = lock.project
    undone = ""
    if permit := stopping.permit(project, loop):
        undone = work_of(project, loop).discard_unfinished(lock, permit, "the loop was paused")
    return text.lines(pause(project, loop, cause), undone)


def after_tool_calls(event: Event) -> Reply:
    """PostToolBatch, during a pause: what changes while the model thinks is the user's doing."""
    from iloop.loop import paused_turns

    loop = event.own_loop()
    if not loop or loop.active or paused_turns.has_background_work(event.project):
        return Reply()
    return Reply.telling(user=end_paused_turn(event, loop))


def end_paused_turn(event: Event, loop: Loop, *, is_late: bool = False) -> str:
    """Returns what the user should be told of a turn that the model took during a pause."""
    if not event.project.paths.paused_turn.exists():
        return ""
    from iloop.loop import paused_turns

    if not paused_turns.is_open(event.project):
        return ""
    with locks.tree(event.project, FOREVER) as lock:
        return paused_turns.end(lock, loop, is_late=is_late)


def journal_any_damage(event: Event) -> None:
    """A damaged state file cannot be marked as paused until the user has corrected it."""
    project = event.project
    with suppress(IloopError, OSError):
        try:
            statefile.load(project)
        except statefile.Damaged:
            last = statefile.load(project, project.paths.last_state)
            if last and last.belongs_to(event.session_id):
                history.journal(project).append(DamageRow(last.progress.id, last.iteration))


def _count_tokens(loop: Loop) -> None:
    loop.driver.cursor, tokens = Transcript(loop).consume()
    loop.progress.tokens += tokens
