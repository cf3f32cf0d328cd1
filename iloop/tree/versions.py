"""Versions of a task's files: each is a HEAD, and a snapshot of the files that differ from it."""

from __future__ import annotations

import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from iloop.record.project import Project
from iloop.system import files, stored
from iloop.system.errors import IloopError, Problem
from iloop.system.files import MEGABYTE
from iloop.system.quick import dataclass
from iloop.tree import survey
from iloop.tree.objects import SUBMODULE, Change, Entries, FileEntry, git_mode
from iloop.tree.repository import Repository
from iloop.tree.snapshots import Snapshots
from iloop.tree.survey import Survey

MOST_FILES = 5000
MOST_BYTES = 500 * MEGABYTE


@dataclass
class Version:
    survey: Survey = stored.key("survey", of=Survey)
    snapshot: str = stored.key("snapshot")
    unsaved: list[str] = stored.key("unsaved")
    """Uncommitted files that are beyond the limits, or unreadable."""


def store(project: Project) -> Snapshots:
    return Snapshots(project, project.paths.loop_versions)


def save(project: Project, survey: Survey) -> str:
    """Returns the version's name, which is the same for the same files."""
    saved, unsaved = _within_limits(project, survey)
    version = Version(survey, store(project).take(saved), unsaved)
    dirty = survey.dirty
    identity = [survey.head, survey.nested_heads, version.snapshot, sorted(dirty)]
    identity.append([dirty[path] for path in unsaved])
    name = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:16]
    files.save(project.paths.version(name), version)
    return name


def load(project: Project, name: str) -> Version:
    if not name:
        raise IloopError(Problem.NOT_SAVED)
    if not project.paths.version(name).exists():
        raise IloopError(Problem.CLEANED)
    return files.load(Version, project.paths.version(name))


def _within_limits(project: Project, survey: Survey) -> tuple[list[str], list[str]]:
    """Tracked files come first, then the small ones: source is small, and data is not."""
    sizes = {}
    for path in survey.dirty:
        with suppress(OSError):
            sizes[path] = os.lstat(f"{project.root}/{path}").st_size
    saved: list[str] = []
    unsaved = []
    room = MOST_BYTES
    for path in sorted(sizes, key=lambda path: (path not in survey.modified, sizes[path], path)):
        fits = len(saved) < MOST_FILES and sizes[path] <= room
        if fits and os.access(f"{project.root}/{path}", os.R_OK, follow_symlinks=False):
            saved.append(path)
            room -= sizes[path]
        else:
            unsaved.append(path)
    return saved, unsaved


class Difference:
    """What has changed from one version to another."""

    def __init__(self, project: Project, before: str, after: str) -> None:
        self._project = project
        self.store = store(project)
        old = load(project, before)
        new = load(project, after)
        self.store.open()
        self.has_commits = old.survey.head != new.survey.head
        paths = may_differ(project, old, new)
        old_entries = self._entries(old, paths)
        new_entries = self._entries(new, paths)
        self.unknown = sorted(paths - (old_entries.keys() & new_entries.keys()))
        """Files that may differ, but that one of the versions does not hold."""
        self.changes: dict[str, Change] = {}
        for path in sorted(paths.difference(self.unknown)):
            if _as_git_sees(old_entries[path]) != _as_git_sees(new_entries[path]):
                self.changes[path] = Change(old_entries[path], new_entries[path])

    def patch(self) -> bytes:
        old = self.store.compose({p: c.old for p, c in self.changes.items()})
        new = self.store.compose({p: c.new for p, c in self.changes.items()})
        return self.store.patch(old, new, list(self.changes))

    def _entries(self, version: Version, paths: set[str]) -> Entries:
        """What the paths held. One whose content is unknown is left out."""
        dirty = version.survey.dirty.keys()
        found = self.store.entries(version.snapshot, (paths & dirty).difference(version.unsaved))
        for path in self.store.gone(found):
            del found[path]
        ignored = set(version.survey.ignored)
        for path, entry in self._committed(version, paths - dirty).items():
            if entry or not (version.survey.is_partial or survey.is_under(path, ignored)):
                found[path] = entry
        return found

    def _committed(self, version: Version, paths: Iterable[str]) -> Entries:
        """The files as a checkout of the version's HEAD would write them."""
        project = self._project
        if not version.survey.head:
            return dict.fromkeys(paths)
        by_repository = defaultdict(list)
        for path in paths:
            by_repository[self._repository_of(path)].append(path)
        found: Entries = {}
        for nested, its_paths in by_repository.items():
            head: str | None = version.survey.head
            if nested:
                head = survey.nested_head(project, version.survey, nested)
            repository = Repository(Project(project.top / nested))
            if not (head and repository.resolve(head)):
                continue  # It was not there yet, or its commit has been rewritten and collected.
            names = {project.from_top(path).removeprefix(nested): path for path in its_paths}
            listed = repository.in_commit(head, names).items()
            present = {name: entry for name, entry in listed if entry and entry.mode != SUBMODULE}
            written = repository.check_out(present, self.store)
            found.update({path: written.get(name) for name, path in names.items()})
        return found

    def _repository_of(self, path: str) -> str:
        """The nested repository that holds a file, from the top and with a final slash."""
        for folder in list(Path(self._project.from_top(path)).parents)[:-1]:
            if survey.is_repository(self._project.top / folder):
                return f"{folder.as_posix()}/"
        return ""


def may_differ(project: Project, old: Version, new: Version) -> set[str]:
    """Every file that differs, and perhaps some that do not. It reads no file's content."""
    paths = {path for path, _ in old.survey.dirty.items() ^ new.survey.dirty.items()}
    if project.git_dir:
        paths.update(survey.committed_between(project, old.survey, new.survey))
    return {path for path in paths if not survey.is_tool_cache(path)}


def _as_git_sees(entry: FileEntry | None) -> tuple[int, str] | None:
    """A committed file's other permission bits are not known."""
    if not entry:
        return None
    return git_mode(entry.mode), entry.blob
