"""`progress.png`. Importing this module needs matplotlib: see `views`."""

from __future__ import annotations

import io
import math
import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from matplotlib import font_manager, style, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.gridspec import SubplotSpec

from iloop.optimize.campaign.state import Status
from iloop.report.series import FAILED_CHECK, SIDE_BY_SIDE, Keep, Point, Scale, Series, scale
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
    keeps = _largest_keeps(latest)
    parts = list(latest.parts.values())[:MOST_PARTS]
    part_rows, part_columns = _part_grid(len(parts))
    heights = [_MAIN_HEIGHT, _keep_list_height(keeps)] + [_PART_HEIGHT] * part_rows
    chart = Figure(figsize=(_WIDTH, sum(heights) + _TITLE_AND_LEGEND_HEIGHT), layout="constrained")
    grid = chart.add_gridspec(len(heights), 1, height_ratios=heights)
    chart.suptitle(_title(name, history), x=0.012, ha="left", size=13, weight="bold")
    panels = _draw_main_panels(chart, grid[0], history[-MOST_SERIES:], keeps, theme)
    _draw_legend(chart, panels)
    _draw_keep_list(chart.add_subplot(grid[1]), keeps, len(latest.keeps), theme)
    if parts:
        cells = grid[2:].subgridspec(part_rows, part_columns)
        for index, part in enumerate(parts):
            axes = chart.add_subplot(cells[index])
            part_name = text.one_line(part.name, _MAX_PART_NAME)
            axes.set_title(f"{part_name}  {_describe_change(part)}", size=9)
            _draw_panel(axes, part.thinned(PART_POINTS), theme)
    return chart


def _part_grid(count: int) -> tuple[int, int]:
    """The numbers of rows and columns for this many part panels."""
    if count == 0:
        return 0, 0
    columns = min(count, _MAX_PART_COLUMNS)
    if count in (5, 6, 9):  # Three columns leave fewer empty cells.
        columns = 3
    return math.ceil(count / columns), columns


def _keep_list_height(keeps: list[Keep]) -> float:
    if not keeps:
        return _EMPTY_ROW_HEIGHT
    lines = math.ceil(len(keeps) / _KEEP_COLUMNS)
    return _KEEP_LINE_HEIGHT * (lines + 1)  # One more for the heading.


def _title(name: str, history: list[Series]) -> str:
    kinds: Counter[str] = Counter()
    for series in history:
        kinds.update(point.kind for point in series.points)
    tried = sum(kinds.values()) - kinds["baseline"] - kinds[SIDE_BY_SIDE]
    experiments = text.counted(tried, "experiment")
    title = f"{text.one_line(name, _MAX_CAMPAIGN_NAME)}: {experiments}, {kinds['keep']:,} kept"
    if len(history) > MOST_SERIES:
        title += f"; the last {MOST_SERIES} of {len(history)} metrics"
    if len(history[-1].parts) > MOST_PARTS:
        title += f"; the first {MOST_PARTS} of {len(history[-1].parts)} parts"
    return title


def _draw_main_panels(
    chart: Figure, place: SubplotSpec, shown: list[Series], keeps: list[Keep], theme: Theme
) -> list[Axes]:
    longest = max(len(series.points) for series in shown)
    widths = [max(len(series.points), longest / 2) for series in shown]
    cells = place.subgridspec(1, len(shown), width_ratios=widths)
    panels = [chart.add_subplot(cells[index]) for index in range(len(shown))]
    for axes, series in zip(panels, shown):
        label = text.one_line(series.name, _MAX_METRIC_NAME)
        if series.direction:
            label += f", {series.direction} is better"
        axes.set(xlabel="experiment", ylabel=label)
        if series is shown[-1]:
            _draw_panel(axes, series, theme, keeps)
        else:
            _draw_panel(axes, series, theme)
        if axes.get_yscale() == "log":
            axes.set_ylabel(f"{label} (log scale)")
    return panels


def _draw_legend(chart: Figure, panels: list[Axes]) -> None:
    handle_by_label: dict[str, Any] = {}
    for axes in panels:
        handles, labels = axes.get_legend_handles_labels()
        handle_by_label.update(zip(labels, handles))
    columns = max(len(handle_by_label), 1)
    if columns > _MAX_LEGEND_COLUMNS:
        columns = math.ceil(columns / 2)
    chart.legend(
        handle_by_label.values(),
        handle_by_label.keys(),
        loc="outside lower center",
        ncols=columns,
    )


def _largest_keeps(series: Series) -> list[Keep]:
    """The keeps with the largest gains. Among equal or unknown gains, the latest come first."""
    return sorted(series.keeps, key=lambda keep: (-(keep.gain or 0), -keep.n))[:KEEPS_LABELLED]


def _draw_keep_list(axes: Axes, keeps: list[Keep], total: int, theme: Theme) -> None:
    """List the keeps under the chart, since their descriptions do not fit beside their points."""
    axes.set_axis_off()
    if not keeps:
        return
    lines = math.ceil(len(keeps) / _KEEP_COLUMNS)
    axes.set_ylim(lines + 0.5, -0.5)

    def write(x: float, line: int, words: str, **form: Any) -> None:
        axes.text(x, line, words, va="center", size=9, **form).set_in_layout(False)

    write(0, 0, _keep_list_heading(keeps, total), color=theme.faint)
    for index, keep in enumerate(sorted(keeps, key=lambda each: each.n)):
        column, row = divmod(index, lines)
        x = column / _KEEP_COLUMNS
        line = row + 1
        write(x, line, f"#{keep.n}", color=theme.keep, weight="bold")
        if keep.gain is not None:
            write(x + _GAIN_RIGHT_EDGE, line, _percent(keep.gain), color=theme.faint, ha="right")
        write(x + _DESCRIPTION_LEFT_EDGE, line, text.one_line(keep.description, _MAX_DESCRIPTION))


def _keep_list_heading(keeps: list[Keep], total: int) -> str:
    if total <= len(keeps):
        return "Keeps"
    if keeps[0].gain is None:
        return f"The last {len(keeps)} of {total:,} keeps"
    return f"The largest {len(keeps)} of {total:,} keeps"


def _percent(gain: float) -> str:
    if abs(gain) < 100:
        return f"{gain:.1f}%"
    return f"{gain:.4g}%"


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


def _draw_panel(axes: Axes, series: Series, theme: Theme, tagged: Sequence[Keep] = ()) -> None:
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


def _describe_change(series: Series) -> str:
    """The latest baseline's figure and the best one since, as in `120 → 95`."""
    bests = [point.best for point in series.stretches()[-1] if point.best is not None]
    if not bests:
        return ""
    return f"{figure(bests[0])} → {figure(bests[-1])}"
