"""Which files a command really reads, learnt from their access times. No content is touched."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

# Under `relatime`, a read renews an access time that is as old as this.
_LONG_AGO = "200001020000"
_MOST_ARGUMENTS = 500


class Reads:
    """From its creation on. A file that is written meanwhile may pass for read."""

    def __init__(self, top: Path, paths: Iterable[str]) -> None:
        listing = cache(_listing)
        self._files: dict[str, str] = {}
        for path in paths:
            file = os.path.join(top, path)
            self._files.update(dict.fromkeys([file, *_bytecode(file, listing)], path))
        files = [file for file in self._files if os.path.isfile(file)]
        # Unlike os.utime, this leaves the modification time alone, so no editor reloads the file.
        for first in range(0, len(files), _MOST_ARGUMENTS):
            some = files[first : first + _MOST_ARGUMENTS]
            subprocess.run(["touch", "-a", "-c", "-t", _LONG_AGO, *some], capture_output=True)
        self._read_at = {file: _read_at(file) for file in files}

    def seen(self) -> set[str]:
        times = self._read_at.items()
        return {self._files[file] for file, before in times if _read_at(file) not in (before, None)}


def are_recorded(folder: Path) -> bool:
    """False on a disk that is mounted with `noatime`."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        Path(scratch, "file").write_text("x")
        reads = Reads(Path(scratch), ["file"])
        Path(scratch, "file").read_text()
        return bool(reads.seen())


def _bytecode(file: str, listing: Callable[[str], dict[str, list[str]]]) -> list[str]:
    """Python reads these in place of a source file that has not changed."""
    if not file.endswith(".py"):
        return []
    folder, name = os.path.split(file)
    return listing(f"{folder}/__pycache__").get(name.removesuffix(".py"), [])


def _listing(folder: str) -> dict[str, list[str]]:
    """The files in a `__pycache__`, by their module."""
    found: dict[str, list[str]] = {}
    for name in os.listdir(folder) if os.path.isdir(folder) else []:
        found.setdefault(name.partition(".")[0], []).append(f"{folder}/{name}")
    return found


def _read_at(file: str) -> int | None:
    try:
        return os.stat(file).st_atime_ns
    except OSError:
        return None
