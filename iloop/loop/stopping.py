"""The two ways in which a loop stops running: a pause and an end."""

from __future__ import annotations

from iloop.loop import history, statefile
from iloop.loop.driver import DriverKind
from iloop.loop.results import Ended, Paused
from iloop.loop.rows import EndReason, EndRow, LoopRow, PauseRow
from iloop.loop.state import Loop, ResumesOn
from iloop.loop.work import End, Pause
from iloop.record.approvals import Approval, Permit
from iloop.record.locks import StateLock
from iloop.record.project import Project
from iloop.system import clock, text

_WAYS_ON = {
    ResumesOn.COMMAND: "/iloop:resume goes on.",
    ResumesOn.REPLY: "Your next message in its conversation resumes it.",
    ResumesOn.RETRY: "/iloop:resume goes on sooner.",
}


def approval(project: Project) -> Approval:
    return Approval(project, "loop")


def permit(project: Project, loop: Loop) -> Permit | None:
    return approval(project).permit(loop.terms)


def pause(lock: StateLock, loop: Loop, cause: Pause, *rows: LoopRow) -> Paused:
    """`rows` are journaled first, in the same write."""
    loop.count_time()
    loop.active = False
    loop.progress.resumes_on = cause.resumes_on
    if cause.resumes_on is ResumesOn.RETRY:
        loop.progress.retries += 1
    loop.driver.turn.waiting = False
    loop.driver.turn.held_prompt = ""
    way_on = _WAYS_ON[cause.resumes_on]
    if loop.driver.kind is DriverKind.RUN:
        way_on = "The same command goes on."
    why = text.one_line(cause.why, 420).rstrip(".")
    explanation = f"{text.sentence(why)} {way_on}"
    loop.status = f"paused: {explanation}"
    statefile.save(lock, loop)
    history.journal(lock.project).append(*rows, PauseRow(loop.progress.id, loop.iteration, why))
    spent = clock.span(round(loop.seconds))
    return Paused(f"Paused at {loop.position}, after {spent}: {explanation}")


def pause_for_approval(project: Project, loop: Loop) -> Paused:
    why = "its commands or protections are not the ones you approved, so nothing was run"
    message = ""
    with statefile.latest(project, loop) as (lock, latest):
        if latest:
            message = pause(lock, latest, Pause(why)).message
    terms = approval(project).show(loop.terms)
    return Paused(text.lines(message, "/iloop:resume approves these:", terms))


def end(lock: StateLock, loop: Loop, cause: End, *rows: LoopRow) -> Ended:
    """`rows` are journaled first, in the same write."""
    loop.count_time()
    row = EndRow(
        loop_id=loop.progress.id,
        iteration=loop.iteration,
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
    return ended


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
    if project.paths.state_file.exists():
        return None
    try:
        loop = statefile.load(project, project.paths.last_state)
    except statefile.Damaged:
        loop = None
    if not loop:
        project.paths.last_state.unlink(missing_ok=True)
        project.paths.guarded_marker.unlink(missing_ok=True)
        return None
    removed = End(EndReason.CANCELLED, "the state file was removed")
    return loop, complete_interrupted_end(lock, loop) or end(lock, loop, removed)
