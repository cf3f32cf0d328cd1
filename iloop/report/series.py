"""A campaign's figures, arranged for drawing."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from statistics import median
from typing import NamedTuple

from iloop.optimize.campaign import Campaign
from iloop.record.journal import Row
from iloop.stats.few_runs import DEVIATIONS

LARGE_GAIN = 8  # From this ratio on, a linear scale flattens all but the first keeps.


class Point(NamedTuple):
    n: int
    status: str
    value: float | None
    best: float | None
    noise: float
    """How far from the best a single run may fall by chance."""


class Keep(NamedTuple):
    n: int
    value: float
    gain: float | None
    description: str


@dataclass
class Series:
    """Figures that share an axis. A point with the status `baseline` breaks the line."""

    name: str
    direction: str = ""
    points: list[Point] = field(default_factory=list)
    keeps: list[Keep] = field(default_factory=list)
    parts: dict[str, Series] = field(default_factory=dict)

    def stretches(self) -> list[list[Point]]:
        found: list[list[Point]] = []
        for point in self.points:
            if point.status == "baseline" or not found:
                found.append([])
            found[-1].append(point)
        return found

    def thinned(self, about: int) -> Series:
        """Every point that moves the best, and an even sample of the others."""
        stride, last = math.ceil(len(self.points) / about), len(self.points) - 1
        points = [
            point
            for index, point in enumerate(self.points)
            if index % stride == 0 or index == last or point.status in ("baseline", "keep")
        ]
        return replace(self, points=points)


class Scale(NamedTuple):
    low: float
    high: float
    is_log: bool

    def share(self, value: float) -> float:
        """How far up the axis a value stands, from 0 to 1."""
        if self.is_log:
            return math.log(value / self.low) / math.log(self.high / self.low)
        return (value - self.low) / (self.high - self.low)


def of(campaign: Campaign) -> list[Series]:
    """A new series begins wherever the metric changes, and after imported history."""
    found: list[Series] = []
    for row in campaign.ledger_rows():
        name, direction = _axis(row)
        if not found or (found[-1].name, found[-1].direction) != (name, direction):
            found.append(Series(name, direction))
        (_add_imported if row["type"] == "imported" else _add)(found[-1], row)
    return found


def scale(series: Series) -> Scale:
    """Room for every best figure, and for the other results unless they would flatten those."""
    values = [point.value for point in series.points if point.value is not None]
    bests = [point.best for point in series.points if point.best is not None] or values or [0.0]
    is_log = min(bests) > 0 and max(bests) >= LARGE_GAIN * min(bests)
    edges = [p.best + side * p.noise for p in series.points if p.best for side in (-1, 1)]
    place = math.log if is_log else float
    low, high = place(min(bests)), place(max(bests))
    others = [place(value) for value in values + edges if value > 0 or not is_log]
    outside = [gap for value in others if (gap := max(low - value, value - high)) > 0]
    usual = 6 * median(outside) if outside and (len(outside) > 4 or low == high) else 0
    reach = max(high - low, usual, 0 if is_log else 0.25 * abs(high))
    shown = [low, high, *(value for value in others if low - reach <= value <= high + reach)]
    low, high = min(shown), max(shown)
    span = (high - low) or abs(high) / 5 or 1
    low, high = low - 0.16 * span, high + 0.12 * span
    return Scale(math.exp(low), math.exp(high), True) if is_log else Scale(low, high, False)


def _axis(row: Row) -> tuple[str, str]:
    if not (standing := row.get("standing")):
        return "imported", ""
    unit = f" ({standing['unit']})" if standing["unit"] else ""
    return standing["metric"] + unit, "higher" if standing["maximize"] else "lower"


def _add(series: Series, row: Row) -> None:
    n, status, standing = row["n"], row["status"], row["standing"]
    profile, compared = standing["profile"], row.get("comparison", {})
    noise = DEVIATIONS * profile["deviation"]
    series.points.append(Point(n, status, row["value"], standing["best"], noise))
    if status == "keep":
        series.keeps.append(Keep(n, row["value"], compared["gain"], row["description"]))
    measured = profile["parts"] if status == "baseline" else compared.get("parts", {})
    for name in profile["parts"]:
        noise = DEVIATIONS * profile["part_deviations"].get(name, 0.0)
        _extend(_part(series, name), n, status, measured.get(name), noise)


def _add_imported(series: Series, row: Row) -> None:
    n, status, value = row["n"], row["status"], row["value"]
    _extend(series, n, status, value)
    if status == "keep" and value is not None:
        series.keeps.append(Keep(n, value, None, row["description"]))
    for name, figure in row["parts"].items():
        _extend(_part(series, name), n, status, figure)


def _part(series: Series, name: str) -> Series:
    if name not in series.parts:
        series.parts[name] = Series(name)
    return series.parts[name]


def _extend(series: Series, n: int, status: str, value: float | None, noise: float = 0.0) -> None:
    best = series.points[-1].best if series.points else None
    if status in ("baseline", "keep") and value is not None:
        best = value
    series.points.append(Point(n, status, value, best, noise))
