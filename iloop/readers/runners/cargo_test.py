"""`cargo test`, and any program built on Rust's test harness."""

from __future__ import annotations

import re

from iloop.readers.runners import common
from iloop.readers.runners.common import Found
from iloop.readers.runners.counts import TestCounts

_START = re.compile(r"running \d+ tests?")
# test result: FAILED. 1 passed; 2 failed; 0 ignored; 0 measured; 0 filtered out; finished in 0.01s
_SUMMARY = re.compile(r"test result: (?:ok|FAILED)\. (\d+ passed; \d+ failed; .*)")
_TITLE = re.compile(r"---- (.+) stdout ----")
_KEPT_GOING = re.compile(r"error: \d+ targets? failed:")


def read(lines: list[str]) -> Found:
    found = Found()
    is_running = False
    depth = 0  # Of the runs that a failed test printed.
    titles: list[int] = []
    name_list = 0
    for index, line in enumerate(lines):
        summary = _SUMMARY.fullmatch(line)
        if _START.fullmatch(line):
            if titles:
                depth += 1
            else:
                found.is_complete &= not is_running
                is_running = True
        elif depth:
            depth -= bool(summary)
        elif _TITLE.fullmatch(line):
            titles.append(index)
        elif line == "failures:":
            name_list = index
        elif summary:
            amounts = common.amounts(summary[1])
            if amounts["failed"]:
                _add_failures(found, lines, titles, range(name_list, index))
            counts = TestCounts(
                "cargo test",
                amounts["passed"],
                amounts["failed"],
                amounts["ignored"],
                only_tests_fail=True,
            )
            found.add_run(counts, index)
            is_running = False
            titles = []
            name_list = index
    found.is_complete &= not (is_running or _has_stopped(lines))
    return found


def _add_failures(found: Found, lines: list[str], titles: list[int], name_list: range) -> None:
    found.failures += [lines[index][4:] for index in name_list if lines[index].startswith("    ")]
    for start, stop in zip(titles, [*titles[1:], name_list.start]):
        found.add_detail(lines, start, stop)


def _has_stopped(lines: list[str]) -> bool:
    """Without --no-fail-fast, cargo runs no more test programs after one that failed."""
    if any(line.startswith("error: could not compile ") for line in lines):
        return True
    has_failed = any(line.startswith("error: test failed") for line in lines)
    return has_failed and not any(map(_KEPT_GOING.fullmatch, lines))
