"""Other tools' statuses and figures, in iloop's terms."""

from __future__ import annotations

import math
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from iloop.optimize.importers import source, table
from iloop.optimize.importers.source import Run
from iloop.readers import quantity
from iloop.system import text
from iloop.system.errors import IloopError

RESULTS = "results.tsv"
_STATUSES = {
    "baseline": ("baseline",),
    "keep": ("keep", "kept"),
    "discard": ("discard", "discarded", "revert", "reverted", "checksfailed"),
    "crash": ("crash", "crashed", "timeout", "error"),
}
_NO_FIGURE = ("", "na", "none", "null")
_NOT_FIGURES = ("commit", "status", "description", "correctness")


@contextmanager
def reading(path: Path, line: int) -> Iterator[None]:
    """Say where a ValueError comes from."""
    try:
        yield
    except ValueError as error:
        raise IloopError(f"{path.name}, line {line}: {error}.") from None


def status(word: str) -> str:
    for ours, theirs in _STATUSES.items():
        if source.key(word) in theirs:
            return ours
    raise ValueError(
        f"the status is {text.one_line(word, 40)!r}, not keep, discard or crash. Mend the row, "
        "or put # before it"
    )


def figure(written: str, name: str) -> quantity.Quantity | None:
    """None for a blank, N/A, nan or inf."""
    written = _plain(written)
    if source.key(written) in _NO_FIGURE:
        return None
    found = quantity.read(written) if quantity.alone(written) else None
    if not found or (found.flaw and "," in written):
        flaw = "may hold a decimal comma or a thousands separator" if found else "is not a number"
        raise ValueError(f"{name} ({text.one_line(written, 40)}) {flaw}. Write it as in 1234.5")
    return found if math.isfinite(found.value) else None


def from_table(path: Path, metric: str = "") -> tuple[str, list[Run]]:
    """The name of the metric's column, and the runs. Other columns of figures are parts."""
    found = table.read(path)
    if not found.columns:
        return "", []
    figures = {key: name for key, name in found.columns.items() if key not in _NOT_FIGURES}
    headline = _headline(list(figures), source.key(metric), path)
    name, runs = figures.pop(headline), []
    units: dict[str, str] = {}
    for line, cells in found.rows:
        with reading(path, line):
            run = Run(status(cells.get("status", "")), None, cells.get("description", ""))
            run.commit = cells.get("commit", "")
            if run.status != "crash":  # Whatever a crash has for a figure is a placeholder.
                run.value = _value(cells.get(headline, ""), name, units)
                run.parts = _parts(cells, figures, units)
            if source.key(cells.get("correctness", "")).startswith("fail"):
                run.remark = "correctness failed"
            runs.append(run)
    return name, runs


def _plain(written: str) -> str:
    return unicodedata.normalize("NFKC", written).strip().lstrip("'")


def _headline(keys: list[str], metric: str, path: Path) -> str:
    known = [key for key in keys if key in (metric, "metric", "valbpb")]
    totals = [key for key in keys if key.startswith("total")]
    candidates = known or totals or [key for key in keys if key != "memorygb"]
    if len(candidates) != 1 and not known and not totals:
        raise IloopError(
            f"{path.name}: its header does not show which column is the metric. "
            + (f"Choose among {text.some(keys)} with --metric-name." if keys else "Add that one.")
        )
    return metric if metric in candidates else candidates[0]


def _value(written: str, name: str, units: dict[str, str]) -> float | None:
    """In the unit of the column's first figure."""
    if not (found := figure(written, name)):
        return None
    try:
        return quantity.convert(found.value, found.unit, units.setdefault(name, found.unit))
    except quantity.NoReading:
        raise ValueError(
            f"{name} ({written}) is not in the unit of the rows above. Write them alike"
        ) from None


def _parts(cells: dict[str, str], names: dict[str, str], units: dict[str, str]) -> dict[str, float]:
    parts = {}
    for key, name in names.items():
        written = _plain(cells.get(key, ""))
        # Columns of dates or remarks are no parts.
        if quantity.alone(written) and (value := _value(written, name, units)) is not None:
            parts[name.removeprefix("bench_")] = value
    return parts
