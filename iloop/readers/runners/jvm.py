"""Maven's Surefire and Failsafe, and Gradle."""

from __future__ import annotations

import re
from collections import Counter

from iloop.readers.runners import common
from iloop.readers.runners.common import Found

# The line for one class is the same, but goes on with the time and the class's name.
_MODULE = re.compile(
    r"(?:\[[A-Z]+\] )?Tests run: (\d{1,12}), Failures: (\d{1,12}), Errors: (\d{1,12}),"
    r" Skipped: (\d{1,12})(?:, Flakes: \d+)?"
)
_TITLE = re.compile(r"(?:\[ERROR\] )?(.+?)(?: --| ) Time elapsed: [^<]{1,30}<<< (?:FAILURE|ERROR)!")
_LOGGED = re.compile(rf"\[(?:INFO|WARNING|ERROR)\]|Tests run: |{_TITLE.pattern}")
_LOST_TESTS = re.compile(
    r"\[INFO\] .* SKIPPED$"
    r"|\[ERROR\] (?:COMPILATION ERROR|.*The forked VM terminated|.*There was a timeout"
    r"|Failed to execute goal (?!\S*(?:surefire|failsafe)))"
)

_TASK = re.compile(r"> Task (:\S+)(?: ([A-Z-]+))?")
_TEST_TASK = re.compile(r":(?:test|(?!clean|compile)\w+Test)$")
_COMPLETED = re.compile(r"\d+ tests? completed, \d+ failed(?:, \d+ skipped)?")
_EVENT = re.compile(r"\S.* > ")


def read_maven(lines: list[str]) -> Found:
    titles: dict[str, int] = {}
    failed_class = ""
    # With -q, a module whose tests all pass prints nothing.
    is_quiet = not any(line.startswith(("[INFO] BUILD ", "[INFO] Results:")) for line in lines)
    found = Found("Maven", lines, is_complete=not is_quiet, only_when_failing=is_quiet)
    for index, line in enumerate(lines):
        if module := _MODULE.fullmatch(line):
            total, failures, errors, skipped = map(int, module.groups())
            failed = failures + errors
            found.add_run(index, max(total - failed - skipped, 0), failed, skipped)
            found.failures += titles
            for start in titles.values():
                found.add_detail(start, found.next_match(_LOGGED, start))
            titles = {}
        elif "Tests run: " in line:
            failed_class = line.rpartition(" in ")[2]
        elif title := _TITLE.fullmatch(line):
            titles[title[1]] = index
            found.is_complete &= title[1] != failed_class  # A hook of the class has failed.
        elif line.startswith("[WARNING] "):
            titles.pop(line.partition(" ")[2], None)  # The test passed when it was run again.
        elif _LOST_TESTS.match(line):
            found.is_complete = False
    return found


def read_gradle(lines: list[str]) -> Found:
    """Events and totals are in different streams, so the whole output is taken for one run."""
    found = Found("Gradle", lines)
    events: Counter[str] = Counter()
    totals: Counter[str] = Counter()
    task = first_failed_task = ""
    last = 0
    for index, line in enumerate(lines):
        name, _, outcome = line.rpartition(" ")
        if header := _TASK.fullmatch(line):
            task = header[1]
            if header[2] == "FAILED":
                first_failed_task = first_failed_task or task
            # A test task that was not run prints nothing, and another that fails may prevent one.
            lost = ("UP-TO-DATE", "FROM-CACHE") if _TEST_TASK.search(task) else ("FAILED",)
            found.is_complete &= header[2] not in lost
        elif _COMPLETED.fullmatch(line):
            total, said = int(line.partition(" ")[0]), common.amounts(line)
            passed = total - said["failed"] - said["skipped"]
            totals.update(PASSED=passed, FAILED=said["failed"], SKIPPED=said["skipped"])
            last = index
            found.summary_lines.append(index)
        elif task and outcome in ("PASSED", "FAILED", "SKIPPED") and _EVENT.match(name):
            events[outcome] += 1
            last = index
            if outcome == "FAILED":
                found.failures.append(f"{task} > {name}")
                found.add_detail(index, found.next_match(common.UNINDENTED, index))
                found.is_complete &= not name.endswith(("initializationError", "classMethod"))
    if totals or events["PASSED"]:
        most = events | totals
        found.add_run(last, most["PASSED"], most["FAILED"], most["SKIPPED"])
        found.only_when_failing = not events["PASSED"]
        # Only a task after the one that failed shows that the build kept going.
        found.is_complete &= events["PASSED"] > 0 and task != first_failed_task
    return found
