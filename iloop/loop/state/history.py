"""A work tree's journal of loops: its rows, and the questions that they answer."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, count
from typing import TypeVar

from iloop.loop.state.loop import Loop
from iloop.proof.checks import CheckRun
from iloop.readers.runners.counts import TestCounts
from iloop.record.approvals import Terms
from iloop.record.journal import Journal, Row
from iloop.record.project import Project
from iloop.system import clock, stored, text
from iloop.system.quick import dataclass


class EndReason(stored.StrEnum):
    DONE = "done"
    ABORTED = "aborted"
    CANCELLED = "cancelled"
    REPLACED = "replaced"
    MAX_ITERATIONS = "max_iterations"
    MAX_TIME = "max_time"
    MAX_TOKENS = "max_tokens"
    MAX_BUDGET_USD = "max_budget_usd"
    BUDGET = "budget"
    PATIENCE = "patience"
    CRASHES = "crashes"

    @property
    def is_a_limit(self) -> bool:
        return self.value.startswith("max_")


class Proof(stored.StrEnum):
    """What a task's ending rests on."""

    VERIFIED = "verified"
    """A check fails on the start's code, and passes now."""
    REVIEWED = "reviewed"
    UNVERIFIED = "unverified"


@dataclass
class Offer:
    """What a pause puts to the user, besides the losses that it lists."""

    waives: list[str] = stored.key("waives", factory=list)
    """The failing tests and open items that the model has named."""
    unnamed: list[str] = stored.key("unnamed", factory=list)
    """All of them, if it has named none. A mere "yes" does not waive these."""
    covers_check_files: bool = stored.key("covers_check_files", False)


@dataclass
class LoopRow(Row):
    loop_id: str = stored.key("loop")
    iteration: int = stored.key("iteration")


_CHECK_RUNS = stored.ListOf(CheckRun)
_Start = TypeVar("_Start", bound="StartRow")


@dataclass
class StartRow(LoopRow):
    TYPE = "start"
    task: str = stored.key("task")
    campaign: str | None = stored.key("campaign")
    terms: Terms = stored.key("terms")
    version: str = stored.key("version", "", omit_if_empty=True)
    """The files of a task loop, if they could be saved."""
    checks: list[CheckRun] = stored.key("checks", factory=list, of=_CHECK_RUNS, omit_if_empty=True)
    new_items: list[str] = stored.key("new_items", factory=list, omit_if_empty=True)
    """The task file's items that no earlier row has."""
    done_items: list[str] = stored.key("done_items", factory=list, omit_if_empty=True)
    """Those that were ticked before the work began."""
    name: str = stored.key("name", "", omit_if_empty=True)
    """The name by which the user can refer to a task loop."""
    held_out: list[str] | None = stored.key("held_out", None)
    """The paths that a task's holdout hides."""
    holdout_tests: TestCounts | None = stored.key(
        "holdout_tests", None, of=TestCounts, omit_if_empty=True
    )
    holdout_failed: bool = stored.key("holdout_failed", False, omit_if_empty=True)

    @classmethod
    def of(cls: type[_Start], loop: Loop) -> _Start:
        task = text.one_line(loop.task)
        return cls(loop.progress.id, loop.iteration, task, loop.campaign, loop.terms)


@dataclass
class ResumeRow(StartRow):
    TYPE = "resume"
    answer: str = stored.key("answer", "", omit_if_empty=True)
    """What the user said to the model's pause."""
    accepts: bool = stored.key("accepts", False, omit_if_empty=True)
    """Whether the user accepted the losses that the pause showed."""
    users_files: list[str] = stored.key("users_files", factory=list, omit_if_empty=True)
    """Those that were written during the pause."""
    dropped_items: list[str] = stored.key("dropped_items", factory=list, omit_if_empty=True)


@dataclass
class AcceptRow(ResumeRow):
    """The user's explicit consent. If it has a version, the checks' files there hold from now."""

    TYPE = "accept"

    waived: list[str] = stored.key("waived", factory=list)
    """The names of tests, and the labels of items."""


@dataclass
class BindRow(StartRow):
    """`iloop verify` changed the checks."""

    TYPE = "bind"
    by_model: bool = stored.key("by_model", False)


@dataclass
class IterationRow(LoopRow):
    TYPE = "iteration"
    seconds: float = stored.key("seconds")
    tokens: int = stored.key("tokens")
    cost_usd: float = stored.key("cost_usd")
    files: list[str] = stored.key("files")
    status: str = stored.key("status")
    checks: list[CheckRun] = stored.key("checks", of=_CHECK_RUNS)
    version: str = stored.key("version", "", omit_if_empty=True)
    new_items: list[str] = stored.key("new_items", factory=list, omit_if_empty=True)
    closing_words: str = stored.key("closing_words", "", omit_if_empty=True)
    question: str = stored.key("question", "", omit_if_empty=True)
    """What the loop paused to ask."""
    losses: list[str] = stored.key("losses", factory=list, omit_if_empty=True)
    """What the user was told that they can accept."""
    vanished_items: list[str] = stored.key("vanished_items", factory=list, omit_if_empty=True)
    offer: Offer | None = stored.key("offer", None, of=Offer, omit_if_empty=True)
    start_checks: list[CheckRun] = stored.key(
        "start_checks", factory=list, of=_CHECK_RUNS, omit_if_empty=True
    )
    """Runs on the start's files that were made only now."""
    trouble: str = stored.key("trouble", "", omit_if_empty=True)


@dataclass
class ReviewRow(LoopRow):
    TYPE = "review"
    is_approved: bool | None = stored.key("approved")
    """None if the review failed."""
    reasons: str = stored.key("reasons")
    tokens: int = stored.key("tokens")
    cost_usd: float = stored.key("cost_usd")


@dataclass
class ChargeRow(LoopRow):
    """What was spent on a round that was no iteration."""

    TYPE = "round"
    tokens: int = stored.key("tokens")
    cost_usd: float = stored.key("cost_usd")
    why: str = stored.key("why")


@dataclass
class PauseRow(LoopRow):
    TYPE = "pause"
    why: str = stored.key("why")


class DamageRow(LoopRow):
    """A turn ended because the state file was damaged, and so could not be marked as paused."""

    TYPE = "damage"


@dataclass
class EndRow(LoopRow):
    TYPE = "end"
    reason: EndReason = stored.key("reason", of=EndReason)
    why: str = stored.key("why")
    task: str = stored.key("task")
    seconds: float = stored.key("seconds")
    tokens: int = stored.key("tokens")
    cost_usd: float = stored.key("cost_usd")
    is_task_loop: bool = stored.key("unfinished")
    campaign: str | None = stored.key("campaign")
    checks_pass: bool = stored.key("checks_pass", False, omit_if_empty=True)
    proof: Proof | None = stored.key("proof", None, of=Proof)
    """None for a campaign."""


LOOP_ROWS = (
    StartRow,
    ResumeRow,
    AcceptRow,
    BindRow,
    IterationRow,
    ReviewRow,
    ChargeRow,
    PauseRow,
    DamageRow,
    EndRow,
)
# The rows that may hold a version, runs of checks and items of the checklist.
WORK_ROWS = (StartRow, IterationRow)


HOW_TO_GO_ON = "To go on, type /iloop:resume in Claude Code. It takes new limits as options."
_OPENINGS = {
    EndReason.DONE: "Done",
    EndReason.ABORTED: "Aborted",
    EndReason.CANCELLED: "Cancelled",
    EndReason.REPLACED: "Replaced",
}


def journal(project: Project) -> Journal:
    return Journal(project.paths.loop_journal)


def last_row(project: Project, loop: Loop) -> LoopRow | None:
    """The journal's last row, if it is of this loop."""
    row = journal(project).last(*LOOP_ROWS)
    if row and row.loop_id == loop.progress.id:
        return row
    return None


def latest_loop(project: Project) -> Iterator[LoopRow]:
    """The rows of the live loop or else the last one, newest first."""
    for row in journal(project).newest_first(*LOOP_ROWS):
        yield row
        if type(row) is StartRow:
            return


def rows_of(project: Project, loop_id: str) -> list[LoopRow]:
    """The latest loop's rows, oldest first. There are none if that is another loop."""
    if not loop_id:
        return []
    rows = [row for row in latest_loop(project) if row.loop_id == loop_id]
    return rows[::-1]


def starts(project: Project) -> Iterator[StartRow]:
    """The row with which each loop began, newest first."""
    return journal(project).newest_first(StartRow, mentioning=f'"{StartRow.TYPE}"')


def all_rows(project: Project, loop_id: str) -> list[LoopRow]:
    """The rows of any loop, oldest first."""
    rows = journal(project).newest_first(*LOOP_ROWS, mentioning=loop_id)
    return [row for row in rows if row.loop_id == loop_id][::-1]


def new_name(project: Project, task: str) -> str:
    """A name for a task loop that no earlier loop and no campaign has."""
    taken = {row.name for row in starts(project)}.union(project.paths.campaign_names())
    base = text.slug(task) or "task"
    numbered = (f"{base}-{number}" for number in count(2))
    return next(name for name in chain([base], numbered) if name not in taken)


def describe_end(row: EndRow) -> str:
    opening = _OPENINGS.get(row.reason, "Stopped")
    if row.proof and row.reason is EndReason.DONE:
        opening += f", {row.proof},"
    length = clock.span(round(row.seconds))
    if row.is_task_loop:  # A campaign's summary counts its experiments.
        length = f"{text.counted(row.iteration, 'iteration')} and {length}"
    message = f"{opening} after {length}: {text.sentence(text.one_line(row.why, 600))}"
    if not row.is_task_loop or row.reason in _OPENINGS:
        return message
    if row.checks_pass:
        return f"{message} The checks pass, but no promise was accepted."
    return f"{message} The task is NOT finished."
