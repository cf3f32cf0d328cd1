"""Converting other tools' statuses and figures to iloop's."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace

from iloop.importers import direction, source
from iloop.importers.source import Direction, Flaw, Run
from iloop.importers.table import Row, Table
from iloop.optimize.campaign.state import Status
from iloop.readers import quantity
from iloop.system import text
from iloop.system.errors import IloopError

RESULTS = "results.tsv"
METRIC = "metric"
"""The column's name in the logs that do not call it by what it measures."""

# Their statuses, as keys. A remark marks one that the figure did not decide.
_STATUSES = {
    "baseline": (Status.BASELINE, ""),
    "keep": (Status.KEEP, ""),
    "kept": (Status.KEEP, ""),
    "accepted": (Status.KEEP, ""),
    "rejected": (Status.DISCARD, ""),
    "discard": (Status.DISCARD, ""),
    "discarded": (Status.DISCARD, ""),
    "revert": (Status.DISCARD, ""),
    "reverted": (Status.DISCARD, ""),
    "checksfailed": (Status.DISCARD, "checks failed"),
    "noop": (Status.DISCARD, "nothing was changed"),
    "crash": (Status.CRASH, ""),
    "crashed": (Status.CRASH, ""),
    "timeout": (Status.CRASH, ""),
    "error": (Status.CRASH, ""),
    "oom": (Status.CRASH, ""),
}
_CHECK_COLUMNS = ("correctness", "guard")
# The key of `delta`, `improvement_pct` or `delta_loss_vs_best`. The group is what changed.
_CHANGE = r"(?:delta|improvement)(.*?)(?:pct|percent|(?:vs|from).*)?"
_EXCERPT_LENGTH = 40
_MAX_CANDIDATES = 20


@dataclass
class History:
    runs: list[Run] = field(default_factory=list)
    flaws: list[Flaw] = field(default_factory=list)


def metric_column(found: Table, *preferred: str) -> str:
    """The first of the `preferred` columns that exists, or else the only one with figures."""
    if column := found.column(*preferred, METRIC):
        return column
    candidates = figure_columns(found)
    if len(candidates) > 1:
        raise which_metric(found.file, candidates)
    if candidates:
        return candidates[0]
    if found.columns:
        raise IloopError(f"{found.file} has no column of figures.", "Add one for the metric.")
    return ""


def which_metric(file: str, candidates: list[str]) -> IloopError:
    return IloopError(
        f"{file} does not show which figure is the metric.",
        f"Choose among {text.some(candidates, _MAX_CANDIDATES)} with --metric-name.",
    )


def figure_columns(found: Table) -> list[str]:
    """The columns that could be the metric."""
    # Karpathy's table has memory beside the metric.
    names = [name for name in found.columns if source.key(name) != "memorygb"]
    measured = [name for name in names if not _is_change(name, names)]
    candidates = []
    has_figures = False
    for name in measured or names:
        cells = [_plain(row.figures.get(name, "")) for row in found.rows]
        cells = [cell for cell in cells if not source.is_blank(cell)]
        if any(map(quantity.alone, cells)):
            candidates.append(name)
            has_figures = True
        elif not cells and not has_figures:  # The metric comes first, even if no run gave one.
            candidates.append(name)
    return candidates


def _is_change(name: str, columns: Iterable[str]) -> bool:
    """Whether a column is the change in another, as `delta_loss` is and `delta_e` need not be."""
    found = re.fullmatch(_CHANGE, source.key(name))
    if not found:
        return False
    others = [source.key(column) for column in columns if column != name]
    return not found[1] or any(key.endswith(found[1]) for key in others)


def stated_direction(found: Table, column: str) -> Direction | None:
    """What a comment above the header says, unless that is about another column."""
    if found.column(METRIC) not in ("", column):
        return None
    written = found.settings.get("metricdirection") or found.settings.get("direction", "")
    return direction.stated(written)


def read(found: Table, column: str) -> History:
    """The runs, with `column` as their metric and the other figures as parts."""
    history = History()
    units: dict[str, str] = {}
    for row in found.rows:
        run, problems = _run(row, column, units)
        if run:
            history.runs.append(run)
        history.flaws += [Flaw(found.file, row.line, problem) for problem in problems]
    history.runs = _baseline_first(history.runs)
    return history


def _run(row: Row, column: str, units: dict[str, str]) -> tuple[Run | None, list[str]]:
    """As much of a row as can be trusted, and what was wrong with the rest."""
    written = row.facts.get("status", "")
    word = source.key(written.partition("(")[0])  # As in `keep (reworked)`.
    problems = []
    if word in _STATUSES:
        status, remark = _STATUSES[word]
    elif _is_invented_status(word, row):
        status = Status.DISCARD
        remark = f"their status was {_excerpt(written)}"
        problems.append(f"the status {_excerpt(written)} is unknown; counted as a discard")
    else:
        return None, ["no status where one belongs; left out"]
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
