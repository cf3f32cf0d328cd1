"""pyperf: its timeit, command, show and stats commands, and scripts that use its Runner."""

from __future__ import annotations

import re

from iloop.readers.tools import common
from iloop.readers.tools.tool import Figure, Printed, Report, Tool

# fold: Mean +- std dev: 2.71 us +- 1.32 us
_MEAN = re.compile(
    r"(?:(?P<benchmark>.+): )?Mean \+- std dev: (?P<value>\S+) (?P<unit>\w+) \+- \S+ \w+$"
)
# 100th percentile: 3.53 us (+30% of the mean) -- maximum
_STATISTICS = re.compile(r" *\d+th percentile: |Number of outlier |Use --quiet option to hide")


def read(printed: Printed) -> Report | None:
    figures = []
    last_line = 0
    for index, mean in common.matches(_MEAN, printed.lines):
        value = common.number(mean["value"])
        figures.append(Figure("mean", value, mean["unit"], mean.string, mean["benchmark"] or ""))
        last_line = index
    last_line = common.end_of_trailer(printed.lines, last_line, _STATISTICS)
    return common.report("pyperf", figures, last_line)


TOOL = Tool("pyperf", read)
