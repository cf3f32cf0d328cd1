"""CMake's `ctest`."""

from __future__ import annotations

import re

from iloop.readers.runners.common import Found

# 3/6 Test #3: cart.sum .........................***Failed    0.00 sec
_RESULT = re.compile(r" *(?:\d+/(\d{1,12}) +)?Test +#\d+: ")
_SUMMARY = re.compile(r"\d+% tests passed(?:, (\d{1,12}) tests? failed)? out of (\d{1,12})")
_NEXT_TEST = re.compile(rf" +Start +\d+: |{_RESULT.pattern}|{_SUMMARY.pattern}")
_LISTED = re.compile(r"\t *\d+ - (.+) \(([^()]+)\)(?: .*)?")
_NO_TESTS = "No tests were found!!!"


def read(lines: list[str]) -> Found:
    found = Found("ctest", lines)
    start = None
    planned = 0
    has_failed = False
    depth = 0  # Of the runs that a failed test printed.
    for index, line in enumerate(lines):
        summary = _SUMMARY.fullmatch(line)
        if line.startswith("Test project "):
            if has_failed:
                depth += 1
            else:
                start = index
        elif depth:
            depth -= bool(summary) or line == _NO_TESTS
        elif result := _RESULT.match(line):
            if "(Disabled)" not in line:  # No summary follows if all the tests are disabled.
                planned = int(result[1] or planned)
            has_failed = "***" in line and not re.search(r"\*(Skipped|Not Run \(Disabled)", line)
            if has_failed:
                found.add_detail(index, found.next_match(_NEXT_TEST, index))
        elif summary:
            found.own_lines.append(range(index if start is None else start, index))
            _add_run(found, index, summary, planned)
            start, planned, has_failed = None, 0, False
        elif line == _NO_TESTS:
            found.add_run(index)
    found.is_complete &= not planned
    return found


def _add_run(found: Found, index: int, summary: re.Match[str], planned: int) -> None:
    """The summary counts skipped tests as passed, and leaves out the disabled ones."""
    failed, total = int(summary[1] or 0), int(summary[2])
    reasons = []
    last_line = index
    for later in range(index + 1, found.next_match(_NEXT_TEST, index)):
        if listed := _LISTED.fullmatch(found.lines[later]):
            last_line = later
            reasons.append(listed[2])
            if listed[2] not in ("Skipped", "Disabled"):
                found.failures.append(listed[1])
    skipped, disabled = reasons.count("Skipped"), reasons.count("Disabled")
    found.is_complete &= total + disabled >= planned and "Not Run" not in reasons
    found.add_run(last_line, max(total - failed - skipped, 0), failed, skipped + disabled)
