"""Keeping a task loop's protected files as they were."""

from __future__ import annotations

from iloop.record import aside, links, restore, survey
from iloop.record.globs import Globs
from iloop.record.locks import TreeLock
from iloop.record.project import Project
from iloop.record.snapshots import Snapshots
from iloop.record.survey import Survey
from iloop.record.watch import Checkpoint, Watch
from iloop.system import text
from iloop.system.errors import IloopError


class Protection:
    def __init__(self, project: Project, patterns: list[str]) -> None:
        self.globs = Globs(patterns, project.ignores_case)
        self._snapshots = Snapshots(project, project.paths.loop_snapshots)
        self.watch = Watch(self._snapshots, self.globs.__contains__, self.globs.names)
        self._path = project.paths.protected

    def begin(self, lock: TreeLock) -> str:
        """Protect the files as they are now. Returns what the user should know about that."""
        checkpoint = self.watch.begin(lock)
        protected = self._snapshots.files(checkpoint.snapshot)
        targets = links.follow(lock.project, protected)
        if targets.inside:
            checkpoint.snapshot = self._snapshots.take(lock, [*protected, *targets.inside])
        checkpoint.save(self._path)
        notes = [links.describe_unwatched(targets.outside)]
        if unmatched := self.globs.unmatched(protected):
            notes.append(f"Note: --protect {text.some(unmatched)} matches no file yet.")
        return text.lines(*notes)

    def checkpoint(self) -> Checkpoint | None:
        return Checkpoint.load(self._path)

    def changed(self, lock: TreeLock) -> list[str]:
        protected = self.checkpoint()
        if not protected:
            return []
        now = self.watch.advance(lock, protected)
        return self._snapshots.changed(protected.snapshot, now.snapshot)

    def committed(self, start: Survey, now: Survey) -> list[str]:
        """Protected files that a commit since the start has made unlike those on disk."""
        paths = survey.committed_between(self._snapshots.project, start, now)
        dirty = now.dirty
        return sorted(path for path in paths if path in dirty and path in self.globs)

    def accept_changes(self, lock: TreeLock) -> None:
        self.watch.advance(lock, self._protected()).save(self._path)

    def undo_changes(self, lock: TreeLock) -> tuple[list[str], str]:
        """Returns the files that had changed, and how to have their changed versions back."""
        protected = self._protected()
        now = self.watch.advance(lock, protected)
        changed = self._snapshots.changed(protected.snapshot, now.snapshot)
        way_back = aside.save(lock.project, changed)
        restore.switch(lock, self._snapshots, now.snapshot, protected.snapshot, changed)
        return changed, way_back

    def _protected(self) -> Checkpoint:
        if protected := self.checkpoint():
            return protected
        raise IloopError("The copy of the protected files is gone. /iloop:resume takes a new one.")
