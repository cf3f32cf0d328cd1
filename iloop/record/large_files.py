"""Keeping a large file that changes in every round from filling the disk.

Git streams each new version of such a file into a pack of its own, so a pack can be deleted
without touching any other object.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from iloop.record import objects
from iloop.record.objects import VERSIONS_KEPT
from iloop.system import files, stored
from iloop.system.git import Git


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
