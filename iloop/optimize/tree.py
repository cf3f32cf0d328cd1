"""A campaign's view of the work tree: what has changed, and whose change it may be."""

from __future__ import annotations

from iloop.optimize.campaign import Campaign
from iloop.optimize.scope import Scope
from iloop.record import repository, survey
from iloop.record.watch import Checkpoint, Watch
from iloop.system import text
from iloop.system.errors import IloopError


class CampaignTree:
    def __init__(self, campaign: Campaign) -> None:
        setup = campaign.setup
        self.campaign = campaign
        self.scope = Scope(setup.bindings, setup.named, setup.generated)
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
        """Says so if HEAD has brought new content. Committing what was on disk brings none."""
        for path in survey.committed_between(self._project, before.survey, now.survey):
            if not self.scope.is_ignored(path) and self._head_differs(before, path):
                return f"HEAD moved to other content ({text.one_line(path)})"
        return ""

    def _head_differs(self, before: Checkpoint, path: str) -> bool:
        if not self.scope.includes(path):
            return survey.changed_since(self._project, before.survey, path)
        in_head = repository.as_checked_out(self._project, "HEAD", path)
        if known := self._snapshots.version(before.snapshot, path):
            return in_head != known.content
        return in_head is not None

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
        return [path for path in paths if self._snapshots.on_disk(path) != best.get(path)]
