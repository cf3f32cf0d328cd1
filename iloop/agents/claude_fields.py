"""What a headless Claude's output has in common with hook events and transcripts."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from iloop.system.stored import Json

# In a conversation that `iloop run` started, this variable names the project that it drives.
ROUND_VARIABLE = "ILOOP_ROUND"
# There, this one lists the commands of `--allow`, as JSON.
ALLOWED_VARIABLE = "ILOOP_ALLOWED"

_LONGEST_ROW = 2_000_000


def tokens(usage: Json) -> int:
    """Cache reads are left out: they repeat the whole conversation on every request."""
    kinds = ("input_tokens", "cache_creation_input_tokens", "output_tokens")
    return sum(int(usage.get(kind) or 0) for kind in kinds)


def resets_at(rate_limit: Json) -> float:
    """The time of day at which a usage limit that has been reached resets; or else 0."""
    if rate_limit.get("status") != "rejected":
        return 0
    return float(rate_limit.get("resetsAt") or 0)


def file_of(tool_input: Json) -> str:
    """What a file tool reads, searches or edits."""
    keys = ("file_path", "notebook_path", "path")
    return next((str(tool_input[key]) for key in keys if tool_input.get(key)), "")


def whole_lines(path: str | Path, offset: int) -> Iterator[bytes]:
    """Of a file that is still growing. An overlong line comes in pieces that do not parse."""
    with suppress(OSError), open(path, "rb") as file:
        file.seek(offset)
        while (line := file.readline(_LONGEST_ROW)).endswith(b"\n") or len(line) == _LONGEST_ROW:
            yield line
