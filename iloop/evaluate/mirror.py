"""Copying the user's work tree into a workspace. Paths here start at the top of the work tree."""

from __future__ import annotations

import os
import re
import shutil
import stat
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

from iloop.record import survey
from iloop.record.project import Project
from iloop.record.survey import Survey
from iloop.system.files import MEGABYTE

MOST_FILES = 100_000
MOST_BYTES = 2000 * MEGABYTE
_PACKAGES = "node_modules"
# Build systems note absolute paths in small text files, as CMake does in its cache.
_LARGEST_RELOCATED = MEGABYTE


class TooLarge(OSError):
    def __init__(self) -> None:
        gigabytes = MOST_BYTES // (1000 * MEGABYTE)
        super().__init__(f"the tree has over {MOST_FILES:,} files or {gigabytes} GB to copy")


def outputs(project: Project, now: Survey, since_ns: int) -> list[str]:
    """The untracked and ignored files and folders that have been written to since that time."""
    written = []
    for entry in sorted({*now.dirty, *now.ignored}):
        place = project.root / entry
        if survey.is_tool_cache(entry.rstrip("/")) or is_environment(place):
            continue
        inside: Iterable[str] = ()
        if entry.endswith("/"):
            inside = islice(survey.walk(project.root, entry), MOST_FILES)
        if any(changed_at(project.root / path) >= since_ns for path in chain([entry], inside)):
            written.append(entry)
    return written


def changed_at(path: str | Path) -> int:
    """Unlike the modification time, no program can set this one back. 0 if there is no file."""
    try:
        return os.lstat(path).st_ctime_ns
    except OSError:
        return 0


def is_environment(folder: str | Path) -> bool:
    """Python's environments are large, and work only where they were made."""
    if os.path.basename(folder) in (".venv", ".tox"):
        return True
    return any(os.path.exists(f"{folder}/{mark}") for mark in ("pyvenv.cfg", "conda-meta"))


class Mirror:
    """Makes `target` look like `source`."""

    def __init__(self, source: Path, target: Path, linked: set[str], outputs: set[str]) -> None:
        """What the commands only read is `linked`. Their `outputs` may mention the source."""
        self._source = str(source)
        self._target = str(target)
        self._linked = linked
        self._outputs = outputs
        self._files = 0
        self._bytes = 0
        self.package_folders: list[str] = []

    def copy(self, path: str = "") -> None:
        """Copy a file or a whole folder. All is counted first, so too much is refused quickly."""
        for each, status, is_output in list(self._list(path, is_output=False)):
            source = os.path.join(self._source, each)
            target = os.path.join(self._target, each)
            if not status:
                self._share(each)
            elif stat.S_ISDIR(status.st_mode):
                os.makedirs(target, exist_ok=True)
            elif stat.S_ISLNK(status.st_mode):
                self._copy_link(each)
            elif is_output and status.st_size <= _LARGEST_RELOCATED:
                self._copy_relocated(source, target)
            else:
                shutil.copy2(source, target)

    def _list(
        self, path: str, is_output: bool
    ) -> Iterator[tuple[str, os.stat_result | None, bool]]:
        """Each path with its status, or with None if it is to be shared with the user's tree."""
        source = os.path.join(self._source, path)
        try:
            status = os.lstat(source)
        except FileNotFoundError:
            return
        is_folder = stat.S_ISDIR(status.st_mode)
        is_output = is_output or path in self._outputs
        if os.path.basename(path) in (_PACKAGES, ".venv", ".tox"):
            yield path, None, False
        elif survey.is_tool_cache(path):
            return
        elif path in self._linked or (path and is_folder and is_environment(source)):
            yield path, None, False
        elif is_folder:
            yield path, status, is_output
            for name in os.listdir(source):
                yield from self._list(os.path.join(path, name), is_output)
        elif stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
            self._files += 1
            self._bytes += status.st_size
            if self._files > MOST_FILES or self._bytes > MOST_BYTES:
                raise TooLarge
            yield path, status, is_output

    def _share(self, path: str) -> None:
        source = os.path.join(self._source, path)
        if os.path.islink(source):
            self._copy_link(path)
        elif os.path.basename(path) == _PACKAGES:
            self.package_folders.append(path)
            self.link_packages(path)
        else:
            os.symlink(source, os.path.join(self._target, path))

    def link_packages(self, folder: str) -> None:
        """One by one, so that a monorepo's links to its own packages lead into the workspace."""
        source = Path(self._source, folder)
        if not source.is_dir():
            return
        target = Path(self._target, folder)
        target.mkdir(exist_ok=True)
        present = set(os.listdir(target))
        for name in os.listdir(source):
            if name.startswith("@"):
                self.link_packages(f"{folder}/{name}")
            elif name not in present:
                self._share(f"{folder}/{name}")

    def _copy_link(self, path: str) -> None:
        source = os.path.join(self._source, path)
        written = os.readlink(source)
        leads_to = Path(os.path.normpath(os.path.join(os.path.dirname(source), written)))
        if not leads_to.is_relative_to(self._source):
            written = str(leads_to)
        elif os.path.isabs(written):
            written = os.path.join(self._target, leads_to.relative_to(self._source))
        os.symlink(written, os.path.join(self._target, path))

    def _copy_relocated(self, source: str, target: str) -> None:
        content = Path(source).read_bytes()
        if b"\0" not in content:
            content = relocate(content, self._source, self._target)
        Path(target).write_bytes(content)
        shutil.copystat(source, target)


def link_inside(source: Path, target: Path, hidden: set[Path]) -> None:
    """Make a folder of links to all that `source` holds, except the hidden files."""
    target.mkdir()
    on_the_way = {folder for path in hidden for folder in path.parents}
    for entry in source.iterdir():
        if entry in on_the_way:
            link_inside(entry, target / entry.name, hidden)
        elif entry not in hidden:
            (target / entry.name).symlink_to(entry)


def relocate(content: bytes, old: str | Path, new: str | Path) -> bytes:
    """Replace a folder's path, but not the start of a longer name."""
    pattern = re.escape(os.fsencode(old)) + rb"(?![\w.-])"
    return re.sub(pattern, lambda _: os.fsencode(new), content)
