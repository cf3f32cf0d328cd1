"""The tools that keep their runs in one table beside the project."""

from __future__ import annotations

import math
from pathlib import Path

from iloop.importers import history, source, table
from iloop.importers.source import Direction, Run, Source
from iloop.readers import quantity

# ---- AGR: `benchmark.py`, its checksums, `results.tsv` and `STRATEGY.md`

_BENCHMARK = "benchmark.py"
_CHECKSUMS = "baseline_checksums.json"
_STRATEGY = "STRATEGY.md"


def has_agr(root: Path) -> bool:
    if (root / _CHECKSUMS).is_file():
        return True
    # Other tables have totals too, as side figures. AGR's comes first, and its parts follow.
    found = table.read(root / history.RESULTS)
    columns = history.figure_columns(found)
    if not _totals(columns[:1]):
        return False
    total, *parts = columns
    if source.present(root, _BENCHMARK, _STRATEGY):
        return True
    if all(name.startswith("bench_") for name in parts):
        return True
    return any(map(_adds_up, history.read(found, total).runs))


def _adds_up(run: Run) -> bool:
    if not run.value:
        return False
    return math.isclose(run.value, sum(run.parts.values()), rel_tol=0.01)


def read_agr(root: Path, metric: str) -> Source:
    notes = source.prose(root / "program.md")
    found = table.read(root / history.RESULTS)
    column = history.metric_column(found, metric, history.METRIC, *_totals(found.columns))
    direction = history.stated_direction(found, column)
    if not column and not metric:  # With no table to say otherwise, its benchmark prints times.
        direction = Direction.LOWER
    command = ""
    if (root / _BENCHMARK).is_file():
        command = f"{source.python_command(_BENCHMARK, notes, root)} --verify"
    bindings = {
        "metric_cmd": command,
        "metric_name": column,
        "protect": source.present(root, _BENCHMARK, _CHECKSUMS),
    }
    past = history.read(found, column)
    return Source(
        tool="AGR",
        root=root,
        name=source.slug(root.name),
        bindings=bindings,
        direction=direction,
        runs=past.runs,
        flaws=past.flaws,
        goal=source.goal_in(notes),
        notes=notes,
        strategy=source.prose(root / _STRATEGY),
    )


def _totals(columns: list[str]) -> list[str]:
    return [name for name in columns if source.key(name).startswith("total")]


# ---- Karpathy's autoresearch: `train.py`, `program.md` and `results.tsv`

_TRAINING = "train.py"
_METRIC = "val_bpb"
_TIMEOUT = 900  # Five minutes of training, plus start-up, compiling and evaluation.


def has_karpathy(root: Path) -> bool:
    if (root / history.RESULTS).is_file():
        return True
    return (root / _TRAINING).is_file() and (root / "program.md").is_file()


def read_karpathy(root: Path, metric: str) -> Source:
    notes = source.prose(root / "program.md")
    found = table.read(root / history.RESULTS)
    column = history.metric_column(found, metric, history.METRIC, _METRIC)
    direction = history.stated_direction(found, column)
    name = column or metric
    if source.key(name) in ("", source.key(_METRIC)):
        name = _METRIC
        direction = direction or Direction.LOWER
        _mark_crashes(found, column)
    past = history.read(found, column)
    editable = source.present(root, _TRAINING)
    command = ""
    if editable:
        command = source.python_command(_TRAINING, notes, root)
    bindings = {
        "editable_files": editable,
        "metric_cmd": command,
        "metric_name": name,
        "protect": source.present(root, "prepare.py"),
        "timeout": _TIMEOUT,
    }
    return Source(
        tool="Karpathy's autoresearch",
        root=root,
        name=source.slug(root.name),
        bindings=bindings,
        direction=direction,
        runs=past.runs,
        flaws=past.flaws,
        goal=source.goal_in(notes),
        notes=notes,
    )


def _mark_crashes(found: table.Table, column: str) -> None:
    """This tool logs 0 for a crash, whatever the status says."""
    for row in found.rows:
        number = quantity.read(row.figures.get(column, ""))
        if number and number.value == 0:
            row.facts["status"] = "crash"


# ---- uditgoenka/autoresearch: `autoresearch-results.tsv`

LEDGER = "autoresearch-results.tsv"


def read_udit(root: Path, metric: str) -> Source:
    found = table.read(root / LEDGER)
    column = history.metric_column(found, metric)
    bindings = {
        "editable_files": source.patterns(found.settings.get("scope", ""), root),
        "metric_cmd": found.settings.get("verify"),
        "gate_cmd": found.settings.get("guard"),
    }
    if source.key(column) != history.METRIC:
        bindings["metric_name"] = column
    past = history.read(found, column)
    return Source(
        tool="uditgoenka's autoresearch",
        root=root,
        name=source.slug(root.name),
        bindings=bindings,
        direction=history.stated_direction(found, column),
        runs=past.runs,
        flaws=past.flaws,
        goal=found.settings.get("goal", ""),
    )
