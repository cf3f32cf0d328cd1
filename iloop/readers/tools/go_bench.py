"""`go test -bench`."""

from __future__ import annotations

import re

from iloop.readers.tools import common
from iloop.readers.tools.common import Figure, Printed, Report, Tool

# BenchmarkFold-8, and then the result or whatever the benchmark prints.
_NAME = re.compile(r"(?P<name>Benchmark(?![a-z])\S*)(?: *\t|$| +(?=\d+ +\S+ \S+/op))")
#    10000    2164 ns/op    369.62 MB/s    896 B/op
_RESULT = re.compile(r"\s*\d+(?P<metrics>(?:\s+(?:-?\d[\d.]*|NaN|[+-]Inf) [^\s\d]\S*)+)$")
# The same at the end of a line that the benchmark began and did not end.
_LATE_RESULT = re.compile(r".*?\d(?P<metrics>\t *[\d.]+ ns/op(?:\t *\S+ \S+)*)$")
# pkg: shop/cart
_PACKAGE = re.compile(r"pkg: (?P<name>\S+)$")
# The `-8` that tells on how many processors the benchmark ran.
_PROCESSORS = re.compile(r"-\d+$")
# --- FAIL: BenchmarkFold
_FAILED_BENCHMARK = re.compile(r"(?:Benchmark\S*\s)?\s*--- FAIL: Benchmark")
# FAIL    shop/cart [build failed]
_FAILED_PACKAGE = re.compile(r"FAIL\t\S")
# ok      shop    1.250s
_TRAILER = re.compile(r"PASS$|ok +\t|\? +\t")


def read(printed: Printed) -> Report | None:
    grouped = []
    last_line = 0
    package = ""
    benchmark = ""
    for index, line in enumerate(printed.lines):
        rest = line
        if heading := _PACKAGE.match(line):
            package = heading["name"]
        elif start := _NAME.match(line):
            benchmark = start["name"]
            rest = line[start.end() :]
        if not benchmark:
            continue
        # After a line of the benchmark's own, only Go's tabs tell the result from more of them.
        result = _RESULT.match(rest) or _LATE_RESULT.match(rest)
        if result and (rest != line or "\t" in line):
            grouped += [(package, figure) for figure in _figures(benchmark, result, line)]
            benchmark = ""
            last_line = index
    failure = common.first_line(_FAILED_BENCHMARK, printed.lines)
    if grouped and not failure:
        failure = common.first_line(_FAILED_PACKAGE, printed.lines)
    if failure:
        raise common.failed_benchmark("go test", " ".join(failure.split()))
    last_line = common.end_of_trailer(printed.lines, last_line, _TRAILER)
    return common.report("go test", common.qualified(_without_processors(grouped)), last_line)


def _figures(benchmark: str, result: re.Match[str], line: str) -> list[Figure]:
    words = result["metrics"].split()
    source = " ".join(line.split())
    figures = []
    for value, unit in zip(words[::2], words[1::2]):
        is_rate = unit.endswith(("/s", "/sec"))
        figures.append(Figure(unit, common.number(value), unit, source, benchmark, is_rate))
    return figures


def _without_processors(grouped: list[tuple[str, Figure]]) -> list[tuple[str, Figure]]:
    """Drop the `-8` that all names end in, so that they are the same on another machine."""
    names = {figure.benchmark for _, figure in grouped}
    if len({tuple(_PROCESSORS.findall(name)) for name in names}) > 1:
        return grouped
    return [
        (package, figure._replace(benchmark=_PROCESSORS.sub("", figure.benchmark)))
        for package, figure in grouped
    ]


TOOL = Tool("go-bench", read)
