"""What the test runners' readers share."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import field, replace
from typing import NamedTuple

from iloop.readers.runners.counts import TestCounts, add_up
from iloop.system.quick import dataclass

PASSED = "passed"
FAILED = "failed"
SKIPPED = "skipped"
EXPECTED_FAILURE = "expected failure"

UNINDENTED = re.compile(r"\S")

# `2 failed` or `1 expected fail`, in a list of such.
_AMOUNT = re.compile(r"\b(\d{1,12}) ([a-z]+(?: [a-z]+)*)")
_SCRIPT = re.compile(r"\.[cm]?[jt]sx?$")


class Results(NamedTuple):
    counts: TestCounts
    details: list[list[str]]
    """The lines that explain each failure."""
    rest: list[str]
    """What each stream holds after the runners' last word, such as a compiler's errors."""


@dataclass
class Found:
    """What one runner's reader finds in an output, which may hold several runs."""

    runner: str
    lines: list[str]
    # These become the fields of the same name in `counts`.
    is_complete: bool = True
    counts_tests: bool = True
    only_tests_fail: bool = False
    only_when_failing: bool = False
    failures: list[str] = field(default_factory=list)

    runs: list[TestCounts] = field(default_factory=list)
    details: list[list[str]] = field(default_factory=list)
    own_lines: list[range] = field(default_factory=list)
    """Lines where another runner's summary is only quoted, as in a test's captured output."""
    summary_lines: list[int] = field(default_factory=list)

    def add_run(
        self, last_line: int, passed: int = 0, failed: int = 0, skipped: int = 0, expected: int = 0
    ) -> None:
        """`expected` counts the tests that were expected to fail."""
        self.runs.append(TestCounts(self.runner, passed, failed, skipped, expected))
        self.summary_lines.append(last_line)

    def add_results(self, last_line: int, results: Collection[tuple[str, str]]) -> None:
        """Add a run, given each test's name and outcome."""
        tally = Counter(outcome for _, outcome in results)
        self.add_run(
            last_line, tally[PASSED], tally[FAILED], tally[SKIPPED], tally[EXPECTED_FAILURE]
        )
        self.failures += [name for name, outcome in results if outcome == FAILED]

    def add_detail(self, start: int, stop: int) -> None:
        self.details.append(self.lines[start:stop])
        self.own_lines.append(range(start, stop))

    def next_match(self, pattern: re.Pattern[str], after: int) -> int:
        """The index of the next line that matches, or else the number of lines."""
        later = range(after + 1, len(self.lines))
        return next((i for i in later if pattern.match(self.lines[i])), len(self.lines))

    @property
    def counts(self) -> TestCounts:
        return replace(
            add_up(self.runs),
            failures=tuple(dict.fromkeys(self.failures)),
            is_complete=self.is_complete,
            counts_tests=self.counts_tests,
            only_tests_fail=self.only_tests_fail,
            only_when_failing=self.only_when_failing,
        )


def amounts(summary: str) -> Counter[str]:
    """`2 failed, 3 passed` as a count for each word."""
    return Counter({word: int(amount) for amount, word in _AMOUNT.findall(summary)})


def is_script(name: str) -> bool:
    """Whether a test's name is that of a JavaScript or TypeScript file."""
    return " " not in name.rpartition("/")[2] and bool(_SCRIPT.search(name))
