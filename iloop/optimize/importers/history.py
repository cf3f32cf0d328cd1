"""Converting other tools' statuses and figures to iloop's."""

from __future__ import annotations

import math
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from iloop.optimize.importers import source, table
from iloop.optimize.importers.source import Run
from iloop.optimize.state import Status
from iloop.readers import quantity
from iloop.system import text
from iloop.system.errors import IloopError

RESULTS = "results.tsv"
_STATUSES = {
    Status.BASELINE: ("baseline",),
    Status.KEEP: ("keep", "kept"),
    Status.DISCARD: ("discard", "discarded", "revert", "reverted", "checksfailed"),
    Status.CRASH: ("crash", "crashed", "timeout", "error"),
}
_EXCERPT_LENGTH = 40
_BLANK_CELLS = ("", "na", "none", "null")
_TEXT_COLUMNS = ("commit", "status", "description", "correctness")


@contextmanager
def reading(path: Path, line: int) -> Iterator[None]:
    """Turn a ValueError into an IloopError that names the file and the line."""
    try:
        yield
    except ValueError as error:
        raise IloopError(f"{path.name}, line {line}: {error}.") from None


def status(word: str) -> Status:
    for ours, theirs in _STATUSES.items():
        if source.key(word) in theirs:
            return ours
    excerpt = text.one_line(word, _EXCERPT_LENGTH)
    raise ValueError(
        f"the status is {excerpt!r}, not keep, discard or crash. Mend the row, or put # before it"
    )


def figure(written: str, name: str) -> quantity.Quantity | None:
    """Parse a cell as a number. Returns None for a blank, N/A, nan or inf."""
    written = _plain(written)
    if source.key(written) in _BLANK_CELLS:
        return None
    number = quantity.read(written)
    if not number or not quantity.alone(written):
        raise _bad_figure(written, name, "is not a number")
    if number.flaw and "," in written:
        raise _bad_figure(written, name, "may hold a decimal comma or a thousands separator")
    if not math.isfinite(number.value):
        return None
    return number


def _bad_figure(written: str, name: str, flaw: str) -> ValueError:
    excerpt = text.one_line(written, _EXCERPT_LENGTH)
    return ValueError(f"{name} ({excerpt}) {flaw}. Write it as in 1234.5")


def from_table(path: Path, metric: str = "") -> tuple[str, list[Run]]:
    """The name of the metric's column, and the runs. Other columns of figures are parts."""
    found = table.read(path)
    if not found.columns:
        return "", []
    figures = {key: name for key, name in found.columns.items() if key not in _TEXT_COLUMNS}
    metric_key = _metric_column(list(figures), source.key(metric), path)
    name = figures.pop(metric_key)
    runs = []
    units: dict[str, str] = {}
    for line, cells in found.rows:
        with reading(path, line):
            run = Run(status(cells.get("status", "")), None, cells.get("description", ""))
            run.commit = cells.get("commit", "")
            if run.status is not Status.CRASH:  # A crash's figure is only a placeholder.
                run.value = _value(cells.get(metric_key, ""), name, units)
                run.parts = _parts(cells, figures, units)
            if source.key(cells.get("correctness", "")).startswith("fail"):
                run.remark = "correctness failed"
            runs.append(run)
    return name, runs


def _plain(written: str) -> str:
    # Spreadsheets put an apostrophe before a number to keep it as text.
    return unicodedata.normalize("NFKC", written).strip().lstrip("'")


def _metric_column(keys: list[str], metric: str, path: Path) -> str:
    """The key of the metric's column: `metric`, a usual name, a total, or the only one left."""
    if metric in keys:
        return metric
    for key in keys:
        if key in ("metric", "valbpb"):
            return key
    for key in keys:
        if key.startswith("total"):
            return key
    candidates = [key for key in keys if key != "memorygb"]
    if len(candidates) == 1:
        return candidates[0]
    problem = f"{path.name}: its header does not show which column is the metric."
    if keys:
        raise IloopError(f"{problem} Choose among {text.some(keys)} with --metric-name.")
    raise IloopError(f"{problem} Add that one.")


def _value(written: str, name: str, units: dict[str, str]) -> float | None:
    """The cell's number, converted to the unit of its column's first number, kept in `units`."""
    number = figure(written, name)
    if not number:
        return None
    column_unit = units.setdefault(name, number.unit)
    try:
        return quantity.convert(number.value, number.unit, column_unit)
    except quantity.NoReading:
        raise ValueError(
            f"{name} ({written}) is not in the unit of the rows above. Write them alike"
        ) from None


def _parts(cells: dict[str, str], names: dict[str, str], units: dict[str, str]) -> dict[str, float]:
    parts = {}
    for key, name in names.items():
        written = _plain(cells.get(key, ""))
        if not quantity.alone(written):  # A column of dates or remarks.
            continue
        value = _value(written, name, units)
        if value is not None:
            parts[name.removeprefix("bench_")] = value
    return parts
