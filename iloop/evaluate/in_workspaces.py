"""Measuring each version in a workspace of its own. The gate still runs in the user's tree."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from iloop.evaluate import workspace
from iloop.evaluate.commands import CommandFailed, Stage
from iloop.evaluate.evaluator import Interference, Job
from iloop.evaluate.in_place import InPlaceEvaluator
from iloop.evaluate.workspace import Workspace
from iloop.readers.reading import Reading
from iloop.stats.together import Unsuitable
from iloop.system import text


class InTurnEvaluator(InPlaceEvaluator):
    """Runs one version after the other."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.swap_seconds = 0.0
        self._free: list[Workspace] = []
        self._taken: dict[str, Workspace] = {}
        self._cold: set[str] = set()

    def measure(self, version: str, seed: int) -> Reading:
        self._workspace_of(version)
        self._announce_run()
        return self._run(version, seed)

    def measure_pair(self, first: str, second: str, seed: int) -> tuple[Reading, Reading]:
        self._warm_up(seed, first, second)
        self._announce_pair()
        return self._run(first, seed), self._run(second, seed)

    def finish(self) -> None:
        original = self._job.original
        if self._leftovers:
            self._leftovers.look_once_more()
            self._hide_shared_leftovers()
        for taken in self._taken.values():
            if changed := [path for path in taken.altered() if path not in original.rewritten]:
                why = f"running the metric changed {text.some(changed, 3)}"
                raise CommandFailed(Stage.METRIC, why, version=original.version)

    def discard_copies(self) -> None:
        shutil.rmtree(self._job.workspaces, ignore_errors=True)

    def _warm_up(self, seed: int, *versions: str) -> None:
        """The first run after a change pays for caches, such as Python's bytecode."""
        for version in versions:
            self._workspace_of(version)
            if version in self._cold:
                self._run(version, seed)

    def _run(self, version: str, seed: int) -> Reading:
        taken = self._taken[version]
        self._cold.discard(version)
        self._hide_shared_leftovers()
        try:
            with taken.leaving_nothing():
                return self._commands.measure(self._lock, version, seed, taken.site)
        except CommandFailed as failure:
            if failure.timed_out or not taken.admit_new_files():
                raise
        with _blamed_on_workspace():
            self._build_in(taken, version)
        return self._run(version, seed)

    def _hide_shared_leftovers(self) -> None:
        """A run may have written through a link, into an ignored folder of the user's."""
        if not self._leftovers:
            return
        for folder, paths in self._leftovers.in_ignored_folders().items():
            for taken in self._taken.values():
                with _blamed_on_workspace():
                    taken.unshare(folder, paths)

    def _workspace_of(self, version: str) -> Workspace:
        if version not in self._taken:
            with _blamed_on_workspace():
                self._taken[version] = self._build_in(self._choose(version), version)
        return self._taken[version]

    def _choose(self, version: str) -> Workspace:
        """The one that has this version already, or else the one that the other can spare."""
        job = self._job
        if not self._taken:
            self._free = workspace.pair(job.workspaces, job.original)
        needed = {job.original.version, job.other} - {version}

        def cost(each: Workspace) -> tuple[bool, ...]:
            if each.version == version:
                return False, not each.is_built
            return True, each.version in needed, each.is_built

        self._free.sort(key=cost)
        return self._free.pop(0)

    def _build_in(self, chosen: Workspace, version: str) -> Workspace:
        chosen.hold(version)
        if chosen.is_built:
            return chosen
        self._announce_build()
        try:
            self._commands.build(self._lock, version, chosen.site)
        except CommandFailed:
            if not chosen.admit_new_files():
                raise
            self._commands.build(self._lock, version, chosen.site)
        chosen.note_build()
        self._cold.add(version)
        return chosen


class TogetherEvaluator(InTurnEvaluator):
    """Runs the two versions of a pair at once on one core."""

    is_together = True

    def measure_pair(self, first: str, second: str, seed: int) -> tuple[Reading, Reading]:
        self._warm_up(seed, first, second)
        self._announce_pair()
        self._hide_shared_leftovers()
        runs = [(version, self._taken[version].site) for version in (first, second)]
        try:
            with self._taken[first].leaving_nothing(), self._taken[second].leaving_nothing():
                return self._commands.measure_together(self._lock, seed, *runs)
        except CommandFailed:
            raise Unsuitable("a run failed while both versions were running") from None


@contextmanager
def _blamed_on_workspace() -> Iterator[None]:
    """A version comes here only after its build has passed in the user's tree."""
    try:
        yield
    except OSError as error:
        raise Interference(f"a workspace could not be made ready: {error}") from error
    except CommandFailed as failure:
        raise Interference(f"in a workspace, {failure.why}") from failure
