"""What a command did, and the part of its output that is worth showing."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

from iloop.system import clock, text

_TROUBLE = re.compile(r"(?i)^(?!\s*ok ).*(?:error|fail|panic|exception|fatal|assert|not ok)")
_MOST_TROUBLE_LINES = 20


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

    def excerpt(self, limit: int = 2500) -> str:
        """The first lines that report trouble, then the end of the output, where tools sum up."""
        streams = [text.plain(stream).strip() for stream in (self.stdout, self.stderr)]
        streams = [stream for stream in streams if stream]
        shown = [_useful_part(stream, limit // len(streams)) for stream in streams]
        if shown and self.log:
            shown.append(f"Whole output: {self.log}")
        return text.lines(*shown)


def _useful_part(output: str, limit: int) -> str:
    if len(output) <= limit:
        return output
    tail_size = limit * 2 // 3
    earlier = output[:-tail_size]
    trouble = [line[:200] for line in earlier.splitlines() if _TROUBLE.match(line[:500])]
    head = text.clip("\n".join(trouble[:_MOST_TROUBLE_LINES]), limit - tail_size)
    tail = output[-tail_size:]
    whole_lines = tail.partition("\n")[2]
    return text.lines(head, "[…]", whole_lines or tail)
