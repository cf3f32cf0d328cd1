"""How many tests passed, failed and were skipped."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple


class TestCounts(NamedTuple):
    runner: str
    passed: int = 0
    failed: int = 0
    skipped: int = 0
    expected_failures: int = 0
    failures: tuple[str, ...] = ()
    """The names of the failed tests, as far as the output gives them."""
    is_complete: bool = True
    """False if the run stopped early or a file did not load: the total is then only a floor."""
    counts_tests: bool = True
    """False if packages are counted, as plain `go test` does."""

    @property
    def total(self) -> int:
        return self.passed + self.failed + self.skipped + self.expected_failures

    @property
    def summary(self) -> str:
        """Such as `2 failed, 3 passed, 1 skipped`."""
        amounts = {
            "failed": self.failed,
            "passed": self.passed,
            "skipped": self.skipped,
            "expected to fail": self.expected_failures,
        }
        said = ", ".join(f"{amount:,} {word}" for word, amount in amounts.items() if amount)
        if said and not self.counts_tests:
            return f"{said} (packages)"
        return said or "no tests ran"


# Or pytest takes the class for a group of tests.
TestCounts.__test__ = False  # type: ignore[attr-defined]


def add_up(runs: Sequence[TestCounts]) -> TestCounts:
    """The counts of one or more runs together."""
    return TestCounts(
        runner=" + ".join(dict.fromkeys(run.runner for run in runs)),
        passed=sum(run.passed for run in runs),
        failed=sum(run.failed for run in runs),
        skipped=sum(run.skipped for run in runs),
        expected_failures=sum(run.expected_failures for run in runs),
        failures=tuple(dict.fromkeys(name for run in runs for name in run.failures)),
        is_complete=all(run.is_complete for run in runs),
        counts_tests=all(run.counts_tests for run in runs),
    )
