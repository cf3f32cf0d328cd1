"""From what a known tool reports to one reading."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from statistics import harmonic_mean, median

from iloop.readers import choices, quantity
from iloop.readers.choices import Choice, Unclear
from iloop.readers.quantity import NoReading, Quantity
from iloop.readers.reading import Reading, key
from iloop.readers.tools.tool import Figure, Report, Tool
from iloop.system import text


def select(tool: Tool, report: Report, name: str) -> list[Figure]:
    """The figures that a name means: the tool's, a figure's, a benchmark's, or two with a dot."""
    main = report.figures[0].name
    selected = []
    for figure in report.figures:
        names = [figure.name, f"{tool.name}.{figure.name}", f"{figure.benchmark}.{figure.name}"]
        if figure.name == main:
            names += ["", tool.name, figure.benchmark]
        if key(name) in map(key, names):
            selected.append(figure)
    return selected


def reading(tool: Tool, report: Report, name: str) -> Reading:
    figures = select(tool, report, name)
    if not figures:
        why = f"{tool.name} reported nothing called {name}. Choose another with --metric-name."
        raise Unclear(why, offer(tool, report))
    first = figures[0]
    values = _by_benchmark(figures)
    left_out = {figure.benchmark for figure in report.figures} - values.keys()
    if left_out and not name:
        why = (
            f"{tool.name} gives no {first.name} for {text.some(sorted(left_out))}. Choose a figure."
        )
        raise Unclear(why, offer(tool, report))
    parts = {}
    source = first.source
    if len(values) > 1:
        parts = values
        source += f" (and {len(values) - 1:,} more, taken together)"
    return Reading(
        _together(list(values.values()), first),
        name or first.name,
        parts,
        fields={figure.name: figure.value for figure in report.figures if not parts},
        unit=first.unit,
        scaled_parts=tuple(parts),
        reader=tool.name,
        source=source,
        higher_is_better=first.higher_is_better,
        explains_failure=report.explains_failure,
        figures=_all_figures(report),
    )


def _all_figures(report: Report) -> dict[str, Quantity]:
    by_name: dict[str, list[Figure]] = {}
    for figure in report.figures:
        by_name.setdefault(key(figure.name), []).append(figure)
    found = {}
    for name, figures in by_name.items():
        with suppress(NoReading):
            value = _together(list(_by_benchmark(figures).values()), figures[0])
            found[name] = Quantity(value, figures[0].unit)
    return found


def offer(tool: Tool, report: Report) -> Iterator[Choice]:
    firsts: dict[str, Figure] = {}
    for figure in report.figures:
        firsts.setdefault(figure.name, figure)
    for name, figure in firsts.items():
        yield choices.by_name(f"{tool.name}.{name}", figure.source)


def _by_benchmark(figures: list[Figure]) -> dict[str, float]:
    """Each benchmark's median over its repeats, in the first one's unit."""
    runs: dict[str, list[float]] = {}
    for figure in figures:
        value = quantity.convert(figure.value, figure.unit, figures[0].unit)
        runs.setdefault(figure.benchmark, []).append(value)
    return {benchmark: median(values) for benchmark, values in runs.items()}


def _together(values: list[float], like: Figure) -> float:
    """What it costs to run each benchmark once, or how often that can be done."""
    if len(values) == 1 or not like.higher_is_better:
        return sum(values)
    if min(values) < 0:
        raise NoReading(f"{like.name} is negative, so it is no rate. Choose one benchmark.")
    return float(harmonic_mean(values)) / len(values)
