"""What the step needs from either kind of loop, and the values that pass between them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from iloop.loop.signals import Signals
from iloop.loop.state import Loop, Seat
from iloop.record.project import Project


class Round(NamedTuple):
    """What the model did in one iteration, as its driver saw it."""

    reply: list[str]
    seat: Seat
    used_tools: bool | None = None
    tokens: int = 0
    cost_usd: float = 0.0
    note: str = ""
    can_mend: bool = True
    """Whether the same proposer gets to see the verdict, and could act on it."""


class Ending(NamedTuple):
    reason: str
    """One word for programs: done, aborted, cancelled, max_iterations and so on."""
    why: str


@dataclass
class Review:
    """The work's own account of an iteration."""

    status: str = ""
    feedback: str = ""
    """For the model."""
    notice: str = ""
    """For the user."""
    objection: str = ""
    """Why no promise can count in this iteration."""
    pause: str = ""
    ending: Ending | None = None
    counts: bool = True
    files: list[str] = field(default_factory=list)
    tree: str = ""
    """A signature of the files, for noticing a stall."""


class Work(Protocol):
    def begin(self) -> str:
        """Take the tree as it stands for the user's. Returns what they should be told."""

    def review(self, round: Round, signals: Signals, cancelled: Callable[[], bool]) -> Review: ...

    def after_checks(self) -> str:
        """The user's checks have run, and whatever they wrote is nobody's fault."""

    def shelve(self, why: str) -> str:
        """Settle an iteration that was cut short."""

    def conclude(self) -> str:
        """The loop has run its course. May run commands."""

    def farewell(self) -> str:
        """The loop was cancelled. Runs nothing."""

    def background(self) -> str:
        """Notes for a model that starts afresh, as far as there is room."""

    def instructions(self, *, full: bool, advise: bool) -> str: ...

    def denial(self, path: str) -> str | None:
        """Why the model may not edit this file."""


def of(project: Project, loop: Loop) -> Work:
    if loop.bindings:
        from iloop.loop.campaign_work import CampaignWork

        return CampaignWork(project, loop, loop.bindings)
    from iloop.loop.task_work import TaskWork

    return TaskWork(project, loop)
