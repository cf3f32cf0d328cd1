"""Reading the clock, and formatting times and durations."""

from __future__ import annotations

import time


def now() -> float:
    """Seconds on a clock that never jumps and that all processes share."""
    # time.monotonic() starts anew in each process on macOS with Python 3.9.
    if hasattr(time, "CLOCK_MONOTONIC"):
        return time.clock_gettime(time.CLOCK_MONOTONIC)
    return time.monotonic()


def stamp(epoch: float | None = None) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(epoch))


def span(seconds: float) -> str:
    """Format a duration as, say, `1h 5m`. The duration settings accept this form."""
    if 0 < seconds < 1:
        return f"{seconds:.2g}s"
    minutes, whole_seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    parts = [(hours, "h"), (minutes, "m"), (whole_seconds, "s")]
    return " ".join(f"{amount}{unit}" for amount, unit in parts if amount) or "0s"
