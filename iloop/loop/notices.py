"""Calling the user: a desktop notice, their --notify command, and word to the next conversation."""

from __future__ import annotations

import json
from contextlib import suppress

from iloop.loop import history
from iloop.loop.lifecycle import Pause
from iloop.loop.rows import EndReason, EndRow
from iloop.loop.state import PAUSED_BY_USER, Loop, Phase
from iloop.record import mailbox
from iloop.record.approvals import Permit
from iloop.record.journal import Journal
from iloop.record.mailbox import Hook
from iloop.record.project import Project
from iloop.system import clock, desktop, text
from iloop.system.concerns import Concern
from iloop.system.errors import IloopError
from iloop.system.stored import Json

_LONGEST_MESSAGE = 3000
_REASONS = {Phase.BLOCKED: "blocked", Phase.QUESTION: "question", Phase.RETRYING: "retry"}


def of_pause(project: Project, permit: Permit, loop: Loop, cause: Pause, message: str) -> None:
    reason = _REASONS.get(cause.phase, "user")
    fields = _about(loop)
    if cause.retry_at:
        fields["resumes_at"] = clock.stamp(cause.retry_at)
    _send(
        project, permit, "pause", reason, message, fields, is_news=cause.phase not in PAUSED_BY_USER
    )


def of_permission(project: Project, permit: Permit, loop: Loop) -> None:
    message = f"At {loop.position}, {text.sentence(loop.status)}"
    _send(project, permit, "permission", "permission", message, _about(loop))


def of_end(project: Project, permit: Permit, message: str) -> None:
    """`permit` is from before the end, which withdraws the approval."""
    with suppress(OSError, IloopError):
        if row := history.journal(project).last(EndRow):
            is_news = row.reason is not EndReason.CANCELLED
            _send(project, permit, "end", row.reason, message, _about(row), is_news=is_news)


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


def about_failure(project: Project) -> str:
    """A warning, if the last --notify command failed."""
    from iloop.system import detached

    log = project.paths.notify_log
    if why := detached.why_failed(log):
        return Concern.NOTIFY_FAILED.about(why=why, log=log)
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


def _send(
    project: Project,
    permit: Permit,
    event: str,
    reason: str,
    message: str,
    fields: Json,
    *,
    is_news: bool = True,
) -> None:
    """What the user has just done is no news to their desktop, but a script may want it."""
    if is_news:
        desktop.raise_notice(f"{project.root.name}: {message}")
    fields = {
        "event": event,
        "reason": reason,
        "message": text.clip(text.plain(message), _LONGEST_MESSAGE),
        "project": str(project.root),
        "at": clock.stamp(),
        **fields,
    }
    with suppress(OSError):
        permit.notify(project, f"{json.dumps(fields)}\n".encode())
