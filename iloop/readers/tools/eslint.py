"""ESLint: the stylish and JSON formats."""

from __future__ import annotations

import re

from iloop.readers.tools import common
from iloop.readers.tools.common import Figure, Printed, Report, Tool

# ✖ 3 problems (2 errors, 1 warning)
_SUMMARY = re.compile(
    r"\S{1,3} (?P<problems>\d+) problems? \((?P<errors>\d+) errors?, (?P<warnings>\d+) warnings?\)$"
)
#   1 error and 0 warnings potentially fixable with the `--fix` option.
_TRAILER = re.compile(r" +\d+ errors? and \d+ warnings? potentially |ESLint found too many warn")
#   2:1  error  Parsing error: Unexpected token
_PARSING_ERROR = re.compile(r" +\d+:\d+ +error +Parsing error\b")
# The `ESLint: 9.39.5` follows on a later line.
_CRASH = re.compile(r"Oops! Something went wrong! :\($")

_FIX = "Fix that file, or ignore it in the configuration."


def read(printed: Printed) -> Report | None:
    if crashes := common.matches(_CRASH, printed.lines):
        after = printed.lines[crashes[0][0] + 1 :]
        cause = next((line for line in after if line and not line.startswith("ESLint: ")), "")
        raise common.unfinished_check("ESLint", cause, "Check its paths and configuration.")
    return _read_json(printed) or _read_stylish(printed.lines)


def _read_json(printed: Printed) -> Report | None:
    errors = []
    warnings = []
    last_line = 0
    for document in printed.documents:
        files = common.objects_with(document.value, "filePath", "errorCount", "warningCount")
        for file in files:
            for message in common.objects_with(file.get("messages"), "message"):
                if message.get("fatal"):
                    evidence = f"{file['filePath']}: {message['message']}"
                    raise common.unfinished_check("ESLint", evidence, _FIX)
        if files:
            errors.append((_sum(files, "errorCount"), "*.errorCount"))
            warnings.append((_sum(files, "warningCount"), "*.warningCount"))
            last_line = document.line
    if not errors:
        return None
    counts = {"problems": errors + warnings, "errors": errors, "warnings": warnings}
    return common.findings([common.total(name, counts[name]) for name in counts], last_line)


def _sum(files: list[dict[str, object]], key: str) -> float:
    return sum(common.number_field(file, key) for file in files)


def _read_stylish(lines: list[str]) -> Report | None:
    file = ""
    for line in lines:
        if _PARSING_ERROR.match(line):
            raise common.unfinished_check("ESLint", " ".join([file, *line.split()]), _FIX)
        if not line.startswith(" "):
            file = line
    summaries = common.matches(_SUMMARY, lines)
    if not summaries:
        return None
    figures = []
    for name in ("problems", "errors", "warnings"):
        counts = [(common.number(summary[name]), summary.string) for _, summary in summaries]
        figures.append(common.total(name, counts))
    return common.findings(figures, common.end_of_trailer(lines, summaries[-1][0], _TRAILER))


TOOL = Tool("eslint", read, when_silent=Figure("problems", 0, "", "no output"))
