"""Turns that end before the loop does, and waking the conversation afterwards.

A turn is ended on purpose to let in a slash command, a message or the result of background work.
It ends by mishap on Esc or an API error.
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
from iloop.system import clock, text
from iloop.system.errors import IloopError

ESC = "you interrupted it"
PLAN_MODE = "Claude Code is in plan mode, where no file can change. Shift+Tab leaves it"
_TRANSIENT_ERRORS = ("rate_limit", "overloaded", "server_error")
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
            statefile.save(lock, latest)
            return Wait()
    return step.stopped_meanwhile(project, loop)


def yield_to_slash_command(
    project: Project, loop: Loop, transcript: Transcript, result: StepResult
) -> StepResult:
    """A slash command runs only between turns. If one is queued, hold the prompt back for it."""
    if not isinstance(result, Continue) or is_headless():
        return result
    transcript.read()
    if not any(queued.startswith("/") for queued in transcript.queued):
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
        if turn.held_prompt:
            _count_tokens(latest)
        latest.driver.turn.held_prompt = ""
        latest.driver.turn.waiting = False
        latest.driver.turn.prompt_id = event.prompt_id
        statefile.save(state_lock, latest)
    return Continue(turn.held_prompt, notice, briefing.headline(latest))


def wake_after_stop(event: Event) -> Reply:
    """A background hook: if the Stop hook let the turn end, start the next one."""
    project = event.project
    for _ in range(2):  # Twice, in case the Stop hook was slow to take the lock.
        if not _own_loop(event):
            return Reply()
        with locks.tree(project, FOREVER):
            pass
        time.sleep(_SECONDS_FOR_COMMAND_TO_START)
    with locks.state(project) as lock:
        loop = _own_loop(event)
        if not (loop and loop.active and loop.driver.turn.waiting) or loop.driver.turn.woken:
            return Reply()
        loop.driver.turn.woken = True
        statefile.save(lock, loop)
    return Reply(wake=prompts.WAKE)


def on_api_error(event: Event) -> Reply:
    """A background hook: pause, and wake the conversation later if the error may pass."""
    from iloop.run import backoff

    project = event.project
    loop = _own_loop(event)
    if not (loop and loop.active):
        return Reply()
    kind = event.text("error")
    why = f"API error ({kind}): {text.one_line(event.text('last_assistant_message'), 120)}"
    delay = None
    if kind in _TRANSIENT_ERRORS and not is_headless():
        delay = backoff.delay(loop.progress.retries)
    if delay is not None:
        why += f"; trying again in {clock.span(delay)}"
    if permit := stopping.permit(project, loop):
        with suppress(IloopError), locks.tree(project, FOREVER) as lock:
            work = work_of(project, loop)
            why += f". {work.discard_unfinished(lock, permit, 'an API error cut it short')}"
    if delay is None:
        pause(project, loop, why)
        return Reply()
    pause(project, loop, why, ResumesOn.RETRY)
    if backoff.sleep(project, loop, delay):
        return Reply(wake=prompts.WAKE)
    return Reply()


def pause(project: Project, loop: Loop, why: str, resumes_on: ResumesOn = ResumesOn.COMMAND) -> str:
    """Pause a loop whose turn was cut short, counting the tokens that the turn used."""
    return control.pause_after_mishap(project, loop, Pause(why, resumes_on), _count_tokens)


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


def _own_loop(event: Event) -> Loop | None:
    loop = statefile.load(event.project)
    if loop and loop.belongs_to(event.session_id):
        return loop
    return None


def _count_tokens(loop: Loop) -> None:
    loop.driver.cursor, tokens = Transcript(loop).consume()
    loop.progress.tokens += tokens
