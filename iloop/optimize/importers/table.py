"""`results.tsv` as tools, models and spreadsheets write it."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from iloop.optimize.importers import source
from iloop.system.errors import IloopError

_SPACES = " "
_DELIMITERS = ("\t", ";", ",", "|", _SPACES)
_REQUIRED_COLUMNS = {"commit", "status"}
_MAX_LINES_PER_ROW = 50
# A line without data: a comment, a blank, or only separators, such as `|---|---|` or `,,,`.
_FILLER = r"""\s*"?(#|//)|[\s,;|:="-]*$"""
# A status between two delimiters, such as `,keep,`.
_STATUS_CELL = r"[\t,;](keep|discard|crash)[\t,;]"


@dataclass
class Table:
    columns: dict[str, str]
    """Each column's key, and its name as written."""
    rows: list[tuple[int, dict[str, str]]]
    """Each row's line number, and its cells by key."""


def read(path: Path) -> Table:
    """Parse the table, skipping titles above the header, comments and blank rows."""
    lines = source.lines(path)
    for index, (number, line) in enumerate(lines):
        for delimiter in _DELIMITERS:
            names = _split(line.lstrip("# "), delimiter)
            keys = [source.key(name) for name in names]
            if _is_header(keys, line, delimiter):
                _refuse_duplicate_columns(keys, f"{path.name}, line {number}")
                _refuse_rows_above_header(lines[:index], path)
                columns = {key: name for key, name in zip(keys, names) if key}
                rows = list(_rows(lines[index + 1 :], delimiter, keys))
                return Table(columns, rows)
    for number, line in lines:
        if not _is_filler(line):
            raise IloopError(
                f"{path.name}, line {number}: no header names the columns. Add one above the rows, "
                "with tabs between: commit, the metric, status, description."
            )
    return Table({}, [])


def _is_header(keys: list[str], line: str, delimiter: str) -> bool:
    if delimiter == _SPACES or line.lstrip().startswith("#"):
        # Such a line may be a sentence that mentions the columns, so require the usual order.
        return keys[:1] == ["commit"] and "status" in keys[2:] and keys[-1] == "description"
    return _REQUIRED_COLUMNS.issubset(keys)


def _is_filler(line: str) -> bool:
    return bool(re.match(_FILLER, line))


def _refuse_duplicate_columns(keys: list[str], where: str) -> None:
    for key in keys:
        if key and keys.count(key) > 1:
            raise IloopError(f"{where}: two columns are called {key}. Rename one.")


def _refuse_rows_above_header(above: list[tuple[int, str]], path: Path) -> None:
    for number, line in above:
        if not _is_filler(line) and re.search(_STATUS_CELL, line, re.IGNORECASE):
            raise IloopError(f"{path.name}, line {number}: a row above the header. Move it down.")


def _rows(
    lines: list[tuple[int, str]], delimiter: str, keys: list[str]
) -> Iterator[tuple[int, dict[str, str]]]:
    last = max(column for column, key in enumerate(keys) if key)
    index = 0
    while index < len(lines):
        number, line = lines[index]
        if _is_filler(line):
            index += 1
            continue
        upcoming = [text for _, text in lines[index : index + _MAX_LINES_PER_ROW]]
        record = _first_record(upcoming, delimiter)
        index += len(record)
        row_delimiter = delimiter
        if delimiter == "\t" and "\t" not in line:  # Models type spaces where the file has tabs.
            row_delimiter = _SPACES
        cells = _split("\n".join(record), row_delimiter)
        if keys[last] == "description":
            cells[last:] = [_rejoin_description(cells[last:], row_delimiter)]
        repeats_header = [source.key(cell) for cell in cells[: last + 1]] == keys[: last + 1]
        if not repeats_header:
            yield number, dict(zip(keys, cells))


def _rejoin_description(cells: list[str], delimiter: str) -> str:
    """Put together a description that was split because the delimiters in it were not escaped."""
    pieces = [cell for cell in cells if cell]
    if delimiter == ",":
        return ", ".join(pieces)
    return " ".join(pieces)


def _first_record(lines: list[str], delimiter: str) -> list[str]:
    """The lines of the first row: one, unless a quoted cell spans several."""
    if lines[0].count('"') % 2 and f'{delimiter}"' in lines[0]:
        for count, line in enumerate(lines[1:], 2):
            if line.partition('"')[0].count(delimiter) > 1:
                break  # This looks like the next row, so the quote was a stray one.
            if line.count('"') % 2:
                return lines[:count]
    return lines[:1]


def _split(record: str, delimiter: str) -> list[str]:
    if delimiter == _SPACES:
        return record.split()
    cells = record.split(delimiter)
    with suppress(csv.Error):  # If it is not valid CSV, its quotes are part of the text.
        cells = next(csv.reader([record], delimiter=delimiter, skipinitialspace=True, strict=True))
    return [cell.strip() for cell in cells]
