"""coverage.py and pytest-cov: the text and Markdown tables, and the JSON report."""

from __future__ import annotations

import re

from iloop.readers.tools import common
from iloop.readers.tools.tool import Figure, Printed, Report, Tool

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


def read(printed: Printed) -> Report | None:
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


TOOL = Tool("coverage", read)
