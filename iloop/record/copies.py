"""Which campaign owns each copy of a project, so that none outlives its owner unnoticed."""

from __future__ import annotations

import os
from pathlib import Path

from iloop.record import layout, locks
from iloop.system import files

_OWNER = "owner"


def claim(folder: Path, owner: Path) -> None:
    """Mark a folder before any file is copied into it. `owner` is the campaign's record."""
    if (folder / _OWNER).exists():
        return
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # It may come to hold secrets.
    files.write(folder / ".gitignore", "*\n", durable=False)  # It may lie in some repository.
    files.write(folder / _OWNER, os.fsencode(owner), durable=False)


def release(folder: Path) -> None:
    """Give up a folder, so that what is left in it counts as the user's."""
    (folder / _OWNER).unlink()


def stranded(place: Path) -> list[Path]:
    """The folders in a place whose campaign was moved or deleted, or never got its baseline."""
    return [folder for folder in sorted(place.glob("*/")) if _is_stranded(folder)]


def _is_stranded(folder: Path) -> bool:
    held = list(folder.glob("*/*/lock"))  # Those of a node's replicas.
    if (folder / _OWNER).exists():
        owner = Path(os.fsdecode((folder / _OWNER).read_bytes()))
        if (owner / layout.SETUP).exists():
            return False
        held.append(owner / layout.LOCK)
    elif folder.parent == layout.own_worktrees():
        return False  # It may hold the user's work, or a campaign of an earlier iloop's.
    return folder.is_dir() and not any(map(locks.is_held, held))
