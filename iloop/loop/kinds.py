"""Choosing the work that a loop does."""

from __future__ import annotations

import os
from pathlib import Path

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


def denial(project: Project, loop: Loop, root: Path, file: Path) -> str | None:
    """Why the model may not edit a file. `root` is the project's, or that of a proposer's copy."""
    file = Path(os.path.realpath(file))
    if not file.is_relative_to(root):
        return None
    return work_of(project, loop).denial(file.relative_to(root).as_posix())
