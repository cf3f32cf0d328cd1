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
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from iloop.record import locks
from iloop.record.project import Project
from iloop.system import files, stored, text
from iloop.system.errors import IloopError
from iloop.system.git import Git, nul_joined
from iloop.tree import objects
from iloop.tree.objects import LINK, VERSIONS_KEPT, Change, Entries, FileEntry, Files, ObjectStore

_USUAL_MODES = (0o100644, 0o100755, LINK)
_MOST_ARGUMENTS = 1000
# A git tree cannot hold `..`, so a folder of this name stands for it.
_UP = ".iloop-up/"
_PATH_LINE = re.compile(rb"(?m)^(?:diff --git|---|\+\+\+|rename from|rename to) .*")
_VERBATIM = "* -text -eol -filter -ident -working-tree-encoding !diff\n"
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
        super().__init__(self._git_for(project.root, f"index-{project.key}"))

    def _git_for(self, work_tree: Path, index: str) -> Git:
        alternates = ""
        if self._archive and self._archive.exists():
            alternates = str(self._archive)
        return Git(
            work_tree,
            GIT_DIR=str(self._store),
            GIT_WORK_TREE=str(work_tree),
            GIT_INDEX_FILE=str(self._store / index),
            GIT_ALTERNATE_OBJECT_DIRECTORIES=json.dumps(alternates, ensure_ascii=False),
            GIT_CONFIG_GLOBAL=os.devnull,
            GIT_CONFIG_NOSYSTEM="1",
        )

    def take(self, paths: Iterable[str]) -> str:
        """Save whichever of these files exist."""
        self.open()
        modes = objects.modes_on_disk(self.project, paths)
        above = [path for path in modes if path.startswith("../")]
        self._index_files(self.git, modes.keys() - above)
        if above:
            saved = self._save_through_top(above, f"index-{self.project.key}-above")
            objects.update_index(self.git, {_in_tree(path): saved.get(path) for path in above})
        return self._write_tree(modes)

    def save_files(self, paths: Iterable[str]) -> Entries:
        """Save what these paths hold now, as no part of any snapshot."""
        self.open()
        entries: Entries = dict.fromkeys(paths)
        modes = objects.modes_on_disk(self.project, entries)
        for path, entry in self._save_through_top(modes, self._scratch_index()).items():
            if path in entries:
                entries[path] = FileEntry(modes[path], entry.blob)
        return entries

    def _save_through_top(self, paths: Iterable[str], index: str) -> Files:
        project = self.project
        git = self._git_for(project.top, index)
        self._index_files(git, [project.from_top(path) for path in paths])
        return {project.from_root(path): entry for path, entry in objects.read_index(git).items()}

    def compose(self, entries: Entries, base: str | None = None) -> str:
        """A snapshot of entries that are already saved, laid over another if one is given."""
        self.open()
        return self.overlay(entries, base)

    def overlay(self, entries: Entries, base: str | None) -> str:
        """The same, in a store that is open. Any thread may call it."""
        if base:
            entries = {**self.files(base), **entries}
        present = {path: entry for path, entry in sorted(entries.items()) if entry}
        with tempfile.TemporaryDirectory() as scratch:
            git = self._git_for(self.project.root, f"{scratch}/index")
            objects.update_index(git, {_in_tree(path): entry for path, entry in present.items()})
            return self._write_tree({path: entry.mode for path, entry in present.items()}, git)

    def _index_files(self, git: Git, paths: Iterable[str]) -> None:
        """Make the index list exactly these files, as they are on disk."""
        wanted = set(paths)
        stale = [path for path in git.records("ls-files", "-z") if path not in wanted]
        if stale:
            objects.update_index(git, dict.fromkeys(stale))
        update = ["update-index", "--add", "--remove", "--replace", "-z", "--stdin"]
        large = {path for path in wanted if _is_streamed(git.folder, path)}
        git.raw(*update, feed=nul_joined(sorted(wanted - large)))
        if large:
            # Git loses what it streams while it batches the flushes of other files. And it
            # compresses a file each time that it looks at it, which would take most of the time.
            settings = ["-c", "core.fsyncMethod=fsync", "-c", "pack.compression=0"]
            settings += ["-c", f"core.bigFileThreshold={objects.LARGEST_IN_MEMORY}"]
            with self.large_files.noting(git, large):
                git.raw(*settings, *update, feed=nul_joined(sorted(large)))

    def _scratch_index(self) -> str:
        """An empty index, so that the main one keeps what it knows of unchanged files."""
        name = f"index-{self.project.key}-scratch"
        (self._store / name).unlink(missing_ok=True)
        return name

    def _write_tree(self, modes: dict[str, int], git: Git | None = None) -> str:
        tree = (git or self.git).text("write-tree")
        unusual = {path: mode for path, mode in modes.items() if mode not in _USUAL_MODES}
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
                raise IloopError("The snapshots are gone: `iloop clean` removed them.")
            tree, _, modes_blob = snapshot.partition("+")
            modes = {}
            if modes_blob:
                modes = json.loads(self.git.raw("cat-file", "blob", modes_blob))
            listing = {}
            for name, entry in objects.read_tree(self.git, tree).items():
                path = name.replace(_UP, "../")
                listing[path] = FileEntry(modes.get(path, entry.mode), entry.blob)
            self._listings[snapshot] = listing
        return self._listings[snapshot]

    def entries(self, snapshot: str, paths: Iterable[str]) -> Entries:
        files = self.files(snapshot)
        return {path: files.get(path) for path in paths}

    def blobs(self, snapshot: str, paths: Iterable[str] | None = None) -> set[str]:
        """Of these files, or of all. None of a snapshot that `iloop clean` has removed."""
        if snapshot not in self:
            return set()
        entries = self.files(snapshot) if paths is None else self.entries(snapshot, paths)
        return {entry.blob for entry in entries.values() if entry}

    def require_contents(self, entries: Entries) -> None:
        deleted = self.large_files.deleted()
        if gone := [path for path, entry in entries.items() if entry and entry.blob in deleted]:
            raise IloopError(
                f"That version of {text.some(gone)} is gone: of a large file that keeps changing, "
                "only your own versions, the kept ones and the last few are saved."
            )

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
        large = self._large(self.changes(before, after, paths))
        pathspecs = [f":(literal,exclude){_in_tree(path)}" for path in large]
        if len(paths) < _MOST_ARGUMENTS:
            pathspecs += [f":(literal){_in_tree(path)}" for path in paths]
        trees = (snapshot.partition("+")[0] for snapshot in (before, after))
        patch = self.git.raw("diff-tree", "-p", "--binary", "-M", *trees, "--", *pathspecs)
        patch = _PATH_LINE.sub(lambda line: line[0].replace(_UP.encode(), b"../"), patch)
        notes = "".join(f"{path} changed too, but is too large for a patch.\n" for path in large)
        return os.fsencode(notes) + patch

    def _large(self, changes: dict[str, Change]) -> list[str]:
        blobs = [(path, entry.blob) for path in changes for entry in changes[path] if entry]
        asked = "".join(f"{blob}\n" for _, blob in blobs).encode()
        sizes = self.git.text("cat-file", "--batch-check=%(objectsize)", feed=asked).split()
        sized = zip(blobs, map(int, sizes))
        return sorted({path for (path, _), size in sized if size > objects.LARGEST_IN_MEMORY})

    def open(self) -> None:
        """Make the store ready for writing."""
        locks.require_tree(self.project)
        # Under the tree lock, only a git that was killed can have left these.
        for stale in self._store.glob(f"index-{self.project.key}*.lock"):
            stale.unlink()
        if not (self._store / "HEAD").exists():
            self._create()

    def _create(self) -> None:
        self._store.mkdir(parents=True, exist_ok=True)
        self._store.chmod(0o700)  # It may come to hold untracked secrets.
        for folder in ("objects", "refs", "info"):
            (self._store / folder).mkdir(exist_ok=True)
        (self._store / "config").write_text(_CONFIG)
        (self._store / "info/attributes").write_text(_VERBATIM)
        files.write(
            self._store / "HEAD", "ref: refs/heads/none\n"
        )  # Last: it makes the store whole.


def _object_ids(snapshots: Iterable[str]) -> list[str]:
    return [each for snapshot in snapshots for each in snapshot.split("+")]


def _is_streamed(folder: Path, path: str) -> bool:
    try:
        return os.lstat(f"{folder}/{path}").st_size > objects.LARGEST_IN_MEMORY
    except OSError:
        return False


def _in_tree(path: str) -> str:
    return re.sub(r"(?<![^/])\.\./", _UP, path)


@dataclass
class _Pack:
    name: str = stored.key("name")
    blobs: dict[str, str] = stored.key("blobs")
    """By the file's path."""


_PACKS = stored.ListOf(_Pack)


@dataclass
class _Ledger:
    packs: list[_Pack] = stored.key("packs", factory=list, of=_PACKS)
    """Oldest first."""
    deleted: list[str] = stored.key("deleted", factory=list)


class LargeFiles:
    def __init__(self, store: Path) -> None:
        self._packs = store / "objects/pack"
        self._file = store / "large-files.json"

    @contextmanager
    def noting(self, git: Git, paths: set[str]) -> Iterator[None]:
        """Around a command that adds these files to the index."""
        before = set(self._packs.glob("*.idx"))
        yield
        for index in set(self._packs.glob("*.idx")) - before:
            packed = git.text("show-index", feed=index.read_bytes()).split()
            listed = objects.read_index(git)
            blobs = {path: listed[path].blob for path in paths if path in listed}
            blobs = {path: blob for path, blob in blobs.items() if blob in packed}
            ledger = self._load()
            ledger.packs.append(_Pack(index.stem, blobs))
            ledger.deleted = [blob for blob in ledger.deleted if blob not in packed]
            files.save(self._file, ledger)

    def thin_out(self, needed: Callable[[], set[str]]) -> None:
        """Delete old versions. `needed` gives the blobs that must stay."""
        ledger = self._load()
        newer: Counter[str] = Counter()
        old = []
        for pack in reversed(ledger.packs):
            if pack.blobs and all(newer[path] >= VERSIONS_KEPT for path in pack.blobs):
                old.append(pack)
            newer.update(pack.blobs.keys())
        keep = needed() if old else set()
        for pack in (pack for pack in old if keep.isdisjoint(pack.blobs.values())):
            ledger.packs.remove(pack)
            ledger.deleted += pack.blobs.values()
            files.save(self._file, ledger)
            for file in sorted(self._packs.glob(f"{pack.name}.*")):  # The index goes first.
                file.unlink()

    def deleted(self) -> set[str]:
        return set(self._load().deleted)

    def _load(self) -> _Ledger:
        return files.load(_Ledger, self._file) if self._file.exists() else _Ledger()
