"""`vitest bench`."""

from __future__ import annotations

import re
from collections import Counter

from iloop.readers.tools import common
from iloop.readers.tools.common import Figure, Printed, Report, Tool

#  ✓ fold.bench.js > fold 852ms
_SUITE = re.compile(r" *\S (?P<name>.+?)(?: \(\d+\))?(?: \d+ms)?$")
#      name         hz     min     max    mean     p75     p99    p995    p999      rme  samples
_HEADER = re.compile(r" +name +hz +min +max +mean +p75 ")
#    · small  6,629.0  128.37  184.14  150.85  184.14  184.14  184.14  184.14  ±48.44%        3
# The rows of --compare's saved run lack the dot.
_ROW = re.compile(
    r" +· (?P<name>\S(?:.*?\S)?)(?P<cells>(?: +(?:[\d,.]+|NaN|∞)){8}) +±\S+% +(?P<samples>\d+)"
)
#     9239.57x faster than large
_SUMMARY = re.compile(r" *BENCH +Summary| +[\d.]+x faster than |  \S.* - \S+\.bench(?:mark)?\.")
# A benchmark that throws leaves only this trace, and Vitest exits with 0.
_NO_RESULT = re.compile(r" +NaNx faster than ")
#  FAIL  fold.bench.js [ fold.bench.js ]
_FAILURE = re.compile(r" FAIL  ")


def read(printed: Printed) -> Report | None:
    lines = printed.lines
    if no_result := common.first_line(_NO_RESULT, lines):
        raise common.failed_benchmark("Vitest", no_result)
    grouped = []
    last_line = 0
    suite = ""
    seen: Counter[str] = Counter()
    for index, line in enumerate(lines):
        if _HEADER.match(line):
            seen.clear()
            if index and (heading := _SUITE.match(lines[index - 1])):
                suite = heading["name"]
        elif row := _ROW.match(line):
            benchmark = common.numbered(row["name"], seen)
            grouped += [(suite, figure) for figure in _figures(row, benchmark)]
            last_line = index
    if grouped and (failure := common.first_line(_FAILURE, lines)):
        raise common.failed_benchmark("Vitest", failure)
    last_line = common.end_of_trailer(lines, last_line, _SUMMARY, common.JEST_OR_VITEST_SUMMARY)
    return common.report("Vitest", common.qualified(grouped), last_line)


def _figures(row: re.Match[str], benchmark: str) -> list[Figure]:
    source = " ".join(row.string.split())
    if row["samples"] == "0":
        raise common.failed_benchmark("Vitest", source)
    hz, fastest, slowest, mean, p75, p99, _, _ = map(common.number, row["cells"].split())
    times = {"mean": mean, "min": fastest, "max": slowest, "p75": p75, "p99": p99}
    return [
        Figure("hz", hz, "ops/s", source, benchmark, higher_is_better=True),
        *(Figure(name, value, "ms", source, benchmark) for name, value in times.items()),
    ]


TOOL = Tool("vitest-bench", read)
