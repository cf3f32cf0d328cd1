"""A workspace as a site: a lasting copy of the user's tree as it was with one version built.

Nothing but the metric runs there. Paths here start at the top of the work tree.
"""

from __future__ import annotations

import os
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from iloop.evaluate import inventory, leftovers, mirror
from iloop.evaluate.commands import CommandFailed, Place, Stage
from iloop.evaluate.evaluator import Interference, Job
from iloop.evaluate.inventory import FOLDER, REPOSITORY, Inventory, Reads
from iloop.evaluate.mirror import Chooses, Mirror
from iloop.evaluate.user_tree import UserTree
from iloop.readers.reading import Reading
from iloop.record import copies
from iloop.system import files, text
from iloop.system.errors import Problem
from iloop.system.files import MEGABYTE
from iloop.system.process.result import CommandResult
from iloop.tree import objects

_MOST_BYTES = 4000 * MEGABYTE
# An editor or an indexer may read the user's files too, but not in this many runs in a row.
_RUNS_TO_SHOW_A_LEAK = 3
# A run that takes longer than this is not repeated just to be sure of something.
_SLOW_SECONDS = 30
# Their paths are equally long, since even that can change a program's speed.
_NAMES = ("a", "b")


class Original:
    """The user's tree with the job's version built, as the workspaces copy it."""

    def __init__(self, job: Job, tree: UserTree) -> None:
        self.job = job
        self.tree = tree
        self.project = job.project
        self.changed = set(map(self.project.from_top, job.paths))
        self._watched = {*job.snapshots.files(job.version), *job.snapshots.files(job.other)}
        tree.hold(job.version)
        if job.leftovers and job.other != job.version:
            job.leftovers.look(job.commands.built_at)
        self.files = self.look()
        began_at = job.commands.began_at
        written = (path for path, stamp in self.files.items() if stamp.changed_at >= began_at)
        self.written = {path for path in written if not self.is_watched(path)}
        """By the build and the gate of this version."""
        self.distinguishing = {*self.changed, *self.written}
        """The files through which the metric can tell this version from the other."""
        marks = (path for path in self.files if path.endswith("/pyvenv.cfg"))
        self._environments = set(map(os.path.dirname, marks))
        self._outputs = {*job.commands.footprint.built, *job.commands.footprint.results}

    def look(self) -> Inventory:
        job = self.job
        found = inventory.take(self.project.top)
        for path in job.leftovers.hidden if job.leftovers else ():
            if path not in self._watched:
                found.pop(self.project.from_top(path), None)
        return found

    def is_watched(self, path: str) -> bool:
        return self.project.from_root(path) in self._watched

    def may_stay(self, path: str) -> bool:
        """Whether a run may leave a file for the next: only a build, or a result of the metric."""
        if path in self._outputs or path in self.written or self.is_watched(path):
            return True
        if inventory.is_under(path, self._environments):
            return True
        outputs = self.job.commands.outputs
        return leftovers.is_build(self.project.from_root(path), outputs)


class Workspace:
    def __init__(self, folder: Path, original: Original) -> None:
        self._original = original
        self._job = original.job
        self._commands = original.job.commands
        project = original.project
        self._top = folder / project.top.name
        self._version_file = folder / ".version"
        self._mirror = Mirror(
            project.top, self._top, folder / ".copied", lambda path: not original.is_watched(path)
        )
        self._is_cold = False
        self._is_tidy = True
        self._held_at = inventory.now(folder / ".clock")
        self.version = ""
        """Empty unless the folder holds a whole version."""
        if self._mirror.copied and self._version_file.exists():
            self.version = self._version_file.read_text()

    @property
    def place(self) -> Place:
        return Place.of_copy(self._original.project, self._top)

    def copy_the_tree(self) -> None:
        """For the version that the user's tree holds."""
        with self._becoming(self._job.version):
            self._update(self._original.files)

    def catch_up(self) -> None:
        """For the other version: take in what has changed in the user's tree, builds aside."""
        original = self._original
        commands = self._commands
        results = set(commands.footprint.results)
        built = set(commands.footprint.built) - results if commands.builds else set()
        folders = {str(folder) for path in original.changed for folder in Path(path).parents}

        def is_own(path: str) -> bool:
            is_built = path in original.written or path in built or inventory.is_cache(path)
            return is_built or path in original.changed or path in folders

        differing = {path for path, _ in original.files.items() ^ self._mirror.copied.items()}
        inputs = {path for path in differing if not (is_own(path) or original.is_watched(path))}
        original.distinguishing |= inputs
        if commands.builds and (
            commands.found_products_changed or self._any_read(inputs - results)
        ):
            self.forget()
        elif inputs:
            with self._becoming(self.version) as version:
                self._update(original.files, lambda path: is_own(path) or self._is_built_from(path))
                if not commands.builds:
                    self._write_changed_files(version)

    def forget(self) -> None:
        self._version_file.unlink(missing_ok=True)
        self.version = ""

    def hold(self, version: str) -> None:
        if version == self.version:
            return
        original = self._original
        with self._becoming(version):
            if self._commands.builds:
                original.tree.hold(version)
                self._update(original.look())
                original.tree.swap_in(self._job.version)
            else:
                self._update(original.files)
                self._write_changed_files(version)

    def warm_up(self, version: str, seed: int) -> None:
        """The first run after a change pays for caches, such as Python's bytecode."""
        self.hold(version)
        if self._is_cold:
            self.run(seed)

    def run(self, seed: int) -> Reading:
        looks = self._is_cold and self._commands.footprint.sees_reads
        reading = self._run_and_see_what_is_read(seed) if looks else self._run(seed)
        self.clear_up()
        return reading

    def run_script(self, script: str) -> CommandResult:
        began_at = inventory.now(self._version_file.with_name(".clock"))
        before = set(dict(inventory.walk(self._top)))
        result = self._commands.run_script(script, self.place)
        found = dict(inventory.walk(self._top))
        written = {path for path, stamp in found.items() if stamp.changed_at >= began_at}
        if not all(map(inventory.is_cache, written | (before ^ found.keys()))):
            self.forget()  # The next `hold` copies all that differs again.
        return result

    def clear_up(self) -> None:
        """Undo what a run has left for the next one."""
        if not self._is_tidy:
            with _blamed_on_workspace():
                wanted = self._mirror.copied.copy()
                self._is_tidy = not self._mirror.update(wanted, may_stay=self._original.may_stay)

    def tidy(self) -> None:
        if not self.version:
            return
        root = self._top / self._original.project.prefix
        altered = [
            path
            for path, entry in self._job.snapshots.files(self.version).items()
            if not 0 < inventory.stamp(f"{root}/{path}").changed_at < self._held_at
            and objects.entry_on_disk(root / path) != entry
        ]
        if altered:
            self.forget()
        if changed := [path for path in altered if path not in self._job.rewritten]:
            why = f"running the metric changed {text.some(changed, 3)}"
            raise CommandFailed(Stage.METRIC, why, version=self._job.version)

    def _run(self, seed: int) -> Reading:
        self._is_cold = False
        return self._commands.measure(self.version, seed, self.place)

    def _run_and_see_what_is_read(self, seed: int) -> Reading:
        """The figure counts only if the run reads this copy's files, and not the user's."""
        original = self._original
        distinguishing = {path for path in original.distinguishing if not inventory.is_cache(path)}
        footprint = self._commands.footprint
        leaked = distinguishing.union(footprint.products)
        here = Reads(self._top, leaked)
        if self._job.other != self._job.version:
            leaked |= footprint.written_outside(self._commands.left_at)
        for _ in range(_RUNS_TO_SHOW_A_LEAK):
            there = Reads(original.project.top, leaked)
            reading = self._run(seed)
            leaked = there.seen()
            if reading.seconds > _SLOW_SECONDS:
                leaked -= here.seen()
            if not leaked or reading.seconds > _SLOW_SECONDS:
                break
            self.clear_up()
        if leaked:
            names = sorted(os.path.join(original.project.top, path) for path in leaked)
            raise Interference(Problem.COPY_LEAKS, files=names)
        if self.version == self._job.version:
            self._require_own_build(distinguishing & here.seen())
        return reading

    def _require_own_build(self, read: set[str]) -> None:
        """`read` are the files in which the versions may differ, and that the metric has read."""
        if self._commands.builds and not read:
            raise Interference(Problem.COPY_UNREAD)
        tree = self._original.tree
        tree.require_no_unknown_build(tree.maybe_built_by_gate(read))

    @contextmanager
    def _becoming(self, version: str) -> Iterator[str]:
        """If this is interrupted, the folder holds no version."""
        with _blamed_on_workspace():
            self.forget()
            yield version
            self._held_at = inventory.now(self._version_file.with_name(".clock"))
            self._version_file.write_text(version)
        self.version = version
        self._is_cold = True
        self._is_tidy = False

    def _update(self, wanted: Inventory, own: Chooses | None = None) -> None:
        due = [path for path, stamp in wanted.items() if self._mirror.copied.get(path) != stamp]
        if sum(wanted[path].size for path in due) > _MOST_BYTES:
            largest = max(due, key=lambda path: wanted[path].size)
            if not mirror.can_clone(self._original.project.top / largest, self._top.parent):
                raise inventory.TooLarge(f"{_MOST_BYTES // (1000 * MEGABYTE)} GB")
        if own:
            self._mirror.update(wanted, own, self._original.may_stay)
        else:
            self._mirror.update(wanted)

    def _is_built_from(self, path: str) -> bool:
        """A source that the tree has touched since would make the build here look out of date."""
        return self._commands.builds and self._original.is_watched(path)

    def _any_read(self, paths: set[str]) -> bool:
        """Whether one of the user's files is gone, or may have gone into a build as it is now."""
        for path in paths:
            stamp = self._original.files.get(path)
            if not stamp or not self._commands.footprint.sees_reads:
                return True
            if stamp != FOLDER and stamp.mode != REPOSITORY:
                with suppress(OSError):
                    if os.stat(self._original.project.top / path).st_atime_ns > stamp.changed_at:
                        return True
        return False

    def _write_changed_files(self, version: str) -> None:
        project = self._original.project
        entries = self._job.snapshots.entries(version, self._job.paths)
        for path in (project.from_top(path) for path, entry in entries.items() if not entry):
            self._mirror.make_way(path)
            files.delete(self._top, path)
        for path, entry in entries.items():
            if not entry:
                continue
            place = self._mirror.make_way(project.from_top(path))
            self._job.snapshots.export(entry, place)
            if stat.S_ISREG(entry.mode):
                # Bytecode and an old make go by whole seconds, and are of the other version.
                theirs = inventory.stamp(project.root / path).modified_at // 10**9
                os.utime(place, (max(time.time(), theirs + 1),) * 2)


def pair(job: Job, tree: UserTree) -> tuple[Workspace, Workspace]:
    """A workspace with the version that the user's tree holds, and one for the other version."""
    with _blamed_on_workspace():
        original = Original(job, tree)
        copies.claim(job.workspaces, job.owner)
        both = [Workspace(job.workspaces.resolve() / name, original) for name in _NAMES]
        both.sort(key=lambda each: (each.version == job.other, each.version != job.version))
        ours, other = both
        if other.version == job.other:
            other.catch_up()  # First, since copying the user's files reads them.
        ours.copy_the_tree()
    return ours, other


def run_together(job: Job, seed: int, one: Workspace, other: Workspace) -> tuple[Reading, Reading]:
    runs = [(each.version, each.place) for each in (one, other)]
    readings = job.commands.measure_together(seed, *runs)
    one.clear_up()
    other.clear_up()
    return readings


def forget_all(folder: Path) -> None:
    for name in _NAMES:
        (folder / name / ".version").unlink(missing_ok=True)


@contextmanager
def _blamed_on_workspace() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Interference(Problem.COPY_FAILED, why=str(error)) from error
