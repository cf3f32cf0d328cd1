"""Cleaning up when iloop is asked to stop."""

from __future__ import annotations

import signal
from typing import NoReturn


def treat_as_interrupt() -> None:
    """Make SIGTERM and SIGHUP unwind like Ctrl-C, so that `finally` blocks put things back."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _interrupt)


def _interrupt(*_: object) -> NoReturn:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # A second one must not cut the clean-up short.
    raise KeyboardInterrupt
