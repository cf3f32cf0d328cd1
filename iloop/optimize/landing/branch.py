"""Each keep as a commit on `iloop/<name>`, made without the user's HEAD, index or hooks.

The branch is for reading and pushing; `iloop land` works from the record. It is never moved off a
commit that iloop did not make.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePosixPath

from iloop.optimize import results
from iloop.optimize.campaign.campaign import Campaign
from iloop.optimize.campaign.rows import Experiment
from iloop.optimize.landing import keeps
from iloop.optimize.landing.keeps import Keep, KeepConflict, SnapshotsGone, Step
from iloop.system import secrets, text
from iloop.system.errors import Problem
from iloop.system.git import GitError
from iloop.tree.merge import Conflict
from iloop.tree.objects import Change, Entries
from iloop.tree.repository import Repository

_DISK_IS_FULL = ("No space left", "Out of diskspace")

_ID_TRAILER = "Iloop-Id"


def commit(campaign: Campaign, keep: Experiment) -> None:
    """Make a keep's commit, and note it in the row. `advance` then puts it on the branch."""
    if not campaign.project.git_dir:
        return
    try:
        _commit(campaign, keep)
    except KeepConflict as conflict:
        path = conflict.path
        keep.why_uncommitted = f"its change to {path} does not apply without your uncommitted work"
    except GitError as error:
        if any(words in str(error) for words in _DISK_IS_FULL):
            raise  # That passes, and the keep can then be made whole.
        keep.why_uncommitted = str(error)


def _commit(campaign: Campaign, keep: Experiment) -> None:
    branches = _branches(campaign)
    tip, is_checked_out = branches.get(_ref(campaign), ("", False))
    if is_checked_out:
        raise GitError(Problem.BRANCH_CHECKED_OUT)
    if not tip and any(_clash(_ref(campaign), other) for other in branches):
        raise GitError(Problem.BRANCH_CLASHES)

    just_this = [keeps.as_made(campaign, keep)]
    previous = next(campaign.keeps(), None)
    if tip and previous and previous.commit == tip and previous.number > keep.state.reference_at:
        # No keep can have been undone since the last, so there is no need to look at them all.
        with suppress(KeepConflict):
            _commit_on(campaign, keep, just_this, tip)
            return
    head = Repository(campaign.project).resolve("HEAD")
    if not head:
        raise GitError(Problem.NO_COMMIT_YET)
    if not (tip and users_commits(campaign, head)):
        with suppress(KeepConflict, SnapshotsGone):
            _commit_on(campaign, keep, keeps.of_best(campaign, keep), head)
            return
    _commit_on(campaign, keep, just_this, tip or head)


def _commit_on(campaign: Campaign, keep: Experiment, made: list[Keep], parent: str) -> None:
    series = Series(campaign, made, parent)
    if new_commits := series.commit(series.steps()):
        *keep.replayed, keep.commit = new_commits
    left_out = map(campaign.project.from_root, series.left_out)
    keep.missing = sorted({*keep.missing, *(path for path in left_out if path in keep.files)})


def commit_again(campaign: Campaign, held: list[Keep]) -> list[str]:
    """Commits of just these keeps on HEAD, or HEAD itself; none if the branch cannot follow."""
    if head := campaign.project.git_dir and Repository(campaign.project).resolve("HEAD"):
        with suppress(KeepConflict, GitError):
            series = Series(campaign, held, head)
            return series.commit(series.steps()) or [head]
    return []


def landed_ids(campaign: Campaign, rows: list[Experiment], commit: str) -> set[str]:
    """The ids of those keeps that are in a commit's history. If undone since, they stay undone."""
    ids = {row.id for row in rows if row.at}  # One that is not in the journal yet is in no commit.
    if not ids:
        return set()
    trailers = f"--format=%(trailers:key={_ID_TRAILER},valueonly)"
    since = f"--since={campaign.baseline().at}"
    git = Repository(campaign.project).git
    return ids & {*git.text("rev-list", "--ignore-missing", trailers, since, commit, "--").split()}


def users_commits(campaign: Campaign, kept: str) -> list[str]:
    """The commits on the branch that iloop did not make, and that `kept` does not contain."""
    git = Repository(campaign.project).git
    at_risk = (git.maybe("rev-list", f"{kept}..{_ref(campaign)}", "--") or "").split()
    if not at_risk:
        return []
    ours = {each for row in campaign.keeps() for each in (row.commit, *row.replayed)}
    ours.update(each for row in campaign.dropped().values() for each in row.commits)
    return [each for each in at_risk if each not in ours]


def advance(campaign: Campaign, commit: str) -> None:
    """Move the branch, unless that would drop a commit of the user's."""
    if not users_commits(campaign, commit):
        Repository(campaign.project).git.raw("update-ref", "-m", "iloop", _ref(campaign), commit)


def follow(campaign: Campaign, commit: str) -> None:
    """After a landing or a drop."""
    tip, is_checked_out = _branches(campaign).get(_ref(campaign), ("", False))
    if tip and not is_checked_out:
        advance(campaign, commit)


def remove_stale_lock(campaign: Campaign) -> None:
    """Remove the lock of a git that was killed while it moved the campaign's own branch."""
    if campaign.project.git_dir:
        with suppress(OSError):
            (campaign.project.git_dir / f"{_ref(campaign)}.lock").unlink()


def _ref(campaign: Campaign) -> str:
    return f"refs/heads/{campaign.branch}"


def _branches(campaign: Campaign) -> dict[str, tuple[str, bool]]:
    """The branches under `iloop`, each with its commit and whether a work tree is on it."""
    fields = "--format=%(refname) %(objectname) %(if)%(worktreepath)%(then)yes%(else)no%(end)"
    listed = Repository(campaign.project).git.text("for-each-ref", fields, "refs/heads/iloop")
    rows = (line.split(" ") for line in listed.split("\n") if line)
    return {ref: (commit, checked_out == "yes") for ref, commit, checked_out in rows}


def _clash(one: str, other: str) -> bool:
    """Git keeps a branch as a file, so `a` and `a/b` cannot both exist."""
    return one.startswith(f"{other}/") or other.startswith(f"{one}/")


class Series:
    """Keeps as git would store them, ready to be applied to a commit."""

    def __init__(self, campaign: Campaign, made: list[Keep], parent: str) -> None:
        self.repository = Repository(campaign.project)
        self._campaign = campaign
        self._parent = parent
        paths = map(campaign.project.from_top, keeps.paths_of(made))
        self.in_parent = self.repository.in_commit(parent, paths)
        # A file that is just as the parent stores it needs no conversion.
        self._converted = {(path, it): it for path, it in self.in_parent.items() if it}
        # No commit of this repository can hold these, or should.
        self.left_out = sorted({*self._untrackable(), *self._private(made)})
        self.keeps = [self._for_git(keep) for keep in made]

    def _untrackable(self) -> list[str]:
        new = [path for path, entry in self.in_parent.items() if not entry]
        nested = [path for path in new if self._is_in_nested_repository(path)]
        others = [path for path in new if path not in nested]
        return nested + (self.repository.ignored(others) if others else [])

    def _private(self, made: list[Keep]) -> Iterator[str]:
        versions = (
            (path, change.new)
            for keep in made
            for path, changes in keep.changes.items()
            for change in changes
        )
        return map(self._campaign.project.from_top, self._campaign.snapshots.private(versions))

    def _is_in_nested_repository(self, path: str) -> bool:
        folders = list(PurePosixPath(path).parents)[:-1]
        return any(os.path.exists(self._campaign.project.top / each / ".git") for each in folders)

    def _for_git(self, keep: Keep) -> Keep:
        paths = map(self._campaign.project.from_top, keep.changes)
        changes = dict(zip(paths, keep.changes.values()))
        changes = {path: each for path, each in changes.items() if path not in self.left_out}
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
        due = {path: it for path, it in entries.items() if it and (path, it) not in self._converted}
        converted = self.repository.convert(self._campaign.snapshots, due, self.in_parent)
        self._converted.update({(path, due[path]): converted[path] for path in due})
        return {path: entry and self._converted[path, entry] for path, entry in entries.items()}

    def steps(self) -> list[Step]:
        """What the parent lacks. May raise KeepConflict."""
        landed = landed_ids(self._campaign, [keep.row for keep in self.keeps], self._parent)
        return keeps.apply(self.repository, self.keeps, self.in_parent, landed)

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
    trailers = [f"{_ID_TRAILER}: {row.id}" for row in rows]
    subject = rows[0].description
    if len(rows) > 1:
        subject = text.one_line(campaign.setup.goal, 72)
    body = results.commit_body(campaign, rows)
    return "\n\n".join([secrets.masked(subject), secrets.masked(body), "\n".join(trailers)])
