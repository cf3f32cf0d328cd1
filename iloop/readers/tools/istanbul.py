"""Istanbul's text, text-summary and json-summary reports, from nyc, c8, Jest and Vitest."""

from __future__ import annotations

import re

from iloop.readers.quantity import NoReading
from iloop.readers.tools import common
from iloop.readers.tools.tool import Figure, Printed, Report, Tool

# All files |   55.55 |       50 |      50 |   55.55 |
_TOTAL = re.compile(r"All files +\|(?P<cells>(?: *(?:[\d.]+|Unknown) *\|){4})")
#  shop.js  |   55.55 |       50 |      50 |   55.55 | 3,9-10
# ----------|---------|----------|---------|---------|-------------------
_TABLE_LINE = re.compile(r"(?:[^|]*\|){5}")
# Statements   : 55.55% ( 5/9 )
_SUMMARY = re.compile(
    r"(?P<name>Statements|Branches|Functions|Lines) +: (?P<value>[\d.]+|Unknown)% \( \d+/\d+ \)"
)
# ERROR: Coverage for lines (55.55%) does not meet global threshold (90%)
# Jest: "global" coverage threshold for lines (90%) not met: 55.55%
_SHORTFALL = re.compile(r"ERROR: Coverage for \w+ \(|Jest: .*\b(?:threshold|not meet)\b")
# Tests:       1 failed, 1 passed, 2 total
#   1 failing
_FAILED_TESTS = re.compile(
    r".*\b[1-9]\d{0,8} (?:tests? )?fail(?:ed|ing|ures?)\b| *FAIL "
    r"| +Errors +[1-9]\d* error|[#ℹ] fail +[1-9]|not ok "
)
# Failed to collect coverage from /project/shop.js
_FILE_LEFT_OUT = re.compile(r"Failed to collect coverage from |Failed to parse .* from coverage")

_KINDS = ("statements", "branches", "functions", "lines")


def read(printed: Printed) -> Report | None:
    lines = printed.lines
    left_out = common.first_line(_FILE_LEFT_OUT, lines)
    if left_out:
        raise NoReading(f"a file is missing from the coverage ({left_out}). Make it parse.")
    report = _read_json(printed) or _read_table(lines) or _read_summary(lines)
    if report is None:
        return None
    fell_short = bool(common.first_line(_SHORTFALL, lines))
    tests_failed = bool(common.first_line(_FAILED_TESTS, lines))
    end = common.end_of_trailer(
        lines, report.last_line, _SUMMARY, _SHORTFALL, common.JEST_OR_VITEST_SUMMARY
    )
    return Report(report.figures, end, explains_failure=fell_short and not tests_failed)


def _read_json(printed: Printed) -> Report | None:
    for document in reversed(printed.documents):
        if common.field(document.value, "total", "statements", "pct") is None:
            continue
        figures = []
        for kind in _KINDS:
            value = common.number_field(document.value, "total", kind, "pct")
            figures.append(_percentage(kind, value, f"total.{kind}.pct"))
        return common.report("Istanbul", figures, document.line)
    return None


def _read_table(lines: list[str]) -> Report | None:
    totals = common.matches(_TOTAL, lines)
    if not totals:
        return None
    end, row = totals[-1]
    source = " ".join(row.string.split())
    cells = zip(_KINDS, row["cells"].split("|"))
    figures = [_percentage(kind, common.number(cell), source) for kind, cell in cells]
    while end + 1 < len(lines) and _TABLE_LINE.match(lines[end + 1]):
        end += 1
    return common.report("Istanbul", figures, end)


def _read_summary(lines: list[str]) -> Report | None:
    figures = {}
    last_line = 0
    for index, row in common.matches(_SUMMARY, lines):
        kind = row["name"].lower()
        figures[kind] = _percentage(kind, common.number(row["value"]), " ".join(row.string.split()))
        last_line = index
    return common.report("Istanbul", list(figures.values()), last_line)


def _percentage(kind: str, value: float, source: str) -> Figure:
    return Figure(kind, value, "%", source, higher_is_better=True)


TOOL = Tool("istanbul", read)
