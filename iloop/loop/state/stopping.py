"""The two ways in which a loop stops running, a pause and an end, and calling the user."""

from __future__ import annotations

import json
import time
from collections.abc import Callable
from contextlib import suppress

from iloop.loop.state import history, lifecycle, statefile
from iloop.loop.state.history import EndReason, EndRow, LoopRow, PauseRow
from iloop.loop.state.lifecycle import End, Pause
from iloop.loop.state.loop import Loop, Phase
from iloop.loop.state.results import Ended, Paused
from iloop.record import approvals, mailbox
from iloop.record.approvals import Approval, Context, Permit
from iloop.record.journal import Journal
from iloop.record.mailbox import Hook
from iloop.record.project import Project
from iloop.system import clock, desktop, files, text
from iloop.system.concerns import Concern
from iloop.system.errors import IloopError
from iloop.system.process.result import never
from iloop.system.stored import Json

# A wait that is shorter than this, and is not the first of its series, calls nobody.
_LONG_WAIT = 3600

_LONGEST_MESSAGE = 3000
_REASONS = {Phase.BLOCKED: "blocked", Phase.QUESTION: "question", Phase.RETRYING: "retry"}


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
        fields = {"event": "pause", "reason": _REASONS.get(cause.phase, "user"), **_about(loop)}
        if cause.retry_at:
            fields["resumes_at"] = clock.stamp(cause.retry_at)
        _send(project, approval(project).last_permit(), message, fields)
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
        proof=None if loop.bindings else cause.proof,
    )
    try:
        history.journal(project).append(*rows, row)
    finally:  # Even a full disk must not keep a loop alive.
        ended = _remove(project, loop, row)
    remember_end(project, loop, ran_in=project)
    return ended


def cancel(project: Project, loop: Loop, why: str) -> Ended:
    approved = approval(project).last_permit()
    ended = end(project, loop, End(EndReason.CANCELLED, why))
    send_end(project, approved, ended.message)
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


def send_permission(project: Project, permit: Permit, loop: Loop) -> None:
    message = f"At {loop.position}, {text.sentence(loop.status)}"
    _send(project, permit, message, {"event": "permission", "reason": "permission", **_about(loop)})


def send_end(project: Project, permit: Permit, message: str) -> None:
    """`permit` is from before the end, which withdraws the approval."""
    with suppress(OSError, IloopError):
        if row := history.journal(project).last(EndRow):
            _send(project, permit, message, {"event": "end", "reason": row.reason, **_about(row)})


def remember_end(project: Project, loop: Loop, ran_in: Project) -> None:
    """For the next conversation in a project, whose loop may have run in another work tree."""
    with suppress(OSError):
        mailbox.put(project, Hook.SESSION_START, f"{loop.session_id}\n{ran_in.key}")


def take_untold_end(project: Project, session_id: str) -> str:
    """How the last loop ended, for the first conversation that is not the loop's own."""
    loops_own, _, key = mailbox.peek(project, Hook.SESSION_START).partition("\n")
    if loops_own == session_id or not mailbox.take(project, Hook.SESSION_START):
        return ""
    row = Journal(project.paths.loop_journal_of(key)).last(EndRow)
    if not row:
        return ""

    when = clock.local(clock.epoch(row.at))
    task = text.one_line(row.task, 80)
    ending = f'The last loop here, "{task}", ended at {when}. {history.describe_end(row)}'
    if key != project.key:
        return f"{ending} It ran in a worktree. For its keeps: iloop land {row.campaign}"
    if row.is_task_loop and row.reason.is_a_limit:
        return f"{ending} {history.HOW_TO_GO_ON}"
    return ending


def about_notify_failure(project: Project) -> str:
    """A warning, if the last --notify command failed."""
    if why := approvals.why_notify_failed(project):
        return Concern.NOTIFY_FAILED.about(why=why, log=project.paths.notify_log)
    return ""


def _about(loop: Loop | EndRow) -> Json:
    progress = loop.progress if isinstance(loop, Loop) else loop
    return {
        "task": text.one_line(loop.task),
        "campaign": loop.campaign,
        "iteration": loop.iteration,
        "seconds": round(loop.seconds, 1),
        "tokens": progress.tokens,
        "cost_usd": progress.cost_usd,
    }


def _send(project: Project, permit: Permit, message: str, fields: Json) -> None:
    """What the user has just done is no news to their desktop, but a script may want it."""
    if fields["reason"] not in ("user", EndReason.CANCELLED):
        desktop.raise_notice(f"{project.root.name}: {message}")
    message = text.clip(text.plain(message), _LONGEST_MESSAGE)
    fields = {**fields, "message": message, "project": str(project.root), "at": clock.stamp()}
    with suppress(OSError):
        permit.notify(project, f"{json.dumps(fields)}\n".encode())
