"""Jest's default reporter."""

from __future__ import annotations

import re

from iloop.readers.runners import common
from iloop.readers.runners.common import Found
from iloop.readers.runners.counts import TestCounts

# Tests:       2 failed, 1 skipped, 1 todo, 3 passed, 7 total
_TESTS = re.compile(r"Tests: +((?:\d+ [a-z]+, )*\d+ total)")
# Test Suites: 1 failed, 1 skipped, 1 of 3 total
_FILES = re.compile(r"Test Suites: (?:\d+ [a-z]+, )*(?:\d+ of )?(\d{1,12}) total")
_TRAILER = ("Snapshots: ", "Time: ", "Ran all test suites")
_FAILED_FILE = re.compile(r" ?FAIL +(.+?)(?: \(\d[^()]*\))?")
_TITLE = re.compile(r"  ● (?!Console$)(.+)")
_END_OF_DETAIL = re.compile(r"  ● |\S| (?:FAIL|PASS) ")
_UNLOADED = "Test suite failed to run"


def read(lines: list[str]) -> Found:
    found = Found()
    file = ""
    # With many files, Jest repeats the failures at the end.
    seen: set[tuple[str, str]] = set()
    for index, line in enumerate(lines):
        if failed_file := _FAILED_FILE.fullmatch(line):
            file = failed_file[1].removeprefix("./")
        elif file and (title := _TITLE.fullmatch(line)) and (file, title[1]) not in seen:
            seen.add((file, title[1]))
            found.add_detail(lines, index, common.next_match(_END_OF_DETAIL, lines, index + 1))
            if title[1] == _UNLOADED:
                found.failures.append(file)
            else:
                found.failures.append(f"{file} › {title[1]}")
        elif tests := _TESTS.fullmatch(line):
            unloaded = sum(name == _UNLOADED for _, name in seen)
            trailer = sum(later.startswith(_TRAILER) for later in lines[index + 1 : index + 4])
            found.add_run(_count(tests[1], lines[index - 1], unloaded), index + trailer)
            file = ""
            seen = set()
        elif line.startswith("No tests found, exiting with code "):
            found.add_run(TestCounts("jest"), index)
    return found


def _count(summary: str, line_before: str, unloaded: int) -> TestCounts:
    tests = common.amounts(summary)
    has_stopped = False
    if ran := _FILES.fullmatch(line_before):
        files = common.amounts(line_before)
        # Output that was cut short still shows that more files failed than tests did.
        unloaded = max(unloaded, files["failed"] - tests["failed"])
        has_stopped = files["failed"] + files["passed"] + files["skipped"] < int(ran[1])
    return TestCounts(
        "jest",
        passed=tests["passed"],
        failed=tests["failed"] + unloaded,
        skipped=tests["skipped"] + tests["todo"],
        is_complete=not (unloaded or has_stopped),
    )
