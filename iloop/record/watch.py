"""Following a set of files through time, without listing the whole tree each time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from iloop.record import survey
from iloop.record.locks import TreeLock
from iloop.record.snapshots import Snapshots
from iloop.record.survey import Survey
from iloop.system import files, stored


@dataclass
class Checkpoint:
    """The watched files' contents, and how the rest of the tree stood."""

    snapshot: str = stored.key("snapshot")
    survey: Survey = stored.key("survey", of=Survey)

    def save(self, path: Path) -> None:
        files.save(path, self)

    @classmethod
    def load(cls, path: Path) -> Checkpoint | None:
        if not path.exists():
            return None
        return files.load(cls, path)


@dataclass
class Watch:
    snapshots: Snapshots
    includes: Callable[[str], bool]
    names: Callable[[str], bool]
    """Whether a file or folder was named explicitly, and so counts even if git ignores it."""

    def begin(self, lock: TreeLock) -> Checkpoint:
        project = self.snapshots.project
        now = survey.take(project)
        listed = list(now.dirty)
        if project.git_dir:
            listed += survey.tracked(project.root)
        paths = [path for path in listed if self.includes(path) and not survey.is_tool_cache(path)]
        paths += self._named_but_ignored(now)
        return Checkpoint(self.snapshots.take(lock, paths), now)

    def advance(self, lock: TreeLock, since: Checkpoint) -> Checkpoint:
        now = survey.take(self.snapshots.project)
        paths = [*self.snapshots.files(since.snapshot), *self.new_files(since, now)]
        return Checkpoint(self.snapshots.take(lock, paths), now)

    def new_files(self, since: Checkpoint, now: Survey) -> list[str]:
        """The watched files that are new."""
        known = self.snapshots.files(since.snapshot)
        # A file that git ignored before is not new just because the ignore rules have changed.
        was_ignored = tuple(since.survey.ignored)
        revealed = {path for path in now.dirty if _is_under(path, was_ignored)} - known.keys()
        now.ignored = sorted({*now.ignored, *revealed})
        committed = survey.committed_between(self.snapshots.project, since.survey, now)
        unknown = {*now.dirty, *committed} - revealed - known.keys()
        return list(filter(self.includes, unknown))

    def _named_but_ignored(self, now: Survey) -> Iterator[str]:
        root = self.snapshots.project.root
        for entry in now.ignored:
            if not self.names(entry) or survey.is_tool_cache(entry.rstrip("/")):
                continue
            if entry.endswith("/"):
                yield from filter(self.includes, survey.walk(root, entry))
            elif self.includes(entry):
                yield entry


def _is_under(path: str, entries: tuple[str, ...]) -> bool:
    if not path.startswith(entries):
        return False
    return any(path == each or (each.endswith("/") and path.startswith(each)) for each in entries)
