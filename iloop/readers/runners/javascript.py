"""Jest, Vitest, Mocha and Bun. node:test can print TAP, so it is read in that module."""

from __future__ import annotations

import re

from iloop.readers.runners import common
from iloop.readers.runners.common import Found

# ---- Jest's default reporter

# Tests:       2 failed, 1 skipped, 1 todo, 3 passed, 7 total
_JEST_TESTS = re.compile(r"Tests: +((?:\d+ [a-z]+, )*\d+ total)")
# Test Suites: 1 failed, 1 skipped, 1 of 3 total
_JEST_FILES = re.compile(r"Test Suites: (?:\d+ [a-z]+, )*(?:\d+ of )?(\d{1,12}) total")
_JEST_TRAILER = ("Snapshots: ", "Time: ", "Ran all test suites")
_JEST_FAILED_FILE = re.compile(r" ?FAIL +(.+?)(?: \(\d[^()]*\))?")
_JEST_TITLE = re.compile(r"  ● (?!Console$)(.+)")
_JEST_END_OF_DETAIL = re.compile(r"  ● |\S| (?:FAIL|PASS) ")
_JEST_UNLOADED = "Test suite failed to run"


def read_jest(lines: list[str]) -> Found:
    found = Found("jest", lines)
    file = ""
    # With many files, Jest repeats the failures at the end.
    seen: set[tuple[str, str]] = set()
    for index, line in enumerate(lines):
        if failed_file := _JEST_FAILED_FILE.fullmatch(line):
            file = failed_file[1].removeprefix("./")
        elif file and (title := _JEST_TITLE.fullmatch(line)) and (file, title[1]) not in seen:
            seen.add((file, title[1]))
            found.add_detail(index, found.next_match(_JEST_END_OF_DETAIL, index))
            if title[1] == _JEST_UNLOADED:
                found.failures.append(file)
            else:
                found.failures.append(f"{file} › {title[1]}")
        elif _JEST_TESTS.fullmatch(line):
            _add_jest_run(found, index, unloaded=sum(name == _JEST_UNLOADED for _, name in seen))
            file = ""
            seen = set()
        elif line.startswith("No tests found, exiting with code "):
            found.add_run(index)
    return found


def _add_jest_run(found: Found, index: int, unloaded: int) -> None:
    tests = common.amounts(found.lines[index])
    if ran := _JEST_FILES.fullmatch(found.lines[index - 1]):
        files = common.amounts(ran[0])
        # Output that was cut short still shows that more files failed than tests did.
        unloaded = max(unloaded, files["failed"] - tests["failed"])
        found.is_complete &= files["failed"] + files["passed"] + files["skipped"] >= int(ran[1])
    found.is_complete &= not unloaded
    trailer = sum(line.startswith(_JEST_TRAILER) for line in found.lines[index + 1 : index + 4])
    skipped = tests["skipped"] + tests["todo"]
    found.add_run(index + trailer, tests["passed"], tests["failed"] + unloaded, skipped)


# ---- Vitest's default, verbose and dot reporters

#       Tests  2 failed | 3 passed | 1 expected fail | 1 skipped | 1 todo (8)
_VITEST_TESTS = re.compile(r" {6}Tests  (?:no tests|(\d[\w |]*) \((\d{1,12})\))")
_VITEST_FILES = re.compile(r" Test Files  (\d[\w |]*) \((\d{1,12})\)")
_VITEST_TRAILER = ("Type Errors  ", "     Errors  ", "   Start at  ", "   Duration  ")
#  FAIL  cart.test.js > cart > sum, or for a whole file: FAIL  cart.test.js [ cart.test.js ]
_VITEST_TITLE = re.compile(r" FAIL  +(.+?)(?: \[ .+ \])?")
_VITEST_FAILED_SUITES = re.compile(r"⎯+ Failed Suites (\d{1,12}) ⎯+")
_VITEST_UNHANDLED = re.compile(r"⎯+ (Unhandled Rejection|Unhandled Error|Uncaught Exception) ⎯+")
_VITEST_SEPARATOR = re.compile(r"⎯+(?:\[\d+/\d+\]⎯)?")
_VITEST_END_OF_DETAIL = re.compile(r"⎯| FAIL  | Test Files  ")


def read_vitest(lines: list[str]) -> Found:
    found = Found("vitest", lines)
    failed_suites = 0
    suites_in_summaries = 0
    for index, line in enumerate(lines):
        if title := _VITEST_TITLE.fullmatch(line) or _VITEST_UNHANDLED.fullmatch(line):
            found.failures.append(title[1])
            found.add_detail(index, found.next_match(_VITEST_END_OF_DETAIL, index))
        elif _VITEST_SEPARATOR.fullmatch(line):
            found.own_lines.append(range(index, index + 1))
        elif suites := _VITEST_FAILED_SUITES.fullmatch(line):
            failed_suites += int(suites[1])
        elif summary := _VITEST_TESTS.fullmatch(line):
            _add_vitest_run(found, index, summary)
            if files := _VITEST_FILES.fullmatch(lines[index - 1]):
                amounts = common.amounts(files[1])
                failed_tests = common.amounts(line)["failed"]
                suites_in_summaries += max(amounts["failed"] - failed_tests, 0)
                found.is_complete &= sum(amounts.values()) >= int(files[2])
        elif line.startswith("No test files found, exiting with code "):
            found.add_run(index)
    # Files that did not load, and groups whose hooks failed, are listed on the other stream.
    failed_suites = max(failed_suites, suites_in_summaries)
    if found.runs and failed_suites:
        found.add_run(found.summary_lines[-1], failed=failed_suites)
        found.is_complete = False
    return found


def _add_vitest_run(found: Found, index: int, summary: re.Match[str]) -> None:
    tests = common.amounts(summary[1] or "")
    after = found.lines[index + 1 : index + 5]
    unhandled = common.amounts(" ".join(line for line in after if line.startswith("     Errors  ")))
    errors = sum(unhandled.values())
    found.is_complete &= not errors and sum(tests.values()) >= int(summary[2] or 0)
    last_line = index + sum(line.startswith(_VITEST_TRAILER) for line in after)
    failed, skipped = tests["failed"] + errors, tests["skipped"] + tests["todo"]
    found.add_run(last_line, tests["passed"], failed, skipped, tests["expected fail"])


# ---- Mocha's spec, dot and other reporters that end in `3 passing (21ms)`

_MOCHA_PASSING = re.compile(r"  (\d{1,12}) passing \(\d+\w+\)")
_MOCHA_OTHERS = re.compile(r"  \d+ (?:pending|failing)")
_MOCHA_TITLE = re.compile(r"  (\d{1,12})\) (.*)")
_MOCHA_FRAME = re.compile(r" +at ")
# Such a failure keeps the tests after it from running.
_MOCHA_NOT_A_TEST = re.compile(
    r'"(?:before|after) (?:all|each)" hook|Uncaught error outside test suite'
)
_MOCHA_DEEPEST_TITLE = 20


def read_mocha(lines: list[str]) -> Found:
    found = Found("mocha", lines)
    for index, line in enumerate(lines):
        if line.startswith(" Exception during run: "):
            found.is_complete = False
        passing = _MOCHA_PASSING.fullmatch(line)
        if not passing:
            continue
        others = [later for later in lines[index + 1 : index + 3] if _MOCHA_OTHERS.fullmatch(later)]
        amounts = common.amounts(",".join(others))
        stop = found.next_match(_MOCHA_PASSING, index)
        starts = _failure_starts(lines, range(index, stop), amounts["failing"])
        for start, limit in zip(starts, [*starts[1:], stop]):
            name = _mocha_name(lines[start : min(start + _MOCHA_DEEPEST_TITLE, limit)])
            found.failures.append(name)
            found.is_complete &= not _MOCHA_NOT_A_TEST.search(name)
            found.add_detail(start, _end_of_stack(lines, start, limit))
        found.add_run(index + len(others), int(passing[1]), amounts["failing"], amounts["pending"])
    return found


def _failure_starts(lines: list[str], span: range, failing: int) -> list[int]:
    starts: list[int] = []
    for index in span:
        title = _MOCHA_TITLE.fullmatch(lines[index])
        if title and len(starts) < failing and int(title[1]) == len(starts) + 1:
            starts.append(index)
    return starts


def _mocha_name(lines: list[str]) -> str:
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
        is_after_stack = not lines[index] and _MOCHA_FRAME.match(lines[index - 1])
        if is_after_stack or not any(lines[index : index + 3]):
            return index
    return limit


# ---- `bun test`

_BUN_RESULT = re.compile(r"(\((?:pass|fail|skip|todo)\)|[✓✗»✎]) (.*?)(?: \[[\d.]+m?s\])?")
_BUN_REPEATED = re.compile(r"\d+ tests? (?:failed|skipped|todo):")
_BUN_SUMMARY = re.compile(r"Ran (\d{1,12}) tests? across \d+ files?\.")
_BUN_AMOUNT = re.compile(r" +\d+ (?:pass|fail|skip|todo)")
_BUN_ERROR = "# Unhandled error between tests"
_BUN_RULE = re.compile(rf"-{{31}}$|{_BUN_ERROR}")


def read_bun(lines: list[str]) -> Found:
    found = Found("bun test", lines)
    file = ""
    names: list[str] = []
    amounts: list[str] = []
    skipped = 0
    start = 0  # Of what a test printed, which comes before its result.
    for index, line in enumerate(lines):
        if line.endswith(":") and common.is_script(line[:-1]):
            file, start = line[:-1].removeprefix("::group::"), index + 1
        elif _BUN_REPEATED.fullmatch(line):
            file = ""
        elif file and (result := _BUN_RESULT.fullmatch(line)):
            if result[1] in ("(fail)", "✗"):
                names.append(f"{file} > {result[2]}")
                found.details.append([names[-1], *lines[start:index]])
                found.own_lines.append(range(start, index))
                found.is_complete &= not result[2].endswith("(unnamed)")  # A hook has failed.
            skipped += result[1] in ("(skip)", "(todo)", "»", "✎")
            start = index + 1
        elif file and line == _BUN_ERROR:
            names.append(file)
            found.details.append([file, *lines[index : found.next_match(_BUN_RULE, index + 1)]])
            found.is_complete = False
        elif _BUN_AMOUNT.fullmatch(line):
            amounts.append(line)
        elif summary := _BUN_SUMMARY.match(line):
            said = common.amounts(",".join(amounts))
            if not said:  # With --bail, only the total is printed.
                said.update(fail=len(names), skip=skipped)
                said["pass"] = max(int(summary[1]) - len(names) - skipped, 0)
                found.is_complete = False
            found.add_run(index, said["pass"], said["fail"], said["skip"] + said["todo"])
            found.failures += names
            file, names, amounts, skipped = "", [], [], 0
        elif line.startswith("The following filters did not match any test files"):
            found.add_run(index)
    return found
