"""Exact copies of sets of files, in a git directory of iloop's own.

Nothing here touches the user's HEAD, index, hooks or configuration.
"""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import stat
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from iloop.record.locks import TreeLock
from iloop.record.merge import Changes, FileVersion, FileVersions
from iloop.record.project import Project
from iloop.system.errors import IloopError
from iloop.system.git import Git, nul_joined

LINK = 0o120000
_USUAL_MODES = (0o100644, 0o100755, LINK)
_MOST_ARGUMENTS = 1000
_VERBATIM = "* -text -eol -filter -ident -working-tree-encoding !diff\n"
_CONFIG = """\
[core]
repositoryformatversion = 0
bare = true
quotepath = false
fsync = loose-object
fsyncMethod = batch
"""


class FileEntry(NamedTuple):
    mode: int
    blob: str

    def __repr__(self) -> str:
        # Stored patch ids are digests of this text, so it must not follow a rename.
        return f"Entry(mode={self.mode}, blob={self.blob!r})"


Files = dict[str, FileEntry]


class Snapshots:
    """A snapshot's id is a git tree, plus `+blob` listing any modes that git cannot hold."""

    def __init__(self, project: Project, store: Path) -> None:
        self.project = project
        self._store = store
        self._index = self._store / f"index-{project.key}"
        self._git = Git(
            project.root,
            GIT_DIR=str(self._store),
            GIT_WORK_TREE=str(project.root),
            GIT_INDEX_FILE=str(self._index),
            GIT_CONFIG_GLOBAL=os.devnull,
            GIT_CONFIG_NOSYSTEM="1",
        )
        self._listings: dict[str, Files] = {}
        self._contents: dict[str, bytes] = {}

    def take(self, lock: TreeLock, paths: Iterable[str]) -> str:
        """Save whichever of these files exist."""
        self._prepare_to_write(lock)
        modes = _modes(self.project.root, paths)
        stale = [path for path in self._git.records("ls-files", "-z") if path not in modes]
        if stale:
            self._git.raw("update-index", "--force-remove", "-z", "--stdin", feed=nul_joined(stale))
        update = ["update-index", "--add", "--remove", "--replace", "-z", "--stdin"]
        self._git.raw(*update, feed=nul_joined(modes))
        return self._write(modes)

    def amend(self, lock: TreeLock, snapshot: str, source: str, paths: list[str]) -> str:
        """A snapshot with some files of another added."""
        self._prepare_to_write(lock)
        added = {path: self.files(source)[path] for path in paths}
        return self._compose({**self.files(snapshot), **added})

    def save(self, lock: TreeLock, versions: FileVersions) -> str:
        """Save versions that need not be on disk."""
        self._prepare_to_write(lock)
        entries = {}
        for path, version in versions.items():
            if version:
                entries[path] = FileEntry(version.mode, self._save_blob(version.content))
        return self._compose(entries)

    def _save_blob(self, content: bytes) -> str:
        return self._git.text("hash-object", "-w", "--stdin", feed=content)

    def _compose(self, entries: Files) -> str:
        listing = (f"{git_mode(mode):o} {blob}\t{path}" for path, (mode, blob) in entries.items())
        self._git.raw("read-tree", "--empty")
        self._git.raw("update-index", "-z", "--index-info", feed=nul_joined(listing))
        return self._write({path: entries[path].mode for path in sorted(entries)})

    def _write(self, modes: dict[str, int]) -> str:
        tree = self._git.text("write-tree")
        unusual = {path: mode for path, mode in modes.items() if mode not in _USUAL_MODES}
        if not unusual:
            return tree
        return f"{tree}+{self._save_blob(json.dumps(unusual).encode())}"

    def __contains__(self, snapshot: str) -> bool:
        """False for one that `iloop clean` has removed."""
        return self._git.maybe("cat-file", "-e", snapshot.partition("+")[0]) is not None

    def files(self, snapshot: str) -> Files:
        if snapshot not in self._listings:
            if not self._store.exists():
                raise IloopError("The snapshots are gone: `iloop clean` removed them.")
            tree, _, modes_blob = snapshot.partition("+")
            modes = {}
            if modes_blob:
                modes = json.loads(self.content(modes_blob))
            listing = {}
            for record in self._git.records("ls-tree", "-rz", "--full-tree", tree):
                header, _, path = record.partition("\t")
                mode, _, blob = header.split()
                listing[path] = FileEntry(modes.get(path, int(mode, 8)), blob)
            self._listings[snapshot] = listing
        return self._listings[snapshot]

    def changed(self, before: str, after: str) -> list[str]:
        if before == after:
            return []
        old = self.files(before)
        new = self.files(after)
        return sorted(path for path in old.keys() | new.keys() if old.get(path) != new.get(path))

    def content(self, blob: str) -> bytes:
        if blob not in self._contents:
            self._contents[blob] = self._git.raw("cat-file", "blob", blob)
        return self._contents[blob]

    def version(self, snapshot: str, path: str) -> FileVersion | None:
        entry = self.files(snapshot).get(path)
        if not entry:
            return None
        return FileVersion(entry.mode, self.content(entry.blob))

    def changes(self, before: str, after: str, paths: Iterable[str]) -> Changes:
        return {path: (self.version(before, path), self.version(after, path)) for path in paths}

    def patch(self, before: str, after: str, paths: list[str]) -> bytes:
        if not paths:
            return b""
        trees = (snapshot.partition("+")[0] for snapshot in (before, after))
        only = []
        if len(paths) < _MOST_ARGUMENTS:
            only = [f":(literal){path}" for path in paths]
        return self._git.raw("diff-tree", "-p", "--binary", "-M", *trees, "--", *only)

    def on_disk(self, path: str) -> FileEntry | None:
        """What `take` would record for a file now."""
        version = read(self.project, path)
        if not version:
            return None
        return FileEntry(version.mode, blob_id(version.content))

    def _prepare_to_write(self, lock: TreeLock) -> None:
        assert lock.project.root == self.project.root
        # Under the tree lock, only a git that was killed can have left this.
        Path(f"{self._index}.lock").unlink(missing_ok=True)
        if self._store.exists():
            return
        draft = self._store.with_suffix(".new")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(mode=0o700, parents=True)  # It may come to hold untracked secrets.
        for folder in ("objects", "refs", "info"):
            (draft / folder).mkdir()
        (draft / "HEAD").write_text("ref: refs/heads/none\n")
        (draft / "config").write_text(_CONFIG)
        (draft / "info/attributes").write_text(_VERBATIM)
        draft.rename(self._store)


def git_mode(mode: int) -> int:
    """The nearest mode that git can store."""
    if mode == LINK:
        return LINK
    if mode & stat.S_IXUSR:
        return 0o100755
    return 0o100644


def read(project: Project, path: str) -> FileVersion | None:
    file = project.root / path
    mode = _modes(project.root, [path]).get(path)
    if mode is None:
        return None
    if mode == LINK:
        return FileVersion(mode, os.fsencode(os.readlink(file)))
    return FileVersion(mode, file.read_bytes())


def blob_id(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest()


def _modes(root: Path, paths: Iterable[str]) -> dict[str, int]:
    """The modes of the paths that are files or links, and are not reached through a link."""

    @cache
    def is_real(folder: str) -> bool:
        if not folder:
            return True
        return is_real(os.path.dirname(folder)) and not (root / folder).is_symlink()

    modes = {}
    for path in sorted(set(paths)):
        if not is_real(os.path.dirname(path)):
            continue
        try:
            mode = os.lstat(f"{root}/{path}").st_mode
        except (FileNotFoundError, NotADirectoryError):
            continue
        if stat.S_ISLNK(mode):
            modes[path] = LINK
        elif stat.S_ISREG(mode):
            modes[path] = mode
    return modes
