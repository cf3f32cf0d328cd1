"""Output as a terminal would show it."""

from __future__ import annotations

import re

LONGEST_LINE = 2000  # Longer lines are data or progress bars, and slow to search.

# Terminal escape sequences such as `ESC[31m`, byte order marks and NULs.
_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|\(B)|[\ufeff\0]")


def clean(output: str) -> str:
    """The output without colours, and with one kind of line end."""
    return re.sub(r"\r\n?", "\n", _ESCAPES.sub("", output))


def lines(text: str) -> list[str]:
    """The lines of cleaned output that are short enough to search, without trailing spaces."""
    return [line.rstrip() for line in text.split("\n") if len(line) <= LONGEST_LINE]
