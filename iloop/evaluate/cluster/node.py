"""Evaluating on a node. `RayEvaluator` makes the calls here, and `Node` answers them there.

The node runs iloop's usual evaluator, on a replica of the project.
"""

from __future__ import annotations

import os
import pickle
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from operator import methodcaller
from typing import Any

from iloop.evaluate import mirror
from iloop.evaluate.cluster import replica
from iloop.evaluate.cluster.client import Lease
from iloop.evaluate.cluster.replica import Source
from iloop.evaluate.commands import CommandFailed, Commands
from iloop.evaluate.evaluator import Evaluator, Interference, Job, Pairing
from iloop.evaluate.leftovers import Leftovers
from iloop.evaluate.local import LocalEvaluator
from iloop.readers.quantity import NoReading
from iloop.record import approvals
from iloop.record.approvals import Context
from iloop.stats.together import Unsuitable
from iloop.system import failures, places
from iloop.system.errors import Cancelled, Problem
from iloop.system.files import MEGABYTE
from iloop.system.process.result import CommandResult, never
from iloop.tree.objects import Entries, FileEntry
from iloop.tree.snapshots import Snapshots

_CHUNK = 8 * MEGABYTE
# What the status shows during each of an evaluator's slow methods.
_DOING = {
    "gate": "gate",
    "measure": "measuring, run {}",
    "measure_in_tree": "measuring, run {}",
    "measure_pair": "measuring, pair {}",
    "run_script": "running the reviewer's script",
}


@dataclass
class RayEvaluator:
    """Passes each call to an evaluator on the one node that it has leased.

    `begin` readies it for a version's build and gate, and `start` for a comparison.
    """

    lease: Lease
    source: Source
    snapshots: Snapshots
    commands: Commands
    on_progress: Callable[[str, str], None]
    """Takes what is being done, and the node's name."""
    is_together: bool = False
    swap_seconds: float = 0.0
    _runs: int = 0

    def announce(self, doing: str) -> None:
        self.on_progress(doing, self.lease.node_name)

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
    ) -> Evaluator:
        """The first version is the one that `begin` was given, or what its gate made of it."""
        started = self.lease.call(
            "start", self._portable(*versions), pairing, versions, sources, could_write
        )
        self.is_together, self.swap_seconds = started
        return self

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

    def __getattr__(self, method: str) -> Callable[..., Any]:
        """Every other method of `Evaluator` runs on the node as it is."""

        def call(*arguments: Any, **keywords: Any) -> Any:
            if method.startswith("measure"):
                self._runs += 1
            if doing := _DOING.get(method):
                self.announce(doing.format(self._runs))
            return self.lease.call("evaluate", methodcaller(method, *arguments, **keywords))

        return call

    def _portable(self, *versions: str) -> Commands:
        """The commands, with no function that only this process has."""
        metrics = {version: self.commands.metric_for(version) for version in versions}
        context = self.commands.context._replace(cancelled=never)
        return replace(self.commands, metric_for=metrics.__getitem__, context=context)


class Node:
    """It serves one lease at a time. Its methods raise what an evaluator's do."""

    _evaluator: Evaluator

    def __init__(self, ray_folders: list[str]) -> None:
        _hide_from_commands(ray_folders)
        self._environment = dict(os.environ)
        self._held = ExitStack()
        self._raylet = os.getppid()

    def answer(self, request: bytes) -> bytes:
        method, arguments = pickle.loads(request)
        try:
            return pickle.dumps((getattr(self, method)(*arguments), None))
        except CommandFailed as error:
            # Whoever reads of an error must look for the file in the user's tree.
            places_of_tree = (str(self._replica.project.top), str(self._replica.source.top))
            error.output = error.output.replace(*places_of_tree)
            failure: Exception = error
        except Cancelled:
            os._exit(1)  # Whoever holds the lease then learns that the node is lost.
        except (Interference, NoReading, Unsuitable) as error:
            failure = error
        except Exception as error:
            failure = Interference(Problem.REPORTED, why=failures.explain(error))
        # An exception whose arguments are not its constructor's cannot be pickled as it is.
        return pickle.dumps((None, (type(failure), failure.args, vars(failure))))

    def open(self, source: Source, secrets: dict[str, str]) -> None:
        self._held.close()
        os.environ.clear()
        os.environ.update(self._environment)
        self._replica = self._held.enter_context(replica.claim(source))
        self._pack = self._replica.folder / "incoming.pack"
        self._pack.unlink(missing_ok=True)
        approvals.sealed(secrets)
        os.environ.update(mirror.variables(source.top, self._replica.project.top))

    def present(self, snapshots: list[str]) -> list[str]:
        return [each for each in snapshots if each in self._replica.snapshots]

    def receive(self, chunk: bytes) -> None:
        with self._pack.open("ab") as file:
            file.write(chunk)

    def unpack(self) -> None:
        self._replica.snapshots.add_pack(self._pack)

    def begin(self, commands: Commands, version: str, best: str) -> None:
        """Put a version in the replica, for its build and gate."""
        copy = self._replica
        copy.commit(best)
        copy.hold(version)
        output = copy.folder / "output"
        context = Context(copy.project, commands.context.permit, self._is_orphaned)
        self._commands = replace(commands, log_folder=output, context=context)
        self._version = version
        self._survey = copy.survey()
        self._evaluator = self._create(Pairing.IN_PLACE, version, [], None)

    def prepare(self, version: str) -> None:
        self._evaluator.prepare(version)
        self._survey = self._replica.note_build()

    def written(self) -> dict[str, tuple[int, bytes] | None]:
        """The files of the version that the build and the gate have changed."""
        store = self._replica.snapshots
        found = store.take(store.files(self._version))
        entries = store.entries(found, store.changed(self._version, found))
        return {
            path: entry and (entry.mode, store.git.raw("cat-file", "blob", entry.blob))
            for path, entry in entries.items()
        }

    def start(
        self,
        commands: Commands,
        pairing: Pairing,
        versions: tuple[str, str],
        sources: list[str],
        could_write: Callable[[str], bool],
    ) -> tuple[bool, float]:
        """Begin a comparison. The metric may be another by now, and the version reformatted."""
        self._commands.metric_for = commands.metric_for
        self._commands.stand_in = commands.stand_in
        self._commands.limited = commands.limited
        self._commands.renews_temporary_folder = commands.renews_temporary_folder
        self._version, other = versions
        copy = self._replica
        if not commands.stand_in:  # That may read what the metric has just written.
            copy.hold(self._version)  # Nothing that the gate has left may help the metric.
        leftovers = Leftovers(copy.project, self._survey, copy.source.outputs, [], could_write)
        self._evaluator = self._create(pairing, other, sources, leftovers)
        return self._evaluator.is_together, self._evaluator.swap_seconds

    def evaluate(self, call: Callable[[Evaluator], Any]) -> Any:
        return call(self._evaluator)

    def run_on_build(self, name: str, command: str) -> CommandResult:
        return self._commands.run_on_build(self._version, name, command)

    def _is_orphaned(self) -> bool:
        """If Ray dies on this node, it leaves its workers to finish what they are running."""
        return os.getppid() != self._raylet

    def _create(
        self, pairing: Pairing, other: str, sources: list[str], leftovers: Leftovers | None
    ) -> Evaluator:
        copy = self._replica
        job = Job(
            commands=self._commands,
            snapshots=copy.snapshots,
            version=self._version,
            other=other,
            paths=copy.snapshots.changed(other, self._version),
            sources=sources,
            rewritten=copy.source.rewritten,
            workspaces=copy.folder / "workspaces",
            owner=copy.source.owner,
            leftovers=leftovers,
        )
        return LocalEvaluator(job, pairing)


def _hide_from_commands(ray_folders: list[str]) -> None:
    """The user's Python must not import what was put on the path for Ray and for iloop."""
    sent = str(places.PACKAGE.parents[1])
    entries = os.environ.pop("PYTHONPATH", "").split(os.pathsep)
    if kept := [each for each in entries if each and not each.startswith((sent, *ray_folders))]:
        os.environ["PYTHONPATH"] = os.pathsep.join(kept)
