"""Turning keeps into commits of the user's repository."""

from __future__ import annotations

import os
from pathlib import PurePosixPath

from iloop.optimize import keeps
from iloop.optimize.campaign import Campaign
from iloop.optimize.keeps import Keep, KeepConflict, Step
from iloop.optimize.rows import Experiment
from iloop.record.merge import Conflict
from iloop.record.objects import Change, Entries, FileEntry
from iloop.record.repository import Repository
from iloop.stats.figures import describe_gain
from iloop.system import text

_ID_TRAILER = "Iloop-Id"


class Series:
    """Keeps as git would store them, ready to be applied to a commit."""

    def __init__(self, campaign: Campaign, made: list[Keep], parent: str) -> None:
        self.repository = Repository(campaign.project)
        self._campaign = campaign
        self._parent = parent
        self._converted: dict[tuple[str, FileEntry], FileEntry] = {}
        paths = map(campaign.project.from_top, keeps.paths_of(made))
        self.in_parent = self.repository.in_commit(parent, paths)
        # No commit of this repository can hold these.
        self.left_out = self._untrackable()
        self.keeps = [self._for_git(keep) for keep in made]

    def _untrackable(self) -> list[str]:
        new = [path for path, entry in self.in_parent.items() if not entry]
        nested = [path for path in new if self._is_in_nested_repository(path)]
        others = [path for path in new if path not in nested]
        if not others:
            return nested
        return nested + self.repository.ignored(others)

    def _is_in_nested_repository(self, path: str) -> bool:
        folders = list(PurePosixPath(path).parents)[:-1]
        return any(os.path.exists(self._campaign.project.top / each / ".git") for each in folders)

    def _for_git(self, keep: Keep) -> Keep:
        changes = {
            self._campaign.project.from_top(path): keep.changes[path] for path in keep.changes
        }
        for path in self.left_out:
            changes.pop(path, None)
        converted: dict[str, list[Change]] = {path: [] for path in changes}
        for index in range(max(map(len, changes.values()), default=0)):
            these = {path: each[index] for path, each in changes.items() if index < len(each)}
            old = self.convert({path: change.old for path, change in these.items()})
            new = self.convert({path: change.new for path, change in these.items()})
            for path in these:
                converted[path].append(Change(old[path], new[path]))
        return Keep(keep.row, converted)

    def convert(self, entries: Entries) -> Entries:
        """Files of the campaign's snapshots, as `git add` would store them."""
        present = {path: entry for path, entry in entries.items() if entry}
        due = {
            path: entry for path, entry in present.items() if (path, entry) not in self._converted
        }
        converted = self.repository.convert(self._campaign.snapshots, due, self.in_parent)
        self._converted.update({(path, due[path]): converted[path] for path in due})
        return {path: entry and self._converted[path, entry] for path, entry in entries.items()}

    def steps(self) -> list[Step]:
        """What the parent lacks. May raise KeepConflict."""
        return keeps.apply(self.repository, self.keeps, self.in_parent, self._committed_before())

    def _committed_before(self) -> set[str]:
        """The ids of the keeps in the parent's history. If undone since, they stay undone."""
        trailers = f"--format=%(trailers:key={_ID_TRAILER},valueonly)"
        since = f"--since={self._campaign.baseline().at}"
        return set(
            self.repository.git.text("rev-list", trailers, since, self._parent, "--").split()
        )

    def commit(self, steps: list[Step], *, sign: bool = False, squash: bool = False) -> list[str]:
        """The new commits, oldest first. They are on no branch yet."""
        commits = [self._parent]
        groups = [steps] if squash and steps else [[step] for step in steps]
        for group in groups:
            message = _message(self._campaign, [step.keep.row for step in group])
            try:
                commit = self.repository.commit(
                    commits[-1], keeps.combined(group), message, sign=sign
                )
            except Conflict as path:
                raise KeepConflict(group[0].keep, str(path)) from None
            commits.append(commit)
        return commits[1:]


def _message(campaign: Campaign, rows: list[Experiment]) -> str:
    trailers = []
    for row in rows:
        trailers += [f"Iloop-Experiment: {campaign.name} #{row.number}", f"{_ID_TRAILER}: {row.id}"]
    subject = rows[0].description
    body = rows[0].reason
    if len(rows) > 1:
        subject = text.one_line(campaign.setup.goal, 72)
        body = "\n".join(f"- {row.description} ({describe_gain(row.gain)})" for row in rows)
    return "\n\n".join([subject, body, "\n".join(trailers)])
