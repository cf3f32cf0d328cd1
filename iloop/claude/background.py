"""Waiting for the model's background shells and subagents, instead of spending rounds on them."""

from __future__ import annotations

import time

from iloop.claude.event import Event
from iloop.claude.transcript import Transcript
from iloop.loop import lifecycle, signals, step
from iloop.loop.state import Loop
from iloop.record import activity
from iloop.record.project import Project
from iloop.system import clock

# A model that ends every turn with new background work must still meet the iteration limit.
_WAITS_IN_AN_ITERATION = 20
_WAITING = "waiting for background work"


def running(event: Event) -> list[str]:
    tasks = event.fields.get("background_tasks") or []
    unfinished = [task for task in tasks if task.get("status") in (None, "running", "pending")]
    return [str(task.get("id")) for task in unfinished]


def worth_waiting_for(
    event: Event, loop: Loop, transcript: Transcript, last_message: str
) -> list[str]:
    tasks = running(event)
    turn = loop.driver.turn
    if not tasks or turn.waits >= _WAITS_IN_AN_ITERATION or loop.seconds_left <= 0:
        return []
    _, tokens = transcript.consume()
    if loop.is_out_of_tokens(uncounted=tokens):
        return []
    sent = signals.read(transcript.reply(last_message), loop.options.promise)
    if sent.leaving or (sent.promised and not loop.terms):
        return []
    # What outlasted one wait is probably a server, unless the model does nothing but wait for it.
    if transcript.used_tools is False:
        return tasks
    return [task for task in tasks if task not in turn.servers]


def wait(project: Project, loop: Loop, transcript: Transcript) -> bool:
    """Wait until the work ends or the user types. False if the time ran out first."""
    cancelled = step.cancellation(project, loop)
    longest = loop.options.max_wait * 2**loop.progress.idle_rounds
    deadline = clock.now() + min(longest, loop.seconds_left)
    with lifecycle.amending(project, loop) as latest:
        if latest and latest.active:
            latest.status = _WAITING
            latest.driver.turn.waits += 1
    activity.announce(project, _WAITING)
    while not transcript.queued and not cancelled():
        if clock.now() >= deadline:
            return False
        time.sleep(0.1)
        transcript.read()
    return True
