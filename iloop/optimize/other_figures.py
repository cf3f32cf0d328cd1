"""The figures that a metric prints besides the one to improve."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import median
from typing import Any

from iloop.optimize.limits import LimitedFigure
from iloop.readers.reading import Reading, key
from iloop.stats.figures import figure

# For each name, its `value` and its `unit`.
Figures = dict[str, dict[str, Any]]
_MOST = 50


def of(runs: Sequence[Reading], limited: Sequence[LimitedFigure] = ()) -> Figures:
    """The medians of these runs. Those with a limit come first, as the limit saw them."""
    found = {each.name: {"value": each.best, "unit": each.unit} for each in limited}
    if not runs:
        return found
    last = runs[-1]
    shown_elsewhere = {key(last.name), *(key(f"bench_{part}") for part in last.parts)}
    for name, printed in last.figures.items():
        if name in shown_elsewhere or name in found or len(found) >= _MOST:
            continue
        alike = [run.figures[name] for run in runs if name in run.figures]
        values = [each.value for each in alike if each.unit == printed.unit]
        found[name] = {"value": median(values), "unit": printed.unit}
    return found


def describe(figures: Figures) -> str:
    parts = [f"{name} {figure(each['value'])} {each['unit']}" for name, each in figures.items()]
    return ", ".join(part.strip().replace(" %", "%") for part in parts)
