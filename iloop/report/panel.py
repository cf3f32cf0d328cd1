"""Drawing one series on one pair of axes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from matplotlib import ticker
from matplotlib.axes import Axes

from iloop.report.series import Keep, Point, Scale, Series, scale
from iloop.stats.figures import figure

_FLOOR = 0.035  # Where experiments that have no figure stand, as a share of the height.
_TAG_WIDTH, _TAG_HEIGHT = 0.045, 0.03


class Theme(NamedTuple):
    paper: str
    ink: str
    faint: str
    grid: str
    keep: str
    discard: str
    crash: str
    baseline: str


def draw(axes: Axes, series: Series, theme: Theme, tagged: Sequence[Keep] = ()) -> None:
    limits = scale(series)
    _frame(axes, series, limits)
    for stretch in series.stretches():
        _lines(axes, stretch, theme)
        if stretch[0] is not series.points[0]:
            axes.axvline(stretch[0].n, color=theme.baseline, ls=":", lw=1, label="new reference")
    _marks(axes, series.points, limits, theme)
    _tags(axes, tagged, limits, series.direction == "higher", theme)


def _is_main(axes: Axes) -> bool:
    """The panels of parts are small, and have a title instead of labels."""
    return bool(axes.get_ylabel())


def _frame(axes: Axes, series: Series, limits: Scale) -> None:
    first, last = series.points[0].n, max(series.points[-1].n, series.points[0].n + 1)
    margin = 0.03 * (last - first)
    axes.set_xlim(first - margin, last + margin)
    axes.xaxis.set_major_locator(ticker.MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    if limits.is_log:
        axes.set_yscale("log")
        steps = (1, 2, 5) if limits.high / limits.low < (1000 if _is_main(axes) else 50) else (1,)
        axes.yaxis.set_major_locator(ticker.LogLocator(subs=steps))
        axes.yaxis.set_minor_locator(ticker.NullLocator())
    axes.set_ylim(limits.low, limits.high)
    axes.yaxis.set_major_formatter(lambda value, _: f"{value + 0.0:,.10g}")


def _lines(axes: Axes, stretch: list[Point], theme: Theme) -> None:
    known = [(point.n, point.best, point.noise) for point in stretch if point.best is not None]
    if not known:
        return
    turns = [now for now, before in zip(known[1:], known) if now[1:] != before[1:]]
    places, bests, noises = zip(known[0], *turns, known[-1])
    ends = places[0], places[-1]
    axes.plot(ends, [bests[0]] * 2, color=theme.baseline, ls="--", lw=1, label="baseline")
    axes.step(places, bests, where="post", color=theme.keep, lw=1.8, zorder=3, label="best so far")
    if any(noises):
        low, high = ([b + side * n for b, n in zip(bests, noises)] for side in (-1, 1))
        band: dict[str, Any] = {"color": theme.keep, "alpha": 0.16, "lw": 0, "label": "noise"}
        axes.fill_between(places, low, high, step="post", **band)


def _marks(axes: Axes, points: list[Point], limits: Scale, theme: Theme) -> None:
    size = 6.5 if len(points) < 100 else 4 if len(points) < 2000 else 2.2
    size *= 1 if _is_main(axes) else 0.7
    rim = {"mec": theme.paper, "mew": 0.7, "zorder": 4}
    styles: dict[str, dict[str, Any]] = {
        "baseline": {"marker": "D", "color": theme.baseline, "ms": max(size, 5), **rim},
        "keep": {"marker": "o", "color": theme.keep, "ms": size + 2, "label": "kept", **rim},
        "discard": {"marker": "o", "mew": 0, "alpha": 0.75, "label": "discarded"},
        "above": {"marker": "^", "mew": 0, "label": "off the scale"},
        "below": {"marker": "v", "mew": 0, "label": "off the scale"},
        "blank": {"marker": "|", "label": "no figure"},
        "crash": {"marker": "x", "color": theme.crash, "mew": size / 4.5, "label": "crashed"},
    }
    groups: dict[str, list[tuple[int, float]]] = {kind: [] for kind in styles}
    for point in points:
        kind, height = _position(point, limits)
        groups[kind].append((point.n, height))
    for kind, group in groups.items():
        if group:
            style = {"ls": "", "color": theme.discard, "ms": size, **styles[kind]}
            axes.plot(*zip(*group), transform=axes.get_xaxis_transform(), **style)
    if groups["crash"] or groups["blank"]:
        _floor(axes, limits, theme)


def _floor(axes: Axes, limits: Scale, theme: Theme) -> None:
    """A strip outside the scale, so that nobody reads a crash as a figure."""
    axes.axvspan(*axes.get_xlim(), ymax=2 * _FLOOR, color=theme.grid, alpha=0.6, lw=0)
    inside = [tick for tick in axes.get_yticks() if limits.low <= tick <= limits.high]
    axes.set_yticks([tick for tick in inside if limits.share(tick) > 2 * _FLOOR])


def _position(point: Point, limits: Scale) -> tuple[str, float]:
    if point.status == "crash" or point.value is None:
        return "crash" if point.status == "crash" else "blank", _FLOOR
    if point.value > limits.high:
        return "above", 1 - _FLOOR / 2
    if point.value < limits.low:
        return "below", _FLOOR / 2
    return point.status, limits.share(point.value)


def _tags(axes: Axes, keeps: Sequence[Keep], limits: Scale, above: bool, theme: Theme) -> None:
    """Each tag goes on the side where the discards are not, and yields to earlier ones."""
    left, right = axes.get_xlim()
    taken: list[tuple[float, float]] = []
    for keep in keeps:
        x, y = (keep.n - left) / (right - left), limits.share(keep.value)
        if any(abs(x - a) < _TAG_WIDTH and abs(y - b) < _TAG_HEIGHT for a, b in taken):
            continue
        taken.append((x, y))
        axes.annotate(
            f"#{keep.n}",
            (keep.n, keep.value),
            xytext=(-2, 5 if above else -6),
            textcoords="offset points",
            ha="right" if x > _TAG_WIDTH else "center",
            va="bottom" if above else "top",
            color=theme.keep,
            size=8.5,
            weight="bold",
        ).set_in_layout(False)


def change(series: Series) -> str:
    """From the latest reference to the best."""
    bests = [point.best for point in series.stretches()[-1] if point.best is not None]
    return f"{figure(bests[0])} → {figure(bests[-1])}" if bests else ""
