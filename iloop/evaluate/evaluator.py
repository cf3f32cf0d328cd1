"""What a campaign needs from whatever runs its commands."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

from iloop.evaluate.commands import Commands
from iloop.readers.reading import Reading
from iloop.record.locks import TreeLock
from iloop.record.snapshots import Snapshots
from iloop.system import text
from iloop.system.errors import IloopError


class Interference(IloopError):
    """Something other than the experiment stands in the way of a verdict."""


class SavedMeanwhile(Interference):
    def __init__(self, paths: list[str]) -> None:
        super().__init__(f"{text.some(paths, 3)} was saved during the measurement")


@dataclass
class Job:
    """What an evaluator is made from. A version is the id of a snapshot."""

    lock: TreeLock
    commands: Commands
    snapshots: Snapshots
    on_disk: str
    """The version that the user's tree holds."""
    paths: list[str]
    """The files in which the versions differ."""
    rewritten: list[str]
    """Editable files that the commands write to, as a formatter does."""


class Evaluator(Protocol):
    """Its methods raise CommandFailed when a version's command fails, or else Interference."""

    def prepare(self, version: str) -> float:
        """Make a version ready to run. Returns the seconds that its build took."""

    def gate(self, version: str) -> None:
        """Run the gate on a prepared version."""

    def checksum(self, version: str) -> str:
        """A digest of what the checksum command prints for a prepared version."""

    def measure(self, version: str) -> Reading:
        """One run of the metric, preparing the version if need be."""

    def measure_pair(self, first: str, second: str) -> tuple[Reading, Reading]:
        """One run of each version, under conditions as alike as possible."""

    def finish(self) -> None:
        """Leave the user's tree with the version that it had."""
