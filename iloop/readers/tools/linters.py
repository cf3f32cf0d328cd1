"""Linters and type checkers."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

from iloop.readers.printed import Json, Place, Printed
from iloop.readers.quantity import NoReading
from iloop.readers.tools.common import Figure, Tool, number

_CHECK_SETUP = "Check its paths and configuration."


def count_errors(printed: Printed, names: list[str]) -> int | None:
    """The errors that these linters report. None if none reports, or one did not finish."""
    try:
        reports = [tool.report(printed) for tool in TOOLS if tool.name in names]
    except NoReading:
        return None
    figures = [each for report in reports if report for each in report.figures]
    counts = [figure.value for figure in figures if figure.name == "errors"]
    return int(sum(counts)) if counts else None


def _total(name: str, counts: list[tuple[float, Place]]) -> list[Figure]:
    """The sum of the counts, if there are any. A linter may be run once for each folder."""
    if not counts:
        return []
    whole = Place(counts[-1][1].line, " + ".join(place.source for _, place in counts))
    return [Figure(name, float(sum(count for count, _ in counts)), "", whole)]


def _listed(count: float, last_line: int, summary: str = "") -> list[Figure]:
    """The number of errors, counted from the list of them."""
    place = Place(last_line, summary or f"{count:.0f} listed")
    return [Figure("errors", count, "", place, needs_whole_output=True)]


def _unfinished(tool: str, evidence: str, remedy: str) -> NoReading:
    return NoReading(
        f"{tool} did not check everything, so it has no true count ({evidence[:200]}). {remedy}"
    )


# ---- ESLint: the JSON and stylish formats

# ✖ 3 problems (2 errors, 1 warning)
_ESLINT_SUMMARY = (
    r"\S{1,3} (?P<problems>\d+) problems? \((?P<errors>\d+) errors?, (?P<warnings>\d+) warnings?\)$"
)
#   1 error and 0 warnings potentially fixable with the `--fix` option.
_ESLINT_TRAILER = r" +\d+ errors? and \d+ warnings? potentially |ESLint found too many warn"
#   2:1  error  Parsing error: Unexpected token
_ESLINT_PARSING_ERROR = r" +\d+:\d+ +error +Parsing error\b"
# The `ESLint: 9.39.5` follows on a later line.
_ESLINT_CRASH = r"Oops! Something went wrong! :\($"
_ESLINT_FIX = "Fix that file, or ignore it in the configuration."


def _read_eslint(printed: Printed) -> list[Figure]:
    if crashes := printed.matches(_ESLINT_CRASH):
        after = printed.lines[crashes[0][0].line + 1 :]
        cause = next((line for line in after if line and not line.startswith("ESLint: ")), "")
        raise _unfinished("ESLint", cause, _CHECK_SETUP)
    return _read_eslint_json(printed) or _read_eslint_stylish(printed)


def _read_eslint_json(printed: Printed) -> list[Figure]:
    def count(files: list[Json], key: str) -> tuple[float, Place]:
        return sum(file.at(key).number for file in files), Place(files[0].line, f"*.{key}")

    errors = []
    warnings = []
    for document in printed.documents:
        files = document.objects_with("filePath", "errorCount", "warningCount")
        for file in files:
            for message in file.at("messages").objects_with("message"):
                if message.value.get("fatal"):
                    evidence = f"{file.value['filePath']}: {message.value['message']}"
                    raise _unfinished("ESLint", evidence, _ESLINT_FIX)
        if files:
            errors.append(count(files, "errorCount"))
            warnings.append(count(files, "warningCount"))
    problems = _total("problems", errors + warnings)
    return problems + _total("errors", errors) + _total("warnings", warnings)


def _read_eslint_stylish(printed: Printed) -> list[Figure]:
    if unparsed := printed.matches(_ESLINT_PARSING_ERROR):
        place = unparsed[0][0]
        above = reversed(printed.lines[: place.line])
        file = next((line for line in above if not line.startswith(" ")), "")
        raise _unfinished("ESLint", f"{file} {place.source}", _ESLINT_FIX)
    summaries = printed.matches(_ESLINT_SUMMARY)
    figures = []
    for name in ("problems", "errors", "warnings"):
        figures += _total(name, [(number(summary[name]), place) for place, summary in summaries])
    return figures


# ---- mypy, as text or with `--output json`

# Found 3 errors in 2 files (checked 3 source files)
# Success: no issues found in 1 source file
_MYPY_SUMMARY = (
    r"Found (?P<count>\d+) errors? in \d+ files? \(checked \d+ source files?\)$"
    r"|Success: no issues found in \d+ source files?$"
)
# Found 1 error in 1 file (errors prevented further checking)
_MYPY_STOPPED = r"Found \d+ errors? in \d+ files? \(errors prevented further checking\)"
# shop.py:1: error: Incompatible types in assignment  [assignment]
_MYPY_ERROR = r"\S.*?\.pyi?(?::\d+){0,4}: error: "
_MYPY_CODE = r"  \[(?P<code>[a-z-]+)\]$"
# There are no .py[i] files in directory 'src'
# mypy.ini: File contains no section headers.
_MYPY_BAD_SETUP = (
    r"There are no \.py\[i\] files in |mypy: (?:error: |can't read file )|.*: error: INTERNAL ERROR"
    r"|\S+: (?:File contains no section headers|Source contains parsing errors|No \[mypy\] section)"
)
_MYPY_FIX = "Fix that error first."
# The codes of the errors after which mypy checks nothing more.
_MYPY_FATAL = (None, "syntax")


def _read_mypy(printed: Printed) -> list[Figure]:
    if bad_setup := printed.first(_MYPY_BAD_SETUP):
        raise _unfinished("mypy", bad_setup, _CHECK_SETUP)
    errors = printed.matches(_MYPY_ERROR)
    if stopped := printed.first(_MYPY_STOPPED):
        raise _unfinished("mypy", errors[-1][1].string if errors else stopped, _MYPY_FIX)
    summaries = printed.matches(_MYPY_SUMMARY)
    counts = [(number(summary["count"] or "0"), place) for place, summary in summaries]
    return _total("errors", counts) or _read_mypy_json(printed) or _count_mypy_errors(errors)


def _read_mypy_json(printed: Printed) -> list[Figure]:
    keys = ("file", "line", "hint", "code", "severity")
    messages = [document for document in printed.documents if document.has(*keys)]
    if not messages:
        return []
    errors = [message.value for message in messages if message.value["severity"] == "error"]
    for error in errors:
        if error["code"] in _MYPY_FATAL:
            raise _unfinished("mypy", f"{error['file']}: {error.get('message')}", _MYPY_FIX)
    return _listed(len(errors), messages[-1].line)


def _count_mypy_errors(errors: list[tuple[Place, re.Match[str]]]) -> list[Figure]:
    """For --no-error-summary."""
    codes = [re.search(_MYPY_CODE, error.string) for _, error in errors]
    # Other checkers write `shop.py:1: error:` too, but not mypy's codes.
    if not any(codes):
        return []
    for (_, error), code in zip(errors, codes):
        if not code or code["code"] in _MYPY_FATAL:
            remedy = f"{_MYPY_FIX} If mypy did finish, let it print its summary."
            raise _unfinished("mypy", error.string, remedy)
    return _listed(len(errors), errors[-1][0].line)


# ---- `ruff check`: the JSON, full, concise and grouped formats, and --statistics

# F401, or with previews and for syntax errors a name.
_RUFF_RULE = r"(?P<rule>[A-Z]+\d+(?= )|[a-z]+(?:-[a-z0-9]+)+(?=:)|SyntaxError(?=:))"
_RUFF_PLACE = r"\S.*\.(?:pyi?|ipynb|toml|md)(?::cell \d+)?:\d+:\d+"
# shop.py:1:8: F401 [*] `os` imported but unused
_RUFF_CONCISE = rf"{_RUFF_PLACE}: {_RUFF_RULE}"
#   1:8 F401 [*] `os` imported but unused
_RUFF_GROUPED = rf" +(?:cell \d+:)?\d+:\d+ +{_RUFF_RULE}"
# F401 [*] `os` imported but unused
#  --> shop.py:1:8
_RUFF_ARROW = rf" *--> {_RUFF_PLACE}$"
# 2    F401    [*] unused-import
_RUFF_STATISTIC = (
    r" *(?P<count>\d+)\t(?P<code>[A-Z]+\d+)? *\t(?:\[.\] )?(?P<name>[a-z]+(?:-[a-z0-9]+)*)$"
)
# Found 3 errors.
# Found 3 errors (2 fixed, 1 remaining).
_RUFF_SUMMARY = r"Found (?P<found>\d+) errors?(?: \(\d+ fixed, (?P<remaining>\d+) remaining\))?\.$"
_RUFF_CLEAN = r"All checks passed!$"
# [*] 2 fixable with the `--fix` option.
_RUFF_FIXABLE = r"\[\*\] \d+ (?:potentially )?fixable with |No fixes available \("
# `score: 3`, `took 3 ms`, or only a number.
_OTHER_FIGURE = r".*(?:[:=] *[-+]?\.?\d|\d ?(?:[num]?s\b|%))| *[-+]?\.?\d\S*(?: \S+)?$"
# ruff failed
_RUFF_CRASH = r"ruff failed$|error: Ruff crashed|warning: Linting panicked"
_RUFF_NO_FILES = r"warning: No Python files found under "
# Each of these stands for all that the file holds. E902 is a file that cannot be read.
_RUFF_UNREADABLE = {"invalid-syntax", "syntax-error", "SyntaxError", "E999", "E902", "io-error"}


def _read_ruff(printed: Printed) -> list[Figure]:
    if crash := printed.first(_RUFF_CRASH):
        raise _unfinished("ruff", crash, "Check its options and configuration.")
    if no_files := printed.first(_RUFF_NO_FILES):
        raise _unfinished("ruff", no_files, "Give it a path that holds the code.")
    return _total("errors", list(_count_ruff_arrays(printed))) or _read_ruff_text(printed)


def _count_ruff_arrays(printed: Printed) -> Iterator[tuple[float, Place]]:
    # An empty array is anyone's, so it counts only if there is nothing else.
    alone = len(printed.documents) == 1 and not any(printed.lines)
    for document in printed.documents:
        found = document.objects_with("code", "filename", "location", "message")
        for finding in (each.value for each in found):
            # Some versions give a syntax error no code.
            rule = str(finding["code"] or "SyntaxError")
            _require_readable(rule, f"{finding['filename']}: {finding['message']}")
        if found or (alone and document.value == []):
            yield len(found), Place(document.line, f"an array of {len(found)}")


def _read_ruff_text(printed: Printed) -> list[Figure]:
    listed = _ruff_findings(printed)
    summaries = printed.matches(_RUFF_SUMMARY)
    # tsc prints the same summary, so something else must show that this is ruff's.
    if summaries and (listed or any(summary["remaining"] for _, summary in summaries)):
        counts = [(number(each["remaining"] or each["found"]), place) for place, each in summaries]
        return _total("errors", counts)
    if listed:
        return _listed(sum(listed.values()), max(listed))
    # Many scripts end with these words, after printing a figure of their own.
    passed = printed.matches(_RUFF_CLEAN)
    if passed and not printed.documents and not printed.first(_OTHER_FIGURE):
        return [Figure("errors", 0, "", passed[-1][0])]
    return []


def _ruff_findings(printed: Printed) -> dict[int, float]:
    """How many findings each line stands for, by its index."""
    listed = {}
    for place, finding in printed.matches(_RUFF_CONCISE) + printed.matches(_RUFF_GROUPED):
        _require_readable(finding["rule"], place.source)
        listed[place.line] = 1.0
    for place, _ in printed.matches(_RUFF_ARROW):
        if place.line and (above := re.match(_RUFF_RULE, printed.lines[place.line - 1])):
            _require_readable(above["rule"], f"{above.string} {place.source}")
            listed[place.line] = 1.0
    for place, statistic in printed.matches(_RUFF_STATISTIC):
        _require_readable(statistic["code"] or statistic["name"], place.source)
        listed[place.line] = number(statistic["count"])
    return listed


def _require_readable(rule: str, evidence: str) -> None:
    if rule in _RUFF_UNREADABLE:
        raise _unfinished("ruff", evidence, "Fix that file, or exclude it.")


# ---- The TypeScript compiler, plain or with --pretty

# shop.ts(1,14): error TS2322: Type 'string' is not assignable to type 'number'.
# shop.ts:1:14 - error TS2322: Type 'string' is not assignable to type 'number'.
# error TS18003: No inputs were found in config file
_TSC_ERROR = r"(?:(?P<file>\S.*?)(?:\(\d+,\d+\):|:\d+:\d+ -) )?error TS(?P<code>\d{4,6}): "
# Found 3 errors in 2 files.
# Found 2 errors in the same file, starting at: shop.ts:1
# Found 1 error in shop.ts:1
_TSC_SUMMARY = r"Found (?P<count>\d+) errors?(?:\.| in \d+ files\.| in .*:\d+)$"
#      2  shop.ts:1
_TSC_FILE_COUNT = r" +\d+  \S.*:\d+$"

# The errors of the scanner and the parser. While there is one, tsc checks no types at all.
# Not every code from 1000 to 1999 is such an error: the type checker has many of them.
# fmt: off
_TSC_SYNTAX_ERRORS = {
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


def _read_tsc(printed: Printed) -> list[Figure]:
    errors = printed.matches(_TSC_ERROR)
    if not errors:
        return []
    for _, error in errors:
        # An error in no file, or in a tsconfig.json, is one of the set-up.
        if not error["file"] or error["file"].endswith(".json"):
            raise _unfinished("tsc", error.string, _CHECK_SETUP)
        if int(error["code"]) in _TSC_SYNTAX_ERRORS:
            raise _unfinished("tsc", error.string, "Fix that syntax error first.")
    last_line = errors[-1][0].line
    summaries = [each for place, each in printed.matches(_TSC_SUMMARY) if place.line > last_line]
    # The summary is of the last run only, and a bare `Found 3 errors.` may be ruff's.
    if summaries and number(summaries[0]["count"]) == len(errors):
        return _listed(len(errors), last_line, summaries[0].string)
    return _listed(len(errors), last_line)


def _linter(name: str, read: Callable[[Printed], list[Figure]], main: str, *trailer: str) -> Tool:
    return Tool(
        name,
        read,
        trailer=trailer,
        explains_failure=lambda _, findings: findings.value > 0,
        zero_when_silent=main,
    )


TOOLS = [
    _linter("eslint", _read_eslint, "problems", _ESLINT_TRAILER),
    _linter("mypy", _read_mypy, "errors"),
    _linter("ruff", _read_ruff, "errors", _RUFF_FIXABLE),
    _linter("tsc", _read_tsc, "errors", _TSC_SUMMARY, _TSC_FILE_COUNT),
]
