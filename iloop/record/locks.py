"""Locks, and the proof of holding one that functions ask for.

The system frees a lock when its holder dies. They are taken in this order: tree, campaign, state.
"""

from __future__ import annotations

import copy
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from fcntl import LOCK_EX, LOCK_NB, LOCK_SH, flock
from pathlib import Path
from typing import IO, TypeVar

from iloop.record.project import Project
from iloop.system import clock
from iloop.system.errors import IloopError

FOREVER = math.inf
_POLL_SECONDS = 0.02
_TREE_BUSY = "iloop is busy checking this folder. Wait for it, or run `iloop pause`."
L = TypeVar("L", bound="Lock")


class Busy(IloopError):
    """Another process holds a lock."""


class Lock:
    """Works only inside the `with` block that took it."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._file: IO[bytes] | None = None

    @property
    def project(self) -> Project:
        if not self._file or self._file.closed:
            raise RuntimeError(f"{type(self).__name__} used while it is not held")
        return self._project

    @contextmanager
    def held(self: L, path: Path, *, wait: float, busy: str, mode: int = LOCK_EX) -> Iterator[L]:
        path.parent.mkdir(parents=True, exist_ok=True)
        deadline = clock.now() + wait
        with path.open("ab") as file:  # Closing it frees the lock.
            while not _try_lock(file, mode):
                if clock.now() >= deadline:
                    raise Busy(busy)
                time.sleep(_POLL_SECONDS)
            self._file = file
            yield self


def _try_lock(file: IO[bytes], mode: int) -> bool:
    # Not the filelock library: importing that takes a third of a Stop.
    try:
        flock(file, mode | LOCK_NB)
    except BlockingIOError:
        return False
    return True


class TreeLock(Lock):
    """Held while commands run in a work tree, or its files are changed."""

    def for_project(self, project: Project) -> TreeLock:
        """The same lock, for another project of the same work tree."""
        assert project.top == self.project.top
        lock = copy.copy(self)
        lock._project = project
        return lock

    @contextmanager
    def admitting_guests(self) -> Iterator[None]:
        """For a holder that only waits, as `iloop run` does while the model works on a task."""
        assert self._file
        flock(self._file, LOCK_SH)
        try:
            yield
        finally:
            flock(self._file, LOCK_EX)


class StateLock(Lock):
    """Held only to read and write the state file, never while a command runs."""


@contextmanager
def tree(project: Project, wait: float = 0.5) -> Iterator[TreeLock]:
    with TreeLock(project).held(project.paths.tree_lock, wait=wait, busy=_TREE_BUSY) as lock:
        project.paths.phase.unlink(missing_ok=True)
        yield lock


@contextmanager
def tree_as_guest(project: Project, wait: float = 15) -> Iterator[TreeLock]:
    """The tree lock, if it is free or its holder admits guests. One guest has it at a time."""
    paths = project.paths
    turn = Lock(project).held(paths.guest_lock, wait=wait, busy=_TREE_BUSY)
    shared = TreeLock(project).held(paths.tree_lock, wait=wait, busy=_TREE_BUSY, mode=LOCK_SH)
    with turn, shared as lock:
        yield lock


@contextmanager
def state(project: Project) -> Iterator[StateLock]:
    busy = "Another iloop process is stuck writing the state file. Try again."
    with StateLock(project).held(project.paths.state_lock, wait=30, busy=busy) as lock:
        yield lock


def is_held(path: Path) -> bool:
    if not path.exists():
        return False
    with path.open("ab") as file:
        return not _try_lock(file, LOCK_EX)


def is_tree_busy(project: Project) -> bool:
    try:
        with tree(project, wait=0):
            return False
    except Busy:
        return True
