"""A campaign's view of the work tree: what has changed, and whose change it may be."""

from __future__ import annotations

from iloop.optimize.campaign import Campaign
from iloop.optimize.scope import Scope
from iloop.record import disk, survey
from iloop.record.objects import Files
from iloop.record.repository import Repository, unfinished_operation
from iloop.record.watch import Checkpoint, Watch
from iloop.system import text
from iloop.system.errors import IloopError


class CampaignTree:
    def __init__(self, campaign: Campaign) -> None:
        self.campaign = campaign
        self.scope = Scope(campaign)
        self.watch = Watch(campaign.snapshots, self.scope.includes, self.scope.names)
        self._project = campaign.project
        self._snapshots = campaign.snapshots

    def stored_checkpoint(self) -> Checkpoint | None:
        if self.campaign.setup.project_key != self._project.key:
            return None
        return Checkpoint.load(self.campaign.paths.checkpoint)

    def best_checkpoint(self) -> Checkpoint | None:
        """None unless the journal agrees: else an experiment would get credit for others' work."""
        checkpoint = self.stored_checkpoint()
        state = self.campaign.state()
        if checkpoint and state and checkpoint.snapshot == state.best_version:
            return checkpoint
        return None

    def require_checkpoint(self) -> Checkpoint:
        if checkpoint := self.best_checkpoint():
            return checkpoint
        name = self.campaign.name
        raise IloopError(
            f"{name} has no reference in this work tree. Take one: iloop optimize --name {name}"
        )

    def editable(self, version: str) -> list[str]:
        return [path for path in self._snapshots.files(version) if self.scope.is_editable(path)]

    def protected(self, version: str) -> Files:
        files = self._snapshots.files(version)
        return {path: entry for path, entry in files.items() if self.scope.is_protected(path)}

    def changed(self, before: str, after: str) -> list[str]:
        paths = self._snapshots.changed(before, after)
        return [path for path in paths if not self.scope.is_ignored(path)]

    def interference(self, before: Checkpoint, now: Checkpoint) -> str:
        """Why the tree cannot be judged, if something in it may be the user's own work."""
        if moved := self.moved_head(before, now):
            return moved
        if paths := self.changed_out_of_scope(before, now):
            return f"{text.some(paths, 3)} changed outside --edit and may be your work"
        return ""

    def moved_head(self, before: Checkpoint, now: Checkpoint) -> str:
        """Says so if git has brought new content. Committing what was on disk brings none."""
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
        """Those of the files that HEAD has otherwise than this version."""
        project = self._project
        changed = set(self._snapshots.changed(version, now.snapshot))
        dirty = now.survey.dirty
        # A file that git calls clean is on disk as HEAD has it.
        unlike = [path for path in paths if path not in dirty and path in changed]
        entries = self._snapshots.entries(version, [path for path in paths if path in dirty])
        if not entries:
            return unlike
        repository = Repository(project)
        in_head = repository.in_commit("HEAD", map(project.from_top, entries))
        present = {project.from_top(path): entry for path, entry in entries.items() if entry}
        converted = repository.convert(self._snapshots, present, in_head)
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

    def unjudged(self, *, protected_too: bool = False) -> list[str]:
        """Editable files that differ from the best version. Writes nothing, so needs no lock."""
        checkpoint = self.stored_checkpoint()
        if not checkpoint:
            return []
        best = self._snapshots.files(checkpoint.snapshot)
        new = self.watch.new_files(checkpoint, survey.take(self._project))
        counts = self.scope.includes if protected_too else self.scope.is_editable
        paths = filter(counts, sorted({*best, *new}))
        on_disk = disk.entries(self._project, paths)
        return [path for path, entry in on_disk.items() if entry != best.get(path)]
