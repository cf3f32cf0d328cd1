"""mypy, as text or with `--output json`."""

from __future__ import annotations

import re

from iloop.readers.tools import common
from iloop.readers.tools.common import Figure, Printed, Report, Tool

# Found 3 errors in 2 files (checked 3 source files)
# Success: no issues found in 1 source file
_SUMMARY = re.compile(
    r"Found (?P<count>\d+) errors? in \d+ files? \(checked \d+ source files?\)$"
    r"|Success: no issues found in \d+ source files?$"
)
# Found 1 error in 1 file (errors prevented further checking)
_STOPPED = re.compile(r"Found \d+ errors? in \d+ files? \(errors prevented further checking\)")
# shop.py:1: error: Incompatible types in assignment  [assignment]
_ERROR = re.compile(r"\S.*?\.pyi?(?::\d+){0,4}: error: ")
_CODE = re.compile(r"  \[(?P<code>[a-z-]+)\]$")
# There are no .py[i] files in directory 'src'
# mypy.ini: File contains no section headers.
_BAD_SETUP = re.compile(
    r"There are no \.py\[i\] files in |mypy: (?:error: |can't read file )|.*: error: INTERNAL ERROR"
    r"|\S+: (?:File contains no section headers|Source contains parsing errors|No \[mypy\] section)"
)

_FIX = "Fix that error first."


def read(printed: Printed) -> Report | None:
    lines = printed.lines
    if bad_setup := common.first_line(_BAD_SETUP, lines):
        raise common.unfinished_check("mypy", bad_setup, "Check its paths and configuration.")
    if stopped := common.first_line(_STOPPED, lines):
        errors = common.matches(_ERROR, lines)
        if errors:
            stopped = errors[-1][1].string
        raise common.unfinished_check("mypy", stopped, _FIX)
    return _read_summary(lines) or _read_json(printed) or _count_lines(lines)


def _read_summary(lines: list[str]) -> Report | None:
    summaries = common.matches(_SUMMARY, lines)
    if not summaries:
        return None
    counts = [(common.number(summary["count"] or "0"), summary.string) for _, summary in summaries]
    return common.findings([common.total("errors", counts)], summaries[-1][0])


def _read_json(printed: Printed) -> Report | None:
    messages = [
        document
        for document in printed.documents
        if common.objects_with([document.value], "file", "line", "hint", "code", "severity")
    ]
    if not messages:
        return None
    errors = [message.value for message in messages if message.value["severity"] == "error"]
    for error in errors:
        if _stops_mypy(error["code"]):
            raise common.unfinished_check("mypy", f"{error['file']}: {error.get('message')}", _FIX)
    return _counted(len(errors), messages[-1].line)


def _count_lines(lines: list[str]) -> Report | None:
    """For --no-error-summary."""
    errors = common.matches(_ERROR, lines)
    codes = [_CODE.search(error.string) for _, error in errors]
    # Other checkers write `shop.py:1: error:` too, but not mypy's codes.
    if not any(codes):
        return None
    for (_, error), code in zip(errors, codes):
        if not code or _stops_mypy(code["code"]):
            remedy = f"{_FIX} If mypy did finish, let it print its summary."
            raise common.unfinished_check("mypy", error.string, remedy)
    return _counted(len(errors), errors[-1][0])


def _stops_mypy(code: object) -> bool:
    return code in (None, "syntax")


def _counted(count: int, last_line: int) -> Report:
    figure = Figure("errors", count, "", f"{count} listed")
    return common.findings([figure], last_line, line_by_line=True)


TOOL = Tool("mypy", read, when_silent=Figure("errors", 0, "", "no output"))
