"""Waiting for the model's background shells and subagents, instead of spending rounds on them."""

from __future__ import annotations

import time

from iloop.claude.event import Event
from iloop.claude.transcript import Transcript
from iloop.loop import signals, statefile, step
from iloop.loop.state import Loop
from iloop.record import phase
from iloop.record.project import Project
from iloop.system import clock

# A model that ends every turn with new background work must still meet the iteration limit.
_WAITS_IN_AN_ITERATION = 20


def running(event: Event) -> list[str]:
    tasks = event.fields.get("background_tasks") or []
    return [
        str(task.get("id")) for task in tasks if task.get("status") in (None, "running", "pending")
    ]


def worth_waiting_for(event: Event, loop: Loop, seen: Transcript, last_message: str) -> list[str]:
    tasks, rules = running(event), loop.rules
    if not tasks or loop.seat.waits >= _WAITS_IN_AN_ITERATION or loop.seconds_left <= 0:
        return []
    if 0 < rules.max_tokens <= loop.progress.tokens + seen.settle()[1]:
        return []
    sent = signals.read(seen.reply(last_message), rules.completion_promise)
    if sent.leaving or (sent.promised and not loop.terms):
        return []
    # What outlasted one wait is probably a server, unless the model does nothing but wait for it.
    return [task for task in tasks if task not in loop.seat.outlived or seen.used_tools is False]


def outwait(project: Project, loop: Loop, seen: Transcript) -> bool:
    """Wait until the work ends or the user types. True if the time ran out first."""
    cancelled = step.cancellation(project, loop)
    patience = loop.rules.max_wait * 2**loop.progress.idle_rounds
    deadline = clock.now() + min(patience, loop.seconds_left)
    with statefile.current(project, loop) as latest:
        if latest and latest.active:
            latest.status = "waiting for background work"
            latest.seat.waits += 1
            statefile.save(project, latest)
    phase.announce(project, "waiting for background work")
    while not seen.queued and not cancelled():
        if clock.now() >= deadline:
            return True
        time.sleep(0.1)
        seen.read()
    return False
