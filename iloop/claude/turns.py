"""Turns that end while the loop is not done: on purpose, to let something in, or by mishap."""

from __future__ import annotations

from contextlib import suppress

from iloop.claude.event import Event, is_headless
from iloop.claude.transcript import Transcript
from iloop.loop import changes, outcome, statefile, step, work
from iloop.loop.outcome import Continue, Outcome, Wait
from iloop.loop.state import Loop
from iloop.record.project import Project
from iloop.system import text
from iloop.system.errors import IloopError

ESC = "you interrupted it"


def let_end(project: Project, loop: Loop, held: str = "") -> Outcome:
    """What is queued starts a new turn, or is a slash command, after which the waker steps in."""
    tree = changes.signature(project) if held else ""
    with statefile.current(project, loop) as latest:
        if latest and latest.active:
            latest.seat.waiting, latest.seat.woken = True, False
            latest.seat.held, latest.seat.held_tree = held, tree
            statefile.save(project, latest)
            return Wait()
    return step.stopped_meanwhile(project, loop)


def unless_command_waits(
    project: Project, loop: Loop, seen: Transcript, result: Outcome
) -> Outcome:
    """A slash command runs only between turns, so end this one and keep the prompt for later."""
    if not isinstance(result, Continue) or is_headless():
        return result
    seen.read()
    if not any(queued.startswith("/") for queued in seen.queued):
        return result
    return Wait(text.lines(result.message, let_end(project, loop, result.prompt).message))


def release(event: Event, loop: Loop) -> Continue:
    """Go on after a turn was let end, with any prompt held back. The caller holds the tree lock."""
    project, seat, notice = event.project, loop.seat, ""
    # What a slash command changed is the user's work, and must not pass for the next experiment.
    is_changed = seat.held and seat.held_tree != changes.signature(project)
    if is_changed and outcome.is_approved(project, loop):
        notice = work.of(project, loop).begin()
    with statefile.current(project, loop) as latest:
        if not latest:
            return Continue("")
        if seat.held:
            _count_tokens(latest)
        latest.seat.held, latest.seat.waiting, latest.seat.prompt_id = "", False, event.prompt_id
        statefile.save(project, latest)
    return Continue(seat.held, notice)


def halt(project: Project, loop: Loop, why: str, resumes_on: str = "") -> str:
    """Pause a loop whose turn was cut short."""
    # The state file may be the very thing that is broken.
    with suppress(IloopError, OSError), statefile.current(project, loop) as latest:
        if latest and latest.is_underway:
            if latest.active:
                _count_tokens(latest)
            return outcome.pause(project, latest, why, resumes_on).message
    return ""


def note_damage(event: Event) -> None:
    """A damaged file cannot be marked as paused, so leave word for when it has been mended."""
    project = event.project
    with suppress(IloopError, OSError):
        try:
            statefile.load(project)
        except statefile.Damaged:
            last = statefile.load(project, project.last_state)
            if last and last.belongs_to(event.session_id):
                project.damage_marker.touch()


def _count_tokens(loop: Loop) -> None:
    loop.seat, tokens = Transcript(loop.seat, loop.marker).settle()
    loop.progress.tokens += tokens
