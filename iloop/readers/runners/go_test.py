"""`go test`: plain, with -v and with -json."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator

from iloop.readers.runners.common import FAILED, PASSED, SKIPPED, Found

# ok  <tab>shop/cart<tab>0.013s, or FAIL<tab>shop/cart [build failed]
_PACKAGE = re.compile(r"(ok  |FAIL|\?   )\t(\S+)(?:\t[\d(]| \[|\t\[)")
_RESULT = re.compile(r"( *)--- (PASS|FAIL|SKIP): (\S+) \(-?[\d.]+s\)")
_TURN = re.compile(r"=== (RUN|CONT|NAME|PAUSE) +(\S*)")
_CRASH = ("panic: ", "fatal error: ", "signal: ", "*** Test killed")
_OUTCOMES = {"PASS": PASSED, "FAIL": FAILED, "SKIP": SKIPPED}


class _Package:
    def __init__(self) -> None:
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

    def results(self, found: Found, verdict: re.Match[str]) -> dict[str, str]:
        """Each test's outcome. The details of the failures are added to `found`."""
        has_failed = verdict[1] == "FAIL"
        unfinished = sorted(self.started - self.outcomes.keys() - {""})
        outcomes = dict(self.outcomes)
        if has_failed:
            outcomes.update(dict.fromkeys(unfinished, FAILED))
        results, is_complete = innermost(outcomes)
        if has_failed and FAILED not in results.values():
            results[verdict[2]] = FAILED
            is_complete = False
            found.details.append([verdict.string, *self.printed.get("", [])])
        for name, outcome in outcomes.items():
            if outcome == FAILED and (name in results or name in self.printed):
                found.details.append([f"--- FAIL: {name}", *self.printed.get(name, [])])
        found.is_complete &= is_complete and not (has_failed and (self.has_crashed or unfinished))
        return results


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
    found = Found("go test", lines)
    ended: list[tuple[_Package, re.Match[str], int]] = []
    package = _Package()
    start = 0
    for index, line in _as_text(lines):
        if not (package.started or package.outcomes):
            start = index
        if verdict := _PACKAGE.match(line):
            if package.started or package.outcomes:
                found.own_lines.append(range(start, index))
            ended.append((package, verdict, index))
            package = _Package()
        else:
            package.take(line)
    found.is_complete = not package.started
    # Without -v, or in output that was cut short, not every test is listed.
    found.counts_tests = any(each.started for each, _, _ in ended)
    found.counts_tests &= all(each.started >= each.outcomes.keys() for each, _, _ in ended)
    for package, verdict, index in ended:
        results = package.results(found, verdict)
        if found.counts_tests:
            found.add_results(index, results.items())
        else:
            has_passed = verdict[1] == "ok  " and "[no tests" not in verdict.string
            found.add_run(index, int(has_passed), int(verdict[1] == "FAIL"))
            found.failures += [name for name, outcome in results.items() if outcome == FAILED]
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
