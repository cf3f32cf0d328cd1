"""What the runners' modules share."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from iloop.readers.runners.counts import TestCounts, add_up

PASSED = "passed"
FAILED = "failed"
SKIPPED = "skipped"
EXPECTED_FAILURE = "expected failure"

# `2 failed` or `1 expected fail`, in a list of such.
_AMOUNT = re.compile(r"\b(\d{1,12}) ([a-z]+(?: [a-z]+)*)")
_SCRIPT = re.compile(r"\.[cm]?[jt]sx?$")


class Found:
    """What one runner's module finds in an output. It may hold several runs."""

    def __init__(self) -> None:
        self.runs: list[TestCounts] = []
        self.failures: list[str] = []
        """Names that are not tied to one of the runs."""
        self.is_complete = True
        self.details: list[list[str]] = []
        """The lines that explain each failure."""
        self.own_lines: list[range] = []
        """Lines where another runner's summary is only quoted, as in a test's captured output."""
        self.summary_lines: list[int] = []

    def add_run(self, counts: TestCounts, last_line: int) -> None:
        self.runs.append(counts)
        self.summary_lines.append(last_line)

    def add_detail(self, lines: Sequence[str], start: int, stop: int) -> None:
        self.details.append(list(lines[start:stop]))
        self.own_lines.append(range(start, stop))

    @property
    def counts(self) -> TestCounts:
        counts = add_up(self.runs)
        return replace(
            counts,
            failures=tuple(dict.fromkeys([*counts.failures, *self.failures])),
            is_complete=counts.is_complete and self.is_complete,
        )


def amounts(summary: str) -> Counter[str]:
    """`2 failed, 3 passed` as a count for each word."""
    return Counter({word: int(amount) for amount, word in _AMOUNT.findall(summary)})


def next_match(pattern: re.Pattern[str], lines: Sequence[str], start: int) -> int:
    """The index of the first line from `start` on that matches, or else the number of lines."""
    for index in range(start, len(lines)):
        if pattern.match(lines[index]):
            return index
    return len(lines)


def is_script(name: str) -> bool:
    """Whether a test's name is that of a JavaScript or TypeScript file."""
    return " " not in name.rpartition("/")[2] and bool(_SCRIPT.search(name))


def count(runner: str, results: Iterable[tuple[str, str]], is_complete: bool) -> TestCounts:
    """Count pairs of a test's name and its outcome."""
    outcomes: Counter[str] = Counter()
    failures = []
    for name, outcome in results:
        outcomes[outcome] += 1
        if outcome == FAILED:
            failures.append(name)
    return TestCounts(
        runner,
        outcomes[PASSED],
        outcomes[FAILED],
        outcomes[SKIPPED],
        outcomes[EXPECTED_FAILURE],
        tuple(failures),
        is_complete,
    )
