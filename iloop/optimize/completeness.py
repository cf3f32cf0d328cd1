"""Finding the files outside --edit that a change may rely on, and that git does not track."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from iloop.record.objects import Change, FileEntry, ObjectStore
from iloop.record.project import Project
from iloop.system import files

# Code refers to a file of such a name by its folder.
_NAMED_BY_FOLDER = ("__init__", "index", "mod")
_WORD = re.compile(rb"[\w\x80-\xff-]+")


def mentioned(
    project: Project, store: ObjectStore, changes: Iterable[Change], untracked: Iterable[str]
) -> list[str]:
    """The untracked files that the new code names, and those that these name in turn."""
    words: set[bytes] = set()
    for old, new in changes:
        added = set(_content(store, new).splitlines()) - set(_content(store, old).splitlines())
        words.update(_WORD.findall(b"\n".join(added)))
    by_name: dict[bytes, list[str]] = {}
    for path in untracked:
        by_name.setdefault(_name_in_code(path), []).append(path)
    found = []
    while names := words & by_name.keys():
        paths = [path for name in names for path in by_name.pop(name)]
        found += paths
        words = {word for path in paths for word in _WORD.findall(_start_of(project, path))}
    return sorted(found)


def _name_in_code(path: str) -> bytes:
    """`helper` for `lib/helper.py`, and `env` for `.env`."""
    folder, _, name = path.rpartition("/")
    stem = name.lstrip(".").partition(".")[0]
    if stem in _NAMED_BY_FOLDER and folder:
        stem = folder.rpartition("/")[2]
    return os.fsencode(stem)


def _content(store: ObjectStore, entry: FileEntry | None) -> bytes:
    return (entry and store.content(entry.blob)) or b""


def _start_of(project: Project, path: str) -> bytes:
    file = project.root / path
    if not (file.is_file() and os.access(file, os.R_OK)):
        return b""
    with file.open("rb") as content:
        return content.read(files.MEGABYTE // 10)
