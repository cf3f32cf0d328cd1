"""Reading the clock, and formatting times and durations."""

from __future__ import annotations

import time
from datetime import datetime


def now() -> float:
    """Seconds on a clock that all processes share, that never jumps, and that stops in sleep."""
    # On macOS, CLOCK_MONOTONIC runs on in sleep, and Python 3.9's time.monotonic() starts anew in
    # each process.
    return time.clock_gettime(getattr(time, "CLOCK_UPTIME_RAW", time.CLOCK_MONOTONIC))


def stamp(epoch: float | None = None) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(epoch))


def epoch(stamped: str) -> float:
    return datetime.fromisoformat(stamped.replace("Z", "+00:00")).timestamp()


def local(epoch: float) -> str:
    """Such as `Mon 28 Dec 04:00 CET`."""
    return time.strftime("%a %d %b %H:%M %Z", time.localtime(epoch))


def span(seconds: float) -> str:
    """Format a duration as, say, `1h 5m`. The duration settings accept this form."""
    if 0 < seconds < 1:
        return f"{seconds:.2g}s"
    minutes, whole_seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    parts = [(hours, "h"), (minutes, "m"), (whole_seconds, "s")]
    return " ".join(f"{amount}{unit}" for amount, unit in parts if amount) or "0s"
