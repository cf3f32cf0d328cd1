"""Putting any error before the user, and cleaning up when iloop is asked to stop."""

from __future__ import annotations

import signal
import time
from typing import NoReturn

from iloop.system import places
from iloop.system.errors import IloopError

_LONGEST_SUMMARY = 200


def explain(error: Exception) -> str:
    """What to tell the user. An error that iloop did not expect is logged in full."""
    if isinstance(error, IloopError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        cause = error.strerror
        if error.filename:
            cause += f": {error.filename}"
        return f"{cause}. Fix that, then try again.{_log_traceback()}"
    summary = " ".join(str(error).split())[:_LONGEST_SUMMARY]
    return f"internal error ({type(error).__name__}: {summary}).{_log_traceback()}"


def _log_traceback() -> str:
    """Returns a sentence that points to the log, or nothing if it could not be written."""
    import traceback

    path = places.state() / "errors.log"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a", encoding="utf-8", errors="replace") as log:
            log.write(f"{time.ctime()}\n{traceback.format_exc()}\n")
    except OSError:
        return ""
    return f" Details: {path}"


def treat_as_interrupt() -> None:
    """Make SIGTERM and SIGHUP unwind like Ctrl-C, so that `finally` blocks put things back."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _interrupt)


def _interrupt(*_: object) -> NoReturn:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # A second one must not cut the clean-up short.
    raise KeyboardInterrupt
