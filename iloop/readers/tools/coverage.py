"""Coverage reports."""

from __future__ import annotations

import re

from iloop.readers.printed import Place, Printed
from iloop.readers.quantity import NoReading
from iloop.readers.tools import common
from iloop.readers.tools.common import Figure, Tool, number


def _percentage(name: str, value: float, place: Place) -> Figure:
    return Figure(name, value, "%", place, higher_is_better=True)


# ---- coverage.py and pytest-cov: the JSON report, and the text and Markdown tables

# Name      Stmts   Miss Branch BrPart  Cover   Missing
_HEADER = r"Name +Stmts +Miss +(?:Branch +BrPart +)?Cover\b"
# TOTAL        10      3      2      1    67%
_ROW = r"(?P<name>\S(?:.*?\S)?) +\d+ +(?P<missed>\d+)(?: +\d+ +\d+)? +(?P<cover>[\d.]+)%(?: |$)"
# Coverage failure: total of 70 is less than fail-under=90
# FAIL Required test coverage of 90% not reached. Total coverage: 57.14%
_SHORTFALL = r"(?:ERROR: )?Coverage failure: total of |FAIL Required test coverage of "
# 2 files skipped due to complete coverage.
_TRAILER = r"\d+ (?:empty )?files? skipped|Required test coverage of |Coverage \w+ writ"

_JSON_KEYS = {
    "cover": "percent_covered",
    "statements": "percent_statements_covered",
    "branches": "percent_branches_covered",
}


def _read_coverage_py(printed: Printed) -> list[Figure]:
    for document in reversed(printed.documents):
        totals = document.at("totals")
        if totals.has("percent_covered", "num_statements"):
            shares = {name: totals.at(key) for name, key in _JSON_KEYS.items()}
            figures = [_percentage(name, each.number, each.place) for name, each in shares.items()]
            missed = totals.at("missing_lines")
            return [*figures, Figure("miss", missed.number, "", missed.place)]
    # Without its bars and stars, a Markdown table is like the plain one.
    plain = [line.replace("|", " ").replace("**", "").strip() for line in printed.lines]
    return _read_table(Printed(plain, []))


def _read_table(printed: Printed) -> list[Figure]:
    headers = printed.matches(_HEADER)
    # An earlier table is of only some of the tests, as with --cov-append.
    start = max((place.line for place, _ in headers), default=0)
    rows = [(place, row) for place, row in printed.matches(_ROW) if place.line >= start]
    totals = [(place, row) for place, row in rows if row["name"] == "TOTAL"]
    # Old versions print no total for a single file.
    if not totals and headers and len(rows) == 1:
        totals = rows
    if not totals:
        return []
    place, row = totals[-1]
    cover = _percentage("cover", number(row["cover"]), place)
    return [cover, Figure("miss", number(row["missed"]), "", place)]


def _only_coverage_py_fails(printed: Printed, _: Figure) -> bool:
    return bool(printed.first(_SHORTFALL)) and not printed.first(common.PYTEST_FAILURE)


# ---- Istanbul's json-summary, text and text-summary reports, from nyc, c8, Jest and Vitest

# All files |   55.55 |       50 |      50 |   55.55 |
_TOTAL = r"All files +\|(?P<cells>(?: *(?:[\d.]+|Unknown) *\|){4})"
#  shop.js  |   55.55 |       50 |      50 |   55.55 | 3,9-10
# ----------|---------|----------|---------|---------|-------------------
_TABLE_LINE = r"(?:[^|]*\|){5}"
# Statements   : 55.55% ( 5/9 )
_SUMMARY = (
    r"(?P<name>Statements|Branches|Functions|Lines) +: (?P<value>[\d.]+|Unknown)% \( \d+/\d+ \)"
)
# ERROR: Coverage for lines (55.55%) does not meet global threshold (90%)
# Jest: "global" coverage threshold for lines (90%) not met: 55.55%
_ISTANBUL_SHORTFALL = r"ERROR: Coverage for \w+ \(|Jest: .*\b(?:threshold|not meet)\b"
# Tests:       1 failed, 1 passed, 2 total
#   1 failing
_FAILED_TESTS = (
    r".*\b[1-9]\d{0,8} (?:tests? )?fail(?:ed|ing|ures?)\b| *FAIL "
    r"| +Errors +[1-9]\d* error|[#ℹ] fail +[1-9]|not ok "
)
# Failed to collect coverage from /project/shop.js
_FILE_LEFT_OUT = r"Failed to collect coverage from |Failed to parse .* from coverage"

_KINDS = ("statements", "branches", "functions", "lines")


def _read_istanbul(printed: Printed) -> list[Figure]:
    if left_out := printed.first(_FILE_LEFT_OUT):
        raise NoReading(f"a file is missing from the coverage ({left_out}). Make it parse.")
    for document in reversed(printed.documents):
        shares = {kind: document.at("total", kind, "pct") for kind in _KINDS}
        if shares["statements"].value is not None:
            return [_percentage(kind, share.number, share.place) for kind, share in shares.items()]
    if totals := printed.matches(_TOTAL):
        place, row = totals[-1]
        end = place.line
        while end + 1 < len(printed.lines) and re.match(_TABLE_LINE, printed.lines[end + 1]):
            end += 1
        cells = zip(_KINDS, map(number, row["cells"].split("|")))
        return [_percentage(kind, cell, place._replace(block_end=end)) for kind, cell in cells]
    latest = {}
    for place, row in printed.matches(_SUMMARY):
        latest[row["name"]] = _percentage(row["name"].lower(), number(row["value"]), place)
    return list(latest.values())


def _only_istanbul_fails(printed: Printed, _: Figure) -> bool:
    return bool(printed.first(_ISTANBUL_SHORTFALL)) and not printed.first(_FAILED_TESTS)


TOOLS = [
    Tool(
        "coverage",
        _read_coverage_py,
        "coverage.py",
        trailer=(_TRAILER, _SHORTFALL, common.PYTEST_SUMMARY),
        explains_failure=_only_coverage_py_fails,
    ),
    Tool(
        "istanbul",
        _read_istanbul,
        "Istanbul",
        trailer=(_SUMMARY, _ISTANBUL_SHORTFALL, common.JEST_OR_VITEST_SUMMARY),
        explains_failure=_only_istanbul_fails,
    ),
]
