"""CSV and TSV in which a spreadsheet runs no text as a formula."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable

from iloop.system import text


def table(rows: Iterable[Iterable[object]], delimiter: str) -> str:
    output = io.StringIO()
    writer = csv.writer(output, delimiter=delimiter, lineterminator="\n")
    writer.writerows(map(_cell, row) for row in rows)
    return output.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.12g}"
    if not isinstance(value, str):
        return value
    line = text.one_line(value, 1000)
    if line.startswith(("=", "+", "-", "@")) and line != "-":
        return f"'{line}"
    return line
