"""What a command did."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from iloop.system import clock, text


def never(*_: object) -> bool:
    return False


class CommandResult(NamedTuple):
    command: str
    exit_code: int | None
    """None when the time ran out."""
    seconds: float
    stdout: str
    stderr: str
    stdout_digest: str
    log: Path | None
    has_match: bool = False
    """Whether the pattern to look for was anywhere in the output, of which only the end is kept."""
    is_cut: bool = False
    """Whether the start of a stream was dropped."""
    cpu_seconds: float = 0.0
    """Of the command, and of all the processes that it waited for."""
    peak_bytes: int = 0
    """Of the largest of them. Unless it was measured exactly, it is at least iloop's own size."""

    @property
    def passed(self) -> bool:
        return self.exit_code == 0

    @property
    def timed_out(self) -> bool:
        return self.exit_code is None

    @property
    def summary(self) -> str:
        name = text.one_line(self.command, 80)
        if self.timed_out:
            return f"{name} timed out after {clock.span(self.seconds)}"
        return f"{name} exited {self.exit_code}"
