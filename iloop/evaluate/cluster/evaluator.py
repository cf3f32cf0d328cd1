"""The evaluator whose commands run on a node of a Ray cluster."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count

from iloop.evaluate.cluster.client import Lease
from iloop.evaluate.cluster.replica import Source
from iloop.evaluate.commands import Commands
from iloop.evaluate.evaluator import Pairing
from iloop.readers.reading import Reading
from iloop.system.files import MEGABYTE
from iloop.system.process.result import CommandResult, never
from iloop.tree.objects import Entries, FileEntry
from iloop.tree.snapshots import Snapshots

_CHUNK = 8 * MEGABYTE


@dataclass
class RayEvaluator:
    """Passes each call to an evaluator on the one node that it has leased.

    `begin` readies it for a version's build and gate, and `start` for a comparison.
    """

    lease: Lease
    source: Source
    snapshots: Snapshots
    commands: Commands
    announce: Callable[[str], None]
    is_together: bool = False
    swap_seconds: float = 0.0

    def __post_init__(self) -> None:
        self._runs = count(1)

    def open(self, secrets: dict[str, str]) -> None:
        self.lease.call("open", self.source, secrets)

    def send(self, *versions: str, likely_there: str) -> None:
        """Only the files that the node lacks travel."""
        wanted = [self.source.unwatched, *versions]
        known = self.lease.call("present", [*wanted, likely_there])
        missing = [each for each in wanted if each not in known]
        if not missing:
            return
        self.announce("sending the files")
        with self.snapshots.pack(missing, known) as pack:
            while chunk := pack.read(_CHUNK):
                self.lease.call("receive", chunk)
        self.lease.call("unpack")

    def begin(self, version: str, best: str) -> None:
        self.lease.call("begin", self._portable(version), version, best)

    def start(
        self,
        pairing: Pairing,
        versions: tuple[str, str],
        sources: list[str],
        could_write: Callable[[str], bool],
    ) -> None:
        """The first version is the one that `begin` was given, or what its gate made of it."""
        started = self.lease.call(
            "start", self._portable(*versions), pairing, versions, sources, could_write
        )
        self.is_together, self.swap_seconds = started

    def written(self) -> Entries:
        """What the build and the gate have made of the version's files."""
        entries: Entries = {}
        for path, file in self.lease.call("written").items():
            entries[path] = file and FileEntry(file[0], self.snapshots.write(file[1]))
        return entries

    def run_on_build(self, name: str, command: str) -> CommandResult:
        self.announce(name)
        result: CommandResult = self.lease.call("run_on_build", name, command)
        return result

    def prepare(self, version: str) -> None:
        if self.commands.build_line:
            self.announce("build")
        self.lease.call("prepare", version)

    def gate(self, version: str) -> CommandResult | None:
        self.announce("gate")
        result: CommandResult | None = self.lease.call("evaluate", "gate", version)
        return result

    def checksum(self, version: str) -> str:
        return str(self.lease.call("evaluate", "checksum", version))

    def measure(self, version: str, seed: int) -> Reading:
        self.announce(f"measuring, run {next(self._runs)}")
        reading: Reading = self.lease.call("evaluate", "measure", version, seed)
        return reading

    def measure_pair(self, first: str, second: str, seed: int) -> tuple[Reading, Reading]:
        self.announce(f"measuring, pair {next(self._runs)}")
        one, other = self.lease.call("evaluate", "measure_pair", first, second, seed)
        return one, other

    def tree_may_be_stale(self) -> bool:
        return bool(self.lease.call("evaluate", "tree_may_be_stale"))

    def measure_in_tree(self, seed: int) -> Reading:
        self.announce(f"measuring, run {next(self._runs)}")
        reading: Reading = self.lease.call("evaluate", "measure_in_tree", seed)
        return reading

    def run_script(self, version: str, script: str) -> CommandResult:
        self.announce("running the reviewer's script")
        result: CommandResult = self.lease.call("evaluate", "run_script", version, script)
        return result

    def finish(self) -> None:
        self.lease.call("evaluate", "finish")

    def start_afresh(self) -> None:
        self.lease.call("evaluate", "start_afresh")

    def _portable(self, *versions: str) -> Commands:
        """The commands, with no function that only this process has."""
        metrics = {version: self.commands.metric_for(version) for version in versions}
        context = self.commands.context._replace(cancelled=never)
        return replace(self.commands, metric_for=metrics.__getitem__, context=context)
