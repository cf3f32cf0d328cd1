"""The two kinds of work that a loop does."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from iloop.loop.checks import Checks
from iloop.loop.decision import Assessment, Begun, Round
from iloop.loop.signals import Signals
from iloop.loop.state.history import LoopRow
from iloop.loop.state.loop import Loop
from iloop.loop.task.work import TaskWork
from iloop.record.approvals import Context
from iloop.record.project import Project

if TYPE_CHECKING:
    from iloop.tree.tracker import Tracker


class Work(Protocol):
    """A task or a campaign. Methods that return text return what the user should be told."""

    def tracker(self) -> Tracker | None:
        """Follows the files that the model may not change freely, if there are any."""

    def begin(self, context: Context) -> Begun:
        """Count the current files as the user's own work."""

    def assess(self, checks: Checks, round: Round, signals: Signals) -> Assessment:
        """Judge a round, and run the checks that are due."""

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
        """iloop's own files that hold copies of them, or held-out figures."""

    def own_notes(self) -> Path:
        """The file that the model is asked to keep."""

    def denial(self, path: str) -> str | None:
        """For the model: why it may not edit this file."""


def work_of(project: Project, loop: Loop, unjournaled: Sequence[LoopRow] = ()) -> Work:
    """`unjournaled` are the rows that are about to be written."""
    if not loop.bindings:
        return TaskWork(project, loop, unjournaled)
    # Imported here, so that a task loop's Stop does not pay for it.
    from iloop.loop.campaign_work import CampaignWork

    return CampaignWork(project, loop, loop.bindings)
