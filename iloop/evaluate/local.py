"""The evaluator on this machine. Each version has a site: a workspace, or the user's tree."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol, TypeVar

from iloop.evaluate import workspace
from iloop.evaluate.commands import CommandFailed, Stage
from iloop.evaluate.evaluator import Interference, Job, Pairing
from iloop.evaluate.user_tree import UserTree
from iloop.evaluate.workspace import Workspace
from iloop.readers.reading import Reading
from iloop.system.errors import Problem
from iloop.system.process.result import CommandResult

T = TypeVar("T")

# A run that fails later than this has found its files, so it would fail in the user's tree too.
_SECONDS_TO_FIND_FILES = 30


class Site(Protocol):
    """Where a version's metric runs."""

    def hold(self, version: str) -> None:
        """Have this version's files, and its build."""

    def warm_up(self, version: str, seed: int) -> None:
        """The same, for a run that must find the caches as the other run of its pair does."""

    def run(self, seed: int) -> Reading:
        """One run, which nothing that an earlier run has left may help."""

    def run_script(self, script: str) -> CommandResult:
        """It leaves nothing behind."""

    def tidy(self) -> None:
        """At the end of a comparison."""


class LocalEvaluator:
    def __init__(self, job: Job, pairing: Pairing) -> None:
        self._job = job
        self._commands = job.commands
        self._pairing = pairing
        self._tree = UserTree(job, has_copies=pairing is not Pairing.IN_PLACE)
        self._workspaces: dict[str, Workspace] = {}
        self.is_together = pairing is Pairing.TOGETHER
        self.swap_seconds = job.commands.build_seconds if pairing is Pairing.IN_PLACE else 0.0

    def prepare(self, version: str) -> None:
        self._tree.prepare(version, gate_follows=True)

    def gate(self, version: str) -> CommandResult | None:
        return self._commands.gate(version)

    def checksum(self, version: str) -> str:
        return self._commands.checksum(version)

    def measure(self, version: str, seed: int) -> Reading:
        def run(site: Site) -> Reading:
            site.hold(version)
            return site.run(seed)

        return self._at_site(version, run)

    def measure_pair(self, first: str, second: str, seed: int) -> tuple[Reading, Reading]:
        if not self.is_together:
            return self._measure_warm(first, seed), self._measure_warm(second, seed)
        # The version on disk may turn out to need files that make both copies out of date.
        self._warm_up(self._job.version, seed)
        self._warm_up(self._job.other, seed)
        sites = [self._workspaces[version] for version in (first, second)]
        return workspace.run_together(self._job, seed, *sites)

    def tree_may_be_stale(self) -> bool:
        return self._tree.may_be_stale()

    def measure_in_tree(self, seed: int) -> Reading:
        try:
            return self._tree.run_on_current_build(seed)
        except CommandFailed as failure:
            if self._workspaces and failure.stage is Stage.METRIC:
                raise Interference(Problem.FAILS_IN_TREE, why=failure.in_its_own_words) from None
            raise

    def run_script(self, version: str, script: str) -> CommandResult:
        site = self._site(version)
        site.hold(version)
        return site.run_script(script)

    def finish(self) -> None:
        self._tree.tidy()
        for each in self._workspaces.values():
            each.tidy()

    def start_afresh(self) -> None:
        workspace.forget_all(self._job.workspaces)
        self._commands.footprint.gate_builds = bool(self._commands.gate_line)

    def _site(self, version: str) -> Site:
        job = self._job
        if self._pairing is Pairing.IN_PLACE:
            return self._tree
        if not self._workspaces:
            ours, other = workspace.pair(job, self._tree)
            self._workspaces = {job.other: other, job.version: ours}
        return self._workspaces[version]

    def _warm_up(self, version: str, seed: int) -> None:
        self._at_site(version, lambda site: site.warm_up(version, seed))

    def _measure_warm(self, version: str, seed: int) -> Reading:
        self._warm_up(version, seed)
        return self.measure(version, seed)

    def _at_site(self, version: str, work: Callable[[Site], T]) -> T:
        """Only the user's tree can tell whether a quick failure is the version's own."""
        site = self._site(version)
        try:
            return work(site)
        except CommandFailed as failure:
            if failure.timed_out:
                raise
            if self._job.leftovers and self._job.leftovers.admit_new_files():
                self._workspaces = {}
                return self._at_site(version, work)
            if site is self._tree or failure.seconds > _SECONDS_TO_FIND_FILES:
                raise
            raise Interference(Problem.FAILS_IN_COPY, why=failure.in_its_own_words) from None
