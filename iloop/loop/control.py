"""What can be done to a live loop from outside: pause, cancel, hint."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress

from iloop.loop import history, statefile, stopping
from iloop.loop.kinds import work_of
from iloop.loop.rows import ChargeRow
from iloop.loop.state import Loop, ResumesOn
from iloop.loop.work import Pause
from iloop.record import locks
from iloop.record.layout import STATE_FILE
from iloop.record.locks import StateLock
from iloop.record.project import Project
from iloop.system import text
from iloop.system.errors import IloopError

_ASKED = "you asked for it"
_NO_LOOP = 'There is no loop in this folder. /iloop "TASK" starts one.'
_LONGEST_HINTS = 1000


def pause(project: Project) -> str:
    require_loop(project)  # Before the lock, which would leave a folder where there is no loop.
    with locks.state(project) as lock:
        loop = require_loop(project)
        was_active = loop.active
        is_lasting = loop.progress.resumes_on is ResumesOn.COMMAND
        if is_lasting and not (was_active or loop.progress.is_guarded):
            return f"The loop is already {loop.status or 'paused'}"
        loop.progress.paused_by_user = True
        message = stopping.pause(lock, loop, Pause(_ASKED, by_user=True)).message
    if was_active:
        return text.lines(message, undo_protected(project, loop))
    return message


def pause_after_mishap(
    project: Project,
    loop: Loop,
    cause: Pause,
    count_tokens: Callable[[Loop], None] = lambda _: None,
) -> str:
    """Pause a loop whose round was cut short. Returns nothing if it is no longer under way."""
    # The state file may be the very thing that is broken.
    with suppress(IloopError, OSError), statefile.latest(project, loop) as (lock, latest):
        if latest and latest.is_underway:
            if latest.active:
                count_tokens(latest)
            return stopping.pause(lock, latest, cause).message
    return ""


def undo_protected(project: Project, loop: Loop) -> str:
    """At a pause of a task loop, so that resuming does not adopt the model's change."""
    permit = stopping.permit(project, loop)
    if permit and loop.options.protect and not loop.bindings:
        with suppress(locks.Busy), locks.tree(project, wait=1) as lock:
            return work_of(project, loop).discard_unfinished(lock, permit, "the loop was paused")
    return ""


def charge(project: Project, loop: Loop, tokens: int, cost_usd: float, why: str) -> None:
    """Count what a round used, though it was no iteration."""
    try:
        charge_loop(project, loop, tokens, cost_usd, why)
    finally:  # The state file may be damaged.
        if loop.campaign:
            from iloop.optimize.campaign import Campaign

            Campaign(project, loop.campaign).charge(tokens, cost_usd, why)


def charge_loop(project: Project, loop: Loop, tokens: int, cost_usd: float, why: str) -> None:
    """A loop that has just ended still gets the row."""
    with statefile.latest(project, loop) as (lock, latest):
        if latest or history.last_row(project, loop):
            row = ChargeRow(loop.progress.id, (latest or loop).iteration, tokens, cost_usd, why)
            history.journal(project).append(row)
        if latest:
            latest.progress.tokens += tokens
            latest.progress.cost_usd += cost_usd
            statefile.save(lock, latest)


def cancel(project: Project) -> str:
    if not statefile.exists(project):
        raise IloopError(_NO_LOOP)
    with locks.state(project) as lock:
        try:
            loop = require_loop(project)
        except statefile.Damaged:
            return f"Cancelled. {put_damaged_aside(lock)}"
        ended = stopping.cancel(lock, loop, _ASKED)
    return text.lines(ended.message, work_of(project, loop).on_cancel())


def put_damaged_aside(lock: StateLock) -> str:
    kept = f"{STATE_FILE}.damaged-{os.urandom(2).hex()}"
    lock.project.paths.state_file.rename(lock.project.root / kept)
    stopping.end_if_removed(lock)
    return f"The damaged state file is kept as {lock.project.for_shell(kept)}."


def hint(project: Project, words: str) -> str:
    require_loop(project)  # Before the lock, which would leave a folder where there is no loop.
    with locks.state(project) as lock:
        loop = require_loop(project)
        hints = loop.progress.hints
        hints.append(text.plain(words))
        if not hints[-1].strip() or text.width("\n".join(hints)) > _LONGEST_HINTS:
            raise IloopError(
                f"The hints for one iteration take 1 to {_LONGEST_HINTS:,} characters in all. "
                f"For more, edit the task in {project.for_shell(STATE_FILE)}."
            )
        statefile.save(lock, loop)
    if loop.is_underway:
        return "The next iteration gets your hint."
    return "Claude gets your hint when the loop is resumed."


def require_loop(project: Project) -> Loop:
    if loop := statefile.load(project):
        return loop
    raise IloopError(_NO_LOOP)
