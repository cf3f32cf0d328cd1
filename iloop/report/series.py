"""A campaign's figures, arranged for drawing."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from statistics import median
from typing import NamedTuple

from iloop.optimize.campaign.campaign import Campaign
from iloop.optimize.campaign.rows import (
    LEDGER_ROWS,
    Experiment,
    Imported,
    Reference,
    SideBySide,
    VersionRow,
)
from iloop.optimize.campaign.state import Status
from iloop.optimize.campaign.verdict import OBJECTIONS, Cause
from iloop.stats.figures import better_direction
from iloop.stats.samples import Comparison

# The kinds of point that are not a status.
SIDE_BY_SIDE = "side by side"
FAILED_CHECK = "failed a check"

_MOVE_THE_BEST = (Status.BASELINE, Status.KEEP, SIDE_BY_SIDE)
LARGE_GAIN = 8  # From this ratio on, a linear scale flattens all but the first keeps.
CROWDED = 150  # With more points than this, the whiskers of discards would run together.


@dataclass
class Point:
    n: float
    """The experiment's number. A side-by-side check stands half way to the next."""
    kind: str
    value: float | None
    interval: tuple[float, float] | None = None
    """The 95% interval of the value, lower end first."""
    description: str = ""
    gain: float | None = None
    best: float | None = None
    """The best figure so far, which its series fills in."""


@dataclass
class Series:
    """Figures that share an axis. A point of the kind `baseline` breaks the line."""

    name: str
    direction: str = ""
    points: list[Point] = field(default_factory=list)
    parts: dict[str, Series] = field(default_factory=dict)

    def add(self, point: Point, parts: Mapping[str, float | None]) -> None:
        """Add a point to this series, and one to each of these parts."""
        if point.kind in _MOVE_THE_BEST and point.value is not None:
            point.best = point.value
        elif self.points:
            point.best = self.points[-1].best
        self.points.append(point)
        for name, value in parts.items():
            self.parts.setdefault(name, Series(name)).add(Point(point.n, point.kind, value), {})

    def keeps(self) -> list[Point]:
        """Those that have a figure."""
        return [it for it in self.points if it.kind == Status.KEEP and it.value is not None]

    def stretches(self) -> list[list[Point]]:
        found: list[list[Point]] = []
        for point in self.points:
            if point.kind == Status.BASELINE or not found:
                found.append([])
            found[-1].append(point)
        return found

    def thinned(self, about: int) -> Series:
        """Every point that moves the best, and an even sample of the others."""
        stride = math.ceil(len(self.points) / about)
        last = len(self.points) - 1
        points = [
            point
            for index, point in enumerate(self.points)
            if index % stride == 0 or index == last or point.kind in _MOVE_THE_BEST
        ]
        return replace(self, points=points)

    def whiskers(self) -> list[tuple[Point, float, float]]:
        """The points whose intervals there is room to draw, each with both ends."""
        points = self.points
        if len(points) > CROWDED:
            points = [point for point in points if point.kind in _MOVE_THE_BEST]
        return [(point, *point.interval) for point in points if point.interval]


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
    for row in campaign.journal.oldest_first(*LEDGER_ROWS, SideBySide):
        if isinstance(row, Imported):
            point = Point(row.number, row.status, row.value, description=row.description)
            _continued(found, "imported", "").add(point, row.parts)
        elif isinstance(row, Reference):
            series = _continued(found, *_axis(row))
            # It must not stand before a side-by-side check of the same number.
            n = max(row.number, series.points[-1].n) if series.points else row.number
            series.add(Point(n, row.status, row.value), row.state.profile.parts)
        elif isinstance(row, Experiment):
            _add_experiment(_continued(found, *_axis(row)), row)
        elif isinstance(row, SideBySide) and found:
            series, check = found[-1], row.comparison
            n = math.floor(series.points[-1].n) + 0.5
            point = Point(n, SIDE_BY_SIDE, check.candidate, _interval(series, check))
            series.add(point, check.parts)
    return found


def scale(series: Series) -> Scale:
    """Room for every best figure, and for the other results unless they would flatten those."""
    values = [point.value for point in series.points if point.value is not None]
    bests = [point.best for point in series.points if point.best is not None] or values or [0.0]
    for _, low, high in series.whiskers():
        values += [low, high]
    if min(bests) > 0 and max(bests) >= LARGE_GAIN * min(bests):
        logs = [math.log(value) for value in values if value > 0]
        low, high = _limits(math.log(min(bests)), math.log(max(bests)), logs, least_reach=0)
        return Scale(math.exp(low), math.exp(high), is_log=True)
    low, high = _limits(min(bests), max(bests), values, least_reach=0.25 * abs(max(bests)))
    return Scale(low, high, is_log=False)


def _limits(
    low: float, high: float, others: list[float], least_reach: float
) -> tuple[float, float]:
    """Widen a range to take in the other figures that are within reach of it, and a margin."""
    gaps = [max(low - value, value - high) for value in others]
    gaps = [gap for gap in gaps if gap > 0]
    reach = max(high - low, least_reach)
    if gaps and (len(gaps) > 4 or low == high):
        reach = max(reach, 6 * median(gaps))
    shown = [low, high, *(value for value in others if low - reach <= value <= high + reach)]
    span = (max(shown) - min(shown)) or abs(max(shown)) / 5 or 1
    return min(shown) - 0.16 * span, max(shown) + 0.12 * span


def _continued(found: list[Series], name: str, direction: str) -> Series:
    """The last series, or a new one if that is of another metric."""
    if not found or (found[-1].name, found[-1].direction) != (name, direction):
        found.append(Series(name, direction))
    return found[-1]


def _axis(row: VersionRow) -> tuple[str, str]:
    name = row.state.metric
    if row.state.unit not in ("", name):
        name += f" ({row.state.unit})"
    return name, better_direction(row.state.maximize)


def _add_experiment(series: Series, row: Experiment) -> None:
    point = Point(row.number, row.status, row.value, description=row.description, gain=row.gain)
    measured = {}
    if comparison := row.comparison:
        point.interval = _interval(series, comparison)
        measured = comparison.parts
        if row.status is not Status.KEEP and row.cause in (Cause.GATE, *OBJECTIONS):
            # As a plain discard, a false gain would look like a missed one.
            point.kind = FAILED_CHECK
    series.add(point, {name: measured.get(name) for name in row.state.profile.parts})


def _interval(series: Series, comparison: Comparison) -> tuple[float, float] | None:
    """The interval of a chained comparison's gain, as figures of the metric."""
    if not comparison.interval:
        return None
    whole = median(comparison.incumbent_samples)
    if not whole:  # A percent of nothing has no size.
        return None
    if min(whole, comparison.incumbent, comparison.candidate) > 0:
        whole = comparison.incumbent  # It was chained by a ratio, which scales the interval too.
    one_percent = abs(whole) / 100
    if series.direction != "higher":
        one_percent = -one_percent
    low, high = sorted(comparison.incumbent + gain * one_percent for gain in comparison.interval)
    return low, high
