"""Rust's benchmark harnesses."""

from __future__ import annotations

import re

from iloop.readers.tools import common
from iloop.readers.tools.common import Figure, Printed, Report, Tool

# ---- Criterion.rs

# fold                    time:   [5.1000 ms 5.2000 ms 5.3000 ms]
#                         thrpt:  [1.4 GiB/s 1.5 GiB/s 1.6 GiB/s]
# The lines under `change:` look alike, but their percentages have no unit after a space.
_ESTIMATE = re.compile(
    r"(?P<benchmark>.*?)(?P<name>time|thrpt): +"
    r"\[ *\S+ +[^\s\d]+ +(?P<value>[\d.]+|NaN|inf) +(?P<unit>[^\s\d]+) +\S+ +[^\s\d]+\]$"
)
# Found 4 outliers among 100 measurements (4.00%)
_TRAILER = re.compile(
    r" +(?:change|time|thrpt): +\[| +(?:No change in|Change within|Performance has) "
    r"|Found \d+ outliers among | +\d+ \([\d.]+%\) (?:low|high) |(?:slope|mean|median) +\["
)
# error: bench failed, to rerun pass `--bench fold`
_FAILURE = re.compile(r"thread '.*panicked at |error: bench failed")
# Melem/s, a unit of throughput whose prefix changes with the figure.
_ELEMENTS = {"elem/s": 1, "Kelem/s": 1e3, "Melem/s": 1e6, "Gelem/s": 1e9}


def _read_criterion(printed: Printed) -> Report | None:
    figures = []
    last_line = 0
    benchmark = ""
    for index, estimate in common.matches(_ESTIMATE, printed.lines):
        name = estimate["name"]
        if name == "time":
            benchmark = estimate["benchmark"].strip()
            if not benchmark and index:  # A long name has the line above to itself.
                benchmark = printed.lines[index - 1].strip()
        value = common.number(estimate["value"])
        unit = estimate["unit"]
        if unit in _ELEMENTS:
            value = round(value * _ELEMENTS[unit], 4)
            unit = "elem/s"
        source = " ".join(estimate.string.split())
        figures.append(Figure(name, value, unit, source, benchmark, name == "thrpt"))
        last_line = index
    if figures and (failure := common.first_line(_FAILURE, printed.lines)):
        raise common.failed_benchmark("criterion", failure)
    last_line = common.end_of_trailer(printed.lines, last_line, _TRAILER, common.CARGO_SUMMARY)
    return common.report("criterion", figures, last_line)


CRITERION = Tool("criterion", _read_criterion)


# ---- Rust's built-in `#[bench]`, and the harnesses that copy its format

# test fold ... bench:     202,262.14 ns/iter (+/- 238,911.30) = 3955 MB/s
_RESULT = re.compile(
    r"test (?P<name>\S(?:.*?\S)?) +\.\.\. bench: +(?P<time>\S+) ns/iter"
    r"(?: \(\+/- [\d,.]+\))?(?: = (?P<rate>\d+) MB/s)?"
)
# test fold ... FAILED
_LIBTEST_FAILURE = re.compile(r"test .* \.\.\. FAILED|test result: FAILED|error: bench failed")


def _read_libtest(printed: Printed) -> Report | None:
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
    if figures and (failure := common.first_line(_LIBTEST_FAILURE, printed.lines)):
        raise common.failed_benchmark("cargo bench", " ".join(failure.split()))
    last_line = common.end_of_trailer(printed.lines, last_line, common.CARGO_SUMMARY)
    return common.report("cargo bench", figures, last_line)


LIBTEST = Tool("libtest", _read_libtest)
