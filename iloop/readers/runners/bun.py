"""`bun test`."""

from __future__ import annotations

import re

from iloop.readers.runners import common
from iloop.readers.runners.common import Found
from iloop.readers.runners.counts import TestCounts

_RESULT = re.compile(r"(\((?:pass|fail|skip|todo)\)|[✓✗»✎]) (.*?)(?: \[[\d.]+m?s\])?")
_REPEATED = re.compile(r"\d+ tests? (?:failed|skipped|todo):")
_SUMMARY = re.compile(r"Ran (\d{1,12}) tests? across \d+ files?\.")
_AMOUNT = re.compile(r" +\d+ (?:pass|fail|skip|todo)")
_ERROR = "# Unhandled error between tests"
_RULE = re.compile(rf"-{{31}}$|{_ERROR}")


def read(lines: list[str]) -> Found:
    found = Found()
    file = ""
    names: list[str] = []
    amounts: list[str] = []
    skipped = 0
    start = 0  # Of what a test printed, which comes before its result.
    for index, line in enumerate(lines):
        if line.endswith(":") and common.is_script(line[:-1]):
            file, start = line[:-1].removeprefix("::group::"), index + 1
        elif _REPEATED.fullmatch(line):
            file = ""
        elif file and (result := _RESULT.fullmatch(line)):
            if result[1] in ("(fail)", "✗"):
                names.append(f"{file} > {result[2]}")
                found.details.append([names[-1], *lines[start:index]])
                found.own_lines.append(range(start, index))
                found.is_complete &= not result[2].endswith("(unnamed)")  # A hook has failed.
            skipped += result[1] in ("(skip)", "(todo)", "»", "✎")
            start = index + 1
        elif file and line == _ERROR:
            names.append(file)
            found.details.append([file, *lines[index : common.next_match(_RULE, lines, index + 2)]])
            found.is_complete = False
        elif _AMOUNT.fullmatch(line):
            amounts.append(line)
        elif summary := _SUMMARY.match(line):
            said = common.amounts(",".join(amounts))
            if not said:  # With --bail, only the total is printed.
                said.update(fail=len(names), skip=skipped)
                said["pass"] = max(int(summary[1]) - len(names) - skipped, 0)
                found.is_complete = False
            set_aside = said["skip"] + said["todo"]
            found.add_run(TestCounts("bun test", said["pass"], said["fail"], set_aside), index)
            found.failures += names
            file, names, amounts, skipped = "", [], [], 0
        elif line.startswith("The following filters did not match any test files"):
            found.add_run(TestCounts("bun test"), index)
    return found
