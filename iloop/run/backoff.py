"""Waiting out a rate limit or an overload."""

from __future__ import annotations

import os
import time

from iloop.loop import statefile
from iloop.loop.state import Loop, ResumesOn
from iloop.record.project import Project
from iloop.system import clock

_LONGEST = 30 * 60
_TRIES = 24  # About nine hours in all, which outlasts a five-hour usage window.


def delay(failures: int) -> float | None:
    """Seconds before the next try, or None when it is time to give up."""
    if failures >= _TRIES:
        return None
    first = float(os.environ.get("ILOOP_RETRY_SECONDS") or 30)
    return min(first * 2.0**failures, _LONGEST)


def sleep(project: Project, loop: Loop, seconds: float) -> bool:
    """Wait while the loop stays in this same pause. False if the user has stepped in."""
    deadline = clock.now() + seconds
    paused = statefile.load(project)
    if not (paused and paused.progress.id == loop.progress.id):
        return False
    while _is_same_pause(paused, statefile.load(project)):
        if clock.now() >= deadline:
            return True
        time.sleep(min(seconds, 1))
    return False


def _is_same_pause(paused: Loop, latest: Loop | None) -> bool:
    if not latest or latest.progress.resumes_on is not ResumesOn.RETRY:
        return False
    return latest.progress.counted_at == paused.progress.counted_at
