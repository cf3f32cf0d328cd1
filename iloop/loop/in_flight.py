"""What each proposer of a run on a cluster is doing, and where, for status and watch."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

from iloop.loop.state import Loop
from iloop.record.project import Project
from iloop.system import files, stored, text


@dataclass
class Activity:
    proposer: int = stored.key("proposer")
    doing: str = stored.key("doing")
    node: str = stored.key("node", "")
    experiment: str = stored.key("experiment", "")

    def __str__(self) -> str:
        line = f"proposer {self.proposer}: {self.doing}"
        if self.node:
            line += f" on {self.node}"
        if self.experiment:
            line += f": {text.one_line(self.experiment, 60)}"
        return line


@dataclass
class _Board:
    session_id: str = stored.key("session_id")
    activities: list[Activity] = stored.key("activities", of=stored.ListOf(Activity))


def save(project: Project, loop: Loop, activities: list[Activity]) -> None:
    with suppress(OSError):
        files.save(project.paths.in_flight, _Board(loop.session_id, activities), durable=False)


def load(project: Project, loop: Loop) -> list[Activity]:
    """Empty if the file was left by an earlier run, as after a kill."""
    if not (loop.active and project.paths.in_flight.exists()):
        return []
    board = files.load(_Board, project.paths.in_flight)
    if board.session_id != loop.session_id:
        return []
    return board.activities
