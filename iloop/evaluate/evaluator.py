"""What a campaign needs from whatever runs its commands."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from iloop.system import stored
from iloop.system.errors import IloopError, Problem
from iloop.system.quick import dataclass

if TYPE_CHECKING:
    from iloop.evaluate.commands import Commands
    from iloop.evaluate.leftovers import Leftovers
    from iloop.readers.reading import Reading
    from iloop.record.project import Project
    from iloop.system.process.result import CommandResult
    from iloop.tree.snapshots import Snapshots


class Pairing(stored.StrEnum):
    """Where and how two versions are measured."""

    TOGETHER = "together"
    IN_TURN = "in-turn"
    IN_PLACE = "in-place"


class Interference(IloopError):
    """Something other than the experiment stands in the way of a verdict."""


class SavedMeanwhile(Interference):
    def __init__(self, paths: list[str]) -> None:
        super().__init__(Problem.SAVED_MEANWHILE, files=paths)


class Unreliable(Interference):
    """A version did not measure as it should, so the comparison is void."""


@dataclass
class Job:
    """What an evaluator is made from. A version is the id of a snapshot."""

    commands: Commands
    snapshots: Snapshots
    version: str
    """The one that the user's tree holds."""
    other: str
    paths: list[str]
    """The files in which the two differ."""
    sources: list[str]
    """The editable files, if anything is built from them."""
    rewritten: list[str]
    """Watched files that the commands write to."""
    workspaces: Path
    owner: Path
    """The record of the campaign that the workspaces are for."""
    leftovers: Leftovers | None = None
    """What a candidate's runs leave in the user's tree. None if no candidate is being judged."""
    before_swap: Callable[[], None] = lambda: None
    """Called before the other version is put in the user's tree."""

    @property
    def project(self) -> Project:
        return self.snapshots.project


class Measurer(Protocol):
    """Its methods raise CommandFailed when a version's command fails, or else Interference."""

    @property
    def is_together(self) -> bool:
        """Whether the runs of a pair share one core."""

    @property
    def swap_seconds(self) -> float:
        """How long the build takes that every change of version needs; 0 if there is none."""

    def measure(self, version: str, seed: int) -> Reading:
        """One run of the metric, preparing the version if need be."""

    def measure_pair(self, first: str, second: str, seed: int) -> tuple[Reading, Reading]:
        """One run of each version, under conditions as alike as possible."""


class Evaluator(Measurer, Protocol):
    """A measurer that also builds and gates, and looks after the user's tree."""

    def prepare(self, version: str) -> None:
        """Make a version ready for its gate."""

    def gate(self, version: str) -> CommandResult | None:
        """Run the gate, if there is one, on a prepared version."""

    def checksum(self, version: str) -> str:
        """A digest of what the checksum command prints for a prepared version."""

    def tree_may_be_stale(self) -> bool:
        """Whether anything that the commands wrote in the user's tree may be another version's."""

    def measure_in_tree(self, seed: int) -> Reading:
        """A run of the user's tree's own version there, on a build that is shown to be current."""

    def run_script(self, version: str, script: str) -> CommandResult:
        """Run a shell script on a version that is built, and undo whatever it has written."""

    def finish(self) -> None:
        """Leave the user's tree with the version that it had."""

    def start_afresh(self) -> None:
        """From now on, rely on no build that was made before or without the gate."""
