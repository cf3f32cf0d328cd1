"""How many tests failed in each iteration, and which was best. No I/O."""

from __future__ import annotations

from collections.abc import Sequence

from iloop.loop.evidence import Evidence
from iloop.loop.rows import IterationRow, LoopRow, StartRow
from iloop.proof.checks import CheckRun

START = 0
_MOST_SHOWN = 8


class Trend:
    def __init__(self, rows: Sequence[LoopRow], evidence: Evidence) -> None:
        self._evidence = evidence
        self._allow_fewer = False
        self._measured: dict[int, dict[str, CheckRun]] = {}
        baseline = next((row.version for row in rows if type(row) is StartRow), "")
        for row in rows:
            if isinstance(row, StartRow):
                self._allow_fewer = bool(row.terms.get("allow_fewer_tests"))
            if isinstance(row, IterationRow):
                self.add(row.iteration, row.checks)
            elif isinstance(row, StartRow) and row.version == baseline:
                self.add(START, [run for run in row.checks if run.exit_code is not None])

    def add(self, iteration: int, runs: list[CheckRun]) -> None:
        suites = self._evidence.expected
        if any(run.command in suites or not suites for run in runs):
            self._measured.setdefault(iteration, {}).update({run.command: run for run in runs})

    @property
    def failing(self) -> dict[int, int]:
        """By iteration. A suite that did not run in one counts as it last did, or first would."""
        evidence = self._evidence
        latest = {}
        for runs in reversed([*self._measured.values(), evidence.last_run]):
            latest.update(runs)
        figures = {}
        for iteration, runs in sorted(self._measured.items()):
            latest.update(runs)
            if evidence.expected:
                figures[iteration] = sum(self._failing(latest[each]) for each in evidence.expected)
            else:
                figures[iteration] = len(latest) - sum(run.passed for run in runs.values())
        return figures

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
        """The latest of those with the fewest failures. None until an iteration is measured."""
        if self._measured.keys() <= {START}:
            return None
        ranks = {}
        for iteration, failing in self.failing.items():
            is_red = not all(run.passed for run in self._measured[iteration].values())
            ranks[iteration] = (failing, is_red, -iteration)
        return min(ranks, key=ranks.__getitem__)

    @property
    def has_worsened(self) -> bool:
        figures = list(self.failing.values())
        return bool(self._evidence.expected and figures) and figures[-1] > min(figures)

    def describe(self) -> str:
        """Such as `failing: 22, 2, 61; iteration 2 was best`. Empty unless tests are counted."""
        failing = self.failing
        figures = [str(failing[iteration]) for iteration in failing if iteration != START]
        if not (self._evidence.expected and figures):
            return ""
        if len(figures) > _MOST_SHOWN:
            figures = ["…", *figures[-_MOST_SHOWN:]]
        said = f"failing: {', '.join(figures)}"
        if self.has_worsened and self.best == START:
            return f"{said}; the start was best, with {failing[START]}"
        if self.has_worsened:
            said += f"; iteration {self.best} was best"
        if START in failing:
            said += f" ({failing[START]} at the start)"
        return said
