"""The user's own tree as a site. Versions are swapped there, and it alone builds and gates."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator

from iloop.concerns import Concern
from iloop.evaluate import inventory
from iloop.evaluate.commands import CommandFailed, Stage
from iloop.evaluate.evaluator import Job, SavedMeanwhile, Unreliable
from iloop.evaluate.inventory import Reads
from iloop.readers.reading import Reading
from iloop.system import text
from iloop.system.errors import Problem
from iloop.system.process.result import CommandResult
from iloop.tree import aside, restore, survey, versions
from iloop.tree.versions import Difference

# The gate, and then the first run of each version, may each be the first to leave something.
_RUNS_TO_LOOK_AFTER = 2
# A build that has done something, and takes longer than this from scratch, is taken on trust.
_LONGEST_REBUILD = 60
# The user's editor may be building too, and some tools rewrite a file only now and then.
_REBUILDS = 3


class UserTree:
    """After a kill or an exception, the caller's swap note brings the user's version back."""

    def __init__(self, job: Job, *, has_copies: bool) -> None:
        self._job = job
        self._project = job.project
        self._commands = job.commands
        self._top = job.project.top
        self._version = job.version
        self._runs = 0
        self._has_looked = False
        self._has_copies = has_copies

    def hold(self, version: str) -> None:
        if version != self._version or not self._commands.is_tree_built:
            self.prepare(version)

    def warm_up(self, version: str, seed: int) -> None:
        """Both sides must pay alike for cold caches, even if one is run twice in a row."""
        self.prepare(version)

    def run(self, seed: int) -> Reading:
        self._hold_back_leftovers()
        reads = Reads(self._top, () if self._runs else self.maybe_built_by_gate(self._new_files()))
        self._runs += 1
        self._has_looked = False
        reading = self._commands.measure(self._version, seed)
        self.require_no_unknown_build(reads.seen())
        return reading

    def run_script(self, script: str) -> CommandResult:
        """What is undone is saved aside first, since the user may have saved it just then."""
        project = self._project
        before = survey.take(project)
        version = versions.save(project, before)
        try:
            return self._commands.run_script(script)
        finally:
            after = survey.take(project)
            undoing = Difference(project, versions.save(project, after), version)
            entries = {path: change.new for path, change in undoing.changes.items()}
            for entry in set(after.ignored).difference(before.ignored):
                if not survey.is_tool_cache(entry.rstrip("/")):
                    inside = survey.walk(project.root, entry) if entry.endswith("/") else [entry]
                    entries.update(dict.fromkeys(inside))
            aside.save_and_notify(project, list(entries), Concern.UNDID_SCRIPT)
            restore.write(undoing.store, entries)

    def maybe_built_by_gate(self, paths: Iterable[str]) -> set[str]:
        """Those of the files that the gate may have built, though the baseline saw no such build.

        A gate that builds only when content changes has nothing to do at the baseline.
        """
        job = self._job
        commands = self._commands
        if commands.builds or not commands.gate_line or job.other == job.version:
            return set()
        return {
            path
            for path in set(paths).difference(commands.footprint.built)
            if inventory.stamp(self._top / path).modified_at > commands.left_at
            and not (inventory.is_cache(path) or self._is_in_a_version(self._name(path)))
        }

    def require_no_unknown_build(self, read_by_metric: set[str]) -> None:
        """Void the comparison if the metric has read any file that the gate may have built."""
        if read_by_metric:
            raise Unreliable(Problem.GATE_MAY_BUILD, files=sorted(map(self._name, read_by_metric)))

    def tidy(self) -> None:
        if leftovers := self._job.leftovers:
            if self._runs:
                leftovers.look(self._commands.built_at)
            leftovers.bring_back(self._is_in_a_version)
        self.swap_in(self._job.version)

    def prepare(self, version: str, *, gate_follows: bool = False) -> None:
        if version == self._version:
            restore.touch(self._job.snapshots, version, self._job.paths)
        self.swap_in(version)
        if not gate_follows:
            self._hold_back_leftovers()
        self._commands.build(version, gate_follows=gate_follows)
        self._has_looked &= not self._commands.footprint.gate_builds

    def swap_in(self, version: str) -> None:
        if version == self._version:
            return
        job = self._job
        job.before_swap()
        self._commands.is_tree_built = False
        altered = restore.switch(job.snapshots, self._version, version, job.paths)
        self._version = version
        if saved_by_user := [path for path in altered if path not in job.rewritten]:
            raise SavedMeanwhile(saved_by_user)
        if altered:
            # Probably a formatter's work, but it could be the user's.
            aside.save_and_notify(self._project, altered, Concern.UNDID_WRITES, routine=True)
            as_found = job.snapshots.take({*job.snapshots.files(version), *altered})
            restore.switch(job.snapshots, as_found, version, altered)

    def may_be_stale(self) -> bool:
        commands = self._commands
        if not commands.footprint.built:
            return False
        is_last_to_run = commands.last_measured == self._version == self._job.version
        return not is_last_to_run or self._build_may_be_stale()

    def run_on_current_build(self, seed: int) -> Reading:
        """Some builds survive a compile error, and leave the last version's binary in use."""
        self.hold(self._job.version)
        is_built_by_each_run = not self._commands.footprint.products
        if is_built_by_each_run or not self._build_may_be_stale():
            reading = self.run(seed)
            if not self._build_may_be_stale():
                return reading
        for _ in range(_REBUILDS):
            reading, stale = self._rebuild_and_run(seed)
            if not stale:
                return reading
        why = (
            f"the commands use {text.some(stale, 3)}, which another version left and these files "
            "did not make again"
        )
        raise CommandFailed(Stage.BUILD, why, self._commands.last_build, self._version)

    def _build_may_be_stale(self) -> bool:
        footprint = self._commands.footprint
        times = {path: inventory.stamp(self._top / path).modified_at for path in footprint.renewed}
        old = {path for path, time in times.items() if 0 < time < self._commands.build_began_at}
        if not (old and footprint.sees_reads):
            return False
        return old.issuperset(footprint.products) or footprint.rebuild_seconds <= _LONGEST_REBUILD

    def _rebuild_and_run(self, seed: int) -> tuple[Reading, list[str]]:
        """At the baseline, a change to every editable file had all that is built made again."""
        restore.touch(self._job.snapshots, self._version, self._job.sources)
        reads = Reads(self._top, self._commands.footprint.renewed)
        since = inventory.now(self._commands.marker)
        self.prepare(self._version)
        reading = self.run(seed)
        stale = [p for p in reads.seen() if inventory.stamp(self._top / p).changed_at < since]
        return reading, sorted(map(self._name, stale))

    def _new_files(self) -> Iterator[str]:
        footprint = self._commands.footprint
        since = self._commands.left_at
        if footprint.sees_reads and not self._has_copies:
            yield from inventory.modified_since(self._project, since, footprint.bulky)
            yield from footprint.written_outside(since)

    def _name(self, path: str) -> str:
        return path if os.path.isabs(path) else self._project.from_root(path)

    def _hold_back_leftovers(self) -> None:
        leftovers = self._job.leftovers
        if not leftovers or self._job.other == self._job.version:
            return
        if not self._has_looked and (self._runs <= _RUNS_TO_LOOK_AFTER or leftovers.found):
            leftovers.look(self._commands.built_at)
            self._has_looked = True
        leftovers.hold_back(self._is_in_a_version)

    def _is_in_a_version(self, path: str) -> bool:
        job = self._job
        return any(path in job.snapshots.files(version) for version in (job.version, job.other))
