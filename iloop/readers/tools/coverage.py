"""Coverage reports."""

from __future__ import annotations

import re

from iloop.readers.quantity import NoReading
from iloop.readers.tools import common
from iloop.readers.tools.common import Figure, Printed, Report, Tool

# ---- coverage.py and pytest-cov: the text and Markdown tables, and the JSON report

# Name      Stmts   Miss Branch BrPart  Cover   Missing
_HEADER = re.compile(r"Name +Stmts +Miss +(?:Branch +BrPart +)?Cover\b")
# TOTAL        10      3      2      1    67%
_ROW = re.compile(
    r"(?P<name>\S(?:.*?\S)?) +\d+ +(?P<missed>\d+)(?: +\d+ +\d+)? +(?P<cover>[\d.]+)%(?: |$)"
)
# Coverage failure: total of 70 is less than fail-under=90
# FAIL Required test coverage of 90% not reached. Total coverage: 57.14%
_SHORTFALL = re.compile(r"(?:ERROR: )?Coverage failure: total of |FAIL Required test coverage of ")
# 2 files skipped due to complete coverage.
_TRAILER = re.compile(r"\d+ (?:empty )?files? skipped|Required test coverage of |Coverage \w+ writ")


def _read_coverage_py(printed: Printed) -> Report | None:
    lines = printed.lines
    report = _read_json(printed) or _read_table(lines)
    if report is None:
        return None
    fell_short = bool(common.first_line(_SHORTFALL, lines))
    tests_failed = bool(common.first_line(common.PYTEST_FAILURE, lines))
    end = common.end_of_trailer(
        lines, report.last_line, _TRAILER, _SHORTFALL, common.PYTEST_SUMMARY
    )
    return Report(report.figures, end, explains_failure=fell_short and not tests_failed)


def _read_json(printed: Printed) -> Report | None:
    for document in reversed(printed.documents):
        totals = common.field(document.value, "totals")
        if not common.objects_with([totals], "percent_covered", "num_statements"):
            continue
        figures = []
        for name, key in (
            ("cover", "percent_covered"),
            ("statements", "percent_statements_covered"),
            ("branches", "percent_branches_covered"),
        ):
            value = common.number_field(totals, key)
            figures.append(Figure(name, value, "%", f"totals.{key}", higher_is_better=True))
        missed = common.number_field(totals, "missing_lines")
        figures.append(Figure("miss", missed, "", "totals.missing_lines"))
        return common.report("coverage.py", figures, document.line)
    return None


def _read_table(lines: list[str]) -> Report | None:
    # Without its bars and stars, a Markdown table is like the plain one.
    plain = [line.replace("|", " ").replace("**", "").strip() for line in lines]
    headers = common.matches(_HEADER, plain)
    # An earlier table is of only some of the tests, as with --cov-append.
    start = max((index for index, _ in headers), default=0)
    rows = [(index, row) for index, row in common.matches(_ROW, plain) if index >= start]
    totals = [(index, row) for index, row in rows if row["name"] == "TOTAL"]
    # Old versions print no total for a single file.
    if not totals and headers and len(rows) == 1:
        totals = rows
    if not totals:
        return None
    index, row = totals[-1]
    source = " ".join(row.string.split())
    cover = Figure("cover", common.number(row["cover"]), "%", source, higher_is_better=True)
    missed = Figure("miss", common.number(row["missed"]), "", source)
    return common.report("coverage.py", [cover, missed], index)


COVERAGE_PY = Tool("coverage", _read_coverage_py)


# ---- Istanbul's text, text-summary and json-summary reports, from nyc, c8, Jest and Vitest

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
_ISTANBUL_SHORTFALL = re.compile(r"ERROR: Coverage for \w+ \(|Jest: .*\b(?:threshold|not meet)\b")
# Tests:       1 failed, 1 passed, 2 total
#   1 failing
_FAILED_TESTS = re.compile(
    r".*\b[1-9]\d{0,8} (?:tests? )?fail(?:ed|ing|ures?)\b| *FAIL "
    r"| +Errors +[1-9]\d* error|[#ℹ] fail +[1-9]|not ok "
)
# Failed to collect coverage from /project/shop.js
_FILE_LEFT_OUT = re.compile(r"Failed to collect coverage from |Failed to parse .* from coverage")

_KINDS = ("statements", "branches", "functions", "lines")


def _read_istanbul(printed: Printed) -> Report | None:
    lines = printed.lines
    left_out = common.first_line(_FILE_LEFT_OUT, lines)
    if left_out:
        raise NoReading(f"a file is missing from the coverage ({left_out}). Make it parse.")
    report = _read_istanbul_json(printed) or _read_istanbul_table(lines) or _read_summary(lines)
    if report is None:
        return None
    fell_short = bool(common.first_line(_ISTANBUL_SHORTFALL, lines))
    tests_failed = bool(common.first_line(_FAILED_TESTS, lines))
    end = common.end_of_trailer(
        lines, report.last_line, _SUMMARY, _ISTANBUL_SHORTFALL, common.JEST_OR_VITEST_SUMMARY
    )
    return Report(report.figures, end, explains_failure=fell_short and not tests_failed)


def _read_istanbul_json(printed: Printed) -> Report | None:
    for document in reversed(printed.documents):
        if common.field(document.value, "total", "statements", "pct") is None:
            continue
        figures = []
        for kind in _KINDS:
            value = common.number_field(document.value, "total", kind, "pct")
            figures.append(_percentage(kind, value, f"total.{kind}.pct"))
        return common.report("Istanbul", figures, document.line)
    return None


def _read_istanbul_table(lines: list[str]) -> Report | None:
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


ISTANBUL = Tool("istanbul", _read_istanbul)
