"""A table of runs as tools, models and spreadsheets write it, and the runs that it holds."""

from __future__ import annotations

import csv
import math
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from iloop.importers import source
from iloop.importers.source import Flaw, Run
from iloop.optimize.campaign.state import Status
from iloop.readers import quantity
from iloop.system import text
from iloop.system.errors import IloopError, Problem

METRIC = "metric"
"""The column's name in the logs that do not call it by what it measures."""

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
_FILLER = re.compile(r"""\s*"?(#(?!N/A|[A-Z/0]+[!?])|//)|[\s,;|:="-]*$""")
# A status between two delimiters, such as `,keep,`.
_STATUS_CELL = r"[\t,;](baseline|keep|discard|crash)[\t,;]"
# A setting in a comment, such as `# metric_direction: lower_is_better`.
_SETTING = r"#+\s*(\w[\w -]*)[:=](.*)"

# What other tools call iloop's statuses, as keys.
_STATUSES = {
    Status.BASELINE: ("baseline",),
    Status.KEEP: ("keep", "kept", "accepted"),
    Status.DISCARD: ("discard", "discarded", "rejected", "revert", "reverted"),
    Status.CRASH: ("crash", "crashed", "timeout", "error", "oom"),
}
# The discards that the figure did not decide, each with its remark.
_OTHER_DISCARDS = {"checksfailed": "checks failed", "noop": "nothing was changed"}
_CHECK_COLUMNS = ("correctness", "guard")
# The key of `delta`, `improvement_pct` or `delta_loss_vs_best`. The group is what changed.
_CHANGE = r"(?:delta|improvement)(.*?)(?:pct|percent|(?:vs|from).*)?"
_EXCERPT_LENGTH = 40
_MAX_CANDIDATES = 20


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

    def metric_column(self, *preferred: str) -> str:
        """The first of the `preferred` columns that exists, or else the only one with figures."""
        if column := self.column(*preferred, METRIC):
            return column
        candidates = self.figure_columns()
        if self.columns and not candidates:
            raise IloopError(Problem.NO_FIGURES, file=self.file)
        return only_metric(self.file, candidates)

    def figure_columns(self) -> list[str]:
        """The columns that could be the metric."""
        # Karpathy's table has memory beside the metric.
        names = [name for name in self.columns if source.key(name) != "memorygb"]
        measured = [name for name in names if not _is_change(name, names)]
        candidates = []
        has_figures = False
        for name in measured or names:
            cells = [_plain(row.figures.get(name, "")) for row in self.rows]
            if any(map(quantity.alone, cells)):
                candidates.append(name)
                has_figures = True
            elif not has_figures and all(map(source.is_blank, cells)):
                candidates.append(name)  # The metric comes first, even if no run gave one.
        return candidates

    def runs(self, column: str) -> tuple[list[Run], list[Flaw]]:
        """The runs, with `column` as their metric and the other figures as parts."""
        runs, flaws = [], []
        units: dict[str, str] = {}
        for row in self.rows:
            run, problems = _run(row, column, units)
            if run:
                runs.append(run)
            flaws += [Flaw(self.file, row.line, problem) for problem in problems]
        return _baseline_first(runs), flaws


def only_metric(file: str, candidates: list[str]) -> str:
    """The only candidate, or "" if there is none. With several, the user has to choose."""
    if len(candidates) > 1:
        raise IloopError(
            Problem.WHICH_COLUMN, file=file, names=text.some(candidates, _MAX_CANDIDATES)
        )
    return "".join(candidates)


# ---- From text to rows


class _Header(NamedTuple):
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
        if not _FILLER.match(line):
            raise IloopError(Problem.NO_HEADER, file=path.name, line=number)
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
            if repeated := [key for key in keys if key and keys.count(key) > 1]:
                raise IloopError(Problem.SAME_COLUMNS, where=where, name=repeated[0])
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


def _add_rows(found: Table, lines: list[tuple[int, str]], header: _Header) -> None:
    index = 0
    while index < len(lines):
        number, line = lines[index]
        if _FILLER.match(line):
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
        # The description was split if it holds delimiters that nobody escaped.
        joiner = ", " if delimiter == "," else " "
        cells[last:] = [joiner.join(filter(None, cells[last:]))]
    return dict(zip(header.names, cells))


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


# ---- From rows to runs


def _run(row: Row, column: str, units: dict[str, str]) -> tuple[Run | None, list[str]]:
    """As much of a row as can be trusted, and what was wrong with the rest."""
    written = row.facts.get("status", "")
    word = source.key(written.partition("(")[0])  # As in `keep (reworked)`.
    known = [status for status, words in _STATUSES.items() if word in words]
    status = known[0] if known else Status.DISCARD
    remark = _OTHER_DISCARDS.get(word, "")
    problems = []
    if not known and not remark:
        if not _is_invented_status(word, row):
            return None, ["no status where one belongs; left out"]
        remark = f"their status was {_excerpt(written)}"
        problems.append(f"the status {_excerpt(written)} is unknown; counted as a discard")
    for check in _CHECK_COLUMNS:
        if source.key(row.facts.get(check, "")).startswith("fail"):
            remark = f"{check} failed"
    run = Run(status, None, row.facts.get("description", ""), row.facts.get("commit", ""), remark)
    if status is Status.CRASH:  # A crash's figure is only a placeholder.
        return run, problems
    figure = row.figures.get(column, "")
    try:
        run.value = _value(figure, column, units)
    except ValueError as error:
        problems.append(f"{_excerpt(figure)} {error}; imported without a figure")
    if word == "checksfailed" and run.value == 0:  # pi demands a number, even if there was none.
        run.value = None
    run.parts = _parts(row, column, units)
    return run, problems


def _is_invented_status(word: str, row: Row) -> bool:
    """False if a cell too many or too few has pushed something else into the status column."""
    if not word[:1].isalpha():
        return False
    cells = [*row.facts.values(), *row.figures.values()]
    return not any(source.key(cell) in ("keep", "discard", "crash") for cell in cells)


def _baseline_first(runs: list[Run]) -> list[Run]:
    """Most tools log their baseline as the first keep, perhaps after some crashes."""
    for index, run in enumerate(runs):
        if run.status in (Status.BASELINE, Status.KEEP):
            return [replace(run, status=Status.BASELINE), *runs[:index], *runs[index + 1 :]]
    return runs


def _excerpt(written: str) -> str:
    return repr(text.one_line(written, _EXCERPT_LENGTH))


def _plain(written: str) -> str:
    # Spreadsheets put an apostrophe before a number to keep it as text.
    return unicodedata.normalize("NFKC", written).strip().lstrip("'")


def _value(written: str, column: str, units: dict[str, str]) -> float | None:
    """The cell's number, converted to the unit of its column's first number, kept in `units`.

    Returns None for a blank, N/A, nan or inf, and raises ValueError for anything doubtful.
    """
    written = _plain(written)
    if source.is_blank(written):
        return None
    number = quantity.read(written)
    if not number or not quantity.alone(written):
        raise ValueError("is not a number")
    if number.flaw and "," in written:
        raise ValueError("may hold a decimal comma or a thousands separator")
    if not math.isfinite(number.value):
        return None
    column_unit = units.setdefault(column, number.unit)
    try:
        return quantity.convert(number.value, number.unit, column_unit)
    except quantity.NoReading:
        raise ValueError("is not in the unit of the rows above") from None


def _parts(row: Row, metric: str, units: dict[str, str]) -> dict[str, float]:
    parts = {}
    for name, written in row.figures.items():
        if name == metric or _is_change(name, row.figures):
            continue
        with suppress(ValueError):  # Invented columns hold dates and remarks too.
            value = _value(written, name, units)
            if value is not None:
                parts[name.removeprefix("bench_")] = value
    return parts


def _is_change(name: str, columns: Iterable[str]) -> bool:
    """Whether a column is the change in another, as `delta_loss` is and `delta_e` need not be."""
    found = re.fullmatch(_CHANGE, source.key(name))
    if not found:
        return False
    others = [source.key(column) for column in columns if column != name]
    return not found[1] or any(key.endswith(found[1]) for key in others)
