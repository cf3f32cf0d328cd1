"""What iloop is doing at this moment, for status and the live views."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from iloop.record.project import Project
from iloop.system import files, stored, text
from iloop.system.errors import IloopError
from iloop.system.process import processes
from iloop.system.quick import dataclass

# A terminal command adds itself here to show progress.
listeners: list[Callable[[Activity], None]] = []
_announced: set[Path] = set()


@dataclass
class ProposerActivity:
    proposer: int = stored.key("proposer")
    doing: str = stored.key("doing")
    node: str = stored.key("node", "")
    experiment: str = stored.key("experiment", "")

    def __str__(self) -> str:
        line = f"agent {self.proposer}: {self.doing}"
        if self.node:
            line += f" on {self.node}"
        if self.experiment:
            line += f": {text.one_line(self.experiment, 60)}"
        return line


_PROPOSERS = stored.ListOf(ProposerActivity)


@dataclass
class Activity:
    stage: str = stored.key("stage", "")
    detail: str = stored.key("detail", "")
    """How far the stage has come."""
    proposers: list[ProposerActivity] = stored.key("proposers", factory=list, of=_PROPOSERS)
    pid: int = stored.key("pid", 0)
    machine: str = stored.key("machine", "")

    def __str__(self) -> str:
        return ", ".join(filter(None, [self.stage, self.detail]))


def announce(
    project: Project, stage: str, detail: str = "", proposers: Iterable[ProposerActivity] = ()
) -> None:
    """Say what the holder of the tree lock is doing. This stands until the lock is released."""
    now = Activity(stage, detail, list(proposers), os.getpid(), processes.machine())
    _announced.add(project.paths.activity)
    with suppress(OSError):
        files.save(project.paths.activity, now, durable=False)
    for listener in listeners:
        listener(now)


def clear(project: Project) -> None:
    if project.paths.activity in _announced:
        _announced.remove(project.paths.activity)
        project.paths.activity.unlink(missing_ok=True)


def current(project: Project) -> Activity:
    """Empty if the process that announced it has been killed."""
    with suppress(OSError, IloopError):
        found = files.load(Activity, project.paths.activity)
        if found.machine == processes.machine() and processes.alive(found.pid):
            return found
    return Activity()
