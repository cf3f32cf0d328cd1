"""The values that pass between the step and a loop's work."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from iloop.loop.state.history import EndReason, Offer
from iloop.loop.state.lifecycle import End, Pause
from iloop.loop.state.loop import Driver
from iloop.system import places, text
from iloop.system.process.result import never

if TYPE_CHECKING:
    from iloop.optimize.trial.trial import Tried
    from iloop.proof.review import Review, Reviewer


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
    """What a start or a resume has found on disk."""

    notice: str
    version: str = ""
    new_items: list[str] = field(default_factory=list)
    ticked_items: dict[str, str] = field(default_factory=dict)
    """The command of each ticked item, by its label."""
    vanished_items: list[str] = field(default_factory=list)
    changed_files: list[str] = field(default_factory=list)
    """The files that have changed since the last checkpoint."""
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
    """A signature of the files, for noticing a stall."""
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

    def tell_user(self, *notices: str) -> None:
        self.notice = text.lines(self.notice, *notices)

    def veto(self, objection: str, feedback: str) -> None:
        self.objection = objection
        self.is_vetoed = True
        self.feedback = text.lines(self.feedback, feedback)
