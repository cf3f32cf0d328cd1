"""Exact copies of sets of files, in a git directory of iloop's own.

Nothing here touches the user's HEAD, index, hooks or configuration. Paths start at the project's
root, so those of files above it begin with `../`.
"""

from __future__ import annotations

import json
import os
import re
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from iloop.record import locks
from iloop.record.project import Project
from iloop.system import files, secrets, stored
from iloop.system.errors import IloopError, Problem
from iloop.system.git import Git, nul_joined
from iloop.system.quick import dataclass
from iloop.tree import objects
from iloop.tree.objects import (
    LARGEST_IN_MEMORY,
    LINK,
    UP,
    Change,
    Entries,
    FileEntry,
    Files,
    ObjectStore,
)

_USUAL_MODES = (0o100644, 0o100755, LINK)
_PATH_LINE = re.compile(rb"(?m)^(?:diff --git|---|\+\+\+|rename from|rename to) .*")
_VERBATIM = "* -text -eol -filter -ident -working-tree-encoding !diff\n"
_ADD = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
# Git loses what it streams while it batches the flushes of other files. And it compresses a file
# each time that it looks at it, which would take most of the time.
_FOR_LARGE_FILES = (
    *("-c", "core.fsyncMethod=fsync"),
    *("-c", "pack.compression=0"),
    *("-c", f"core.bigFileThreshold={LARGEST_IN_MEMORY}"),
)
_CONFIG = """\
[core]
repositoryformatversion = 0
bare = true
quotepath = false
fsync = loose-object
fsyncMethod = batch
"""


class Snapshots(ObjectStore):
    """A snapshot's id is a git tree, plus `+blob` listing any modes that git cannot hold."""

    def __init__(self, project: Project, store: Path, archive: Path | None = None) -> None:
        """`archive` is a folder of objects that outlasts the store."""
        self.project = project
        self._store = store
        self._archive = archive
        self.large_files = LargeFiles(store)
        self._listings: dict[str, Files] = {}
        self._last_taken = ""
        # The index lets git pass over the files that have not changed since the last snapshot.
        self._index = store / f"index-{project.key}"
        super().__init__(self._git_with(self._index))

    def _git_with(self, index: Path) -> Git:
        alternates = str(self._archive) if self._archive and self._archive.exists() else ""
        return Git(
            self.project.top,
            GIT_DIR=str(self._store),
            GIT_WORK_TREE=str(self.project.top),
            GIT_INDEX_FILE=str(index),
            GIT_ALTERNATE_OBJECT_DIRECTORIES=json.dumps(alternates, ensure_ascii=False),
            GIT_CONFIG_GLOBAL=os.devnull,
            GIT_CONFIG_NOSYSTEM="1",
        )

    def take(self, paths: Iterable[str]) -> str:
        """Save whichever of these files exist."""
        saved = self._save(self.git, paths)
        if saved != self._listings.get(self._last_taken):
            if self.project.prefix:  # The index's paths start at the top, and a snapshot's do not.
                self._last_taken = self.overlay(dict(saved), None)
            else:
                self._last_taken = self._write_tree(self.git, saved)
            self._listings[self._last_taken] = saved
        return self._last_taken

    def save_files(self, paths: Iterable[str]) -> Entries:
        """Save what these paths hold now, as no part of any snapshot."""
        paths = list(paths)
        with tempfile.TemporaryDirectory() as scratch:
            saved = self._save(self._git_with(Path(scratch, "index")), paths)
        return {path: saved.get(path) for path in paths}

    def _save(self, git: Git, paths: Iterable[str]) -> Files:
        """Make the index list exactly those of the files that exist, as they are on disk."""
        self.open()
        project = self.project
        on_disk = objects.stats_on_disk(project, paths)
        wanted = {project.from_top(path): path for path in on_disk}
        large = {name for name, path in wanted.items() if on_disk[path].st_size > LARGEST_IN_MEMORY}
        git.raw(*_ADD, feed=nul_joined(name for name in wanted if name not in large))
        if large:
            with self.large_files.noting(git, large):
                git.raw(*_FOR_LARGE_FILES, *_ADD, feed=nul_joined(sorted(large)))

        listed = objects.read_index(git)
        if stale := listed.keys() - wanted.keys():
            objects.update_index(git, dict.fromkeys(stale))
        saved = {}
        for name, path in wanted.items():
            if entry := listed.get(name):
                mode = LINK if entry.mode == LINK else on_disk[path].st_mode
                saved[path] = FileEntry(mode, entry.blob)
        return saved

    def compose(self, entries: Entries, base: str | None = None) -> str:
        """A snapshot of entries that are already saved, laid over another if one is given."""
        self.open()
        return self.overlay(entries, base)

    def overlay(self, entries: Entries, base: str | None) -> str:
        """Like `compose`, for a store that is already open. Any thread may call it."""
        if base:
            entries = {**self.files(base), **entries}
        present = {path: entry for path, entry in sorted(entries.items()) if entry}
        with tempfile.TemporaryDirectory() as scratch:
            git = self._git_with(Path(scratch, "index"))
            objects.update_index(
                git, {objects.in_tree(path): entry for path, entry in present.items()}
            )
            return self._write_tree(git, present)

    def _write_tree(self, git: Git, listed: Files) -> str:
        tree = git.text("write-tree")
        unusual = {path: mode for path, (mode, _) in listed.items() if mode not in _USUAL_MODES}
        if not unusual:
            return tree
        return f"{tree}+{self.write(json.dumps(unusual).encode())}"

    def import_file(self, file: Path) -> FileEntry:
        """Save a file from anywhere."""
        if file.is_symlink():
            return FileEntry(LINK, self.write(os.fsencode(os.readlink(file))))
        blob = self.git.text("hash-object", "-w", "--no-filters", "--", str(file))
        return FileEntry(file.stat().st_mode, blob)

    def copy_from(self, other: ObjectStore, entry: FileEntry) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            other.export(entry, Path(scratch, "file"))
            self.import_file(Path(scratch, "file"))

    def archive(self, snapshots: Iterable[str]) -> None:
        assert self._archive
        packs = self._archive / "pack"
        packs.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._pack(packs, _object_ids(snapshots), "--local")

    @contextmanager
    def pack(self, snapshots: Iterable[str], known: Iterable[str]) -> Iterator[IO[bytes]]:
        """A file with what the snapshots hold and the known ones do not."""
        ids = _object_ids(snapshots)
        ids += [f"^{snapshot.partition('+')[0]}" for snapshot in known]
        # Git writes it in the store, and cannot move it to another disk.
        with tempfile.TemporaryDirectory(dir=self._store) as scratch:
            file = self._pack(Path(scratch), ids)
            with file.open("rb") as content:
                yield content

    def _pack(self, folder: Path, ids: list[str], *flags: str) -> Path:
        command = ["pack-objects", "-q", "--revs", "--window=0", *flags, str(folder / "pack")]
        name = self.git.text(*command, feed="".join(f"{each}\n" for each in ids).encode())
        return folder / f"pack-{name}.pack"

    def add_pack(self, file: Path) -> None:
        """Move in a file that another store's `pack` made."""
        self.open()
        name = self.git.text("index-pack", str(file))
        packs = self._store / "objects/pack"
        packs.mkdir(exist_ok=True)
        for suffix in (".pack", ".idx"):  # Git sees a pack once it has its index.
            file.with_suffix(suffix).replace(packs / f"pack-{name}{suffix}")

    def __contains__(self, snapshot: str) -> bool:
        """False for one that `iloop clean` has removed."""
        if snapshot in self._listings:
            return True
        return self.git.maybe("cat-file", "-e", snapshot.partition("+")[0]) is not None

    def files(self, snapshot: str) -> Files:
        if snapshot not in self._listings:
            if not self._store.exists():
                raise IloopError(Problem.CLEANED)
            tree, _, modes_blob = snapshot.partition("+")
            modes = {}
            if modes_blob:
                modes = json.loads(self.git.raw("cat-file", "blob", modes_blob))
            listing = {}
            for name, entry in objects.read_tree(self.git, tree).items():
                path = name.replace(UP, "../")
                listing[path] = FileEntry(modes.get(path, entry.mode), entry.blob)
            self._listings[snapshot] = listing
        return self._listings[snapshot]

    def entries(self, snapshot: str, paths: Iterable[str]) -> Entries:
        files = self.files(snapshot)
        return {path: files.get(path) for path in paths}

    def blobs(self, snapshot: str, paths: Iterable[str] | None = None) -> set[str]:
        """The blobs of these files, or of all. Empty if `iloop clean` has removed the snapshot."""
        if snapshot not in self:
            return set()
        entries = self.files(snapshot) if paths is None else self.entries(snapshot, paths)
        return {entry.blob for entry in entries.values() if entry}

    def _sizes(self, entries: Iterable[FileEntry | None]) -> dict[str, int]:
        """The size of each one's blob, leaving out the old large ones that were deleted."""
        asked = "".join(f"{entry.blob}\n" for entry in entries if entry).encode()
        if not asked:
            return {}
        answer = self.git.text("cat-file", "--batch-check=%(objectname) %(objectsize)", feed=asked)
        rows = map(str.split, answer.splitlines())
        return {blob: int(size) for blob, size in rows if size != "missing"}

    def gone(self, entries: Entries) -> list[str]:
        """The paths whose content is no longer saved."""
        saved = self._sizes(entries.values())
        return [path for path, entry in entries.items() if entry and entry.blob not in saved]

    def require_contents(self, entries: Entries) -> None:
        if gone := self.gone(entries):
            raise IloopError(Problem.THINNED_OUT, files=gone)

    def changed(self, before: str, after: str) -> list[str]:
        if before == after:
            return []
        old = self.files(before)
        new = self.files(after)
        return sorted(path for path in old.keys() | new.keys() if old.get(path) != new.get(path))

    def changes(self, before: str, after: str, paths: Iterable[str]) -> dict[str, Change]:
        old = self.files(before)
        new = self.files(after)
        return {path: Change(old.get(path), new.get(path)) for path in paths}

    def patch(self, before: str, after: str, paths: list[str]) -> bytes:
        if not paths:
            return b""
        sides = [*self.entries(before, paths).items(), *self.entries(after, paths).items()]
        sizes = self._sizes(entry for _, entry in sides)
        small = {blob for blob, size in sizes.items() if size <= LARGEST_IN_MEMORY}
        large = sorted({path for path, entry in sides if entry and entry.blob not in small})
        private = self.private(sides)
        pathspecs = [f":(literal,exclude){objects.in_tree(path)}" for path in (*large, *private)]
        if len(paths) < objects.MOST_ARGUMENTS:
            pathspecs += [f":(literal){objects.in_tree(path)}" for path in paths]
        trees = (snapshot.partition("+")[0] for snapshot in (before, after))
        patch = self.git.raw("diff-tree", "-p", "--binary", "-M", *trees, "--", *pathspecs)
        patch = _PATH_LINE.sub(lambda line: line[0].replace(UP.encode(), b"../"), patch)
        notes = "".join(f"{path} changed too, but is too large for a patch.\n" for path in large)
        notes += "".join(f"{path} changed too, but is private.\n" for path in private)
        return os.fsencode(notes) + patch

    def private(self, files: Iterable[tuple[str, FileEntry | None]]) -> list[str]:
        """Those that are saved and restored, but go into no patch, review or commit."""
        suspects = {path for path, it in files if it and secrets.looks_private(path, it.mode)}
        if suspects and self.project.git_dir:
            listed = Git(self.project.top).records("ls-files", "-z")
            suspects.difference_update(map(self.project.from_root, listed))
        return sorted(suspects)

    def open(self) -> None:
        """Make the store ready for writing."""
        locks.require_tree(self.project)
        # Under the tree lock, only a git that was killed can have left this.
        Path(f"{self._index}.lock").unlink(missing_ok=True)
        if (self._store / "HEAD").exists() and self._is_as_configured:
            return
        self._last_taken = ""
        self._store.mkdir(parents=True, exist_ok=True)
        self._store.chmod(0o700)  # It may come to hold untracked secrets.
        for folder in ("objects", "refs", "info"):
            (self._store / folder).mkdir(exist_ok=True)
        (self._store / "config").write_text(_CONFIG)
        (self._store / "info/attributes").write_text(_VERBATIM)
        files.write(self._store / "HEAD", "ref: refs/heads/none\n")  # Last: it marks a whole store.

    @property
    def _is_as_configured(self) -> bool:
        """Even a sandboxed model can write to the store, and git's settings can name programs."""
        config = self._store / "config"
        return config.is_file() and config.read_bytes() == _CONFIG.encode()


def _object_ids(snapshots: Iterable[str]) -> list[str]:
    return [each for snapshot in snapshots for each in snapshot.split("+")]


@dataclass
class _Pack:
    name: str = stored.key("name")
    blobs: dict[str, str] = stored.key("blobs")
    """The blob of each file in it, by the file's path."""


@dataclass
class _Ledger:
    packs: list[_Pack] = stored.key("packs", factory=list, of=stored.ListOf(_Pack))
    """Oldest first."""


class LargeFiles:
    """Git puts large files in packs of their own, so old versions can be deleted."""

    def __init__(self, store: Path) -> None:
        self._packs = store / "objects/pack"
        self._file = store / "large-files.json"

    @contextmanager
    def noting(self, git: Git, paths: set[str]) -> Iterator[None]:
        """Note the packs that a command makes while it adds these files to the index."""
        before = set(self._packs.glob("*.idx"))
        yield
        for index in set(self._packs.glob("*.idx")) - before:
            packed = git.text("show-index", feed=index.read_bytes()).split()
            listed = objects.read_index(git)
            blobs = {path: listed[path].blob for path in paths if path in listed}
            blobs = {path: blob for path, blob in blobs.items() if blob in packed}
            ledger = self._load()
            ledger.packs.append(_Pack(index.stem, blobs))
            files.save(self._file, ledger)

    def thin_out(self, needed: Callable[[], set[str]]) -> None:
        """Delete old versions. `needed` gives the blobs that must stay."""
        ledger = self._load()
        newer: Counter[str] = Counter()
        old = []
        for pack in reversed(ledger.packs):
            if pack.blobs and all(newer[path] >= objects.VERSIONS_KEPT for path in pack.blobs):
                old.append(pack)
            newer.update(pack.blobs.keys())
        keep = needed() if old else set()
        for pack in (pack for pack in old if keep.isdisjoint(pack.blobs.values())):
            ledger.packs.remove(pack)
            files.save(self._file, ledger)
            for file in sorted(self._packs.glob(f"{pack.name}.*")):  # The index goes first.
                file.unlink()

    def _load(self) -> _Ledger:
        return files.load(_Ledger, self._file) if self._file.exists() else _Ledger()
