"""Tables for a terminal and for Markdown, in which text stays text."""

from __future__ import annotations

import re
from collections.abc import Sequence

from iloop.stats.figures import figure
from iloop.system import text

Rows = Sequence[Sequence[object]]


def cell(value: object) -> str:
    if value is None or value == "":
        return "-"
    return figure(value) if isinstance(value, float) else text.one_line(str(value), 600)


def aligned(header: Sequence[str], rows: Rows) -> str:
    cells = [[cell(value) for value in row] for row in [header, *rows]]
    widths = [min(max(map(len, column)), 60) for column in zip(*cells)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def markdown(header: Sequence[str], rows: Rows) -> str:
    lines = [[escape(cell(value)) for value in row] for row in [header, *rows]]
    lines.insert(1, ["---"] * len(header))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def escape(words: str) -> str:
    """The zero-width space keeps a code host from notifying a user or closing an issue."""
    escaped = re.sub(r"([\\`*_\[\]<>|~&$])", r"\\\1", words)
    return re.sub(r"([@#])(?=\w)", r"\1&#8203;", escaped)
