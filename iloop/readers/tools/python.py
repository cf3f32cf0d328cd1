"""Python's benchmark tools."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

from iloop.readers import quantity
from iloop.readers.printed import Place, Printed
from iloop.readers.quantity import NoReading
from iloop.readers.tools import common
from iloop.readers.tools.common import Figure, Tool, number, numbered

# ---- pytest-benchmark, from --benchmark-json or as tables

# ------ benchmark 'sorting': 2 tests ------
_TITLE = r"-+ benchmark(?: '(?P<group>.*)')?: \d+ tests? -"
# Name (time in us)     Min      Max   Median  OPS (Kops/s)  Rounds
_HEADER = r"Name \(time in (?P<unit>\w+)\) +(?P<columns>.*)"
_COLUMN = r"(\w+)(?: \((\w?)ops/s\))?"
# The `(1.05)` or `(>1000.0)` that compares a figure with the best of its column.
_RATIO = r"(?<=\d) \((?:>?[\d.,]+|inf)\)"
# The `20.0000` of a time, or the `1;0` of outliers.
_CELL = r"[\d,.;]+|inf|nan"
# test_fold (NOW), or test_fold (0001_before), when runs are compared.
_COMPARED = r"(?P<name>.*) \((?P<run>[^()]*)\)$"
#   OPS: Operations Per Second, computed as 1 / Mean
_LEGEND = r" +(?:Outliers: 1 Standard|OPS: Operations)"

# The first of these that a table has is its main figure.
_TIMES = ("median", "mean", "min", "max")
_OPS_PREFIXES = {"K": 1e3, "M": 1e6}


def _read_pytest_benchmark(printed: Printed) -> list[Figure]:
    figures = list(_read_json(printed)) or list(_read_tables(printed))
    # A benchmark that raises is just missing from the results.
    if figures and (failure := printed.first(common.PYTEST_FAILURE)):
        raise NoReading(
            f"a test failed, so pytest-benchmark may have left it out ({failure.strip('= ')}). "
            "Make it pass, or leave it out of the command."
        )
    return figures


def _read_json(printed: Printed) -> Iterator[Figure]:
    for document in printed.documents:
        for result in document.at("benchmarks").objects_with("name", "stats"):
            file = str(result.value.get("fullname", "")).rpartition("::")[0]
            benchmark = str(result.value["name"])
            for name in (*_TIMES, "ops"):
                stat = result.at("stats", name)
                unit = "ops/s" if name == "ops" else "s"
                yield Figure(name, stat.number, unit, stat.place, benchmark, name == "ops", file)


def _read_tables(printed: Printed) -> Iterator[Figure]:
    for place, header in printed.matches(_HEADER):
        group = ""
        if place.line and (title := re.match(_TITLE, printed.lines[place.line - 1])):
            group = title["group"] or ""
        columns = re.findall(_COLUMN, header["columns"])
        rows = _rows(printed.lines, place.line + 1, len(columns))
        end = max(rows, default=0)
        seen: Counter[str] = Counter()
        for index, (name, *cells) in rows.items():
            if compared := re.match(_COMPARED, name):
                if compared["run"] != "NOW":  # A saved run, which --benchmark-compare adds.
                    continue
                name = compared["name"]
            benchmark = numbered(name, seen)
            for figure in _figures(columns, cells, header["unit"], printed.place(index, end)):
                yield figure._replace(benchmark=benchmark, group=group)


def _rows(lines: list[str], start: int, columns: int) -> dict[int, list[str]]:
    """The name and then the cells of each row of the table, by the index of its line."""
    rows = {}
    for index in range(start, len(lines)):
        if index == start and lines[index].startswith("---"):
            continue
        # Split from the right, as names may have spaces.
        row = re.sub(_RATIO, "", lines[index]).rsplit(None, columns)
        cells = row[1:]
        if not cells or len(cells) != columns or not all(re.fullmatch(_CELL, c) for c in cells):
            break
        rows[index] = row
    return rows


def _figures(
    columns: list[tuple[str, str]], cells: list[str], unit: str, place: Place
) -> list[Figure]:
    values = {
        name.lower(): number(cell) * _OPS_PREFIXES.get(prefix, 1)
        for (name, prefix), cell in zip(columns, cells)
    }
    figures = [Figure(name, values[name], unit, place) for name in _TIMES if name in values]
    if "ops" in values:
        ops = round(values["ops"], 4)
        figures.append(Figure("ops", ops, "ops/s", place, higher_is_better=True))
    if not figures:
        raise NoReading("pytest-benchmark printed no times. Add median to --benchmark-columns.")
    return figures


# ---- pyperf: its timeit, command, show and stats commands, and scripts that use its Runner

# fold: Mean +- std dev: 2.71 us +- 1.32 us
_MEAN = r"(?:(?P<benchmark>.+): )?Mean \+- std dev: (?P<value>\S+) (?P<unit>\w+) \+- \S+ \w+$"
# 100th percentile: 3.53 us (+30% of the mean) -- maximum
_STATISTICS = r" *\d+th percentile: |Number of outlier |Use --quiet option to hide"


def _read_pyperf(printed: Printed) -> Iterator[Figure]:
    for place, mean in printed.matches(_MEAN):
        yield Figure("mean", number(mean["value"]), mean["unit"], place, mean["benchmark"] or "")


# ---- `python -m timeit`, and IPython's %timeit

# 1000 loops, best of 5: 1e+03 usec per loop
_BEST = r"\d+ loops?, (?P<name>best) of \d+: (?P<time>.+) per loop$"
# 60.9 μs ± 8.04 μs per loop (mean ± std. dev. of 3 runs, 1,000 loops each)
_TIMEIT_MEAN = r"(?P<time>\d[^±]{0,30}) (?:±|\+-) .{1,30} per loop \((?P<name>mean) "


def _read_timeit(printed: Printed) -> Iterator[Figure]:
    results = printed.matches(_BEST) + printed.matches(_TIMEIT_MEAN)
    for place, result in sorted(results, key=lambda each: each[0].line):
        # IPython writes a long time as `1min 3s`.
        if time := quantity.read(result["time"]):
            yield Figure(result["name"], time.value, time.unit, place)


TOOLS = [
    Tool("pytest-benchmark", _read_pytest_benchmark, trailer=(_LEGEND, common.PYTEST_SUMMARY)),
    Tool("pyperf", _read_pyperf, trailer=(_STATISTICS,)),
    Tool("timeit", _read_timeit),
]
