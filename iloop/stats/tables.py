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
    widths = [min(max(map(len, column)), _MAX_PADDED_WIDTH) for column in zip(*table)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)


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
