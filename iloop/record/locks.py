"""The three locks, which are taken in this order: tree, campaign, state.

The system frees a lock when its holder dies.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from iloop.record import activity
from iloop.record.project import Project
from iloop.system.errors import IloopError, Problem

if TYPE_CHECKING:
    from filelock import BaseFileLock

FOREVER = -1
# A running check notices a cancel or a pause well within this many seconds.
WAIT_FOR_CHECK = 15
_POLL_SECONDS = 0.02

_held: dict[Path, BaseFileLock] = {}


class Busy(IloopError):
    """Another process holds a lock."""


@contextmanager
def holding(path: Path, wait: float, busy: Problem = Problem.TREE_BUSY) -> Iterator[None]:
    """Hold a lock, which this process may hold already. `busy` is the error if it cannot be had."""
    from filelock import FileLock, Timeout  # Some commands are answered before it is installed.

    if path in _held:
        yield
        return

    lock = FileLock(path)
    try:
        lock.acquire(wait, _POLL_SECONDS)
    except Timeout:
        raise Busy(busy) from None
    _held[path] = lock
    try:
        yield
    finally:
        _held.pop(path).release()


@contextmanager
def tree(project: Project, wait: float = 0.5) -> Iterator[None]:
    """Held while commands run in a work tree, or its files are changed."""
    is_outermost = project.paths.tree_lock not in _held
    with holding(project.paths.tree_lock, wait):
        try:
            yield
        finally:
            if is_outermost:
                activity.clear(project)


@contextmanager
def tree_released(project: Project) -> Iterator[None]:
    """Let go of the tree lock for a while, as `iloop run` does while the model works on a task.

    After an error it is not taken back, since a loop that has replaced this one may have it.
    """
    lock = _held[project.paths.tree_lock]
    lock.release()
    yield
    lock.acquire(FOREVER, _POLL_SECONDS)


def require_tree(project: Project) -> None:
    if project.paths.tree_lock not in _held:
        raise RuntimeError("the tree lock is not held")


def state(project: Project) -> AbstractContextManager[None]:
    """Held only to read and write the state file, never while a command runs."""
    return holding(project.paths.state_lock, 30, Problem.STATE_BUSY)


def is_held(path: Path) -> bool:
    """Whether another process holds this lock."""
    if not path.exists():
        return False
    with suppress(Busy), holding(path, wait=0):
        return False
    return True
