"""Everything in a work tree, ignored files too, and which of it a command really reads.

Paths here start at the top of the work tree.
"""

from __future__ import annotations

import glob
import os
import re
import stat
import subprocess
import tempfile
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import islice
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from iloop.record.layout import STATE_FILE
from iloop.record.project import Project
from iloop.system import git
from iloop.tree import survey

MOST_FILES = 250_000
REPOSITORY = 0o160000
"""The mode of a `.git`, which is listed but never looked into."""

# Tools renew these by themselves, and no figure depends on them.
_CACHE = re.compile(r"(?:^|/)(?:__pycache__|\.(?:pytest|mypy|ruff)_cache|\.hypothesis)(?:/|$)")

# Under `relatime`, a read renews an access time that is as old as this.
_LONG_AGO = "200001020000"
_MOST_ARGUMENTS = 500
_FIELDS = attrgetter("st_mode", "st_size", "st_mtime_ns", "st_ctime_ns")


class Stamp(NamedTuple):
    """It changes whenever the file does. The times are in nanoseconds."""

    mode: int
    size: int = 0
    modified_at: int = 0
    changed_at: int = 0
    """Unlike the modification time, no program can set this one back."""


FOLDER = Stamp(stat.S_IFDIR)
SHARED = Stamp(stat.S_IFLNK)
"""An input that is too large to copy, and is not looked into."""

Inventory = dict[str, Stamp]


class TooLarge(OSError):
    def __init__(self, amount: str) -> None:
        super().__init__(f"the project has over {amount} to copy")


def take(top: Path, left_out: Collection[str] = ()) -> Inventory:
    found = dict(islice(walk(top, left_out), MOST_FILES + 1))
    if len(found) > MOST_FILES:
        raise TooLarge(f"{MOST_FILES:,} files")
    for path in left_out:
        found.pop(path, None)
    return found


def walk(top: Path, shared: Collection[str] = (), start: str = "") -> Iterator[tuple[str, Stamp]]:
    """Each folder comes before what it holds. Links are listed, and not followed."""
    folders = [f"{start}/" if start else ""]
    while folders:
        folder = folders.pop()
        for entry in survey.own_entries(f"{top}/{folder}"):
            path = folder + entry.name
            if path in shared:
                yield path, SHARED
            elif entry.name == ".git":
                yield path, _of_repository(top / folder)
            elif entry.is_dir(follow_symlinks=False):
                yield path, FOLDER
                folders.append(f"{path}/")
            elif entry.is_symlink() or entry.is_file():
                try:
                    yield path, _of_status(entry.stat(follow_symlinks=False))
                except FileNotFoundError:
                    continue


def modified_since(project: Project, since: int, left_out: Iterable[str]) -> list[str]:
    """The project's files that were modified after this time. `find` is quicker than `walk`."""
    pruned = [word for path in left_out for word in ("-o", "-path", f"./{glob.escape(path)}")]

    def find(starts: list[str], *also: str) -> list[str]:
        command = ["find", *starts, "(", "-name", ".git", *pruned, ")", "-prune", "-o", *also]
        command += ["!", "-type", "d", "-newer", marker.name, "-print0"]
        printed = subprocess.run(command, cwd=project.top, capture_output=True).stdout
        return os.fsdecode(printed).split("\0")[:-1]

    with tempfile.NamedTemporaryFile() as marker, ThreadPoolExecutor(os.cpu_count()) as pool:
        os.utime(marker.name, ns=(since, since))
        # The folders two levels down are shared out among the cores.
        found = set(find(["."], "-type", "d", "-path", "./*/*", "-prune", "-print0", "-o"))
        folders = [it for it in found if stat.S_ISDIR(stamp(project.top / it).mode)]
        shares = min(max(os.cpu_count() or 1, len(folders) // _MOST_ARGUMENTS + 1), len(folders))
        found.update(*pool.map(find, (folders[each::shares] for each in range(shares))))

    paths = (path.removeprefix("./") for path in sorted(found.difference(folders)))
    return [
        path
        for path in paths
        if not (STATE_FILE in path or survey.is_in_foreign_folder(project, project.top / path))
    ]


def stamp(file: str | Path) -> Stamp:
    """All zeros if there is no such file."""
    try:
        return _of_status(os.lstat(file))
    except OSError:
        return Stamp(0)


def _of_status(status: os.stat_result) -> Stamp:
    """This runs for every file of the project, and `Stamp(...)` would take twice as long."""
    return tuple.__new__(Stamp, _FIELDS(status))


def _of_repository(top: Path) -> Stamp:
    """It changes with HEAD, the index and the tags."""
    folders = []
    if found := git.locate(top):
        folders = [found.own_git_dir, found.git_dir / "refs/tags", found.git_dir / "reftable"]
    return Stamp(REPOSITORY, modified_at=sum(stamp(each).modified_at for each in folders))


def now(marker: Path) -> int:
    """A time that is later than every change so far, by the clock of the marker's disk.

    That clock may be coarse, or another machine's.
    """
    marker.parent.mkdir(parents=True, exist_ok=True)
    marker.touch()
    before = stamp(marker).changed_at
    marker.touch()
    while stamp(marker).changed_at == before:
        time.sleep(0.001)
        marker.touch()
    return stamp(marker).changed_at


def is_cache(path: str) -> bool:
    return bool(_CACHE.search(path))


def is_environment(folder: str | Path) -> bool:
    """Whether installers write to the folder, as to a virtual environment."""
    if os.path.basename(folder) in (".venv", ".tox", "node_modules"):
        return True
    return any(os.path.exists(f"{folder}/{mark}") for mark in ("pyvenv.cfg", "conda-meta"))


def ignored(project: Project) -> set[str]:
    """Files and folders, with the environments that nobody has told git to ignore."""
    listed = ("ls-files", "-zo", "--directory", "--exclude-standard")
    records = git.Git(project.top).records
    untracked = [path for path in records(*listed) if is_environment(project.top / path)]
    return {path.rstrip("/") for path in (*records(*listed, "--ignored"), *untracked)}


def is_under(path: str, entries: Collection[str]) -> bool:
    """Whether a path is one of these, or lies in one."""
    while path and path not in entries:
        path = path.rpartition("/")[0]
    return bool(path)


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


def records_reads(folder: Path) -> bool:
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
