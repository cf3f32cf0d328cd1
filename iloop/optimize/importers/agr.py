"""AGR: `benchmark.py`, its checksums, `results.tsv` and `STRATEGY.md`."""

from __future__ import annotations

import math
from pathlib import Path

from iloop.optimize.importers import history, source, table
from iloop.optimize.importers.source import Direction, Run, Source

_BENCHMARK = "benchmark.py"
_CHECKSUMS = "baseline_checksums.json"
_STRATEGY = "STRATEGY.md"


def is_in(root: Path) -> bool:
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


def read(root: Path, metric: str) -> Source:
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
