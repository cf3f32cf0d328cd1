"""Mocha's spec, dot and other reporters that end in `3 passing (21ms)`."""

from __future__ import annotations

import re

from iloop.readers.runners import common
from iloop.readers.runners.common import Found
from iloop.readers.runners.counts import TestCounts

_PASSING = re.compile(r"  (\d{1,12}) passing \(\d+\w+\)")
_OTHERS = re.compile(r"  \d+ (?:pending|failing)")
_TITLE = re.compile(r"  (\d{1,12})\) (.*)")
_FRAME = re.compile(r" +at ")
# Such a failure keeps the tests after it from running.
_NOT_A_TEST = re.compile(r'"(?:before|after) (?:all|each)" hook|Uncaught error outside test suite')
_DEEPEST_TITLE = 20


def read(lines: list[str]) -> Found:
    found = Found()
    for index, line in enumerate(lines):
        if line.startswith(" Exception during run: "):
            found.is_complete = False
        passing = _PASSING.fullmatch(line)
        if not passing:
            continue
        others = [later for later in lines[index + 1 : index + 3] if _OTHERS.fullmatch(later)]
        amounts = common.amounts(",".join(others))
        stop = common.next_match(_PASSING, lines, index + 1)
        starts = _failure_starts(lines, range(index, stop), amounts["failing"])
        names = []
        for start, limit in zip(starts, [*starts[1:], stop]):
            names.append(_name(lines[start : min(start + _DEEPEST_TITLE, limit)]))
            found.add_detail(lines, start, _end_of_stack(lines, start, limit))
        counts = TestCounts(
            "mocha",
            passed=int(passing[1]),
            failed=amounts["failing"],
            skipped=amounts["pending"],
            failures=tuple(names),
            is_complete=not any(_NOT_A_TEST.search(name) for name in names),
        )
        found.add_run(counts, index + len(others))
    return found


def _failure_starts(lines: list[str], span: range, failing: int) -> list[int]:
    starts: list[int] = []
    for index in span:
        title = _TITLE.fullmatch(lines[index])
        if title and len(starts) < failing and int(title[1]) == len(starts) + 1:
            starts.append(index)
    return starts


def _name(lines: list[str]) -> str:
    """A title has a line for each group around the test, and ends in a colon."""
    parts = []
    for line in [lines[0].partition(") ")[2], *lines[1:]]:
        parts.append(line.strip())
        if line.endswith(":") or not line:
            break
    return " ".join(parts).strip().removesuffix(":")


def _end_of_stack(lines: list[str], start: int, limit: int) -> int:
    """Mocha leaves an empty line after each stack, and three after the last failure."""
    for index in range(start + 1, limit):
        is_after_stack = not lines[index] and _FRAME.match(lines[index - 1])
        if is_after_stack or not any(lines[index : index + 3]):
            return index
    return limit
