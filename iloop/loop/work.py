"""What the step needs from either kind of loop, and the values that pass between them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from iloop.loop.driver import Driver
from iloop.loop.rows import EndReason
from iloop.loop.signals import Signals
from iloop.loop.state import ResumesOn
from iloop.record.approvals import Permit
from iloop.record.locks import TreeLock


class Round(NamedTuple):
    """What the model did with one prompt, as its driver saw it."""

    reply: list[str]
    driver: Driver
    used_tools: bool | None = None
    """None when the driver cannot tell."""
    tokens: int = 0
    cost_usd: float = 0.0
    note: str = ""
    """For the next prompt."""
    can_fix: bool = True
    """Whether the same proposer gets to see the verdict, and could act on it."""


class End(NamedTuple):
    reason: EndReason
    why: str


class Pause(NamedTuple):
    why: str
    resumes_on: ResumesOn = ResumesOn.COMMAND
    counts: bool = False
    """Whether the round before it uses up an iteration."""


@dataclass
class Assessment:
    """What the loop's work makes of a round, before the checks run."""

    status: str = ""
    feedback: str = ""
    """For the model."""
    notice: str = ""
    """For the user."""
    objection: str = ""
    """Why no promise can count in this round."""
    pause: Pause | None = None
    end: End | None = None
    counts: bool = True
    """Whether the round uses up an iteration."""
    files: list[str] = field(default_factory=list)
    signature: str = ""
    """Of the files, for noticing a stall."""

    @property
    def claims_done(self) -> bool:
        return bool(self.end and self.end.reason is EndReason.DONE)


class Work(Protocol):
    """A task or a campaign. Methods that return text return what the user should be told."""

    def begin(self, lock: TreeLock, permit: Permit) -> str:
        """Treat the current files as the user's own work."""

    def assess(
        self,
        lock: TreeLock,
        permit: Permit,
        round: Round,
        signals: Signals,
        cancelled: Callable[[], bool],
    ) -> Assessment: ...

    def after_checks(self, lock: TreeLock, permit: Permit) -> str:
        """Accept what the user's checks wrote, so that the model is not blamed for it."""

    def discard_unfinished(self, lock: TreeLock, permit: Permit, why: str) -> str:
        """Undo what must not outlast a round that was cut short."""

    def on_finish(self, lock: TreeLock, permit: Permit) -> str:
        """The loop has run its course."""

    def on_cancel(self) -> str:
        """The loop was ended from outside, so no command may run."""

    def instructions(self, *, full: bool, advise: bool) -> str:
        """For the model: how to work."""

    def notes(self) -> str:
        """For a model that starts afresh, as far as the prompt has room."""

    def protects(self, path: str) -> bool: ...

    def denial(self, path: str) -> str | None:
        """For the model: why it may not edit this file."""
