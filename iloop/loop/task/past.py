"""What a task loop's journal rows say of it, and which iteration was best. No I/O."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import cached_property

from iloop import prompts
from iloop.loop.checks import Evidence
from iloop.loop.state.history import (
    AcceptRow,
    EndRow,
    IterationRow,
    LoopRow,
    ResumeRow,
    ReviewRow,
    StartRow,
)
from iloop.proof.checks import CheckRun
from iloop.system import text
from iloop.system.errors import IloopError, Problem

_MOST_REFUSALS = 2

START = 0
_MOST_SHOWN = 8


class Past:
    def __init__(self, rows: list[LoopRow]) -> None:
        self.rows = rows
        self.iterations = [row for row in rows if isinstance(row, IterationRow)]
        self.reviews = [row for row in rows if isinstance(row, ReviewRow)]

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
            elif isinstance(row, AcceptRow):
                answers.append(prompts.ACCEPTED.format(answer=row.answer))
            elif isinstance(row, ResumeRow) and question and row.answer:
                answers.append(prompts.ANSWERED.format(question=question, answer=row.answer))
        return answers

    def number(self, which: str) -> int:
        """The iteration that `best`, `baseline` or a number stands for."""
        if which == "baseline":
            return START
        if which == "best":
            if self.trend.best is None:
                raise IloopError(Problem.NO_BEST)
            return self.trend.best
        if not which.lstrip("#").isdecimal():
            raise IloopError(Problem.NOT_A_VERSION, which=which)
        return int(which.lstrip("#"))

    def rounds(self, number: int) -> list[IterationRow]:
        """The rounds of an iteration. It has several if it was paused."""
        rows = [row for row in self.iterations if row.iteration == number]
        if not rows:
            done = text.counted(len({row.iteration for row in self.iterations}), "iteration")
            raise IloopError(Problem.NO_ITERATION, number=number, done=done)
        return rows

    def version_after(self, number: int) -> str:
        if number == START:
            return self.baseline
        return self.rounds(number)[-1].version

    def version_before(self, number: int) -> str:
        earlier = [row.version for row in self.iterations if row.iteration < number]
        return [self.baseline, *earlier][-1]


class Trend:
    """How many tests failed and how many errors there were, check by check."""

    def __init__(self, rows: Sequence[LoopRow], evidence: Evidence) -> None:
        self._evidence = evidence
        self._measured: dict[int, dict[str, CheckRun]] = {}
        terms = next((row.terms for row in reversed(rows) if isinstance(row, StartRow)), {})
        self._allow_fewer = bool(terms.get("allow_fewer_tests"))
        self._checks = list(filter(None, [terms.get("until"), *terms.get("verify", [])]))
        self._commands = {*self._checks, *terms.get("item_checks", [])}
        self._counted = [each for each in evidence.counted if each in self._commands]
        self.add(START, list(evidence.start_run.values()))
        for row in rows:
            if isinstance(row, IterationRow):
                self.add(row.iteration, row.checks)

    def add(self, iteration: int, runs: list[CheckRun]) -> None:
        runs = [run for run in runs if run.command in self._commands]
        if any(run.command in self._counted or not self._counted for run in runs):
            self._measured.setdefault(iteration, {}).update({run.command: run for run in runs})

    def _failing(self, commands: Collection[str]) -> dict[int, int]:
        """The faults in each iteration. A check that it skipped counts as in the nearest run."""
        latest = {}
        for runs in reversed([*self._measured.values(), self._evidence.last_run]):
            latest.update(runs)
        figures = {}
        for iteration, runs in sorted(self._measured.items()):
            latest.update(runs)
            figures[iteration] = sum(self._faults(latest[each]) for each in commands)
        return figures

    def _faults(self, run: CheckRun) -> int:
        """A test that no longer runs counts as failing, or losing tests would be the best move."""
        if run.passed:
            return 0
        known = self._evidence.expected.get(run.command)
        expected = known.ran if known else 0
        if not (run.tests or run.errors):  # It broke off, which is worse than any count.
            return max(expected, self._evidence.counted.get(run.command, 0) + 1)
        faults = run.errors or 0
        if run.tests:
            may_lose = self._allow_fewer and run.tests.is_complete
            faults += run.tests.failed + (0 if may_lose else max(expected - run.tests.ran, 0))
        return max(faults, 1)

    @property
    def totals(self) -> dict[int, int]:
        return self._failing(self._counted or self._commands & self._evidence.last_run.keys())

    @property
    def best(self) -> int | None:
        """The latest of those with the fewest faults. None until an iteration is measured."""
        if self._measured.keys() <= {START}:
            return None
        ranks = {}
        for iteration, total in self.totals.items():
            is_red = not all(run.passed for run in self._measured[iteration].values())
            ranks[iteration] = (total, is_red, -iteration)
        return min(ranks, key=ranks.__getitem__)

    @property
    def has_worsened(self) -> bool:
        totals = list(self.totals.values())
        return bool(self._counted and totals) and totals[-1] > min(totals)

    def describe(self) -> str:
        """Such as `failing: 22, 2, 61; iteration 2 was best`. Empty unless something is counted."""
        if not self._counted or self.best is None:
            return ""
        series = {each: [each] for each in self._checks if each in self._counted}
        if of_items := [each for each in self._counted if each not in self._checks]:
            series["the items' checks"] = of_items
        last_run = self._evidence.last_run
        others = [last_run[each] for each in self._checks if each in last_run.keys() - series]
        red = [run.command for run in others if not run.passed]
        parts = []
        for name, commands in series.items():
            if not any(self._failing(commands).values()):
                continue
            noun = "failing" if commands[0] in self._evidence.expected else "errors"
            if len(series) > 1 or red:
                noun += f" in {text.one_line(name, 40)}"
            parts.append(f"{noun}: {_in_a_row(self._failing(commands))}")
        if red:
            parts.append(f"{text.some(red, 3)} failed when last run")
        if self.has_worsened:
            parts.append(f"{f'iteration {self.best}' if self.best else 'the start'} was best")
        return "; ".join(parts)


def _in_a_row(figures: dict[int, int]) -> str:
    shown = [str(figure) for iteration, figure in figures.items() if iteration != START]
    if len(shown) > _MOST_SHOWN:
        shown = ["…", *shown[-_MOST_SHOWN:]]
    return ", ".join(shown) + (f" ({figures[START]} at the start)" if START in figures else "")
