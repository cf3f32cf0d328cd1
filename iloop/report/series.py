"""A campaign's figures, arranged for drawing."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from statistics import median
from typing import NamedTuple

from iloop.optimize.campaign import Campaign
from iloop.optimize.rows import Experiment, Imported, LedgerRow, VersionRow
from iloop.optimize.state import Status
from iloop.stats.few_runs import DEVIATIONS
from iloop.stats.figures import better_direction

_MOVE_THE_BEST = (Status.BASELINE, Status.KEEP)
LARGE_GAIN = 8  # From this ratio on, a linear scale flattens all but the first keeps.


class Point(NamedTuple):
    n: int
    status: Status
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
            if point.status is Status.BASELINE or not found:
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
            if index % stride == 0 or index == last or point.status in _MOVE_THE_BEST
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
        if isinstance(row, Imported):
            _add_imported(found[-1], row)
        elif isinstance(row, VersionRow):
            _add(found[-1], row)
    return found


def scale(series: Series) -> Scale:
    """Room for every best figure, and for the other results unless they would flatten those."""
    values = [point.value for point in series.points if point.value is not None]
    bests = [point.best for point in series.points if point.best is not None] or values or [0.0]
    for point in series.points:
        if point.best:
            values += [point.best - point.noise, point.best + point.noise]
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


def _axis(row: LedgerRow) -> tuple[str, str]:
    if not isinstance(row, VersionRow):
        return "imported", ""
    name = row.state.metric
    if row.state.unit not in ("", name):
        name += f" ({row.state.unit})"
    return name, better_direction(row.state.maximize)


def _add(series: Series, row: VersionRow) -> None:
    profile = row.state.profile
    noise = DEVIATIONS * profile.deviation
    series.points.append(Point(row.number, row.status, row.value, row.state.best_value, noise))
    measured = {}
    if not isinstance(row, Experiment):
        measured = profile.parts
    elif row.comparison:
        measured = row.comparison.parts
        if row.status is Status.KEEP:
            series.keeps.append(
                Keep(row.number, row.comparison.candidate, row.gain, row.description)
            )
    for name in profile.parts:
        noise = DEVIATIONS * profile.deviation_of(name)
        _extend(_part(series, name), row.number, row.status, measured.get(name), noise)


def _add_imported(series: Series, row: Imported) -> None:
    _extend(series, row.number, row.status, row.value)
    if row.status is Status.KEEP and row.value is not None:
        series.keeps.append(Keep(row.number, row.value, None, row.description))
    for name, figure in row.parts.items():
        _extend(_part(series, name), row.number, row.status, figure)


def _part(series: Series, name: str) -> Series:
    if name not in series.parts:
        series.parts[name] = Series(name)
    return series.parts[name]


def _extend(
    series: Series, n: int, status: Status, value: float | None, noise: float = 0.0
) -> None:
    best = None
    if series.points:
        best = series.points[-1].best
    if status in _MOVE_THE_BEST and value is not None:
        best = value
    series.points.append(Point(n, status, value, best, noise))
