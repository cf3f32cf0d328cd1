"""What a task loop's journal rows say of it, and which iteration was best. No I/O."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from iloop import prompts
from iloop.loop.checks import Evidence
from iloop.loop.state.history import (
    BindRow,
    EndRow,
    IterationRow,
    LoopRow,
    ResumeRow,
    ReviewRow,
    StartRow,
)
from iloop.proof.checks import CheckRun
from iloop.system import text
from iloop.system.errors import IloopError

_MOST_REFUSALS = 2

START = 0
_MOST_SHOWN = 8


class Past:
    def __init__(self, rows: list[LoopRow]) -> None:
        self.rows = rows
        self.iterations = [row for row in rows if isinstance(row, IterationRow)]
        self.reviews = [row for row in rows if isinstance(row, ReviewRow)]
        self.bound = [row for row in rows if isinstance(row, BindRow)]

    @cached_property
    def evidence(self) -> Evidence:
        return Evidence(self.rows)

    @cached_property
    def trend(self) -> Trend:
        return Trend(self.rows, self.evidence)

    @property
    def has_used_up_refusals(self) -> bool:
        return sum(row.is_approved is False for row in self.reviews) >= _MOST_REFUSALS

    @property
    def start(self) -> StartRow:
        return next(row for row in self.rows if isinstance(row, StartRow))

    @property
    def name(self) -> str:
        return self.start.name or self.start.loop_id

    @property
    def baseline(self) -> str:
        return next((row.version for row in self.rows if type(row) is StartRow), "")

    @property
    def versions(self) -> list[str]:
        rows = [row for row in self.rows if isinstance(row, (StartRow, IterationRow))]
        return [row.version for row in rows if row.version]

    @property
    def counted_at_start(self) -> set[str]:
        """The checks that had a complete run of their tests before any file was changed."""
        rows = [row for row in self.rows if isinstance(row, StartRow)]
        runs = [run for row in rows if row.version == self.baseline for run in row.checks]
        return {run.command for run in runs if run.tests and run.tests.is_complete}

    @property
    def unanswered(self) -> IterationRow | None:
        """The round in which the model paused, if the loop has not gone on since."""
        rows = [row for row in self.rows if isinstance(row, (IterationRow, ResumeRow))]
        if rows and isinstance(rows[-1], IterationRow) and rows[-1].question:
            return rows[-1]
        return None

    @property
    def end(self) -> EndRow | None:
        if self.rows and isinstance(self.rows[-1], EndRow):
            return self.rows[-1]
        return None

    @property
    def answers(self) -> list[str]:
        """Each question of the model's that the user has answered."""
        answers = []
        question = ""
        for row in self.rows:
            if isinstance(row, IterationRow):
                question = row.question
            elif isinstance(row, ResumeRow) and question and row.answer:
                answers.append(prompts.ANSWERED.format(question=question, answer=row.answer))
        return answers

    def number(self, which: str) -> int:
        """The iteration that `best`, `baseline` or a number stands for."""
        if which == "baseline":
            return START
        if which == "best":
            if self.trend.best is None:
                raise IloopError(
                    "No iteration of this loop was checked, so none is known to be the best.",
                    "Give a number from `iloop log`, or baseline.",
                )
            return self.trend.best
        if not which.lstrip("#").isdecimal():
            raise IloopError(f"Give an iteration's number, best or baseline, not {which!r}.")
        return int(which.lstrip("#"))

    def rounds(self, number: int) -> list[IterationRow]:
        """An iteration has several if it was paused."""
        rows = [row for row in self.iterations if row.iteration == number]
        if not rows:
            done = text.counted(len({row.iteration for row in self.iterations}), "iteration")
            raise IloopError(f"There is no iteration {number}: this loop has finished {done}.")
        return rows

    def version_after(self, number: int) -> str:
        if number == START:
            return self.baseline
        return self.rounds(number)[-1].version

    def version_before(self, number: int) -> str:
        earlier = [row.version for row in self.iterations if row.iteration < number]
        return [self.baseline, *earlier][-1]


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
