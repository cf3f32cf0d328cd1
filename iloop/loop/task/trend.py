"""How many tests failed in each iteration, and which was best. No I/O."""

from __future__ import annotations

from collections.abc import Sequence

from iloop.loop.evidence import Evidence
from iloop.loop.rows import BindRow, CheckRun, IterationRow, LoopRow, ResumeRow, StartRow

START = 0
_MOST_SHOWN = 8


class Trend:
    def __init__(self, rows: Sequence[LoopRow], evidence: Evidence) -> None:
        self._evidence = evidence
        self._allow_fewer = False
        self.failing: dict[int, int] = {}
        """By iteration, for those in which it was measured."""
        self._red: set[int] = set()
        at_start: list[CheckRun] = []
        for row in rows:
            if isinstance(row, StartRow):
                self._allow_fewer = bool(row.terms.get("allow_fewer_tests"))
            if isinstance(row, IterationRow):
                self.add(row.iteration, row.checks)
            elif isinstance(row, StartRow) and _is_before_any_work(row):
                at_start += [run for run in row.checks if run.exit_code is not None]
                self.add(START, at_start)

    def add(self, iteration: int, runs: list[CheckRun]) -> None:
        by_command = {run.command: run for run in runs}
        suites = self._evidence.expected.keys()
        if not (runs and by_command.keys() >= suites):
            return
        if suites:
            self.failing[iteration] = sum(self._failing(by_command[each]) for each in suites)
        else:
            passed = sum(run.passed for run in runs)
            self.failing[iteration] = len(self._evidence.first_run) - passed
        self._red.discard(iteration)
        if not all(run.passed for run in runs):
            self._red.add(iteration)

    def _failing(self, run: CheckRun) -> int:
        """A test that no longer runs counts as failing, or losing tests would be the best move."""
        expected = self._evidence.expected[run.command].ran
        if run.passed:
            return 0
        if not run.tests:
            return max(expected, 1)
        if self._allow_fewer and run.tests.is_complete:
            return run.tests.failed
        return run.tests.failed + max(expected - run.tests.ran, 0)

    @property
    def best(self) -> int | None:
        """The latest of those with the fewest failures."""
        ranks = {n: (failing, n in self._red, -n) for n, failing in self.failing.items()}
        return min(ranks, key=ranks.__getitem__, default=None)

    @property
    def has_worsened(self) -> bool:
        figures = list(self.failing.values())
        return bool(self._evidence.expected and figures) and figures[-1] > min(figures)

    def describe(self) -> str:
        """Such as `failing: 22, 2, 61; iteration 2 was best`. Empty unless tests are counted."""
        figures = [str(failing) for n, failing in self.failing.items() if n != START]
        if not (self._evidence.expected and figures):
            return ""
        if len(figures) > _MOST_SHOWN:
            figures = ["…", *figures[-_MOST_SHOWN:]]
        said = f"failing: {', '.join(figures)}"
        if self.has_worsened and self.best == START:
            return f"{said}; the start was best, with {self.failing[START]}"
        if self.has_worsened:
            said += f"; iteration {self.best} was best"
        if START in self.failing:
            said += f" ({self.failing[START]} at the start)"
        return said


def _is_before_any_work(row: StartRow) -> bool:
    if isinstance(row, BindRow):
        return row.iteration == 1
    return not isinstance(row, ResumeRow)
