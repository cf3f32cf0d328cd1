"""Tables for a terminal and for Markdown. No cell can inject escape sequences or markup."""

from __future__ import annotations

import re
from collections.abc import Sequence

from iloop.stats.figures import figure
from iloop.system import text

Rows = Sequence[Sequence[object]]

_MAX_CELL_LENGTH = 600
_MAX_PADDED_WIDTH = 60


def cell(value: object) -> str:
    if value is None or value == "":
        return "-"
    if isinstance(value, float):
        return figure(value)
    return text.one_line(str(value), _MAX_CELL_LENGTH)


def aligned(header: Sequence[str], rows: Rows) -> str:
    table = [[cell(value) for value in row] for row in [header, *rows]]
    widths = []
    for column in zip(*table):
        longest = max(len(content) for content in column)
        widths.append(min(longest, _MAX_PADDED_WIDTH))
    lines = []
    for row in table:
        padded = [content.ljust(width) for content, width in zip(row, widths)]
        lines.append("  ".join(padded).rstrip())
    return "\n".join(lines)


def markdown(header: Sequence[str], rows: Rows) -> str:
    lines = []
    for row in [header, ["---"] * len(header), *rows]:
        cells = [escape(cell(value)) for value in row]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def escape(words: str) -> str:
    """Escape text so that Markdown shows it literally."""
    # `*` becomes `\*`.
    escaped = re.sub(r"([\\`*_\[\]<>|~&$])", r"\\\1", words)
    # A zero-width space in `@ann` or `#12` stops a code host notifying a user or closing an issue.
    return re.sub(r"([@#])(?=\w)", r"\1&#8203;", escaped)
