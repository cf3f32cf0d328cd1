"""Files that a run leaves behind. None may help the next run, unless it is a build."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice

from iloop.evaluate import inventory
from iloop.evaluate.inventory import FOLDER
from iloop.record.project import Project
from iloop.tree import aside, survey
from iloop.tree.survey import Survey

_BUILT = re.compile(
    r"\.(?:pyc|nb[ic]|o|a|so|dylib|d|gch|class|jar|rlib|wasm|c|cpp|[cm]?js|map|ts|tsbuildinfo)$"
    r"|(?:^|/)(?:node_modules|\.ccache|\.gradle|\.zig-cache|\.mypy_cache|\.ruff_cache)/"
)
_BUILD_FOLDER = re.compile(r"(?:^|/)(?:target|_?build[\w-]*|cmake-build[\w-]*|dist|out|obj|bin)/")
# An ignored folder with more files is taken for a data set, and is not looked through.
_MOST_IN_A_FOLDER = 5000


def is_build(path: str, outputs: set[str]) -> bool:
    """`outputs` are what the baseline's commands wrote."""
    if _BUILT.search(path):
        return True
    return bool(_BUILD_FOLDER.search(path)) and survey.is_under(path, outputs)


class Leftovers:
    """Those that a candidate leaves in the user's tree. Any may be the user's after all."""

    def __init__(
        self,
        project: Project,
        before: Survey,
        outputs: list[str],
        earlier: list[str],
        could_write: Callable[[str], bool],
    ) -> None:
        """`earlier` are the leftovers of past experiments.

        `could_write` says whether the candidate's code can have written a path.
        """
        self._project = project
        self._root = project.root
        self._outputs = set(outputs)
        self._could_write = could_write
        self._replaced = project.paths.new_aside_folder()
        self.found = {path for path in earlier if os.path.lexists(self._root / path)}
        self._suspects: set[str] = set()
        self._is_holding_back = False
        self._ignored = set(before.ignored)
        self._folders = dict(self._listings(f"{project.top}/"))
        self._listed_at = max(inventory.stamp(folder).changed_at for folder in self._folders)

    @property
    def hidden(self) -> set[str]:
        """The files that no run of the metric may see."""
        return self.found | self._suspects

    def suspect(self, entries: Iterable[str]) -> None:
        """New files that the candidate names. The model's own runs may have left them."""
        inside = (self._files(entry) if self._is_open(entry) else [entry] for entry in entries)
        paths = (path for each in inside for path in each if not path.endswith("/"))
        self._suspects = {path for path in paths if not is_build(path, self._outputs)}

    def admit_new_files(self) -> bool:
        """For a version that fails without the suspects. Returns whether there were any."""
        had_any = bool(self._suspects)
        self._suspects = set()
        aside.bring_back_displaced(self._project)
        return had_any

    def look(self, built_at: int) -> None:
        """For those that are new since the last build."""
        for path in self._new_files():
            is_since_build = inventory.stamp(self._root / path).changed_at >= built_at
            if is_since_build and self._is_leftover(path):
                self.found.add(path)

    def hold_back(self, is_in_a_version: Callable[[str], bool]) -> None:
        """Move them away, for a run in the user's tree."""
        self._is_holding_back = True
        for path in self.hidden:
            if os.path.lexists(self._root / path) and not is_in_a_version(path):
                aside.hold_back(self._project, path, self._replaced)

    def bring_back(self, is_in_a_version: Callable[[str], bool]) -> None:
        if self._is_holding_back:
            self.hold_back(is_in_a_version)  # The latest of each is the one to come back.
            self._is_holding_back = False
            aside.bring_back_displaced(self._project)

    def _is_leftover(self, path: str) -> bool:
        return not is_build(path, self._outputs) and self._could_write(path)

    def _listings(self, folder: str) -> Iterator[tuple[str, set[str]]]:
        """The names in this folder, and in each one below that is worth looking through."""
        entries: list[os.DirEntry[str]] = []
        with suppress(OSError):  # `own_entries` would look at each file, at twice the cost.
            entries = list(os.scandir(folder))
        yield folder, {entry.name for entry in entries}
        for inner in [it.path for it in entries if it.is_dir(follow_symlinks=False)]:
            name = self._from_root(f"{inner}/")
            if survey.is_foreign(inner) or name in self._outputs or not self._is_open(name):
                continue
            if name not in self._ignored or len(self._files(name)) < _MOST_IN_A_FOLDER:
                yield from self._listings(f"{inner}/")

    def _new_files(self) -> Iterator[str]:
        """A new name changes the time of its folder, so most folders need not be read again."""
        for folder, names in self._folders.items():
            if inventory.stamp(folder).changed_at < self._listed_at:
                continue
            for entry in (it for it in survey.own_entries(folder) if it.name not in names):
                is_folder = entry.is_dir(follow_symlinks=False)
                name = self._from_root(f"{entry.path}/" if is_folder else entry.path)
                if name in self._outputs:
                    continue
                if self._is_open(name):
                    yield from self._files(name)
                elif not (is_folder or survey.is_tool_cache(entry.name)):
                    yield name

    def _from_root(self, path: str) -> str:
        return self._project.from_root(path.removeprefix(f"{self._project.top}/"))

    def _is_open(self, entry: str) -> bool:
        """Whether it is a folder that is worth looking through."""
        if not entry.endswith("/") or inventory.is_environment(self._root / entry):
            return False
        return entry.endswith("__pycache__/") or not survey.is_tool_cache(entry.rstrip("/"))

    def _files(self, folder: str) -> set[str]:
        listed = inventory.walk(self._root, start=folder.rstrip("/"))
        return set(islice((path for path, stamp in listed if stamp != FOLDER), _MOST_IN_A_FOLDER))
