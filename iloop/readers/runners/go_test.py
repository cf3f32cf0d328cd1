"""`go test`: plain, with -v and with -json."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import replace

from iloop.readers.runners import common
from iloop.readers.runners.common import FAILED, PASSED, SKIPPED, Found
from iloop.readers.runners.counts import TestCounts

# ok  <tab>shop/cart<tab>0.013s, or FAIL<tab>shop/cart [build failed]
_PACKAGE = re.compile(r"(ok  |FAIL|\?   )\t(\S+)(?:\t[\d(]| \[|\t\[)")
_RESULT = re.compile(r"( *)--- (PASS|FAIL|SKIP): (\S+) \(-?[\d.]+s\)")
_TURN = re.compile(r"=== (RUN|CONT|NAME|PAUSE) +(\S*)")
_CRASH = ("panic: ", "fatal error: ", "signal: ", "*** Test killed")
_OUTCOMES = {"PASS": PASSED, "FAIL": FAILED, "SKIP": SKIPPED}


class _Package:
    def __init__(self) -> None:
        self.name = ""
        self.verdict = ""
        self.started: set[str] = set()
        self.outcomes: dict[str, str] = {}
        self.printed: dict[str, list[str]] = {}
        """What each test printed. What no test did is under the empty name."""
        self.has_crashed = False
        self._current = ""

    def take(self, line: str) -> None:
        result = _RESULT.fullmatch(line)
        if turn := _TURN.fullmatch(line):
            self._current = turn[2]
            self.started.add(turn[2])
        elif result and (not result[1] or self._is_subtest(result[3])):
            self._current = result[3]
            # With -count, a test has passed only if it passed every time.
            if self.outcomes.get(result[3]) != FAILED:
                self.outcomes[result[3]] = _OUTCOMES[result[2]]
        elif line in ("PASS", "FAIL"):
            self._current = ""
        elif line:
            self.has_crashed |= line.startswith(_CRASH)
            self.printed.setdefault(self._current, []).append(line)

    def _is_subtest(self, name: str) -> bool:
        """An indented result may also be another run's, which a test has logged."""
        root, slash, _ = name.partition("/")
        return bool(slash) and (root in self.outcomes or root in self.started or not self.outcomes)

    def count(self, found: Found) -> TestCounts:
        has_failed = self.verdict.startswith("FAIL")
        unfinished = sorted(self.started - self.outcomes.keys() - {""})
        outcomes = dict(self.outcomes)
        if has_failed:
            outcomes.update(dict.fromkeys(unfinished, FAILED))
        results, is_complete = innermost(outcomes)
        if has_failed and FAILED not in results.values():
            results[self.name] = FAILED
            is_complete = False
            found.details.append([self.verdict, *self.printed.get("", [])])
        for name, outcome in outcomes.items():
            if outcome == FAILED and (name in results or name in self.printed):
                found.details.append([f"--- FAIL: {name}", *self.printed.get(name, [])])
        is_complete &= not (has_failed and (self.has_crashed or unfinished))
        return common.count("go test", results.items(), is_complete)


def innermost(outcomes: dict[str, str]) -> tuple[dict[str, str], bool]:
    """The tests without those that only sum up their subtests, and whether all subtests ran."""
    parents: set[str] = set()
    explained: set[str] = set()
    for name, outcome in outcomes.items():
        ancestors = [name[: slash.start()] for slash in re.finditer("/", name)]
        parents.update(ancestors)
        if outcome == FAILED:
            explained.update(ancestors)
    broken = {name for name in parents - explained if outcomes.get(name) == FAILED}
    left_out = parents - broken
    return {name: each for name, each in outcomes.items() if name not in left_out}, not broken


def read(lines: list[str]) -> Found:
    found = Found()
    packages = [_Package()]
    start = 0
    for index, line in _as_text(lines):
        package = packages[-1]
        if verdict := _PACKAGE.match(line):
            package.name = verdict[2]
            package.verdict = line
            if package.started or package.outcomes:
                found.own_lines.append(range(start, index))
            found.summary_lines.append(index)
            packages.append(_Package())
        else:
            if not (package.started or package.outcomes):
                start = index
            package.take(line)
    found.is_complete = not packages.pop().started
    # Without -v, or in output that was cut short, not every test is listed.
    lists_tests = any(package.started for package in packages)
    lists_tests &= all(package.started >= package.outcomes.keys() for package in packages)
    for package in packages:
        counts = package.count(found)
        if not lists_tests:
            has_tests = package.verdict.startswith("ok") and "[no tests" not in package.verdict
            failed = int(package.verdict.startswith("FAIL"))
            counts = replace(
                counts, passed=int(has_tests), failed=failed, skipped=0, counts_tests=False
            )
        found.runs.append(counts)
    return found


def _as_text(lines: list[str]) -> Iterator[tuple[int, str]]:
    """The lines as -v prints them. With -json, those of several packages are interleaved."""
    pending: dict[str, list[str]] = {}
    for index, line in enumerate(lines):
        if not (line.startswith('{"') and '"Action":' in line):
            yield index, line
            continue
        try:
            event = json.loads(line)
        except (ValueError, RecursionError):
            continue
        package = str(event.get("Package") or event.get("ImportPath")).partition(" ")[0]
        pending.setdefault(package, []).append(str(event.get("Output", "")))
        if event.get("Action") in ("pass", "fail", "skip") and "Test" not in event:
            yield from ((index, each) for each in "".join(pending.pop(package)).split("\n"))
    for unfinished in pending.values():
        yield from ((len(lines), each) for each in "".join(unfinished).split("\n"))
