"""A campaign's view of the work tree: what has changed, and whose change it may be."""

from __future__ import annotations

from iloop.optimize.campaign import Campaign
from iloop.optimize.git import branch
from iloop.optimize.scope import Scope
from iloop.record import survey
from iloop.record.watch import Checkpoint, Watch
from iloop.system import text
from iloop.system.errors import IloopError


class Tree:
    def __init__(self, campaign: Campaign) -> None:
        self.campaign, self._project, setup = campaign, campaign.project, campaign.setup
        self.scope = Scope(setup.bindings, setup.named, setup.generated)
        self.watch = Watch(campaign.snapshots, self.scope.includes, self.scope.insists_on)

    def stored_reference(self) -> Checkpoint | None:
        is_ours = self.campaign.setup.root == self._project.key
        return Checkpoint.load(self.campaign.reference_file) if is_ours else None

    def reference(self) -> Checkpoint:
        """One that the journal does not bear out would credit an experiment with others' work."""
        checkpoint, standing = self.stored_reference(), self.campaign.standing()
        if checkpoint and standing and checkpoint.snapshot == standing.snapshot:
            return checkpoint
        name = self.campaign.name
        raise IloopError(
            f"{name} has no reference in this work tree. Take one: iloop optimize --name {name}"
        )

    def editable(self, snapshot: str) -> list[str]:
        return [
            path for path in self.campaign.snapshots.files(snapshot) if self.scope.is_editable(path)
        ]

    def changed(self, before: str, after: str) -> list[str]:
        paths = self.campaign.snapshots.changed(before, after)
        return [path for path in paths if not self.scope.is_ignored(path)]

    def interference(self, before: Checkpoint, now: Checkpoint) -> str:
        """Why the tree cannot be judged, if something in it may be the user's own work."""
        if moved := self.moved_head(before, now):
            return moved
        strays = self.strays(before, now)
        return (
            f"{text.some(strays, 3)} changed outside --edit and may be your work" if strays else ""
        )

    def moved_head(self, before: Checkpoint, now: Checkpoint) -> str:
        """Committing what the reference already holds is no move."""
        committed = survey.committed_between(self._project, before.survey, now.survey)
        known = self.campaign.snapshots.files(before.snapshot)

        def differs(path: str) -> bool:
            if not self.scope.includes(path):
                return survey.changed_since(self._project, before.survey, path)
            held = self.campaign.snapshots.content(known[path].blob) if path in known else None
            return branch.as_checked_out(self._project, "HEAD", path) != held

        other = next(
            (path for path in committed if not self.scope.is_ignored(path) and differs(path)), None
        )
        return f"HEAD moved to other content ({text.one_line(other)})" if other else ""

    def strays(self, before: Checkpoint, now: Checkpoint) -> list[str]:
        """Changed tracked files beyond the scope. Outside git, any old file counts as tracked."""
        outside_git = before.survey.untracked if not self._project.git_dir else {}
        return [
            path
            for path in sorted({*before.survey.modified, *now.survey.modified, *outside_git})
            if survey.changed_since(self._project, before.survey, path)
            and not (self.scope.includes(path) or self.scope.is_ignored(path))
        ]

    def unjudged(self, *, protected_too: bool = False) -> list[str]:
        """Editable files that differ from the best version. Takes no lock and writes nothing."""
        if not (reference := self.stored_reference()):
            return []
        snapshots = self.campaign.snapshots
        best = snapshots.files(reference.snapshot)
        paths = {*best, *self.watch.arrivals(reference, survey.take(self._project))}
        chosen = filter(
            self.scope.includes if protected_too else self.scope.is_editable, sorted(paths)
        )
        return [path for path in chosen if snapshots.on_disk(path) != best.get(path)]
