"""Waiting out a usage limit, an overload or a lost connection."""

from __future__ import annotations

import os
import time

from iloop.loop.state import statefile
from iloop.loop.state.lifecycle import Pause
from iloop.loop.state.loop import Loop, Phase
from iloop.record.project import Project
from iloop.system import clock, text

_LONGEST = 30 * 60
_TRIES = 24  # About nine hours in all, which outlasts a five-hour usage window.


def pause(why: str, failures: int, resets_at: float = 0) -> Pause:
    """A pause until the next try, or for good if there have been too many."""
    why = text.one_line(why, 160).rstrip(".")
    first = float(os.environ.get("ILOOP_RETRY_SECONDS") or 30)
    now = time.time()
    if resets_at > now:
        retry_at = resets_at + first  # The two clocks may differ.
        when = f"{clock.local(resets_at)} (in {clock.span(round(resets_at - now))})"
        return Pause(f"{why}. The usage limit resets at {when}", Phase.RETRYING, retry_at=retry_at)
    if failures >= _TRIES:
        return Pause(f"the API was still unavailable after {failures} tries: {why}")
    delay = min(first * 2.0**failures, _LONGEST)
    why += f"; trying again in {clock.span(delay)}"
    return Pause(why, Phase.RETRYING, retry_at=now + delay)


def sleep(project: Project, loop: Loop) -> bool:
    """Wait for a paused loop's next try. False if the user has stepped in."""
    paused = statefile.load(project)
    if not (paused and paused.progress.id == loop.progress.id):
        return False
    while (latest := statefile.load(project)) and latest.phase is Phase.RETRYING:
        if latest.progress.counted_at != paused.progress.counted_at:  # This is a later pause.
            return False
        # By the time of day, since a limit also runs out while the machine is asleep.
        left = paused.progress.retry_at - time.time()
        if left <= 0:
            return True
        time.sleep(min(left, 1))
    return False
