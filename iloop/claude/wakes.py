"""Background hooks that wake an idle conversation. The prompt hook then checks the state again."""

from __future__ import annotations

import time
from contextlib import suppress

from iloop import prompts
from iloop.claude import turns
from iloop.claude.event import Event, Reply, is_headless
from iloop.loop import outcome, statefile, work
from iloop.loop.state import Loop
from iloop.run import backoff
from iloop.system import clock, text
from iloop.system.errors import IloopError

_PASSING_ERRORS = ("rate_limit", "overloaded", "server_error")
_COMMAND_HEAD_START = 1


def after_stop(event: Event) -> Reply:
    """If the Stop hook ended the turn for a slash command, start the next one after it."""
    project = event.project
    for _ in range(2):  # Twice, in case the Stop hook was slow to take the lock.
        if not _own(event):
            return Reply()
        with project.tree_lock(wait=-1):
            pass
        time.sleep(_COMMAND_HEAD_START)
    with statefile.lock(project):
        loop = _own(event)
        if not (loop and loop.active and loop.seat.waiting) or loop.seat.woken:
            return Reply()
        loop.seat.woken = True
        statefile.save(project, loop)
    return Reply(wake=prompts.WAKE)


def on_failure(event: Event) -> Reply:
    """An API error ended the turn: pause, and try again later if the error may pass."""
    project, loop = event.project, _own(event)
    if not (loop and loop.active):
        return Reply()
    kind = event.text("error")
    may_pass = kind in _PASSING_ERRORS and not is_headless()
    delay = backoff.delay(loop.progress.retries) if may_pass else None
    why = f"API error ({kind}): {text.one_line(event.text('last_assistant_message'), 120)}"
    if delay is not None:
        why += f"; trying again in {clock.span(delay)}"
    if outcome.is_approved(project, loop):
        with suppress(IloopError), project.tree_lock(wait=-1):
            why = f"{why}. {work.of(project, loop).shelve('an API error cut it short')}"
    turns.halt(project, loop, why, "" if delay is None else "retry")
    is_due = delay is not None and backoff.sleep(project, loop, delay)
    return Reply(wake=prompts.WAKE if is_due else "")


def _own(event: Event) -> Loop | None:
    loop = statefile.load(event.project)
    return loop if loop and loop.belongs_to(event.session_id) else None
