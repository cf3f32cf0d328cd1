"""The part of a failed command's output that is worth showing."""

from __future__ import annotations

import re
from typing import Protocol

from iloop.system import text

_TROUBLE = re.compile(r"(?i)^(?!\s*ok ).*(?:error|fail|panic|exception|fatal|assert|not ok)")
_MOST_TROUBLE_LINES = 20


class Output(Protocol):
    @property
    def stdout(self) -> str: ...

    @property
    def stderr(self) -> str: ...

    @property
    def log(self) -> object: ...


def excerpt(output: Output, limit: int = 2500) -> str:
    """The first lines that report trouble, then the end of the output, where tools sum up."""
    streams = [text.plain(stream).strip() for stream in (output.stdout, output.stderr)]
    streams = [stream for stream in streams if stream]
    shown = [_useful_part(stream, limit // len(streams)) for stream in streams]
    if shown and output.log:
        shown.append(f"Whole output: {output.log}")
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
