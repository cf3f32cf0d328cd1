"""Three-way merges: carrying a change over to another version of a file."""

from __future__ import annotations

import tempfile
from enum import Enum, auto
from pathlib import Path

from iloop.system.git import Git, GitError
from iloop.tree.objects import LINK, SUBMODULE, Change, Entries, FileEntry, ObjectStore

# Git takes changes to neighbouring lines for a conflict. With this between all lines, it does not.
_SPACER = b"iloop spacer 5f1c\n"


class Conflict(Exception):
    """The change to this path does not apply."""


class Strategy(Enum):
    STRICT = auto()
    """As `git merge` would."""
    LOOSE = auto()
    """Only changes to the very same lines conflict."""
    FORCE = auto()
    """Loose, and where lines conflict the change wins."""
    UNION = auto()
    """Where lines conflict, both sides stay. That suits notes."""


_FLAGS = {Strategy.FORCE: ["--theirs"], Strategy.UNION: ["--union"]}


def merge_all(store: ObjectStore, changes: dict[str, Change], onto: Entries) -> Entries:
    return {path: merge(store, path, change, onto[path]) for path, change in changes.items()}


def merge(
    store: ObjectStore,
    path: str,
    change: Change,
    onto: FileEntry | None,
    strategy: Strategy = Strategy.STRICT,
) -> FileEntry | None:
    old, new = change
    if onto == old:
        return new
    if new in (old, onto):
        return onto
    if not (old and new and onto) or {old.mode, new.mode, onto.mode} & {LINK, SUBMODULE}:
        raise Conflict(path)
    mode = onto.mode if new.mode == old.mode else new.mode
    if onto.blob == old.blob:
        return FileEntry(mode, new.blob)
    if new.blob in (old.blob, onto.blob):
        return FileEntry(mode, onto.blob)
    before, after, target = (store.content(entry.blob) for entry in (old, new, onto))
    if before is None or after is None or target is None:  # Too large to merge.
        raise Conflict(path)
    return FileEntry(mode, store.write(merge_text(path, before, after, target, strategy)))


def merge_text(name: str, old: bytes, new: bytes, onto: bytes, strategy: Strategy) -> bytes:
    if onto == old:
        return new
    if new in (old, onto):
        return onto
    sides = {"onto": onto, "old": old, "new": new}
    if strategy in (Strategy.STRICT, Strategy.UNION):
        return _merge_file(name, sides, strategy)
    try:
        return _merge_file(name, sides, Strategy.STRICT)
    except Conflict:
        spaced = {side: text.replace(b"\n", b"\n" + _SPACER) for side, text in sides.items()}
        return _merge_file(name, spaced, strategy).replace(_SPACER, b"")


def _merge_file(name: str, sides: dict[str, bytes], strategy: Strategy) -> bytes:
    with tempfile.TemporaryDirectory() as scratch:
        for side, content in sides.items():
            Path(scratch, side).write_bytes(content)
        try:
            return Git(Path(scratch)).raw("merge-file", "-p", *_FLAGS.get(strategy, []), *sides)
        except GitError:
            raise Conflict(name) from None
