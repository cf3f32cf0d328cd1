"""What iloop is doing at this moment, for status and the live views."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

from iloop.record import locks
from iloop.record.locks import TreeLock
from iloop.record.project import Project
from iloop.system import files

# A terminal command adds itself here to show progress.
listeners: list[Callable[[str], None]] = []


def announce(lock: TreeLock, doing: str) -> None:
    with suppress(OSError):
        files.write(lock.project.paths.phase, doing, durable=False)
    for listener in listeners:
        listener(doing)


def current(project: Project) -> str:
    """Empty unless somebody holds the tree lock, so a killed process leaves no stale phase."""
    path = project.paths.phase
    with suppress(OSError):
        if path.exists() and locks.is_tree_busy(project):
            return path.read_text("utf-8")
    return ""
