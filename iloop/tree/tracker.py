"""Following a set of files through time, without listing the whole tree each time.

A checkpoint is taken whenever control of the files passes between the user, the model and a
command. What has changed since the last one belongs to whoever had control, and the table
here says what becomes of it.
"""

from __future__ import annotations

from collections.abc import Container, Iterator
from enum import Enum, auto
from pathlib import Path
from typing import TYPE_CHECKING

from iloop.record.project import Project
from iloop.system import files, stored, text
from iloop.system.errors import IloopError, Problem
from iloop.system.quick import dataclass
from iloop.tree import aside, objects, restore, survey
from iloop.tree.objects import Files
from iloop.tree.repository import Repository, unfinished_operation
from iloop.tree.snapshots import Snapshots
from iloop.tree.survey import Survey

if TYPE_CHECKING:  # Every Stop needs the table, and few need the library behind a scope.
    from iloop.tree.scope import Scope


class Control(Enum):
    """Who had control of the files, and how that ended."""

    USER = auto()
    MODEL = auto()
    """It finished its round."""
    BROKEN_OFF = auto()
    """An error, or the end of the run, cut its round short."""
    INTERRUPTED = auto()
    """The user cut its round short: Esc, a pause, or leaving the conversation."""
    CANCELLED = auto()
    UNSEEN = auto()
    """No hook saw the round end, as after a kill. The user may have worked since."""
    DURING_PAUSE = auto()
    """The model called tools during a pause of iloop's own making."""
    UNSEEN_DURING_PAUSE = auto()


class Kind(Enum):
    EDITABLE = auto()
    PROTECTED = auto()
    OTHER = auto()
    """Any other tracked file. In a task they are the work itself, and are not watched."""


class Fate(Enum):
    ADOPT = auto()
    """It is the user's work, and goes into the next baseline."""
    JUDGE = auto()
    WITHDRAW = auto()
    """It is recorded as an experiment that was never judged, and undone."""
    UNDO = auto()
    """It is saved aside and undone."""
    ASK = auto()
    """It stays, and the loop does not go on until the user has been shown it."""
    LEAVE = auto()
    """It stays, and the user is told."""


# For an editable file, a protected one, and any other.
_FATES = {
    Control.USER: (Fate.ADOPT, Fate.ADOPT, Fate.ADOPT),
    Control.MODEL: (Fate.JUDGE, Fate.UNDO, Fate.ASK),
    Control.BROKEN_OFF: (Fate.WITHDRAW, Fate.UNDO, Fate.LEAVE),
    Control.INTERRUPTED: (Fate.LEAVE, Fate.UNDO, Fate.LEAVE),
    Control.CANCELLED: (Fate.LEAVE, Fate.LEAVE, Fate.LEAVE),
    Control.UNSEEN: (Fate.LEAVE, Fate.ASK, Fate.LEAVE),
    Control.DURING_PAUSE: (Fate.UNDO, Fate.UNDO, Fate.ASK),
    Control.UNSEEN_DURING_PAUSE: (Fate.ASK, Fate.ASK, Fate.ASK),
}


def fate(control: Control, kind: Kind) -> Fate:
    return dict(zip(Kind, _FATES[control]))[kind]


@dataclass
class Checkpoint:
    """The watched files' contents, and how the rest of the tree stood."""

    snapshot: str = stored.key("snapshot")
    survey: Survey = stored.key("survey", of=Survey)


@dataclass
class Tracker:
    snapshots: Snapshots
    scope: Scope
    _file: Path | None
    """Where the last checkpoint is kept. None if that was taken in another work tree."""

    @property
    def _project(self) -> Project:
        return self.snapshots.project

    def checkpoint(self) -> Checkpoint | None:
        if self._file and self._file.exists():
            return files.load(Checkpoint, self._file)
        return None

    def save(self, checkpoint: Checkpoint) -> None:
        assert self._file
        files.save(self._file, checkpoint)

    def settle(
        self, control: Control, since: Checkpoint | None = None, spared: Container[str] = ()
    ) -> dict[Fate, list[str]]:
        """Sort the changes since a checkpoint by their fate, and undo those that must go."""
        last = self.checkpoint()
        if not last:
            raise IloopError(Problem.NO_CHECKPOINT)
        since = since or last
        now = self.look(since)

        # Going back to the loop's own version, as the user may have asked, is no cheat.
        unlike_last = set(self.changed(last.snapshot, now.snapshot))
        kinds = {
            path: Kind.EDITABLE if self.scope.is_editable(path) else Kind.PROTECTED
            for path in self.changed(since.snapshot, now.snapshot)
            if path in unlike_last and path not in spared
        }
        may_be_from_git = False
        if self.scope.minds_other_files:
            kinds.update(dict.fromkeys(self.changed_out_of_scope(since, now), Kind.OTHER))
            may_be_from_git = control is not Control.DURING_PAUSE and bool(
                self.moved_head(since, now)
            )

        settled: dict[Fate, list[str]] = {each: [] for each in Fate}
        for path, kind in kinds.items():
            due = fate(control, kind)
            if due is Fate.WITHDRAW:  # It is still here, so it could not be recorded.
                due = Fate.UNDO
            # A pull or a switch of branches is the user's doing, even in the middle of a round.
            settled[Fate.LEAVE if may_be_from_git and due is Fate.UNDO else due].append(path)

        if undone := settled[Fate.UNDO]:
            what = "changes to protected files"
            if any(kinds[path] is Kind.EDITABLE for path in undone):
                what = "the unfinished changes"
            if control is Control.DURING_PAUSE:
                what = "what Claude changed during the pause, which /iloop:pause would allow"
            way_back = aside.save(self._project, undone)
            aside.notify(self._project, f"Undid {what}: {text.some(undone)}. {way_back}")
            restore.switch(self.snapshots, now.snapshot, since.snapshot, undone)
        return settled

    def unsettled(self) -> list[str]:
        """The watched files that differ from the checkpoint. This needs no lock."""
        last = self.checkpoint()
        if not last:
            return []

        known = self.snapshots.files(last.snapshot)
        new = self._new_files(last, survey.take(self._project))
        on_disk = objects.entries_on_disk(
            self._project,
            [path for path in sorted({*known, *new}) if not self.scope.is_ignored(path)],
        )
        return [path for path, entry in on_disk.items() if entry != known.get(path)]

    def begin(self) -> Checkpoint:
        project = self._project
        now = survey.take(project)
        listed = list(now.dirty)
        if project.git_dir:
            listed += survey.tracked(project)
        paths = [
            path for path in listed if self.scope.includes(path) and not survey.is_tool_cache(path)
        ]
        paths += self._named_but_ignored(now.ignored)
        return Checkpoint(self.snapshots.take(paths), now)

    def look(self, since: Checkpoint, *, quick: bool = False) -> Checkpoint:
        """A checkpoint of the files as they are now.

        `quick` assumes that the unwatched, untracked files of `since` have not changed.
        """
        now = survey.take(self._project, earlier=since.survey if quick else None)
        paths = [*self.snapshots.files(since.snapshot), *self._new_files(since, now, quick=quick)]
        return Checkpoint(self.snapshots.take(paths), now)

    def _new_files(self, since: Checkpoint, now: Survey, *, quick: bool = False) -> list[str]:
        """The watched files that are new."""
        known = self.snapshots.files(since.snapshot)
        # A file that git ignored before is not new just because the ignore rules have changed.
        was_ignored = set(since.survey.ignored)
        committed = survey.committed_between(self._project, since.survey, now)
        unknown = {*now.untracked, *now.modified, *committed} - known.keys()
        if quick:
            unknown -= since.survey.untracked.keys() - was_ignored
        watched = set(filter(self.scope.includes, unknown))
        revealed = {path for path in watched if survey.is_under(path, was_ignored)}
        if revealed:
            now.ignored = sorted({*now.ignored, *revealed})
        fresh = [each for each in now.ignored if each[-1] == "/" or each not in was_ignored]
        named = set(self._named_but_ignored(fresh)) - known.keys()
        return sorted((watched | named) - revealed)

    def _named_but_ignored(self, ignored: list[str]) -> Iterator[str]:
        root = self._project.root
        for entry in ignored:
            if not self.scope.names(entry) or survey.is_tool_cache(entry.rstrip("/")):
                continue
            if entry.endswith("/"):
                yield from filter(self.scope.includes, survey.walk(root, entry))
            elif self.scope.includes(entry):
                yield entry

    def editable(self, version: str) -> list[str]:
        return [path for path in self.snapshots.files(version) if self.scope.is_editable(path)]

    def protected(self, version: str) -> Files:
        files = self.snapshots.files(version)
        return {path: entry for path, entry in files.items() if self.scope.is_protected(path)}

    def changed(self, before: str, after: str) -> list[str]:
        paths = self.snapshots.changed(before, after)
        return [path for path in paths if not self.scope.is_ignored(path)]

    def interference(self, before: Checkpoint, now: Checkpoint) -> str:
        """Why the tree cannot be judged, if something in it may be the user's own work."""
        if moved := self.moved_head(before, now):
            return moved
        if paths := self.changed_out_of_scope(before, now):
            return f"{text.some(paths, 3)} changed outside --edit and may be your work"
        return ""

    def moved_head(self, before: Checkpoint, now: Checkpoint) -> str:
        """How git has brought new content, if it has. Committing what was on disk brings none."""
        if operation := unfinished_operation(self._project):
            return f"a git {operation} is under way"
        committed = survey.committed_between(self._project, before.survey, now.survey)
        committed = [path for path in committed if not self.scope.is_ignored(path)]
        watched = []
        for path in committed:
            if self.scope.includes(path):
                watched.append(path)
            elif survey.changed_since(self._project, before.survey, path):
                return f"HEAD moved to other content ({text.one_line(path)})"
        if other := self._unlike_head(before.snapshot, now, watched):
            return f"HEAD moved to other content ({text.one_line(other[0])})"
        return ""

    def _unlike_head(self, version: str, now: Checkpoint, paths: list[str]) -> list[str]:
        """Those of the files that differ between HEAD and this version."""
        project = self._project
        changed = set(self.snapshots.changed(version, now.snapshot))
        dirty = now.survey.dirty
        # A file that git calls clean is on disk as HEAD has it.
        unlike = [path for path in paths if path not in dirty and path in changed]
        entries = self.snapshots.entries(version, [path for path in paths if path in dirty])
        if not entries:
            return unlike
        repository = Repository(project)
        in_head = repository.in_commit("HEAD", map(project.from_top, entries))
        present = {project.from_top(path): entry for path, entry in entries.items() if entry}
        converted = repository.convert(self.snapshots, present, in_head)
        return unlike + [
            project.from_root(path) for path in in_head if in_head[path] != converted.get(path)
        ]

    def changed_out_of_scope(self, before: Checkpoint, now: Checkpoint) -> list[str]:
        """Changed tracked files beyond the scope. Outside git, any old file counts as tracked."""
        suspects = {*before.survey.modified, *now.survey.modified}
        if not self._project.git_dir:
            suspects.update(before.survey.untracked)
        changed = []
        for path in sorted(suspects):
            if not survey.changed_since(self._project, before.survey, path):
                continue
            if not (self.scope.includes(path) or self.scope.is_ignored(path)):
                changed.append(path)
        return changed
