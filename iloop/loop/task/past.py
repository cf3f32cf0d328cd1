"""What a task loop's journal rows say of it. No I/O."""

from __future__ import annotations

from functools import cached_property

from iloop import prompts
from iloop.loop.evidence import Evidence
from iloop.loop.rows import BindRow, EndRow, IterationRow, LoopRow, ResumeRow, ReviewRow, StartRow
from iloop.loop.task.trend import START, Trend
from iloop.system import text
from iloop.system.errors import IloopError

_MOST_REFUSALS = 2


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
