"""The two kinds of work that a loop does, and the files that each keeps from the model."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from iloop import prompts
from iloop.loop.checks import Checks
from iloop.loop.signals import Signals
from iloop.loop.state.history import LoopRow
from iloop.loop.state.loop import Loop
from iloop.loop.task.work import TaskWork
from iloop.loop.work import Assessment, Begun, Round
from iloop.record import layout
from iloop.record.approvals import Context
from iloop.record.project import Project
from iloop.tree import survey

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


def denial(project: Project, loop: Loop, seen_as: Project, file: Path) -> str | None:
    """Why the loop's model may not edit a file. It may work in a copy of the project."""
    if why := denial_to_read(project, loop, seen_as, file):
        return why
    path = seen_as.relative(Path(os.path.realpath(file)))
    return work_of(project, loop).denial(path) if path else None


def denial_in_pause(project: Project, loop: Loop, file: Path) -> str | None:
    """Why the model may not edit a file during a pause of iloop's own making."""
    path = project.relative(Path(os.path.realpath(file)))
    if not path or is_own_notes(project, loop, file):
        return denial_to_read(project, loop, project, file)
    if loop.bindings or _protects(project, loop, path):
        return prompts.DENIED_IN_PAUSE.format(path=path)
    return None


def is_own_notes(project: Project, loop: Loop, file: Path) -> bool:
    """False if the notes have been replaced by a link to some other file."""
    return Path(os.path.realpath(file)) == work_of(project, loop).own_notes()


def denial_to_read(project: Project, loop: Loop, seen_as: Project, file: Path) -> str | None:
    real = Path(os.path.realpath(file))
    if any(real.is_relative_to(each) for each in held_out(project, loop, seen_as)):
        return prompts.DENIED_HELD_OUT.format(path=seen_as.relative(real) or real)
    return None


def held_out(project: Project, loop: Loop, seen_as: Project) -> list[Path]:
    """The files and folders that the model may not read, with their copies."""
    if not loop.has_holdout:
        return []
    work = work_of(project, loop)
    paths = [Path(os.path.normpath(project.root / path)) for path in work.held_out_files()]
    inside = [path for path in paths if path.is_relative_to(project.top)]
    tops = {tree.top for tree in (seen_as, *project.in_every_work_tree())}
    paths += [top / path.relative_to(project.top) for top in tops for path in inside]
    paths += work.held_out_records()
    return sorted({path.resolve() for path in (*paths, layout.held_out())})


def denial_to_others(project: Project, loop: Loop, file: Path) -> str | None:
    """Why another conversation may not edit a file."""
    real = Path(os.path.realpath(file))
    path = project.relative(real)
    if not path or survey.is_in_foreign_folder(project, real):
        return None
    if _protects(project, loop, path):
        return prompts.DENIED_TO_OTHERS.format(path=path)
    return None


def _protects(project: Project, loop: Loop, path: str) -> bool:
    tracker = work_of(project, loop).tracker()
    return bool(tracker and tracker.scope.is_protected(path))
