"""How many tests passed, failed and were skipped."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from iloop.system import stored


@dataclass(frozen=True)
class TestCounts:
    __test__ = False  # Or pytest takes the class for a group of tests.

    runner: str = stored.key("runner")
    passed: int = stored.key("passed", 0)
    failed: int = stored.key("failed", 0)
    skipped: int = stored.key("skipped", 0)
    expected_failures: int = stored.key("expected_failures", 0)
    failures: tuple[str, ...] = stored.key("failures", (), of=tuple, omit_if_empty=True)
    """The names of the failed tests, as far as the output gives them."""
    is_complete: bool = stored.key("complete", True)
    """False if the run stopped early or a file did not load: the total is then only a floor."""
    counts_tests: bool = stored.key("counts_tests", True)
    """False if packages are counted, as plain `go test` does."""
    runs: int = stored.key("runs", 1)
    """How many runs with any test in them are added up here."""
    only_tests_fail: bool = stored.key("only_tests_fail", False, omit_if_empty=True)
    """Whether this runner never counts a file or a hook among the failed."""
    only_when_failing: bool = stored.key("only_when_failing", False, omit_if_empty=True)
    """Whether the counts come from a line that the runner prints only if a test fails."""

    @property
    def ran(self) -> int:
        return self.passed + self.failed

    @property
    def surely_ran(self) -> int:
        if self.is_complete or self.only_tests_fail:
            return self.ran
        return self.passed

    @property
    def set_aside(self) -> int:
        return self.skipped + self.expected_failures

    @property
    def total(self) -> int:
        return self.ran + self.set_aside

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
        runs=sum(run.runs for run in runs if run.total),
        only_tests_fail=all(run.only_tests_fail for run in runs),
        only_when_failing=any(run.only_when_failing for run in runs),
    )
