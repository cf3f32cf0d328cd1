"""File contents as git sees them, in an object store or on disk. Large files are streamed."""

from __future__ import annotations

import hashlib
import os
import re
import stat
from collections.abc import Iterable
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple, Optional

from iloop.record.project import Project
from iloop.system.files import MEGABYTE
from iloop.system.git import Git, nul_joined

LINK = 0o120000
SUBMODULE = 0o160000
# A git tree cannot hold `..`, so a folder of this name stands for it.
UP = ".iloop-up/"
# Larger files are saved, restored and landed, but not diffed or merged.
LARGEST_IN_MEMORY = 8 * MEGABYTE
VERSIONS_KEPT = 4
"""How many versions of each large file stay, besides those that are still needed."""
# With more paths than this, git is asked about all files, to keep its command line short.
MOST_ARGUMENTS = 1000
_CONTENTS_REMEMBERED = 16


class FileEntry(NamedTuple):
    mode: int
    blob: str

    def __repr__(self) -> str:
        # Stored patch ids are digests of this text, so it must not follow a rename.
        return f"Entry(mode={self.mode}, blob={self.blob!r})"


Files = dict[str, FileEntry]
# What each path holds or is to hold; None stands for no file.
Entries = dict[str, Optional[FileEntry]]


class Change(NamedTuple):
    old: FileEntry | None
    new: FileEntry | None

    @property
    def reversed(self) -> Change:
        return Change(self.new, self.old)


class ObjectStore:
    def __init__(self, git: Git) -> None:
        self.git = git
        # An experiment reads its files several times, and git is slow to start.
        self.content = lru_cache(_CONTENTS_REMEMBERED)(self._read)

    def _read(self, blob: str) -> bytes | None:
        """None for a large file."""
        content = b""
        for chunk in self.git.chunks("cat-file", "blob", blob):
            content += chunk
            if len(content) > LARGEST_IN_MEMORY:
                return None
        return content

    def write(self, content: bytes) -> str:
        return self.git.text("hash-object", "-w", "--stdin", feed=content)

    def export(self, entry: FileEntry, file: Path) -> None:
        """Create a file or link with this entry's content and mode."""
        if entry.mode == LINK:
            file.symlink_to(os.fsdecode(self.git.raw("cat-file", "blob", entry.blob)))
        else:
            file.touch(0o600)
            self.overwrite(entry, file)
            file.chmod(stat.S_IMODE(entry.mode))

    def overwrite(self, entry: FileEntry, file: Path) -> None:
        # Git would not say why it could not write to the file, so it does not write itself.
        content = self.content(entry.blob)
        with file.open("wb") as output:
            if content is None:
                output.writelines(self.git.chunks("cat-file", "blob", entry.blob))
            else:
                output.write(content)


def git_mode(mode: int) -> int:
    """The nearest mode that git can store."""
    if mode in (LINK, SUBMODULE):
        return mode
    if mode & stat.S_IXUSR:
        return 0o100755
    return 0o100644


def in_tree(path: str) -> str:
    return re.sub(r"(?<![^/])\.\./", UP, path)


def read_index(git: Git) -> Files:
    return _listing(git.records("ls-files", "-z", "--stage"), blob_column=1)


def read_tree(git: Git, tree: str, paths: Iterable[str] = ()) -> Files:
    return _listing(git.records("ls-tree", "-rz", "--full-tree", tree, "--", *paths), blob_column=2)


def _listing(records: list[str], blob_column: int) -> Files:
    listing = {}
    for record in records:
        header, _, path = record.partition("\t")
        columns = header.split()
        listing[path] = FileEntry(int(columns[0], 8), columns[blob_column])
    return listing


def update_index(git: Git, entries: Entries) -> None:
    """Set and remove entries in one step, without looking at the work tree."""
    present = {path: entry for path, entry in entries.items() if entry}
    gone = [path for path in entries if path not in present]
    if not present:
        git.raw("update-index", "--force-remove", "-z", "--stdin", feed=nul_joined(gone))
        return
    # A mode of 0 removes a path, but must still come with an id of the right length.
    any_blob = next(iter(present.values())).blob
    records = [f"0 {any_blob}\t{path}" for path in gone]
    records += [f"{git_mode(mode):o} {blob}\t{path}" for path, (mode, blob) in present.items()]
    git.raw("update-index", "-z", "--index-info", feed=nul_joined(records))


def stats_on_disk(project: Project, paths: Iterable[str]) -> dict[str, os.stat_result]:
    """Those of the paths that are files or links and lie behind no link, spelt as on disk."""
    root = project.root

    @cache
    def is_real(folder: str) -> bool:
        if not folder:
            return True
        return is_real(os.path.dirname(folder)) and not (root / folder).is_symlink()

    found = {}
    for path in sorted(set(map(project.spelling().of, paths))):
        if not is_real(os.path.dirname(path)):
            continue
        try:
            status = os.lstat(f"{root}/{path}")
        except (FileNotFoundError, NotADirectoryError):
            continue
        if stat.S_ISLNK(status.st_mode) or stat.S_ISREG(status.st_mode):
            found[path] = status
    return found


def entries_on_disk(project: Project, paths: Iterable[str]) -> Entries:
    """Nothing is saved, so this needs no lock."""
    paths = list(paths)
    found = stats_on_disk(project, paths)
    return {path: entry_on_disk(project.root / path) if path in found else None for path in paths}


def entry_on_disk(file: Path) -> FileEntry | None:
    """The entry that git would make for a file anywhere."""
    if file.is_symlink():
        target = os.fsencode(os.readlink(file))
        return FileEntry(LINK, hashlib.sha1(b"blob %d\0%b" % (len(target), target)).hexdigest())
    if not file.is_file():
        return None
    status = file.stat()
    digest = hashlib.sha1(b"blob %d\0" % status.st_size)
    with file.open("rb") as content:
        while chunk := content.read(MEGABYTE):
            digest.update(chunk)
    return FileEntry(status.st_mode, digest.hexdigest())
