"""`cargo test`, `cargo nextest`, and any program built on Rust's test harness."""

from __future__ import annotations

import re

from iloop.readers.runners import common
from iloop.readers.runners.common import Found

_START = re.compile(r"running \d+ tests?")
# test result: FAILED. 1 passed; 2 failed; 0 ignored; 0 measured; 0 filtered out; finished in 0.01s
_SUMMARY = re.compile(r"test result: (?:ok|FAILED)\. (\d+ passed; \d+ failed; .*)")
_TITLE = re.compile(r"---- (.+) stdout ----")
_KEPT_GOING = re.compile(r"error: \d+ targets? failed:")

# Nextest sets a status flush right in 12 columns, and indents what a test printed.
_STATUS = re.compile(r"(.{12}) \[ *[\d.]+s\] (?:\([^)]*\) )?(.+)")
_NOT_FAILED = re.compile(r"(?!.*FAIL).*(?:PASS|LEAK|SLOW|FLAKY|SKIP)")
_AFTER_OUTPUT = re.compile(rf"{_STATUS.pattern}|[─-]{{12}}$|error: test run failed")
# 3/4 tests run: 2 passed, 1 failed, 1 skipped
_TOTAL = re.compile(r"(\d{1,12})(/\d+)? tests? run: (.*)")
_ONE_TEST = re.compile(r"running 1 test$|test result: \w+\. (?:1 passed; 0|0 passed; 1) failed")


def read(lines: list[str]) -> Found:
    found = Found("cargo test", lines, only_tests_fail=True)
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
                listed = lines[name_list:index]
                found.failures += [each[4:] for each in listed if each.startswith("    ")]
                for start, stop in zip(titles, [*titles[1:], name_list]):
                    found.add_detail(start, stop)
            found.add_run(index, amounts["passed"], amounts["failed"], amounts["ignored"])
            is_running = False
            titles = []
            name_list = index
    found.is_complete &= not (is_running or _has_stopped(lines))
    return found


def _has_stopped(lines: list[str]) -> bool:
    """Without --no-fail-fast, cargo runs no more test programs after one that failed."""
    if any(line.startswith("error: could not compile ") for line in lines):
        return True
    has_failed = any(line.startswith("error: test failed") for line in lines)
    return has_failed and not any(map(_KEPT_GOING.fullmatch, lines))


def read_nextest(lines: list[str]) -> Found:
    found = Found("cargo nextest", lines, only_tests_fail=True)
    outputs: dict[str, range] = {}  # Of the tests whose latest status is a failure.
    for index, line in enumerate(lines):
        if line.startswith("    Starting "):
            _add_nextest_failures(found, outputs)
            outputs = {}
        status = _STATUS.fullmatch(line)
        if not status:
            continue
        if total := _TOTAL.fullmatch(status[2]):
            amounts = common.amounts(total[3])
            failed = max(int(total[1]) - amounts["passed"], 0)
            found.add_run(index, amounts["passed"], failed, amounts["skipped"])
            found.is_complete &= not total[2]
        elif _NOT_FAILED.match(status[1]):
            outputs.pop(status[2], None)
        else:
            output = range(index, found.next_match(_AFTER_OUTPUT, index))
            found.own_lines.append(output)
            outputs[status[2]] = max(outputs.get(status[2], output), output, key=len)
    _add_nextest_failures(found, outputs)
    if any(line.startswith("       START ") for line in lines):
        # With --no-capture, each test's process prints a run of its own.
        found.own_lines += [
            range(i, i + 1) for i, line in enumerate(lines) if _ONE_TEST.match(line)
        ]
    return found


def _add_nextest_failures(found: Found, outputs: dict[str, range]) -> None:
    found.failures += outputs
    found.details += [found.lines[output.start : output.stop] for output in outputs.values()]
