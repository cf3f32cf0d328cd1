"""`progress.png`. Importing this module needs matplotlib: see `views`."""

from __future__ import annotations

import io
import math
import warnings
from collections import Counter
from typing import Any

from matplotlib import font_manager, style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.gridspec import SubplotSpec

from iloop.report import panel
from iloop.report.panel import Theme
from iloop.report.series import SIDE_BY_SIDE, Keep, Series
from iloop.system import text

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
            axes.set_title(f"{part_name}  {panel.change(part)}", size=9)
            panel.draw(axes, part.thinned(PART_POINTS), theme)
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
            panel.draw(axes, series, theme, keeps)
        else:
            panel.draw(axes, series, theme)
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
