"""Files that a run leaves behind. None may help the next run, unless it is a build."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from iloop.evaluate import mirror
from iloop.record import aside, survey
from iloop.record.locks import TreeLock
from iloop.record.survey import Survey

_BUILT = re.compile(
    r"\.(?:pyc|nb[ic]|o|a|so|dylib|d|gch|class|jar|rlib|wasm|c|cpp|[cm]?js|map|ts|tsbuildinfo)$"
    r"|(?:^|/)(?:node_modules|\.ccache|\.gradle|\.zig-cache|\.mypy_cache|\.ruff_cache)/"
)
_BUILD_FOLDER = re.compile(r"(?:^|/)(?:target|_?build[\w-]*|cmake-build[\w-]*|dist|out|obj|bin)/")
# The gate, and then the first run of each version, may each be the first to leave something.
_FEWEST_LOOKS = 3
# An ignored folder with more files is taken for a data set, and is not looked through.
MOST_IN_A_FOLDER = 5000


def is_build(path: str, outputs: set[str]) -> bool:
    """`outputs` are what the baseline's commands wrote."""
    if _BUILT.search(path):
        return True
    return bool(_BUILD_FOLDER.search(path)) and survey.is_under(path, outputs)


def files_in(folder: str | Path) -> Iterator[os.DirEntry[str]]:
    """Links are listed, and not followed."""
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                yield from files_in(entry.path)
            else:
                yield entry


class Leftovers:
    """Those that a candidate leaves in the user's tree. Any may be the user's after all."""

    def __init__(
        self,
        lock: TreeLock,
        before: Survey,
        outputs: list[str],
        earlier: list[str],
        could_write: Callable[[str], bool],
    ) -> None:
        """`earlier` are the leftovers of past experiments.

        `could_write` says whether the candidate's code can have written a path.
        """
        self._lock = lock
        self._root = lock.project.root
        self._known = {*before.untracked, *before.ignored}
        self._outputs = set(outputs)
        self._could_write = could_write
        self._looks = 0
        self._replaced = lock.project.paths.new_aside_folder()
        self.found = {path for path in earlier if os.path.lexists(self._root / path)}
        self._held_back: set[str] = set()
        # A survey does not look into an ignored folder.
        self._in_folders: dict[str, set[str]] = {}
        for folder in set(before.ignored).difference(outputs):
            if self._is_open(folder) and len(held := self._files(folder)) < MOST_IN_A_FOLDER:
                self._in_folders[folder] = held

    def in_ignored_folders(self) -> dict[str, set[str]]:
        """For each ignored folder that has any. Workspaces share these folders with the user."""
        if self._is_worth_a_look():
            self.found.update(filter(self._is_leftover, self._new_in_folders()))
        inside = {
            folder: {path for path in self.found if path.startswith(folder)}
            for folder in self._in_folders
        }
        return {folder: paths for folder, paths in inside.items() if paths}

    def hold_back(self, is_in_a_version: Callable[[str], bool], built_at: int) -> None:
        """Move away those that are new since the last build, for a run in the user's tree."""
        if not self._is_worth_a_look():
            return
        for path in [*self._new_in_survey(), *self._new_in_folders()]:
            if mirror.changed_at(self._root / path) >= built_at and self._is_leftover(path):
                self.found.add(path)
        self._held_back = {path for path in self.found if not is_in_a_version(path)}
        self._move_away()

    def look_once_more(self) -> None:
        """For the end of a comparison, whose last run may be the first to leave something."""
        self._looks = 0

    def bring_back(self) -> None:
        self._move_away()
        self._held_back = set()
        aside.bring_back_displaced(self._lock)

    def _move_away(self) -> None:
        for path in self._held_back:
            if os.path.lexists(self._root / path):
                aside.hold_back(self._lock, path, self._replaced)

    def _is_worth_a_look(self) -> bool:
        self._looks += 1
        return self._looks <= _FEWEST_LOOKS or bool(self.found)

    def _is_leftover(self, path: str) -> bool:
        return not is_build(path, self._outputs) and self._could_write(path)

    def _new_in_survey(self) -> Iterator[str]:
        now = survey.take(self._lock.project)
        for entry in {*now.untracked, *now.ignored} - self._known - self._outputs:
            if self._is_open(entry):
                yield from self._files(entry)
            elif not (entry.endswith("/") or survey.is_tool_cache(entry)):
                yield entry

    def _new_in_folders(self) -> Iterator[str]:
        for folder, known in self._in_folders.items():
            yield from self._files(folder) - known

    def _is_open(self, entry: str) -> bool:
        """Whether it is a folder that is worth looking through."""
        if not entry.endswith("/") or mirror.is_environment(self._root / entry):
            return False
        return entry.endswith("__pycache__/") or not survey.is_tool_cache(entry.rstrip("/"))

    def _files(self, folder: str) -> set[str]:
        top = os.path.join(self._root, folder)
        with suppress(OSError):
            entries = islice(files_in(top), MOST_IN_A_FOLDER)
            return {folder + entry.path.removeprefix(top) for entry in entries}
        return set()
