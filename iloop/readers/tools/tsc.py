"""The TypeScript compiler, plain or with --pretty."""

from __future__ import annotations

import re

from iloop.readers.tools import common
from iloop.readers.tools.common import Figure, Printed, Report, Tool

# shop.ts(1,14): error TS2322: Type 'string' is not assignable to type 'number'.
# shop.ts:1:14 - error TS2322: Type 'string' is not assignable to type 'number'.
# error TS18003: No inputs were found in config file
_ERROR = re.compile(r"(?:(?P<file>\S.*?)(?:\(\d+,\d+\):|:\d+:\d+ -) )?error TS(?P<code>\d{4,6}): ")
# Found 3 errors in 2 files.
# Found 2 errors in the same file, starting at: shop.ts:1
# Found 1 error in shop.ts:1
_SUMMARY = re.compile(r"Found (?P<count>\d+) errors?(?:\.| in \d+ files\.| in .*:\d+)$")
#      2  shop.ts:1
_FILE_COUNT = re.compile(r" +\d+  \S.*:\d+$")

# The errors of the scanner and the parser. While there is one, tsc checks no types at all.
# Not every code from 1000 to 1999 is such an error: the type checker has many of them.
# fmt: off
_SYNTAX_ERRORS = {
    1002, 1003, 1005, 1007, 1010, 1011, 1012, 1034, 1068, 1069, 1084, 1109, 1110, 1121,
    *range(1124, 1133), *range(1134, 1141), 1142, 1144, 1145, 1146, 1160, 1161,
    *range(1177, 1182), 1185, 1198, 1199, 1209, 1228, 1260, 1351, 1352, 1353, 1357, 1359,
    1381, 1382, *range(1385, 1391), *range(1433, 1444), 1453, 1472, 1477, 1478,
    *range(1486, 1491), 2427, 2457, 2458, 2657, 2754, 2809, 2819, 6188, 6189,
    17002, 17006, 17007, 17008, 17014, 17015, 17021, 18009, 18016, 18026, 18029, 18030,
    # TypeScript's own syntax in a JavaScript file.
    *range(8002, 8014), 8016, 8017, 8037, 8038,
}
# fmt: on


def read(printed: Printed) -> Report | None:
    lines = printed.lines
    errors = common.matches(_ERROR, lines)
    if not errors:
        return None
    for _, error in errors:
        # An error in no file, or in a tsconfig.json, is one of the set-up.
        if not error["file"] or error["file"].endswith(".json"):
            raise common.unfinished_check("tsc", error.string, "Check its paths and configuration.")
        if int(error["code"]) in _SYNTAX_ERRORS:
            raise common.unfinished_check("tsc", error.string, "Fix that syntax error first.")
    figure = Figure("errors", len(errors), "", f"{len(errors)} listed")
    last_line = errors[-1][0]
    summaries = [match for index, match in common.matches(_SUMMARY, lines) if index > last_line]
    # The summary is of the last run only, and a bare `Found 3 errors.` may be ruff's.
    if summaries and common.number(summaries[0]["count"]) == len(errors):
        figure = figure._replace(source=summaries[0].string)
        last_line = common.end_of_trailer(lines, last_line, _SUMMARY, _FILE_COUNT)
    return common.findings([figure], last_line, line_by_line=True)


TOOL = Tool("tsc", read, when_silent=Figure("errors", 0, "", "no output"))
