"""The rows of a work tree's journal of loops."""

from __future__ import annotations

from dataclasses import dataclass

from iloop.proof.checks import CheckRun
from iloop.readers.runners.counts import TestCounts
from iloop.record.approvals import Terms
from iloop.record.journal import Row
from iloop.system import stored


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


@dataclass
class LoopRow(Row):
    loop_id: str = stored.key("loop")
    iteration: int = stored.key("iteration")


_CHECK_RUNS = stored.ListOf(CheckRun)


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
    """Of the task file's checklist."""
    name: str = stored.key("name", "", omit_if_empty=True)
    """By which a task loop is asked for, once another has started."""
    held_out: list[str] | None = stored.key("held_out", None)
    """The paths that a task's holdout hides."""
    holdout_tests: TestCounts | None = stored.key(
        "holdout_tests", None, of=TestCounts, omit_if_empty=True
    )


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
class BindRow(StartRow):
    """`iloop verify` added a check."""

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
    """What the model paused to ask."""
    losses: list[str] = stored.key("losses", factory=list, omit_if_empty=True)
    """What the user was told that their answer would accept."""
    vanished_items: list[str] = stored.key("vanished_items", factory=list, omit_if_empty=True)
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


LOOP_ROWS = (
    StartRow,
    ResumeRow,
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
