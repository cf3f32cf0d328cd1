"""Choosing the work that a loop does."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from iloop import prompts
from iloop.loop.rows import LoopRow
from iloop.loop.state import Loop
from iloop.loop.task.work import TaskWork
from iloop.loop.work import Work
from iloop.record.project import Project

# What a task loop's model may run to see its own work and go back on it. N is an iteration.
WAYS_BACK = ("iloop diff", "iloop log", "iloop show N", "iloop restore N", "iloop restore best")


def is_way_back(loop: Loop, command: str) -> bool:
    return not loop.bindings and re.sub(r" (?:\d+|baseline)$", " N", command) in WAYS_BACK


def work_of(project: Project, loop: Loop, unjournaled: Sequence[LoopRow] = ()) -> Work:
    """`unjournaled` are the rows that are about to be written."""
    if not loop.bindings:
        return TaskWork(project, loop, unjournaled)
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
