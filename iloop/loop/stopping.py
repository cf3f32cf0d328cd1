"""The two ways in which a loop stops running: a pause and an end."""

from __future__ import annotations

import time
from contextlib import suppress

from iloop.loop import history, notices, statefile
from iloop.loop.driver import DriverKind
from iloop.loop.results import Ended, Paused
from iloop.loop.rows import EndReason, EndRow, LoopRow, PauseRow
from iloop.loop.state import Loop, ResumesOn
from iloop.loop.work import End, Pause
from iloop.record.approvals import Approval, Permit
from iloop.record.locks import StateLock
from iloop.record.project import Project
from iloop.system import clock, files, text

_WAYS_ON = {
    ResumesOn.COMMAND: "To resume it, type /iloop:resume.",
    ResumesOn.REPLY: "Reply in its conversation, and it resumes.",
    ResumesOn.RETRY: "It resumes by itself, or sooner with /iloop:resume.",
}
_RUN_AGAIN = "run the same `iloop run` command again."
_WAYS_ON_FOR_A_RUN = {
    ResumesOn.COMMAND: f"To resume it, {_RUN_AGAIN}",
    ResumesOn.REPLY: f'Answer with `iloop hint "YOUR ANSWER"`, then {_RUN_AGAIN}',
    ResumesOn.RETRY: "It resumes by itself.",
}
# A wait that is shorter than this, and is not the first of its series, calls nobody.
_LONG_WAIT = 3600


def approval(project: Project) -> Approval:
    return Approval(project, "loop")


def approval_of_ended(project: Project) -> Approval:
    return Approval(project, "ended loop")


def permit(project: Project, loop: Loop) -> Permit | None:
    return approval(project).permit(loop.terms)


def pause(lock: StateLock, loop: Loop, cause: Pause, *rows: LoopRow) -> Paused:
    """`rows` are journaled first, in the same write."""
    project = lock.project
    progress = loop.progress
    is_run = loop.driver.kind is DriverKind.RUN
    loop.count_time()
    if loop.active:
        progress.paused_at = _time_by_the_disk(project)
    loop.active = False
    progress.resumes_on = cause.resumes_on
    progress.retry_at = round(cause.retry_at, 3)
    if cause.resumes_on is ResumesOn.RETRY:
        progress.retries += 1
    progress.is_guarded = not (cause.by_user or is_run)
    progress.is_untold = True
    loop.driver.turn.waiting = False
    loop.driver.turn.held_prompt = ""
    ways_on = _WAYS_ON_FOR_A_RUN if is_run else _WAYS_ON
    why = text.one_line(cause.why, 400).rstrip(".")
    explanation = f"{text.sentence(why)} {ways_on[cause.resumes_on]}"
    loop.status = f"paused: {explanation}"
    statefile.save(lock, loop)
    history.journal(project).append(*rows, PauseRow(progress.id, loop.iteration, why))
    if progress.is_guarded:
        project.paths.paused_marker.touch()
    else:
        project.paths.paused_marker.unlink(missing_ok=True)
    spent = clock.span(round(loop.seconds))
    message = f"Paused at {loop.position}, after {spent}: {explanation}"
    is_repeat = cause.resumes_on is ResumesOn.RETRY and progress.retries > 1
    if not is_repeat or cause.retry_at > time.time() + _LONG_WAIT:
        notices.of_pause(project, approval(project).last_permit(), loop, cause, message)
    return Paused(message)


def _time_by_the_disk(project: Project) -> float:
    """It is compared with the times of files, whose clock may lag or be another machine's."""
    project.paths.paused_marker.touch()
    return project.paths.paused_marker.stat().st_mtime


def pause_for_approval(project: Project, loop: Loop) -> Paused:
    why = "its commands or protections are not the ones you approved, so nothing was run"
    message = ""
    with statefile.latest(project, loop) as (lock, latest):
        if latest:
            message = pause(lock, latest, Pause(why)).message
    terms = approval(project).show(loop.terms)
    return Paused(text.lines(message, "Resuming approves these:", terms))


def end(lock: StateLock, loop: Loop, cause: End, *rows: LoopRow) -> Ended:
    """`rows` are journaled first, in the same write."""
    loop.count_time()
    if cause.reason.is_a_limit and not loop.bindings:
        _keep_for_resuming(lock.project, loop)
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
        history.journal(lock.project).append(*rows, row)
    finally:  # Even a full disk must not keep a loop alive.
        ended = _remove(lock, row)
    notices.remember_end(lock.project, loop, ran_in=lock.project)
    return ended


def cancel(lock: StateLock, loop: Loop, why: str) -> Ended:
    approved = approval(lock.project).last_permit()
    ended = end(lock, loop, End(EndReason.CANCELLED, why))
    notices.of_end(lock.project, approved, ended.message)
    return ended


def _keep_for_resuming(project: Project, loop: Loop) -> None:
    with suppress(OSError):
        loop.progress.paused_at = _time_by_the_disk(project)
        files.write(project.paths.ended_state, statefile.render(loop))
        approval_of_ended(project).withdraw()
        if permit(project, loop):
            approval_of_ended(project).grant(loop.terms)


def _remove(lock: StateLock, row: EndRow) -> Ended:
    statefile.remove(lock)
    approval(lock.project).withdraw()
    return Ended(row.reason, history.describe_end(row))


def complete_interrupted_end(lock: StateLock, loop: Loop) -> Ended | None:
    """Remove a loop whose end was journaled by a process that was then killed."""
    row = history.last_row(lock.project, loop)
    # A state file that the user has put back has no copy, and stays.
    if isinstance(row, EndRow) and lock.project.paths.last_state.exists():
        return _remove(lock, row)
    return None


def end_if_removed(lock: StateLock) -> tuple[Loop, Ended] | None:
    """Journal the end of a loop whose state file the user has deleted."""
    project = lock.project
    if statefile.exists(project):
        return None
    try:
        loop = statefile.load(project, project.paths.last_state)
    except statefile.Damaged:
        loop = None
    if not loop:
        project.paths.last_state.unlink(missing_ok=True)
        return None
    ended = complete_interrupted_end(lock, loop) or cancel(lock, loop, "the state file was removed")
    return loop, ended
