"""Choosing the work that a loop does."""

from __future__ import annotations

import os
from pathlib import Path

from iloop import prompts
from iloop.loop.state import Loop
from iloop.loop.task_work import TaskWork
from iloop.loop.work import Work
from iloop.record.project import Project


def work_of(project: Project, loop: Loop) -> Work:
    if not loop.bindings:
        return TaskWork(project, loop)
    # Imported here, so that a task loop's Stop does not pay for it.
    from iloop.loop.campaign_work import CampaignWork

    return CampaignWork(project, loop, loop.bindings)


def denial(project: Project, loop: Loop, seen_as: Project, file: Path) -> str | None:
    """Why the loop's model may not edit a file. It may work in a copy of the project."""
    path = seen_as.relative(Path(os.path.realpath(file)))
    if not path:
        return None
    return work_of(project, loop).denial(path)


def denial_to_others(project: Project, loop: Loop, file: Path) -> str | None:
    """Why another conversation may not edit a file."""
    path = project.relative(Path(os.path.realpath(file)))
    if path and work_of(project, loop).protects(path):
        return prompts.DENIED_TO_OTHERS.format(path=path)
    return None
