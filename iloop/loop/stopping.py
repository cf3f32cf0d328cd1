"""The two ways in which a loop stops running: a pause and an end."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress

from iloop.loop import history, lifecycle, notices, statefile
from iloop.loop.lifecycle import End, Pause
from iloop.loop.results import Ended, Paused
from iloop.loop.rows import EndReason, EndRow, LoopRow, PauseRow
from iloop.loop.state import Loop, Phase
from iloop.record.approvals import Approval, Context, Permit
from iloop.record.project import Project
from iloop.system import clock, files, text
from iloop.system.result import never

# A wait that is shorter than this, and is not the first of its series, calls nobody.
_LONG_WAIT = 3600


def approval(project: Project) -> Approval:
    return Approval(project, "loop")


def approval_of_ended(project: Project) -> Approval:
    return Approval(project, "ended loop")


def permit(project: Project, loop: Loop) -> Permit | None:
    return approval(project).permit(loop.terms)


def context(project: Project, loop: Loop, cancelled: Callable[[], bool] = never) -> Context | None:
    """None unless the loop's terms are the approved ones."""
    approved = permit(project, loop)
    return Context(project, approved, cancelled) if approved else None


def pause(project: Project, before: Loop, cause: Pause, *rows: LoopRow) -> Paused:
    """The caller holds the state lock. `rows` are journaled along with the pause."""
    loop = lifecycle.transition(before, cause, clock.now())
    assert loop
    lifecycle.store(project, loop)
    why = text.one_line(cause.why, 400).rstrip(".")
    history.journal(project).append(*rows, PauseRow(loop.progress.id, loop.iteration, why))

    spent = clock.span(round(loop.seconds))
    message = f"Paused at {loop.position}, after {spent}: {lifecycle.explain_pause(loop, cause)}"
    is_repeat = cause.phase is Phase.RETRYING and loop.progress.retries > 1
    if not is_repeat or cause.retry_at > time.time() + _LONG_WAIT:
        notices.of_pause(project, approval(project).last_permit(), loop, cause, message)
    return Paused(message)


def pause_for_approval(project: Project, loop: Loop) -> Paused:
    why = "its commands or protections are not the ones you approved, so nothing was run"
    message = ""
    with statefile.latest(project, loop) as latest:
        if latest:
            message = pause(project, latest, Pause(why)).message
    terms = approval(project).show(loop.terms)
    return Paused(text.lines(message, "Resuming approves these:", terms))


def end(project: Project, before: Loop, cause: End, *rows: LoopRow) -> Ended:
    """The caller holds the state lock. `rows` are journaled along with the end."""
    loop = lifecycle.transition(before, cause, clock.now())
    assert loop
    if cause.reason.is_a_limit and not loop.bindings:
        _keep_for_resuming(project, loop)

    row = EndRow(
        loop_id=loop.progress.id,
        iteration=loop.iteration - loop.progress.is_unbegun,
        reason=cause.reason,
        why=cause.why,
        task=text.one_line(loop.task),
        seconds=loop.progress.seconds,
        tokens=loop.progress.tokens,
        cost_usd=loop.progress.cost_usd,
        is_task_loop=not loop.bindings,
        campaign=loop.campaign,
        checks_pass=cause.checks_pass,
    )
    try:
        history.journal(project).append(*rows, row)
    finally:  # Even a full disk must not keep a loop alive.
        ended = _remove(project, loop, row)
    notices.remember_end(project, loop, ran_in=project)
    return ended


def cancel(project: Project, loop: Loop, why: str) -> Ended:
    approved = approval(project).last_permit()
    ended = end(project, loop, End(EndReason.CANCELLED, why))
    notices.of_end(project, approved, ended.message)
    return ended


def _keep_for_resuming(project: Project, loop: Loop) -> None:
    with suppress(OSError):
        files.write(project.paths.ended_state, statefile.render(loop))
        approval_of_ended(project).withdraw()
        if permit(project, loop):
            approval_of_ended(project).grant(loop.terms)


def _remove(project: Project, loop: Loop, row: EndRow) -> Ended:
    loop.progress.phase = Phase.ENDED
    with suppress(OSError):  # The state file goes first, and that takes no room.
        lifecycle.store(project, loop)
    approval(project).withdraw()
    return Ended(row.reason, history.describe_end(row))


def complete_interrupted_end(project: Project, loop: Loop) -> Ended | None:
    """Remove a loop whose end was journaled by a process that was then killed."""
    row = history.last_row(project, loop)
    # A state file that the user has put back has no copy, and stays.
    if isinstance(row, EndRow) and project.paths.last_state.exists():
        return _remove(project, loop, row)
    return None


def end_if_removed(project: Project) -> tuple[Loop, Ended] | None:
    """Journal the end of a loop whose state file the user has deleted."""
    if statefile.exists(project):
        return None
    try:
        loop = statefile.load(project, project.paths.last_state)
    except statefile.Damaged:
        loop = None
    if not loop:
        project.paths.last_state.unlink(missing_ok=True)
        return None
    ended = complete_interrupted_end(project, loop) or cancel(
        project, loop, "the state file was removed"
    )
    return loop, ended
