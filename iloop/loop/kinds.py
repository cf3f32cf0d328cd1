"""Choosing the work that a loop does."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from iloop import prompts
from iloop.loop.state.history import LoopRow
from iloop.loop.state.loop import Loop
from iloop.loop.task.work import TaskWork
from iloop.loop.work import Work
from iloop.record import layout
from iloop.record.project import Project
from iloop.tree import survey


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
    if not path:
        return None
    return work_of(project, loop).denial(path)


def denial_in_pause(project: Project, loop: Loop, file: Path) -> str | None:
    """Why the model may not edit a file during a pause of iloop's own making."""
    path = project.relative(Path(os.path.realpath(file)))
    if not path or is_own_notes(project, loop, file):
        return denial_to_read(project, loop, project, file)
    if loop.bindings or _protects(project, loop, path):
        return prompts.DENIED_IN_PAUSE.format(path=path)
    return None


def is_own_notes(project: Project, loop: Loop, file: Path) -> bool:
    """Not if a link leads from there to some other file."""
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
