"""Telling the edit that a proposer left on disk from the user's own, even after a kill.

A mark file lists the proposer's edit. If iloop is killed before it can write that, the file is
created empty at the moment of the kill, and whatever changed later is the user's.
"""

from __future__ import annotations

import json
from pathlib import Path

from iloop.loop.kinds import work_of
from iloop.loop.state.loop import Loop
from iloop.record.project import Project
from iloop.system import files
from iloop.tree import objects


def mark(project: Project, loop: Loop) -> None:
    files.write(project.paths.proposed_edit, json.dumps(_edit_on_disk(project, loop)))


def is_proposers(project: Project, loop: Loop) -> bool:
    """Whether the edit on disk is the proposer's alone, with nothing of the user's added since."""
    mark_file = project.paths.proposed_edit
    edit = mark_file.exists() and _edit_on_disk(project, loop)
    if not edit:
        return False
    if mark_file.stat().st_size:
        return bool(json.loads(mark_file.read_bytes()) == edit)
    return max(_changed_at(project.root / path) for path in edit) <= mark_file.stat().st_mtime_ns


def _changed_at(path: Path) -> int:
    """A deletion shows in the time of the folder."""
    while not path.exists():
        path = path.parent
    return path.lstat().st_ctime_ns


def _edit_on_disk(project: Project, loop: Loop) -> dict[str, str]:
    tracker = work_of(project, loop).tracker()
    entries = objects.entries_on_disk(project, tracker.unsettled() if tracker else [])
    return {path: str(entry) for path, entry in entries.items()}
