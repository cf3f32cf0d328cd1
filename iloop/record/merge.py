"""Three-way merges: carrying a change over to another version of a file."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, Optional

from iloop.system.git import Git, GitError


class FileVersion(NamedTuple):
    mode: int
    content: bytes


# Each path's version; None where there is no such file.
FileVersions = dict[str, Optional[FileVersion]]
# Each path's version before and after.
Changes = dict[str, tuple[Optional[FileVersion], Optional[FileVersion]]]


class Conflict(Exception):
    """The change to this path does not apply."""


def merge_all(changes: Changes, present: Callable[[str], FileVersion | None]) -> FileVersions:
    return {path: merge(path, old, new, present(path)) for path, (old, new) in changes.items()}


def merge(
    path: str,
    base: FileVersion | None,
    changed: FileVersion | None,
    onto: FileVersion | None,
    *,
    union: bool = False,
) -> FileVersion | None:
    """With `union`, lines that clash are all kept, which suits notes."""
    if onto == base:
        return changed
    if changed in (base, onto):
        return onto
    if not (base and changed and onto):
        raise Conflict(path)
    mode = onto.mode
    if changed.mode != base.mode:
        mode = changed.mode
    if onto.content == base.content:
        return FileVersion(mode, changed.content)
    command = ["merge-file", "-p"]
    if union:
        command.append("--union")
    with tempfile.TemporaryDirectory() as scratch:
        sides = {"onto": onto, "base": base, "changed": changed}
        for name, version in sides.items():
            Path(scratch, name).write_bytes(version.content)
        try:
            return FileVersion(mode, Git(Path(scratch)).raw(*command, *sides))
        except GitError:
            raise Conflict(path) from None
