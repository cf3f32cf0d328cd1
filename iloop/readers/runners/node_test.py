"""node:test, with its spec and TAP reporters."""

from __future__ import annotations

import re
from collections import Counter

from iloop.readers.runners import common, tap
from iloop.readers.runners.common import Found
from iloop.readers.runners.counts import TestCounts

_AMOUNT = re.compile(r"[ℹ#] (tests|suites|pass|fail|cancelled|skipped|todo) (\d{1,12})")
_LAST_LINE = re.compile(r"[ℹ#] duration_ms [\d.]+")
_SUMMARY_LENGTH = 7
# ✖ sum (5.654516ms), which may be followed by `# TODO`.
_FAILURE = re.compile(r"✖ (.+) \([\d.]+ms\)")
_RESULT = re.compile(r" *[✔✖▶﹣⚠ℹ] ")
_END_OF_DETAIL = re.compile(r"\S")


def read(lines: list[str]) -> Found:
    found = Found()
    start = 0
    is_in_failures = False
    for index, line in enumerate(lines):
        if line.startswith("TAP version "):
            start = index
        elif line.startswith(("Interrupted while running:", "# Interrupted while running:")):
            found.is_complete = False
        elif _LAST_LINE.fullmatch(line):
            _add_run(found, lines, start, index)
            start = index + 1
        elif line == "✖ failing tests:":
            is_in_failures = True
        elif is_in_failures and (failure := _FAILURE.fullmatch(line)):
            found.failures.append(failure[1])
            found.add_detail(lines, index, common.next_match(_END_OF_DETAIL, lines, index + 1))
        elif is_in_failures and line.startswith(("✖ ", "⚠ ")) and " # " in line:
            stop = common.next_match(_END_OF_DETAIL, lines, index + 1)
            found.own_lines.append(range(index, stop))
        elif line[:1].strip() and not line.startswith("test at "):
            is_in_failures = False
    found.details += _crashes(lines, set(filter(common.is_script, found.failures)))
    # A file that did not load, or that died, is reported as a test under its own name.
    found.is_complete &= not any(map(common.is_script, found.failures))
    return found


def _add_run(found: Found, lines: list[str], start: int, last_line: int) -> None:
    first_line = max(last_line - _SUMMARY_LENGTH, 0)
    matches = filter(None, map(_AMOUNT.fullmatch, lines[first_line:last_line]))
    amounts = Counter({match[1]: int(match[2]) for match in matches})
    if "pass" not in amounts:
        return
    if lines[last_line].startswith("#"):
        points = tap.read(lines[start:last_line])
        found.failures += [name for run in points.runs for name in run.failures]
        found.details += points.details
        found.own_lines.append(range(start, last_line))
    counts = TestCounts(
        "node:test",
        passed=amounts["pass"],
        failed=amounts["fail"] + amounts["cancelled"],
        skipped=amounts["skipped"],
        expected_failures=amounts["todo"],
        is_complete=not amounts["cancelled"],
    )
    found.add_run(counts, last_line)


def _crashes(lines: list[str], files: set[str]) -> list[list[str]]:
    """What each of these files printed before it failed, which is where Node says why."""
    crashes = []
    start = 0
    for index, line in enumerate(lines):
        failure = _FAILURE.fullmatch(line)
        if failure and failure[1] in files:
            files.remove(failure[1])
            crashes.append([line, *lines[start:index]])
        if _RESULT.match(line):
            start = index + 1
    return crashes
