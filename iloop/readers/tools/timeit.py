"""`python -m timeit`, and IPython's %timeit."""

from __future__ import annotations

import re

from iloop.readers import quantity
from iloop.readers.tools import common
from iloop.readers.tools.tool import Figure, Printed, Report, Tool

# 1000 loops, best of 5: 1e+03 usec per loop
_BEST = re.compile(r"\d+ loops?, (?P<name>best) of \d+: (?P<time>.+) per loop$")
# 60.9 μs ± 8.04 μs per loop (mean ± std. dev. of 3 runs, 1,000 loops each)
_MEAN = re.compile(r"(?P<time>\d[^±]{0,30}) (?:±|\+-) .{1,30} per loop \((?P<name>mean) ")


def read(printed: Printed) -> Report | None:
    figures = []
    last_line = 0
    for index, line in enumerate(printed.lines):
        result = _BEST.match(line) or _MEAN.match(line)
        # IPython writes a long time as `1min 3s`.
        if result and (time := quantity.read(result["time"])):
            figures.append(Figure(result["name"], time.value, time.unit, line))
            last_line = index
    return common.report("timeit", figures, last_line)


TOOL = Tool("timeit", read)
