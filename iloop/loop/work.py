"""What the step needs from either kind of loop, and the values that pass between them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from iloop.loop.checks import Checks
from iloop.loop.signals import Signals
from iloop.loop.state.history import EndReason, Offer
from iloop.loop.state.lifecycle import End, Pause
from iloop.loop.state.loop import Driver
from iloop.proof.review import Reviewer
from iloop.record.approvals import Context
from iloop.system import places, text
from iloop.system.process.result import never

if TYPE_CHECKING:
    from iloop.optimize.trial.trial import Tried
    from iloop.proof.review import Review, Reviewer
    from iloop.tree.tracker import Tracker


class Round(NamedTuple):
    """What the model did with one prompt, as its driver saw it."""

    reply: list[str]
    driver: Driver
    reviewer: Reviewer | None
    used_tools: bool | None = None
    """None when the driver cannot tell."""
    tokens: int = 0
    cost_usd: float = 0.0
    note: str = ""
    """For the next prompt."""
    can_fix: bool = True
    """Whether the same proposer gets to see the verdict, and could act on it."""
    trouble: str = ""
    """What went wrong with it, such as a timeout."""
    counts: bool = True
    """False if trouble kept it from getting anywhere. Its signals and the checks still hold."""
    has_input: Callable[[], bool] = never
    """Whether the user has typed something that waits for the turn to end."""
    has_subagent: bool = False
    """Whether one is still at work, and may yet change the files."""
    tried: Tried | None = None
    """The verdict on its experiment, if a node has given one."""

    def signature(self, of_files: str) -> str:
        """The same for two rounds with the same reply and the same files."""
        return places.key(ascii([of_files, self.reply]))


@dataclass
class Begun:
    notice: str
    version: str = ""
    new_items: list[str] = field(default_factory=list)
    ticked_items: dict[str, str] = field(default_factory=dict)
    """The command of each, by its label."""
    vanished_items: list[str] = field(default_factory=list)
    changed_files: list[str] = field(default_factory=list)
    """Since the last checkpoint."""
    held_out: list[str] | None = None


@dataclass
class Assessment:
    """What the loop's work makes of a round."""

    status: str = ""
    progress: str = ""
    """How far the loop has come, for the status and the model alike."""
    feedback: str = ""
    """For the model. Its first line is the verdict."""
    advice: str = ""
    """For the model, in view of the progress."""
    notice: str = ""
    """For the user."""
    objection: str = ""
    """Why no promise can count in this round."""
    is_vetoed: bool = False
    """Whether the objection holds against a passing --until too."""
    pause: Pause | None = None
    end: End | None = None
    counts: bool = True
    """Whether the round uses up an iteration."""
    files: list[str] = field(default_factory=list)
    signature: str = ""
    """Of the files, for noticing a stall."""
    may_hide_work: bool = False
    """Whether there may have been changes that the signature does not show."""
    version: str = ""
    new_items: list[str] = field(default_factory=list)
    vanished_items: list[str] = field(default_factory=list)
    losses: list[str] = field(default_factory=list)
    review: Review | None = None
    offer: Offer | None = None
    needs_promise: bool = False
    """Whether --until has passed all along, and so says nothing of the work."""
    done: End | None = None
    """How a task ends, if it may finish in this round."""

    @property
    def claims_done(self) -> bool:
        return bool(self.end and self.end.reason is EndReason.DONE)

    def veto(self, objection: str, feedback: str) -> None:
        self.objection = objection
        self.is_vetoed = True
        self.feedback = text.lines(self.feedback, feedback)


class Work(Protocol):
    """A task or a campaign. Methods that return text return what the user should be told."""

    def tracker(self) -> Tracker | None:
        """Of the files that the model may not change unjudged, if there are any."""

    def begin(self, context: Context) -> Begun:
        """Count the current files as the user's own work."""

    def assess(self, context: Context, round: Round, signals: Signals) -> Assessment: ...

    def check(self, checks: Checks, round: Round, signals: Signals, assessment: Assessment) -> None:
        """Run the checks that are due. What they write is no work of the model's."""

    def withdraw(self, context: Context, why: str) -> None:
        """Record and undo an experiment that will never be finished."""

    def on_finish(self, context: Context) -> str:
        """The loop has run its course."""

    def on_cancel(self) -> str:
        """The loop was ended from outside, so no command may run."""

    def instructions(self, *, full: bool, advise: bool) -> str:
        """For the model: how to work."""

    def notes(self) -> str:
        """For a model that starts afresh, as far as the prompt has room."""

    def held_out_files(self) -> list[str]:
        """The user's files and folders that the model may not read, as they were at the start."""

    def held_out_records(self) -> list[Path]:
        """Those of iloop's own that hold copies of them, or held-out figures."""

    def own_notes(self) -> Path:
        """The file that the model is asked to keep."""

    def denial(self, path: str) -> str | None:
        """For the model: why it may not edit this file."""
