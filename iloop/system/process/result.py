"""How to run a command, and what it did."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import IO, TYPE_CHECKING, NamedTuple

from iloop.system import clock, text

if TYPE_CHECKING:
    from iloop.system.process.cores import SharedCore


def never(*_: object) -> bool:
    return False


class CommandOptions(NamedTuple):
    log: Path | None = None
    cancelled: Callable[[], bool] = never
    is_over: Callable[[int], bool] = never
    """Given the process id, it can end the command as a timeout would."""
    env: dict[str, str] | None = None
    """The whole environment. The default is the user's."""
    stdin: IO[bytes] | None = None
    death_marker: Path | None = None
    """A file to create at the moment that iloop is killed, if it is."""
    look_for: re.Pattern[bytes] | None = None
    see_through_pipes: bool = False
    """For a command whose exit code is its answer."""
    core: SharedCore | None = None
    exact_memory: bool = False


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
