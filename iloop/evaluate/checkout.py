"""Two temporary copies of the user's tree, each with one revision checked out and built there.

Paths here start at the top of the work tree.
"""

from __future__ import annotations

import filecmp
import math
import os
import shutil
import stat
import time
from collections.abc import Iterable
from contextlib import suppress
from itertools import product
from pathlib import Path

from iloop.evaluate import inventory
from iloop.evaluate.commands import FIXED_SEED, Commands, Place
from iloop.evaluate.inventory import FOLDER, REPOSITORY, Inventory
from iloop.evaluate.mirror import Mirror
from iloop.readers.reading import Pair, Reading
from iloop.record.project import Project
from iloop.system import files
from iloop.system.git import Git

OLD = "old"
NEW = "new"
# A copy has the times and sizes of the user's files, but not their inodes.
_SETTINGS = (
    "'core.trustctime=false' 'core.checkStat=minimal' 'core.fsmonitor=false' "
    "'core.splitIndex=false'"
)


class Checkout:
    def __init__(self, project: Project, folder: Path, tree: Inventory, ignored: set[str]) -> None:
        """It begins as the files on disk, of which `tree` is the list."""
        self.top = folder / project.top.name
        self._project = project
        self._tree = tree
        self._ignored = ignored
        self._mirror = Mirror(
            project.top, self.top, folder / ".copied", lambda it: inventory.is_under(it, ignored)
        )
        self._mirror.update(tree)

    @property
    def place(self) -> Place:
        return Place.of_copy(self._project, self.top)

    def switch_to(self, commit: str, untracked: Iterable[str]) -> None:
        """Ignored files stay, as they do when the user changes branches."""
        self.remove(untracked)
        # Only the user's repository has the filters, such as Git LFS, that a checkout needs.
        theirs = Git(
            self.top,
            GIT_DIR=str(self._project.own_git_dir),
            GIT_WORK_TREE=str(self.top),
            GIT_INDEX_FILE=str(self.top / ".git/index"),
            GIT_CONFIG_PARAMETERS=_SETTINGS,
        )
        theirs.raw("read-tree", "-u", "--reset", "--no-recurse-submodules", commit)
        Git(self.top).raw("update-ref", "--no-deref", "HEAD", commit)

    def sources(self) -> Inventory:
        """The files that git does not ignore."""
        listed = dict(inventory.walk(self.top, self._ignored))
        return {path: listed[path] for path in _files(listed) if path not in self._ignored}

    def remove(self, paths: Iterable[str]) -> None:
        for path in paths:
            self._mirror.make_way(path)
            files.delete(self.top, path)

    def take_missing_files(self) -> list[str]:
        """From the user's tree, such as a benchmark that is newer than this revision."""
        missing = [path for path in _files(self._tree) if not os.path.lexists(self.top / path)]
        for path in missing:
            self.put(path, self._project.top / path)
        return missing

    def put(self, path: str, source: Path) -> None:
        shutil.copy(source, self._mirror.make_way(path), follow_symlinks=False)


class Checkouts:
    """Measures the old version and the new one. They trade folders, so that neither is favoured."""

    swap_seconds = 0.0

    def __init__(self, commands: Commands, old: Checkout, new: Checkout) -> None:
        self._commands = commands
        self.is_together = False
        self.old = old
        self.new = new
        ours, theirs = old.sources(), new.sources()
        self._sources = {*ours, *theirs}
        self.differing = sorted(
            path
            for path in self._sources
            if not self._is_alike(path, ours.get(path), theirs.get(path))
        )
        self._touched_at = time.time()
        self._touch()

    def __getitem__(self, version: str) -> Checkout:
        return self.new if version == NEW else self.old

    def prepare(self, version: str) -> None:
        """Build it, and run it once to fill the caches."""
        self._commands.build_copy(version, self[version].place)
        self.measure(version, FIXED_SEED)

    def measure(self, version: str, seed: int) -> Reading:
        return self._commands.measure(version, seed, self[version].place)

    def measure_pair(self, first: str, second: str, seed: int) -> Pair:
        if not self.is_together:
            return self.measure(first, seed), self.measure(second, seed)
        runs = [(version, self[version].place) for version in (first, second)]
        return self._commands.measure_together(seed, *runs)

    def _is_alike(
        self, path: str, old: inventory.Stamp | None, new: inventory.Stamp | None
    ) -> bool:
        if not (old and new and old.mode == new.mode):
            return False
        one, other = self.old.top / path, self.new.top / path
        if stat.S_ISLNK(old.mode):
            target = os.readlink(one).replace(str(self.old.top), str(self.new.top))
            return target == os.readlink(other)
        return filecmp.cmp(one, other)

    def trade_folders(self) -> None:
        """Swap the two versions' folders, and build each again."""
        both = (self.old, self.new)
        parked = [each.top.with_name(".parked") for each in both]
        held = [[it for it in self.differing if _is_file(each.top / it)] for each in both]
        for checkout, folder, paths in zip(both, parked, held):
            for path in paths:
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (checkout.top / path).rename(folder / path)
            checkout.remove(paths)
        for checkout, folder, paths in zip(reversed(both), parked, held):
            for path in paths:
                checkout.put(path, folder / path)
            shutil.rmtree(folder, ignore_errors=True)
        one, other = (each.top / ".git" for each in both)
        one.rename(parked[0])
        other.rename(one)
        parked[0].rename(other)
        self.old, self.new = self.new, self.old
        self._touch()
        for version in (NEW, OLD):
            self.prepare(version)

    def _touch(self) -> None:
        """Have everything built again, since a build may not know all that it depends on."""
        # Bytecode and an old make go by whole seconds.
        time.sleep(max(math.ceil(self._touched_at) - time.time(), 0))
        self._touched_at = now = time.time()
        for checkout, path in product((self.old, self.new), self._sources):
            with suppress(OSError):
                os.utime(checkout.top / path, (now, now), follow_symlinks=False)


def _files(listed: Inventory) -> list[str]:
    return [path for path, stamp in listed.items() if stamp != FOLDER and stamp.mode != REPOSITORY]


def _is_file(path: Path) -> bool:
    return path.is_symlink() or path.is_file()
