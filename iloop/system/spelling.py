"""File names on disks that ignore case, such as a Mac's."""

from __future__ import annotations

import os
import unicodedata
from contextlib import suppress
from pathlib import Path


def ignores_case(folder: Path) -> bool:
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.isascii() and entry.name.swapcase() != entry.name:
                other = os.lstat(folder / entry.name.swapcase())
                return os.path.samestat(entry.stat(follow_symlinks=False), other)
    return False


class Spelling:
    """Finds how paths under a root are spelt on disk. It lists each folder once."""

    def __init__(self, root: Path, ignore_case: bool) -> None:
        self._root = root
        self._ignore_case = ignore_case
        self._folders: dict[str, dict[str, str]] = {}

    def of(self, path: str) -> str:
        """The parts that do not exist stay as they are given."""
        if not self._ignore_case or not path:
            return path
        folder, name = os.path.split(path)
        folder = self.of(folder)
        on_disk = self._names(folder).get(_folded(name), name)
        if _composed(on_disk) == _composed(name):  # Git composes accents that a Mac keeps apart.
            on_disk = name
        return os.path.join(folder, on_disk)

    def _names(self, folder: str) -> dict[str, str]:
        if folder not in self._folders:
            self._folders[folder] = {}
            with suppress(OSError):
                names = os.listdir(self._root / folder)
                self._folders[folder] = {_folded(name): name for name in names}
        return self._folders[folder]


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def _folded(name: str) -> str:
    return _composed(name).casefold()
