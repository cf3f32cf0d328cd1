"""`ruff check`: the full, concise, grouped and JSON formats, and --statistics."""

from __future__ import annotations

import re

from iloop.readers.tools import common
from iloop.readers.tools.common import Figure, Printed, Report, Tool

# F401, or with previews and for syntax errors a name.
_RULE = r"(?P<rule>[A-Z]+\d+(?= )|[a-z]+(?:-[a-z0-9]+)+(?=:)|SyntaxError(?=:))"
_PLACE = r"\S.*\.(?:pyi?|ipynb|toml|md)(?::cell \d+)?:\d+:\d+"
# shop.py:1:8: F401 [*] `os` imported but unused
_CONCISE = re.compile(rf"{_PLACE}: {_RULE}")
#   1:8 F401 [*] `os` imported but unused
_GROUPED = re.compile(rf" +(?:cell \d+:)?\d+:\d+ +{_RULE}")
# F401 [*] `os` imported but unused
#  --> shop.py:1:8
_FULL = re.compile(_RULE)
_ARROW = re.compile(rf" *--> {_PLACE}$")
# 2    F401    [*] unused-import
_STATISTIC = re.compile(
    r" *(?P<count>\d+)\t(?P<code>[A-Z]+\d+)? *\t(?:\[.\] )?(?P<name>[a-z]+(?:-[a-z0-9]+)*)$"
)
# Found 3 errors.
# Found 3 errors (2 fixed, 1 remaining).
_SUMMARY = re.compile(
    r"Found (?P<found>\d+) errors?(?: \(\d+ fixed, (?P<remaining>\d+) remaining\))?\.$"
)
_CLEAN = re.compile(r"All checks passed!$")
# [*] 2 fixable with the `--fix` option.
_FIXABLE = re.compile(r"\[\*\] \d+ (?:potentially )?fixable with |No fixes available \(")
# `score: 3`, `took 3 ms`, or only a number.
_OTHER_FIGURE = re.compile(r".*(?:[:=] *[-+]?\.?\d|\d ?(?:[num]?s\b|%))| *[-+]?\.?\d\S*(?: \S+)?$")
# ruff failed
_CRASH = re.compile(r"ruff failed$|error: Ruff crashed|warning: Linting panicked")
_NO_FILES = re.compile(r"warning: No Python files found under ")

# Each of these stands for all that the file holds. E902 is a file that cannot be read.
_UNREADABLE = {"invalid-syntax", "syntax-error", "SyntaxError", "E999", "E902", "io-error"}


def read(printed: Printed) -> Report | None:
    if crash := common.first_line(_CRASH, printed.lines):
        raise common.unfinished_check("ruff", crash, "Check its options and configuration.")
    if no_files := common.first_line(_NO_FILES, printed.lines):
        raise common.unfinished_check("ruff", no_files, "Give it a path that holds the code.")
    return _read_json(printed) or _read_text(printed)


def _read_json(printed: Printed) -> Report | None:
    counts: list[tuple[float, str]] = []
    last_line = 0
    # An empty array is anyone's, so it counts only if there is nothing else.
    alone = len(printed.documents) == 1 and not any(printed.lines)
    for document in printed.documents:
        found = common.objects_with(document.value, "code", "filename", "location", "message")
        for finding in found:
            # Some versions give a syntax error no code.
            rule = str(finding["code"] or "SyntaxError")
            _require_readable(rule, f"{finding['filename']}: {finding['message']}")
        if found or (alone and document.value == []):
            counts.append((len(found), f"an array of {len(found)}"))
            last_line = document.line
    if not counts:
        return None
    return common.findings([common.total("errors", counts)], last_line)


def _read_text(printed: Printed) -> Report | None:
    lines = printed.lines
    listed = _listed(lines)
    summaries = common.matches(_SUMMARY, lines)
    # tsc prints the same summary, so something else must show that this is ruff's.
    if summaries and (listed or any(summary["remaining"] for _, summary in summaries)):
        counts = [
            (common.number(summary["remaining"] or summary["found"]), summary.string)
            for _, summary in summaries
        ]
        last_line = common.end_of_trailer(lines, summaries[-1][0], _FIXABLE, _CLEAN)
        return common.findings([common.total("errors", counts)], last_line)
    if listed:
        count = sum(listed.values())
        figure = common.total("errors", [(count, f"{count:.0f} listed")])
        last_line = common.end_of_trailer(lines, max(listed), _FIXABLE)
        return common.findings([figure], last_line, line_by_line=True)
    # Many scripts end with these words, after printing a figure of their own.
    clean = common.matches(_CLEAN, lines)
    if clean and not printed.documents and not common.first_line(_OTHER_FIGURE, lines):
        index, match = clean[-1]
        return common.findings([Figure("errors", 0, "", match.string)], index)
    return None


def _listed(lines: list[str]) -> dict[int, float]:
    """How many findings each line stands for, by its index."""
    listed: dict[int, float] = {}
    above = ""
    for index, line in enumerate(lines):
        if finding := _CONCISE.match(line) or _GROUPED.match(line):
            _require_readable(finding["rule"], line.strip())
            listed[index] = 1
        elif _ARROW.match(line) and (finding := _FULL.match(above)):
            _require_readable(finding["rule"], f"{above} {line.strip()}")
            listed[index] = 1
        elif statistic := _STATISTIC.match(line):
            _require_readable(statistic["code"] or statistic["name"], " ".join(line.split()))
            listed[index] = common.number(statistic["count"])
        above = line
    return listed


def _require_readable(rule: str, evidence: str) -> None:
    if rule in _UNREADABLE:
        raise common.unfinished_check("ruff", evidence, "Fix that file, or exclude it.")


TOOL = Tool("ruff", read, when_silent=Figure("errors", 0, "", "no output"))
