"""`progress.png`. Importing this module needs matplotlib: see `views`."""

from __future__ import annotations

import io
import math
import warnings
from collections import Counter
from typing import Any, NamedTuple

from matplotlib import font_manager, style, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.gridspec import SubplotSpec

from iloop.optimize.campaign.state import Status
from iloop.report.series import FAILED_CHECK, SIDE_BY_SIDE, Point, Series, scale
from iloop.stats.figures import figure
from iloop.system import text

# As shares of the panel's width or height.
_FLOOR = 0.035  # The height at which experiments without a figure are drawn.
_X_MARGIN = 0.03
_LABEL_WIDTH = 0.045
_LABEL_HEIGHT = 0.03

# From this ratio of top to bottom on, a log axis has ticks only at the powers of ten.
_MAIN_SPARSE_TICKS_RATIO = 1000
_PART_SPARSE_TICKS_RATIO = 50

# The size of the markers in a panel with fewer than so many points.
_MARKER_SIZES = ((100, 6.5), (2000, 4), (math.inf, 2.2))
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


LIGHT = Theme(
    paper="#ffffff",
    ink="#1f2328",
    faint="#59636e",
    grid="#e6e9ed",
    keep="#12805c",
    discard="#8c959f",
    crash="#cf222e",
    baseline="#0969da",
    side_by_side="#8250df",
)
DARK = Theme(
    paper="#151b23",
    ink="#e6edf3",
    faint="#9ea7b3",
    grid="#29313b",
    keep="#3fcf8e",
    discard="#768390",
    crash="#ff7b72",
    baseline="#6cb6ff",
    side_by_side="#d2a8ff",
)
MOST_SERIES = 4
KEEPS_LABELLED = 10
MOST_PARTS = 24
PART_POINTS = 1500  # More than a small panel has pixels across; the rest would only cost time.
_MAX_PART_COLUMNS = 4
_KEEP_COLUMNS = 2
_MAX_LEGEND_COLUMNS = 9

# In inches.
_WIDTH = 11.0
_MAIN_HEIGHT = 4.4
_KEEP_LINE_HEIGHT = 0.22
_EMPTY_ROW_HEIGHT = 0.01
_PART_HEIGHT = 1.7
_TITLE_AND_LEGEND_HEIGHT = 1.1

# From the left of a column in the list of keeps, as a share of the list's width.
_GAIN_RIGHT_EDGE = 0.105
_DESCRIPTION_LEFT_EDGE = 0.117

# In characters.
_MAX_CAMPAIGN_NAME = 40
_MAX_METRIC_NAME = 28
_MAX_PART_NAME = 18
_MAX_DESCRIPTION = 52

_CJK_FONTS = ("Noto Sans CJK JP", "Hiragino Sans", "Arial Unicode MS", "Microsoft YaHei")


def png(name: str, history: list[Series], theme: Theme = LIGHT) -> bytes:
    image = io.BytesIO()
    # "default" overrides the user's matplotlibrc, which might send text through TeX.
    with style.context(["default", _style(theme)]), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # A glyph that no font has is drawn as a box.
        compose(name, history, theme).savefig(image, format="png", dpi=150)
    return image.getvalue()


def compose(name: str, history: list[Series], theme: Theme) -> Figure:
    """Lay out the chart: a panel for each metric, the list of keeps, and a panel for each part."""
    latest = history[-1]
    # The largest gains come first, and among equal or unknown gains the latest.
    keeps = sorted(latest.keeps(), key=lambda keep: (-(keep.gain or 0), -keep.n))[:KEEPS_LABELLED]
    keep_lines = math.ceil(len(keeps) / _KEEP_COLUMNS) + 1  # One more for the heading.
    parts = list(latest.parts.values())[:MOST_PARTS]
    part_rows = math.ceil(len(parts) / _MAX_PART_COLUMNS)
    heights = [_MAIN_HEIGHT, _KEEP_LINE_HEIGHT * keep_lines if keeps else _EMPTY_ROW_HEIGHT]
    heights += [_PART_HEIGHT] * part_rows

    chart = Figure(figsize=(_WIDTH, sum(heights) + _TITLE_AND_LEGEND_HEIGHT), layout="constrained")
    grid = chart.add_gridspec(len(heights), 1, height_ratios=heights)
    chart.suptitle(_title(name, history), x=0.012, ha="left", size=13, weight="bold")
    _draw_metrics(chart, grid[0], history[-MOST_SERIES:], keeps, theme)
    _draw_legend(chart)
    _draw_keep_list(chart.add_subplot(grid[1]), keeps, len(latest.keeps()), theme)
    if parts:
        cells = grid[2:].subgridspec(part_rows, math.ceil(len(parts) / part_rows))
        for index, part in enumerate(parts):
            _draw_part(chart.add_subplot(cells[index]), part, theme)
    return chart


def _title(name: str, history: list[Series]) -> str:
    kinds = Counter(point.kind for series in history for point in series.points)
    tried = sum(kinds.values()) - kinds["baseline"] - kinds[SIDE_BY_SIDE]
    experiments = text.counted(tried, "experiment")
    title = f"{text.one_line(name, _MAX_CAMPAIGN_NAME)}: {experiments}, {kinds['keep']:,} kept"
    if len(history) > MOST_SERIES:
        title += f"; the last {MOST_SERIES} of {len(history)} metrics"
    if len(history[-1].parts) > MOST_PARTS:
        title += f"; the first {MOST_PARTS} of {len(history[-1].parts)} benchmarks"
    return title


def _draw_metrics(
    chart: Figure, place: SubplotSpec, shown: list[Series], keeps: list[Point], theme: Theme
) -> None:
    """Draw a panel for each series, and number the keeps in the last."""
    longest = max(len(series.points) for series in shown)
    widths = [max(len(series.points), longest / 2) for series in shown]
    cells = place.subgridspec(1, len(shown), width_ratios=widths)
    for index, series in enumerate(shown):
        panel = _Panel(chart.add_subplot(cells[index]), series, theme, is_part=False)
        panel.draw()
        label = text.one_line(series.name, _MAX_METRIC_NAME)
        if series.direction:
            label += f", {series.direction} is better"
        if panel.scale.is_log:
            label += " (log scale)"
        panel.axes.set(xlabel="experiment", ylabel=label)
    panel.number(keeps)


def _draw_part(axes: Axes, part: Series, theme: Theme) -> None:
    """The title has the latest baseline's figure and the best one since, as in `120 → 95`."""
    bests = [point.best for point in part.stretches()[-1] if point.best is not None]
    change = f"{figure(bests[0])} → {figure(bests[-1])}" if bests else ""
    axes.set_title(f"{text.one_line(part.name, _MAX_PART_NAME)}  {change}", size=9)
    _Panel(axes, part.thinned(PART_POINTS), theme, is_part=True).draw()


def _draw_legend(chart: Figure) -> None:
    """Draw one entry for each kind of mark in the panels so far."""
    marks: dict[str, Any] = {}
    for axes in chart.axes:
        handles, labels = axes.get_legend_handles_labels()
        marks.update(zip(labels, handles))
    rows = 2 if len(marks) > _MAX_LEGEND_COLUMNS else 1
    columns = max(math.ceil(len(marks) / rows), 1)
    chart.legend(marks.values(), marks.keys(), loc="outside lower center", ncols=columns)


def _draw_keep_list(axes: Axes, keeps: list[Point], total: int, theme: Theme) -> None:
    """List the keeps under the chart, since their descriptions do not fit beside their points."""
    axes.set_axis_off()
    if not keeps:
        return
    lines = math.ceil(len(keeps) / _KEEP_COLUMNS)
    axes.set_ylim(lines + 0.5, -0.5)

    def write(x: float, line: int, words: str, **form: Any) -> None:
        axes.text(x, line, words, va="center", size=9, **form).set_in_layout(False)

    which = "last" if keeps[0].gain is None else "largest"
    heading = f"The {which} {len(keeps)} of {total:,} keeps" if total > len(keeps) else "Keeps"
    write(0, 0, heading, color=theme.faint)
    for index, keep in enumerate(sorted(keeps, key=lambda each: each.n)):
        column, row = divmod(index, lines)
        x = column / _KEEP_COLUMNS
        line = row + 1
        write(x, line, f"#{keep.n}", color=theme.keep, weight="bold")
        if keep.gain is not None:
            gain = f"{keep.gain:.1f}%" if abs(keep.gain) < 100 else f"{keep.gain:.4g}%"
            write(x + _GAIN_RIGHT_EDGE, line, gain, color=theme.faint, ha="right")
        write(x + _DESCRIPTION_LEFT_EDGE, line, text.one_line(keep.description, _MAX_DESCRIPTION))


def _style(theme: Theme) -> dict[str, Any]:
    installed = {font.name for font in font_manager.fontManager.ttflist}
    return {
        "text.parse_math": False,
        "font.family": ["DejaVu Sans", *(name for name in _CJK_FONTS if name in installed)],
        "font.size": 9,
        "text.color": theme.ink,
        "figure.facecolor": theme.paper,
        "figure.constrained_layout.w_pad": 0.12,
        "figure.constrained_layout.h_pad": 0.07,
        "axes.facecolor": theme.paper,
        "axes.edgecolor": theme.grid,
        "axes.labelcolor": theme.faint,
        "axes.titlelocation": "left",
        "axes.grid": True,
        "axes.grid.axis": "y",
        "axes.axisbelow": True,
        "grid.color": theme.grid,
        "legend.frameon": False,
        "legend.columnspacing": 1.3,
        "legend.handletextpad": 0.4,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.spines.left": False,
        "xtick.color": theme.grid,
        "ytick.color": theme.grid,
        "xtick.labelcolor": theme.faint,
        "ytick.labelcolor": theme.faint,
    }


class _Panel:
    """The axes of one series. A part's panel is smaller than a metric's."""

    def __init__(self, axes: Axes, series: Series, theme: Theme, *, is_part: bool) -> None:
        self.axes = axes
        self.scale = scale(series)
        self._series = series
        self._theme = theme
        self._is_part = is_part
        count = len(series.points)
        self._marker_size = next(size for fewer, size in _MARKER_SIZES if count < fewer)

    def draw(self) -> None:
        self._set_up_axes()
        for index, stretch in enumerate(self._series.stretches()):
            self._draw_lines(stretch)
            if index:
                colour = self._theme.baseline
                self.axes.axvline(stretch[0].n, color=colour, ls=":", lw=1, label="new baseline")
        self._draw_whiskers()
        self._draw_markers()

    def number(self, keeps: list[Point]) -> None:
        """Write each keep's number on the side away from the discards, where there is room."""
        above = self._series.direction == "higher"
        left, right = self.axes.get_xlim()
        taken: list[tuple[float, float]] = []
        for keep in keeps:
            x = (keep.n - left) / (right - left)
            _, y = self._position(keep)
            if any(abs(x - tx) < _LABEL_WIDTH and abs(y - ty) < _LABEL_HEIGHT for tx, ty in taken):
                continue
            taken.append((x, y))
            self.axes.annotate(
                f"#{keep.n}",
                (x, y),
                xycoords="axes fraction",
                xytext=(-5, 4 if above else -5),
                textcoords="offset points",
                ha="right" if x > _LABEL_WIDTH else "center",
                va="bottom" if above else "top",
                color=self._theme.keep,
                size=8.5,
                weight="bold",
                in_layout=False,
            )

    def _set_up_axes(self) -> None:
        axes, (low, high, is_log) = self.axes, self.scale
        first = self._series.points[0].n
        last = max(self._series.points[-1].n, first + 1)
        margin = _X_MARGIN * (last - first)
        axes.set_xlim(first - margin, last + margin)
        axes.xaxis.set_major_locator(ticker.MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
        if is_log:
            sparse = _PART_SPARSE_TICKS_RATIO if self._is_part else _MAIN_SPARSE_TICKS_RATIO
            multiples = (1, 2, 5) if high / low < sparse else (1,)
            axes.set_yscale("log")
            axes.yaxis.set_major_locator(ticker.LogLocator(subs=multiples))
            axes.yaxis.set_minor_locator(ticker.NullLocator())
        axes.set_ylim(low, high)
        # Adding 0.0 turns -0.0 into 0.0.
        axes.yaxis.set_major_formatter(lambda value, _: f"{value + 0.0:,.10g}")

    def _draw_lines(self, stretch: list[Point]) -> None:
        """Draw the baseline and the best figure so far."""
        axes, theme = self.axes, self._theme
        known = [(point.n, point.best) for point in stretch if point.best is not None]
        if not known:
            return
        # A step line needs only its ends and the points at which the best changes.
        changes = [now for before, now in zip(known, known[1:]) if now[1] != before[1]]
        xs, bests = zip(known[0], *changes, known[-1])
        ends = (xs[0], xs[-1])
        axes.plot(ends, [bests[0]] * 2, color=theme.baseline, ls="--", lw=1, label="baseline")
        axes.step(xs, bests, where="post", color=theme.keep, lw=1.8, zorder=3, label="best so far")

    def _draw_whiskers(self) -> None:
        """A whisker that leaves the scale has no cap at that end."""
        axes, theme, (bottom, top, _) = self.axes, self._theme, self.scale
        colours = {Status.KEEP: theme.keep, SIDE_BY_SIDE: theme.side_by_side}
        groups: dict[str, list[tuple[float, float, float]]] = {}
        for point, low, high in self._series.whiskers():
            if point.value is not None and bottom <= point.value <= top:
                colour = colours.get(point.kind, theme.discard)
                # A log scale has no place for an end at or below zero.
                groups.setdefault(colour, []).append((point.n, max(low, bottom), high))
        cap: dict[str, Any] = {"ls": "", "marker": "_", "ms": self._marker_size, "mew": 1}
        for colour, group in groups.items():
            xs, lows, highs = zip(*group)
            axes.vlines(xs, lows, highs, color=colour, lw=1, zorder=2)
            if ends := [(x, end) for x, *both in group for end in both if bottom < end < top]:
                axes.plot(*zip(*ends), color=colour, zorder=2, **cap)
        if groups:
            axes.plot([], [], ls="", marker="|", ms=13, color=theme.faint, label="95% interval")

    def _draw_markers(self) -> None:
        axes = self.axes
        size = self._marker_size * (_PART_MARKER_SCALE if self._is_part else 1)
        styles = _marker_styles(self._theme, size)
        groups: dict[str, list[tuple[float, float]]] = {kind: [] for kind in styles}
        for point in self._series.points:
            kind, height = self._position(point)
            groups[kind].append((point.n, height))
        for kind, group in groups.items():
            if group:
                style = {"ls": "", "color": self._theme.discard, "ms": size, **styles[kind]}
                axes.plot(*zip(*group), transform=axes.get_xaxis_transform(), **style)
        if groups["crash"] or groups["blank"]:
            # They stand in a shaded strip without ticks, so that nobody reads them as figures.
            axes.axvspan(*axes.get_xlim(), ymax=2 * _FLOOR, color=self._theme.grid, alpha=0.6, lw=0)
            ticks = [
                tick for tick in axes.get_yticks() if self.scale.low <= tick <= self.scale.high
            ]
            axes.set_yticks([tick for tick in ticks if self.scale.share(tick) > 2 * _FLOOR])

    def _position(self, point: Point) -> tuple[str, float]:
        """The point's kind of marker, and its height as a share of the panel's."""
        if point.kind == Status.CRASH:
            return "crash", _FLOOR
        if point.value is None:
            return "blank", _FLOOR
        if point.value > self.scale.high:
            return "above", 1 - _FLOOR / 2
        if point.value < self.scale.low:
            return "below", _FLOOR / 2
        return point.kind, self.scale.share(point.value)


def _marker_styles(theme: Theme, size: float) -> dict[str, dict[str, Any]]:
    rim = {"mec": theme.paper, "mew": 0.7, "zorder": 4}
    large = {"ms": size + 2, **rim}
    return {
        "baseline": {"marker": "D", "color": theme.baseline, "ms": max(size, 5), **rim},
        "keep": {"marker": "o", "color": theme.keep, "label": "kept", **large},
        "discard": {"marker": "o", "mew": 0, "alpha": 0.75, "label": "discarded"},
        FAILED_CHECK: {"marker": "o", "mfc": theme.paper, "mew": size / 6, "label": FAILED_CHECK},
        SIDE_BY_SIDE: {"marker": "s", "color": theme.side_by_side, "label": SIDE_BY_SIDE, **large},
        "above": {"marker": "^", "mew": 0, "label": "off the scale"},
        "below": {"marker": "v", "mew": 0, "label": "off the scale"},
        "blank": {"marker": "|", "label": "no figure"},
        "crash": {"marker": "x", "color": theme.crash, "mew": size / 4.5, "label": "crashed"},
    }
