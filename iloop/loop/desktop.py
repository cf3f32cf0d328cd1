"""Desktop notices, which a terminal raises when it is sent an escape sequence."""

from __future__ import annotations

import os
from contextlib import suppress

from iloop.system import text

_BELL = "\a"
_waiting: list[str] = []


def raise_notice(message: str) -> None:
    """Keep a notice for whoever can reach the terminal: a hook's reply, or `iloop run`."""
    _waiting[:] = [message]


def take_sequence() -> str:
    """The waiting notice as an escape sequence, and a bell for terminals that show no notices."""
    if not _waiting:
        return ""
    body = text.one_line(_waiting.pop(), 240).replace(";", ",")
    terminal = os.environ.get("TERM", "")
    if "KITTY_WINDOW_ID" in os.environ or "kitty" in terminal:
        sequence = f"99;;iloop: {body}"
    elif "VTE_VERSION" in os.environ or terminal.startswith(("foot", "rxvt")):
        sequence = f"777;notify;iloop;{body}"
    else:
        sequence = f"9;iloop: {body}"
    return f"\x1b]{sequence}{_BELL}{_BELL}"


def send_to_terminal() -> None:
    """Write the waiting notice to the terminal itself, since the output may go to a log."""
    if sequence := take_sequence():
        if "TMUX" in os.environ:
            sequence = f"\x1bPtmux;\x1b{sequence}\x1b\\{_BELL}"
        with suppress(OSError), open("/dev/tty", "w", encoding="utf-8") as terminal:
            terminal.write(sequence)
