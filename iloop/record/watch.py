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
            listed += survey.tracked(project)
        paths = [path for path in listed if self.includes(path) and not survey.is_tool_cache(path)]
        paths += self._named_but_ignored(now.ignored)
        return Checkpoint(self.snapshots.take(lock, paths), now)

    def advance(self, lock: TreeLock, since: Checkpoint, *, quick: bool = False) -> Checkpoint:
        """`quick` is for a checkpoint just taken: its other untracked files are passed over."""
        now = survey.take(self.snapshots.project, earlier=since.survey if quick else None)
        paths = [*self.snapshots.files(since.snapshot), *self.new_files(since, now, quick=quick)]
        return Checkpoint(self.snapshots.take(lock, paths), now)

    def new_files(self, since: Checkpoint, now: Survey, *, quick: bool = False) -> list[str]:
        """The watched files that are new."""
        known = self.snapshots.files(since.snapshot)
        # A file that git ignored before is not new just because the ignore rules have changed.
        was_ignored = set(since.survey.ignored)
        committed = survey.committed_between(self.snapshots.project, since.survey, now)
        unknown = {*now.untracked, *now.modified, *committed} - known.keys()
        if quick:
            unknown -= since.survey.untracked.keys() - was_ignored
        watched = set(filter(self.includes, unknown))
        revealed = {path for path in watched if survey.is_under(path, was_ignored)}
        if revealed:
            now.ignored = sorted({*now.ignored, *revealed})
        fresh = [each for each in now.ignored if each[-1] == "/" or each not in was_ignored]
        named = set(self._named_but_ignored(fresh)) - known.keys()
        return sorted((watched | named) - revealed)

    def _named_but_ignored(self, ignored: list[str]) -> Iterator[str]:
        root = self.snapshots.project.root
        for entry in ignored:
            if not self.names(entry) or survey.is_tool_cache(entry.rstrip("/")):
                continue
            if entry.endswith("/"):
                yield from filter(self.includes, survey.walk(root, entry))
            elif self.includes(entry):
                yield entry
