"""Drawing one series on one pair of axes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from matplotlib import ticker
from matplotlib.axes import Axes

from iloop.optimize.state import Status
from iloop.report.series import FAILED_CHECK, SIDE_BY_SIDE, Keep, Point, Scale, Series, scale
from iloop.stats.figures import figure

# As shares of the panel's width or height.
_FLOOR = 0.035  # The height at which experiments without a figure are drawn.
_X_MARGIN = 0.03
_LABEL_WIDTH = 0.045
_LABEL_HEIGHT = 0.03

# From this ratio of top to bottom on, a log axis has ticks only at the powers of ten.
_MAIN_SPARSE_TICKS_RATIO = 1000
_PART_SPARSE_TICKS_RATIO = 50

_PART_MARKER_SCALE = 0.7


class Theme(NamedTuple):
    paper: str
    ink: str
    faint: str
    grid: str
    keep: str
    discard: str
    crash: str
    baseline: str
    side_by_side: str


def draw(axes: Axes, series: Series, theme: Theme, tagged: Sequence[Keep] = ()) -> None:
    limits = scale(series)
    _set_up_axes(axes, series, limits)
    for stretch in series.stretches():
        _draw_lines(axes, stretch, theme)
        if stretch[0] is not series.points[0]:
            axes.axvline(stretch[0].n, color=theme.baseline, ls=":", lw=1, label="new baseline")
    _draw_whiskers(axes, series, limits, theme)
    _draw_markers(axes, series.points, limits, theme)
    _label_keeps(axes, tagged, limits, series.direction == "higher", theme)


def _is_main(axes: Axes) -> bool:
    """Whether this is a metric's panel. A part's panel is smaller and has no axis labels."""
    return bool(axes.get_ylabel())


def _set_up_axes(axes: Axes, series: Series, limits: Scale) -> None:
    first = series.points[0].n
    last = max(series.points[-1].n, first + 1)
    margin = _X_MARGIN * (last - first)
    axes.set_xlim(first - margin, last + margin)
    axes.xaxis.set_major_locator(ticker.MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    if limits.is_log:
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(ticker.LogLocator(subs=_log_ticks(axes, limits)))
        axes.yaxis.set_minor_locator(ticker.NullLocator())
    axes.set_ylim(limits.low, limits.high)
    # Adding 0.0 turns -0.0 into 0.0.
    axes.yaxis.set_major_formatter(lambda value, _: f"{value + 0.0:,.10g}")


def _log_ticks(axes: Axes, limits: Scale) -> tuple[int, ...]:
    """The multiples of each power of ten that get a tick."""
    sparse_ratio = _MAIN_SPARSE_TICKS_RATIO if _is_main(axes) else _PART_SPARSE_TICKS_RATIO
    if limits.high / limits.low < sparse_ratio:
        return (1, 2, 5)
    return (1,)


def _draw_lines(axes: Axes, stretch: list[Point], theme: Theme) -> None:
    """Draw the baseline and the best figure so far."""
    known = [(point.n, point.best) for point in stretch if point.best is not None]
    if not known:
        return
    # A step line needs only its ends and the points at which the best changes.
    changes = [current for previous, current in zip(known, known[1:]) if current[1] != previous[1]]
    xs, bests = zip(known[0], *changes, known[-1])
    ends = (xs[0], xs[-1])
    axes.plot(ends, [bests[0]] * 2, color=theme.baseline, ls="--", lw=1, label="baseline")
    axes.step(xs, bests, where="post", color=theme.keep, lw=1.8, zorder=3, label="best so far")


def _draw_whiskers(axes: Axes, series: Series, limits: Scale, theme: Theme) -> None:
    """A whisker that leaves the scale has no cap at that end."""
    colours = {Status.KEEP: theme.keep, SIDE_BY_SIDE: theme.side_by_side}
    cap = _marker_size(len(series.points))
    groups: dict[str, list[tuple[float, float, float]]] = {}
    for point, low, high in series.whiskers():
        if point.value is not None and limits.low <= point.value <= limits.high:
            colour = colours.get(point.kind, theme.discard)
            groups.setdefault(colour, []).append((point.n, low, high))
    for colour, group in groups.items():
        xs, lows, highs = zip(*group)
        # A log scale has no place for an end at or below zero.
        shown_lows = [max(low, limits.low) for low in lows]
        axes.vlines(xs, shown_lows, highs, color=colour, lw=1, zorder=2)
        ends = [(x, end) for x, *both in group for end in both if limits.low < end < limits.high]
        if ends:
            axes.plot(*zip(*ends), ls="", marker="_", ms=cap, mew=1, color=colour, zorder=2)
    if groups:
        axes.plot([], [], ls="", marker="|", ms=13, color=theme.faint, label="95% interval")


def _marker_size(point_count: int) -> float:
    if point_count < 100:
        return 6.5
    if point_count < 2000:
        return 4
    return 2.2


def _draw_markers(axes: Axes, points: list[Point], limits: Scale, theme: Theme) -> None:
    size = _marker_size(len(points))
    if not _is_main(axes):
        size *= _PART_MARKER_SCALE
    rim = {"mec": theme.paper, "mew": 0.7, "zorder": 4}
    styles: dict[str, dict[str, Any]] = {
        "baseline": {"marker": "D", "color": theme.baseline, "ms": max(size, 5), **rim},
        "keep": {"marker": "o", "color": theme.keep, "ms": size + 2, "label": "kept", **rim},
        "discard": {"marker": "o", "mew": 0, "alpha": 0.75, "label": "discarded"},
        FAILED_CHECK: {"marker": "o", "mfc": theme.paper, "mew": size / 6, "label": FAILED_CHECK},
        SIDE_BY_SIDE: {
            "marker": "s",
            "color": theme.side_by_side,
            "ms": size + 2,
            "label": SIDE_BY_SIDE,
            **rim,
        },
        "above": {"marker": "^", "mew": 0, "label": "off the scale"},
        "below": {"marker": "v", "mew": 0, "label": "off the scale"},
        "blank": {"marker": "|", "label": "no figure"},
        "crash": {"marker": "x", "color": theme.crash, "mew": size / 4.5, "label": "crashed"},
    }
    groups: dict[str, list[tuple[float, float]]] = {kind: [] for kind in styles}
    for point in points:
        kind, height = _position(point, limits)
        groups[kind].append((point.n, height))
    for kind, group in groups.items():
        if group:
            style = {"ls": "", "color": theme.discard, "ms": size, **styles[kind]}
            axes.plot(*zip(*group), transform=axes.get_xaxis_transform(), **style)
    if groups["crash"] or groups["blank"]:
        _draw_floor(axes, limits, theme)


def _draw_floor(axes: Axes, limits: Scale, theme: Theme) -> None:
    """Shade a strip without ticks at the bottom, so that nobody reads a crash as a figure."""
    axes.axvspan(*axes.get_xlim(), ymax=2 * _FLOOR, color=theme.grid, alpha=0.6, lw=0)
    inside = [tick for tick in axes.get_yticks() if limits.low <= tick <= limits.high]
    axes.set_yticks([tick for tick in inside if limits.share(tick) > 2 * _FLOOR])


def _position(point: Point, limits: Scale) -> tuple[str, float]:
    """The point's kind of marker, and its height as a share of the panel's."""
    if point.kind == Status.CRASH:
        return "crash", _FLOOR
    if point.value is None:
        return "blank", _FLOOR
    if point.value > limits.high:
        return "above", 1 - _FLOOR / 2
    if point.value < limits.low:
        return "below", _FLOOR / 2
    return point.kind, limits.share(point.value)


def _label_keeps(
    axes: Axes, keeps: Sequence[Keep], limits: Scale, above: bool, theme: Theme
) -> None:
    """Write each keep's number by its point, unless it would overlap an earlier label.

    `above` says on which side: it should be the one away from the discards.
    """
    if above:
        offset = (-5, 4)
        vertical_alignment = "bottom"
    else:
        offset = (-5, -5)
        vertical_alignment = "top"
    left, right = axes.get_xlim()
    taken: list[tuple[float, float]] = []
    for keep in keeps:
        x = (keep.n - left) / (right - left)
        y = limits.share(keep.value)
        if _overlaps(x, y, taken):
            continue
        taken.append((x, y))
        label = axes.annotate(
            f"#{keep.n}",
            (keep.n, keep.value),
            xytext=offset,
            textcoords="offset points",
            ha="right" if x > _LABEL_WIDTH else "center",
            va=vertical_alignment,
            color=theme.keep,
            size=8.5,
            weight="bold",
        )
        label.set_in_layout(False)


def _overlaps(x: float, y: float, labels: list[tuple[float, float]]) -> bool:
    for other_x, other_y in labels:
        if abs(x - other_x) < _LABEL_WIDTH and abs(y - other_y) < _LABEL_HEIGHT:
            return True
    return False


def change(series: Series) -> str:
    """The latest baseline's figure and the best one since, as in `120 → 95`."""
    bests = [point.best for point in series.stretches()[-1] if point.best is not None]
    if not bests:
        return ""
    return f"{figure(bests[0])} → {figure(bests[-1])}"
