"""What can be done to a live loop from outside: pause, cancel, hint."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from contextlib import suppress

from iloop.loop.state import history, lifecycle, statefile
from iloop.loop.state.history import ChargeRow
from iloop.loop.state.lifecycle import Pause
from iloop.loop.state.loop import PAUSED_BY_USER, Driver, DriverKind, Loop, Phase
from iloop.loop.work import work_of
from iloop.record import locks
from iloop.record.layout import STATE_FILE
from iloop.record.project import Project
from iloop.system import text
from iloop.system.errors import IloopError, Problem
from iloop.tree import aside
from iloop.tree.tracker import Control

_ASKED = "you asked for it"
_LONGEST_HINTS = 1000


def pause(project: Project) -> str:
    loop = require_loop(project)
    if loop.phase in PAUSED_BY_USER:
        return f"The loop is already {loop.status or 'paused'}"
    cause = Pause(_ASKED, Phase.PAUSED)
    message = interrupt(project, loop, cause, Control.INTERRUPTED)
    if not message:  # iloop had paused it already. The user's pause takes over.
        with locks.state(project):
            message = lifecycle.pause(project, require_loop(project), cause).message
    if loop.active and loop.driver.kind is DriverKind.RUN:
        _wait_for_exit(loop.driver)
    return text.lines(message, take_notices(project))


def _wait_for_exit(run: Driver) -> None:
    """A paused run settles the files of its round, and then exits."""
    deadline = time.monotonic() + locks.WAIT_FOR_CHECK
    while run.is_local and not run.is_dead and time.monotonic() < deadline:
        time.sleep(0.05)


def interrupt(
    project: Project,
    loop: Loop,
    cause: Pause,
    control: Control | None,
    count_round: Callable[[Loop], None] = lambda _: None,
) -> str:
    """Pause a loop whose round was cut short. Returns nothing if it is no longer under way.

    `control` says how the round ended, or is None if the model has changed nothing unjudged.
    """

    def mark_as_paused() -> str:
        # The state file may be the very thing that is broken.
        with suppress(IloopError, OSError), statefile.latest(project, loop) as latest:
            if latest and latest.is_underway:
                if latest.active:
                    count_round(latest)
                return lifecycle.pause(project, latest, cause).message
        return ""

    if not (control and _needs_settling(loop, control)):
        return mark_as_paused()

    # The files come first: what the user changes once they can see the pause is theirs.
    with suppress(locks.Busy), locks.tree(project):
        if _is_still_running(project, loop):
            settle(project, loop, control)
        return mark_as_paused()

    # A step is under way, and only the pause stops it. The message waits until it has let go.
    if message := mark_as_paused():
        settle(project, loop, control, wait=locks.WAIT_FOR_CHECK)
    return message


def _is_still_running(project: Project, loop: Loop) -> bool:
    with suppress(IloopError, OSError), statefile.latest(project, loop) as latest:
        return bool(latest and latest.active)
    return False


def _needs_settling(loop: Loop, control: Control) -> bool:
    """`iloop run` settles its own rounds, unless it is cancelled."""
    is_run = loop.driver.kind is DriverKind.RUN
    return loop.is_in_round and (control is Control.CANCELLED or not is_run)


def settle(project: Project, loop: Loop, control: Control, wait: float = 1) -> None:
    """Sort out the changes of a round that was cut short. `loop` is as it was during that round."""
    if not _needs_settling(loop, control):
        return

    from iloop.loop import handover  # Most loops never need it.

    with suppress(locks.Busy), locks.tree(project, wait):
        try:
            handover.cut_short(project, loop, control, "it was cut short")
        except (IloopError, OSError) as error:  # It must not hide why the loop stopped.
            with suppress(OSError):
                aside.notify(project, f"Could not sort out the unfinished changes: {error}")


def pause_if_in_doubt(project: Project, loop: Loop) -> str:
    """Pause again, once, to show the user changes that may have been the model's."""
    from iloop.loop import handover

    with statefile.latest(project, loop) as latest:
        if latest and not latest.active and (doubt := handover.take_doubt(project)):
            return lifecycle.pause(project, latest, Pause(doubt)).message
    return ""


def take_notices(project: Project) -> str:
    """What the user has yet to be told about their files, unless iloop is busy with those."""
    if aside.has_notices(project):
        with suppress(locks.Busy), locks.tree(project):
            return aside.take_notices(project)
    return ""


def after_cancel(project: Project, loop: Loop) -> str:
    """What the user is told after a cancel. It runs no command, and changes no file."""
    from iloop.loop import handover

    with suppress(locks.Busy), locks.tree(project):
        closing = work_of(project, loop).on_cancel()
        # For a campaign, `closing` names the editable files already.
        unfinished = ""
        with suppress(IloopError, OSError):  # It must not hide that the loop has ended.
            unfinished = handover.describe_unfinished(project, loop, edit_too=False)
        return text.lines(aside.take_notices(project), unfinished, closing)
    return ""


def charge(project: Project, loop: Loop, tokens: int, cost_usd: float, why: str) -> None:
    """Count what a round used, though it was no iteration."""
    try:
        charge_loop(project, loop, tokens, cost_usd, why)
    finally:  # The state file may be damaged.
        if loop.campaign:
            from iloop.optimize.campaign.campaign import Campaign

            Campaign(project, loop.campaign).charge(tokens, cost_usd, why)


def charge_loop(project: Project, loop: Loop, tokens: int, cost_usd: float, why: str) -> None:
    """A loop that has just ended still gets the row."""
    with lifecycle.amending(project, loop) as latest:
        if latest or history.last_row(project, loop):
            row = ChargeRow(loop.progress.id, (latest or loop).iteration, tokens, cost_usd, why)
            history.journal(project).append(row)
        if latest:
            latest.charge(tokens, cost_usd)


def cancel(project: Project) -> str:
    if not statefile.exists(project):
        raise IloopError(Problem.NO_LOOP)
    with locks.state(project):
        try:
            loop = require_loop(project)
        except statefile.Damaged:
            return f"Cancelled. {put_damaged_aside(project)}"
        ended = lifecycle.cancel(project, loop, _ASKED)
    run = loop.driver
    if loop.active and run.kind is DriverKind.RUN and run.is_local and not run.is_dead:
        return ended.message  # The run settles its own round, and says what became of it.
    return text.lines(ended.message, after_cancel(project, loop))


def put_damaged_aside(project: Project) -> str:
    kept = f"{STATE_FILE}.damaged-{os.urandom(2).hex()}"
    project.paths.state_file.rename(project.root / kept)
    lifecycle.end_if_removed(project)
    return f"The damaged state file is kept as {project.for_shell(kept)}."


def hint(project: Project, words: str) -> str:
    require_loop(project)  # Before the lock, which would leave a folder where there is no loop.
    with locks.state(project):
        loop = require_loop(project)
        hints = loop.progress.hints
        hints.append(text.plain(words))
        if not hints[-1].strip():
            raise IloopError(Problem.EMPTY_HINT)
        if text.width("\n".join(hints)) > _LONGEST_HINTS:
            raise IloopError(
                Problem.LONG_HINTS, most=_LONGEST_HINTS, file=project.for_shell(STATE_FILE)
            )
        lifecycle.store(project, loop)
    if loop.is_underway:
        return "The next iteration gets your hint."
    return "Claude gets your hint when the loop is resumed."


def require_loop(project: Project) -> Loop:
    if loop := statefile.load(project):
        return loop
    raise IloopError(Problem.NO_LOOP)
