"""A table of runs as tools, models and spreadsheets write it."""

from __future__ import annotations

import csv
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from iloop.importers import source
from iloop.system.errors import IloopError

_SPACES = " "
_DELIMITERS = ("\t", ";", ",", "|", _SPACES)
# The columns that are not measurements, each with the keys that it goes by, the usual one first.
_FACTS = {
    "status": ("status", "decision", "verdict"),
    "description": ("description", "desc", "change", "summary", "note", "notes"),
    "commit": ("commit", "gitcommit", "commithash", "sha"),
    "iteration": ("iteration", "iter", "run", "runid", "round", "experiment", "exp", "expid", "id"),
    "timestamp": ("timestamp", "date"),
    "correctness": ("correctness",),
    "guard": ("guard",),
}
_FACT_KEYS = {key for keys in _FACTS.values() for key in keys}
_MAX_LINES_PER_ROW = 50
# A line without data: a comment, a blank, or only separators, such as `|---|---|` or `,,,`.
# A spreadsheet's error in the first cell, such as `#REF!` or `#N/A`, begins no comment.
_FILLER = r"""\s*"?(#(?!N/A|[A-Z/0]+[!?])|//)|[\s,;|:="-]*$"""
# A status between two delimiters, such as `,keep,`.
_STATUS_CELL = r"[\t,;](baseline|keep|discard|crash)[\t,;]"
# A setting in a comment, such as `# metric_direction: lower_is_better`.
_SETTING = r"#+\s*(\w[\w -]*)[:=](.*)"


@dataclass
class Row:
    line: int
    facts: dict[str, str]
    """The status, description and so on, under their usual names."""
    figures: dict[str, str]
    """Every other cell, by its column's name."""

    @classmethod
    def of(cls, line: int, cells: dict[str, str]) -> Row:
        by_key = {source.key(name): cell for name, cell in cells.items()}
        facts: dict[str, str] = {}
        for fact, keys in _FACTS.items():
            for key in keys:
                if key in by_key:
                    facts.setdefault(fact, by_key[key])
        figures = {name: cell for name, cell in cells.items() if _is_figure(name)}
        return cls(line, facts, figures)


@dataclass
class Table:
    file: str
    columns: list[str] = field(default_factory=list)
    """The names of the columns that may hold figures."""
    rows: list[Row] = field(default_factory=list)
    settings: dict[str, str] = field(default_factory=dict)
    """What the comments above the rows set, by key."""

    def add(self, row: Row) -> None:
        self.columns += [name for name in row.figures if name not in self.columns]
        self.rows.append(row)

    def column(self, *names: str) -> str:
        """The first of these columns that there is, as the table spells it, or else ""."""
        for name in filter(None, names):
            for column in self.columns:
                if source.key(column) == source.key(name):
                    return column
        return ""


@dataclass
class _Header:
    names: list[str]
    delimiter: str


def read(path: Path) -> Table:
    """Parse the table, skipping titles above the header, comments and blank rows."""
    lines = source.lines(path)
    for index, (number, line) in enumerate(lines):
        if header := _header(line, f"{path.name}, line {number}"):
            columns = [name for name in header.names if _is_figure(name)]
            found = Table(path.name, columns)
            strays = [each for each in lines[:index] if re.search(_STATUS_CELL, each[1].lower())]
            _add_rows(found, strays + lines[index + 1 :], header)
            if found.rows:  # Comments among the rows are about those.
                lines = [each for each in lines if each[0] < found.rows[0].line]
            found.settings = _settings(lines)
            return found
    for number, line in lines:
        if not _is_filler(line):
            raise IloopError(
                f"{path.name}, line {number}: no header names the columns.",
                "Add one above the rows, "
                "with tabs between the names, such as: commit, the metric, status, description.",
            )
    return Table(path.name, settings=_settings(lines))


def _is_figure(name: str) -> bool:
    key = source.key(name)
    return bool(key) and key not in _FACT_KEYS


def _settings(lines: list[tuple[int, str]]) -> dict[str, str]:
    settings = {}
    for _, line in lines:
        first_cell = "".join(_split(line, "\t")[:1])  # A spreadsheet may quote and pad a comment.
        found = re.match(_SETTING, first_cell)
        if found and not source.is_blank(found[2]):
            settings[source.key(found[1])] = re.sub(r"^`([^`]*)`$", r"\1", found[2].strip())
    return settings


def _header(line: str, where: str) -> _Header | None:
    if not any(word in source.key(line) for word in _FACTS["status"]):
        return None  # Every row is tried, so this has to be quick.
    for delimiter in _DELIMITERS:
        names = _split(line.lstrip("# "), delimiter)
        keys = [source.key(name) for name in names]
        if _is_header(keys, line, delimiter):
            _refuse_duplicate_columns(keys, where)
            return _Header(names, delimiter)
    return None


def _is_header(keys: list[str], line: str, delimiter: str) -> bool:
    if delimiter == _SPACES or line.lstrip().startswith("#"):
        # Such a line may be a sentence that mentions the columns, so require the usual order.
        return "status" in keys[2:] and keys[0] in _FACT_KEYS and keys[-1] == "description"
    if not any(key in _FACTS["status"] for key in keys):
        return False
    if len(_FACT_KEYS.intersection(keys)) > 1:
        return True
    # Every other name is invented. A title has no tabs, and a row has a number.
    return delimiter == "\t" and len(keys) > 1 and not any(key.isdigit() for key in keys)


def _is_filler(line: str) -> bool:
    return bool(re.match(_FILLER, line))


def _refuse_duplicate_columns(keys: list[str], where: str) -> None:
    for key in keys:
        if key and keys.count(key) > 1:
            raise IloopError(f"{where}: two columns are called {key}. Rename one.")


def _add_rows(found: Table, lines: list[tuple[int, str]], header: _Header) -> None:
    index = 0
    while index < len(lines):
        number, line = lines[index]
        if _is_filler(line):
            index += 1
        elif later := _header(line, f"{found.file}, line {number}"):
            # A model that adds a column often writes the header again.
            names = [found.column(name) or name for name in later.names]
            header = _Header(names, later.delimiter)
            index += 1
        else:
            upcoming = [text for _, text in lines[index : index + _MAX_LINES_PER_ROW]]
            record = _first_record(upcoming, header.delimiter)
            found.add(Row.of(number, _cells(record, header)))
            index += len(record)


def _cells(record: list[str], header: _Header) -> dict[str, str]:
    delimiter = header.delimiter
    if delimiter == "\t" and "\t" not in record[0]:  # Models type spaces where the file has tabs.
        delimiter = _SPACES
    cells = _split("\n".join(record), delimiter)
    last = max(column for column, name in enumerate(header.names) if name)
    if source.key(header.names[last]) in _FACTS["description"]:
        cells[last:] = [_rejoin_description(cells[last:], delimiter)]
    return dict(zip(header.names, cells))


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
