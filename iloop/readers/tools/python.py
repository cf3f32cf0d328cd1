"""Python's benchmark tools."""

from __future__ import annotations

import re
from collections import Counter

from iloop.readers import quantity
from iloop.readers.quantity import NoReading
from iloop.readers.tools import common
from iloop.readers.tools.common import Figure, Printed, Report, Tool

# ---- pytest-benchmark, as tables or from --benchmark-json

# ------ benchmark 'sorting': 2 tests ------
_TITLE = re.compile(r"-+ benchmark(?: '(?P<group>.*)')?: \d+ tests? -")
# Name (time in us)     Min      Max   Median  OPS (Kops/s)  Rounds
_HEADER = re.compile(r"Name \(time in (?P<unit>\w+)\) +(?P<columns>.*)")
_COLUMN = re.compile(r"(\w+)(?: \((\w?)ops/s\))?")
# The `(1.05)` or `(>1000.0)` that compares a figure with the best of its column.
_RATIO = re.compile(r"(?<=\d) \((?:>?[\d.,]+|inf)\)")
# The `20.0000` of a time, or the `1;0` of outliers.
_CELL = re.compile(r"[\d,.;]+|inf|nan")
# test_fold (NOW), or test_fold (0001_before), when runs are compared.
_COMPARED = re.compile(r"(?P<name>.*) \((?P<run>[^()]*)\)$")
#   OPS: Operations Per Second, computed as 1 / Mean
_LEGEND = re.compile(r" +(?:Outliers: 1 Standard|OPS: Operations)")

# The first of these that a table has is its main figure.
_TIMES = ("median", "mean", "min", "max")
_OPS_PREFIXES = {"K": 1e3, "M": 1e6}


def _read_pytest_benchmark(printed: Printed) -> Report | None:
    report = _read_json(printed) or _read_tables(printed.lines)
    if report is None:
        return None
    # A benchmark that raises is just missing from the results.
    failure = common.first_line(common.PYTEST_FAILURE, printed.lines)
    if failure:
        raise NoReading(
            f"a test failed, so pytest-benchmark may have left it out ({failure.strip('= ')}). "
            "Make it pass, or leave it out of the command."
        )
    end = common.end_of_trailer(printed.lines, report.last_line, _LEGEND, common.PYTEST_SUMMARY)
    return report._replace(last_line=end)


def _read_json(printed: Printed) -> Report | None:
    grouped = []
    last_line = 0
    for document in printed.documents:
        results = common.objects_with(common.field(document.value, "benchmarks"), "name", "stats")
        for index, result in enumerate(results):
            file = str(result.get("fullname", "")).rpartition("::")[0]
            benchmark = str(result["name"])
            for name in (*_TIMES, "ops"):
                value = common.number_field(result, "stats", name)
                figure = Figure(name, value, "s", f"benchmarks.{index}.stats.{name}", benchmark)
                if name == "ops":
                    figure = figure._replace(unit="ops/s", higher_is_better=True)
                grouped.append((file, figure))
            last_line = document.line
    return common.report("pytest-benchmark", common.qualified(grouped), last_line)


def _read_tables(lines: list[str]) -> Report | None:
    grouped = []
    last_line = 0
    for start, header in common.matches(_HEADER, lines):
        group = ""
        if start and (title := _TITLE.match(lines[start - 1])):
            group = title["group"] or ""
        columns = [(name.lower(), prefix) for name, prefix in _COLUMN.findall(header["columns"])]
        rows = _rows(lines, start + 1, len(columns))
        seen: Counter[str] = Counter()
        for index, name in _current(rows).items():
            benchmark = common.numbered(name, seen)
            figures = _figures(lines[index], columns, header["unit"])
            grouped += [(group, figure._replace(benchmark=benchmark)) for figure in figures]
        last_line = max(rows, default=last_line)
    return common.report("pytest-benchmark", common.qualified(grouped), last_line)


def _split(row: str, columns: int) -> list[str]:
    """The row's name and then its cells. It is split from the right, as names may have spaces."""
    return _RATIO.sub("", row).rsplit(None, columns)


def _rows(lines: list[str], start: int, columns: int) -> dict[int, str]:
    """The name in each row of the table, by the index of its line."""
    rows = {}
    for index in range(start, len(lines)):
        if index == start and lines[index].startswith("---"):
            continue
        if not lines[index] or _HEADER.match(lines[index]):
            break
        name, *cells = _split(lines[index], columns)
        if not cells or len(cells) != columns or not all(map(_CELL.fullmatch, cells)):
            break
        rows[index] = name
    return rows


def _current(rows: dict[int, str]) -> dict[int, str]:
    """Without the rows of saved runs, which --benchmark-compare adds."""
    current = {}
    for index, name in rows.items():
        compared = _COMPARED.match(name)
        if not compared:
            current[index] = name
        elif compared["run"] == "NOW":
            current[index] = compared["name"]
    return current


def _figures(row: str, columns: list[tuple[str, str]], unit: str) -> list[Figure]:
    cells = _split(row, len(columns))[1:]
    values = {name: common.number(cell) for (name, _), cell in zip(columns, cells)}
    source = " ".join(row.split())
    figures = [Figure(name, values[name], unit, source) for name in _TIMES if name in values]
    if "ops" in values:
        scale = _OPS_PREFIXES.get(dict(columns)["ops"], 1)
        ops = round(values["ops"] * scale, 4)
        figures.append(Figure("ops", ops, "ops/s", source, higher_is_better=True))
    if not figures:
        raise NoReading("pytest-benchmark printed no times. Add median to --benchmark-columns.")
    return figures


PYTEST_BENCHMARK = Tool("pytest-benchmark", _read_pytest_benchmark)


# ---- pyperf: its timeit, command, show and stats commands, and scripts that use its Runner

# fold: Mean +- std dev: 2.71 us +- 1.32 us
_MEAN = re.compile(
    r"(?:(?P<benchmark>.+): )?Mean \+- std dev: (?P<value>\S+) (?P<unit>\w+) \+- \S+ \w+$"
)
# 100th percentile: 3.53 us (+30% of the mean) -- maximum
_STATISTICS = re.compile(r" *\d+th percentile: |Number of outlier |Use --quiet option to hide")


def _read_pyperf(printed: Printed) -> Report | None:
    figures = []
    last_line = 0
    for index, mean in common.matches(_MEAN, printed.lines):
        value = common.number(mean["value"])
        figures.append(Figure("mean", value, mean["unit"], mean.string, mean["benchmark"] or ""))
        last_line = index
    last_line = common.end_of_trailer(printed.lines, last_line, _STATISTICS)
    return common.report("pyperf", figures, last_line)


PYPERF = Tool("pyperf", _read_pyperf)


# ---- `python -m timeit`, and IPython's %timeit

# 1000 loops, best of 5: 1e+03 usec per loop
_BEST = re.compile(r"\d+ loops?, (?P<name>best) of \d+: (?P<time>.+) per loop$")
# 60.9 μs ± 8.04 μs per loop (mean ± std. dev. of 3 runs, 1,000 loops each)
_TIMEIT_MEAN = re.compile(r"(?P<time>\d[^±]{0,30}) (?:±|\+-) .{1,30} per loop \((?P<name>mean) ")


def _read_timeit(printed: Printed) -> Report | None:
    figures = []
    last_line = 0
    for index, line in enumerate(printed.lines):
        result = _BEST.match(line) or _TIMEIT_MEAN.match(line)
        # IPython writes a long time as `1min 3s`.
        if result and (time := quantity.read(result["time"])):
            figures.append(Figure(result["name"], time.value, time.unit, line))
            last_line = index
    return common.report("timeit", figures, last_line)


TIMEIT = Tool("timeit", _read_timeit)
