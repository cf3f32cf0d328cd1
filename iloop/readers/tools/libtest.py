"""Rust's built-in `#[bench]`, and the harnesses that copy its format."""

from __future__ import annotations

import re

from iloop.readers.tools import common
from iloop.readers.tools.tool import Figure, Printed, Report, Tool

# test fold ... bench:     202,262.14 ns/iter (+/- 238,911.30) = 3955 MB/s
_RESULT = re.compile(
    r"test (?P<name>\S(?:.*?\S)?) +\.\.\. bench: +(?P<time>\S+) ns/iter"
    r"(?: \(\+/- [\d,.]+\))?(?: = (?P<rate>\d+) MB/s)?"
)
# test fold ... FAILED
_FAILURE = re.compile(r"test .* \.\.\. FAILED|test result: FAILED|error: bench failed")


def read(printed: Printed) -> Report | None:
    figures = []
    last_line = 0
    for index, result in common.matches(_RESULT, printed.lines):
        source = " ".join(result.string.split())
        name = result["name"]
        figures.append(Figure("ns/iter", common.number(result["time"]), "ns/iter", source, name))
        if result["rate"]:
            rate = common.number(result["rate"])
            figures.append(Figure("MB/s", rate, "MB/s", source, name, higher_is_better=True))
        last_line = index
    if figures and (failure := common.first_line(_FAILURE, printed.lines)):
        raise common.failed_benchmark("cargo bench", " ".join(failure.split()))
    last_line = common.end_of_trailer(printed.lines, last_line, common.CARGO_SUMMARY)
    return common.report("cargo bench", figures, last_line)


TOOL = Tool("libtest", read)
