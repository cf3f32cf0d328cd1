"""Vitest's default, verbose and dot reporters."""

from __future__ import annotations

import re

from iloop.readers.runners import common
from iloop.readers.runners.common import Found
from iloop.readers.runners.counts import TestCounts

#       Tests  2 failed | 3 passed | 1 expected fail | 1 skipped | 1 todo (8)
_TESTS = re.compile(r" {6}Tests  (?:no tests|(\d[\w |]*) \((\d{1,12})\))")
_FILES = re.compile(r" Test Files  (\d[\w |]*) \((\d{1,12})\)")
_TRAILER = ("Type Errors  ", "     Errors  ", "   Start at  ", "   Duration  ")
#  FAIL  cart.test.js > cart > sum, or for a whole file: FAIL  cart.test.js [ cart.test.js ]
_TITLE = re.compile(r" FAIL  +(.+?)(?: \[ .+ \])?")
_FAILED_SUITES = re.compile(r"⎯+ Failed Suites (\d{1,12}) ⎯+")
_UNHANDLED = re.compile(r"⎯+ (Unhandled Rejection|Unhandled Error|Uncaught Exception) ⎯+")
_SEPARATOR = re.compile(r"⎯+(?:\[\d+/\d+\]⎯)?")
_END_OF_DETAIL = re.compile(r"⎯| FAIL  | Test Files  ")


def read(lines: list[str]) -> Found:
    found = Found()
    failed_suites = 0
    suites_in_summaries = 0
    for index, line in enumerate(lines):
        if title := _TITLE.fullmatch(line) or _UNHANDLED.fullmatch(line):
            found.failures.append(title[1])
            found.add_detail(lines, index, common.next_match(_END_OF_DETAIL, lines, index + 1))
        elif _SEPARATOR.fullmatch(line):
            found.own_lines.append(range(index, index + 1))
        elif suites := _FAILED_SUITES.fullmatch(line):
            failed_suites += int(suites[1])
        elif summary := _TESTS.fullmatch(line):
            trailer = [each for each in lines[index + 1 : index + 5] if each.startswith(_TRAILER)]
            counts = _count(summary, trailer)
            if files := _FILES.fullmatch(lines[index - 1]):
                amounts = common.amounts(files[1])
                failed_tests = common.amounts(line)["failed"]
                suites_in_summaries += max(amounts["failed"] - failed_tests, 0)
                found.is_complete &= sum(amounts.values()) >= int(files[2])
            found.add_run(counts, index + len(trailer))
        elif line.startswith("No test files found, exiting with code "):
            found.add_run(TestCounts("vitest"), index)
    # Files that did not load, and groups whose hooks failed, are listed on the other stream.
    failed_suites = max(failed_suites, suites_in_summaries)
    if found.runs and failed_suites:
        found.runs.append(TestCounts("vitest", failed=failed_suites, is_complete=False))
    return found


def _count(summary: re.Match[str], trailer: list[str]) -> TestCounts:
    tests = common.amounts(summary[1] or "")
    unhandled = common.amounts(" ".join(line for line in trailer if line.startswith("     Err")))
    errors = sum(unhandled.values())
    return TestCounts(
        "vitest",
        passed=tests["passed"],
        failed=tests["failed"] + errors,
        skipped=tests["skipped"] + tests["todo"],
        expected_failures=tests["expected fail"],
        is_complete=not errors and sum(tests.values()) >= int(summary[2] or 0),
    )
