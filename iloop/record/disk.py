"""What a project's files hold now, as a snapshot would record it."""

from __future__ import annotations

import hashlib
import os
import stat
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from iloop.record.objects import LINK, Entries, FileEntry
from iloop.record.project import Project
from iloop.system.files import MEGABYTE


def modes(project: Project, paths: Iterable[str]) -> dict[str, int]:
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
            mode = os.lstat(f"{root}/{path}").st_mode
        except (FileNotFoundError, NotADirectoryError):
            continue
        if stat.S_ISLNK(mode):
            found[path] = LINK
        elif stat.S_ISREG(mode):
            found[path] = mode
    return found


def entries(project: Project, paths: Iterable[str]) -> Entries:
    """Nothing is saved, so this needs no lock."""
    found: Entries = dict.fromkeys(paths)
    for path, mode in modes(project, found).items():
        if path in found:
            found[path] = FileEntry(mode, _blob_id(project.root / path, mode))
    return found


def entry(file: Path) -> FileEntry | None:
    """Of a file anywhere."""
    if file.is_symlink():
        return FileEntry(LINK, _blob_id(file, LINK))
    if not file.is_file():
        return None
    mode = file.stat().st_mode
    return FileEntry(mode, _blob_id(file, mode))


def _blob_id(file: Path, mode: int) -> str:
    if mode == LINK:
        target = os.fsencode(os.readlink(file))
        return hashlib.sha1(b"blob %d\0%b" % (len(target), target)).hexdigest()
    digest = hashlib.sha1(b"blob %d\0" % file.stat().st_size)
    with file.open("rb") as content:
        while chunk := content.read(MEGABYTE):
            digest.update(chunk)
    return digest.hexdigest()
