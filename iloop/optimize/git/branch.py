"""Each keep as a commit on `iloop/<name>`, made without the user's HEAD, index or hooks.

The branch is for reading and pushing; `iloop land` works from the record. It is never moved off a
commit that iloop did not make.
"""

from __future__ import annotations

from contextlib import suppress

from iloop.optimize import keeps
from iloop.optimize.campaign import Campaign
from iloop.optimize.git import commits
from iloop.optimize.keeps import Keep, KeepConflict, SnapshotsGone
from iloop.optimize.rows import Experiment
from iloop.record.repository import Repository
from iloop.system.git import GitError

_DISK_IS_FULL = ("No space left", "Out of diskspace")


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
    repository = Repository(campaign.project)
    head = repository.resolve("HEAD")
    tip = repository.resolve(_ref(campaign))
    if not head:
        raise GitError("the repository has no commit yet")
    if _is_checked_out(campaign):
        raise GitError("that branch is checked out")
    if not tip and _is_name_taken(repository, _ref(campaign)):
        raise GitError("git allows no such branch beside one that you have")

    just_this = [keeps.as_made(campaign, keep)]
    previous = next(campaign.keeps(), None)
    if tip and previous and previous.commit == tip and previous.number > keep.state.reference_at:
        # No keep can have been undone since the last, so there is no need to look at them all.
        with suppress(KeepConflict):
            _commit_on(campaign, keep, just_this, tip)
            return
    if not users_commits(campaign, head):
        with suppress(KeepConflict, SnapshotsGone):
            _commit_on(campaign, keep, keeps.of_best(campaign, keep), head)
            return
    _commit_on(campaign, keep, just_this, tip or head)


def _commit_on(campaign: Campaign, keep: Experiment, made: list[Keep], parent: str) -> None:
    series = commits.Series(campaign, made, parent)
    if new_commits := series.commit(series.steps()):
        *keep.replayed, keep.commit = new_commits
    left_out = map(campaign.project.from_root, series.left_out)
    keep.missing = sorted({*keep.missing, *(path for path in left_out if path in keep.files)})


def commit_again(campaign: Campaign, held: list[Keep]) -> list[str]:
    """Commits of just these keeps on HEAD, or HEAD itself; none if the branch cannot follow."""
    if not campaign.project.git_dir:
        return []
    repository = Repository(campaign.project)
    head = repository.resolve("HEAD")
    if not head:
        return []
    with suppress(KeepConflict, GitError):
        series = commits.Series(campaign, held, head)
        return series.commit(series.steps()) or [head]
    return []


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
    exists = Repository(campaign.project).resolve(_ref(campaign))
    if exists and not _is_checked_out(campaign):
        advance(campaign, commit)


def remove_stale_lock(campaign: Campaign) -> None:
    """Remove the lock of a git that was killed while it moved the campaign's own branch."""
    if campaign.project.git_dir:
        with suppress(OSError):
            (campaign.project.git_dir / f"{_ref(campaign)}.lock").unlink()


def _ref(campaign: Campaign) -> str:
    return f"refs/heads/{campaign.branch}"


def _is_checked_out(campaign: Campaign) -> bool:
    worktrees = Repository(campaign.project).git.text("worktree", "list", "--porcelain")
    return f"branch {_ref(campaign)}" in worktrees.splitlines()


def _is_name_taken(repository: Repository, ref: str) -> bool:
    """Git keeps a branch as a file, so `a` and `a/b` cannot both exist."""
    above = (ref.rpartition("/")[0], "refs/heads/iloop")
    return bool(repository.git.text("for-each-ref", ref)) or any(map(repository.resolve, above))
