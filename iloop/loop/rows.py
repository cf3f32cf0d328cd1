"""The rows of a work tree's journal of loops."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypedDict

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


@dataclass
class LoopRow(Row):
    loop_id: str = stored.key("loop")
    iteration: int = stored.key("iteration")


@dataclass
class StartRow(LoopRow):
    TYPE = "start"
    task: str = stored.key("task")
    campaign: str | None = stored.key("campaign")
    terms: Terms = stored.key("terms")


class ResumeRow(StartRow):
    TYPE = "resume"


class CheckRun(TypedDict):
    command: str
    exit_code: int | None


@dataclass
class IterationRow(LoopRow):
    TYPE = "iteration"
    seconds: float = stored.key("seconds")
    tokens: int = stored.key("tokens")
    cost_usd: float = stored.key("cost_usd")
    files: list[str] = stored.key("files")
    status: str = stored.key("status")
    checks: list[CheckRun] = stored.key("checks")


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


LOOP_ROWS = (StartRow, ResumeRow, IterationRow, ChargeRow, PauseRow, DamageRow, EndRow)
