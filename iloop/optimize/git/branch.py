"""Each keep as a commit on `iloop/<name>`, made without the user's HEAD, index or hooks."""

from __future__ import annotations

from contextlib import suppress

from iloop.optimize.campaign import Campaign
from iloop.optimize.rows import Experiment
from iloop.record.merge import Conflict
from iloop.record.repository import Repository
from iloop.system.git import GitError


def commit(campaign: Campaign, keep: Experiment) -> None:
    """Make a keep's commit, and note it in the row. `advance` then puts it on the branch."""
    if not campaign.project.git_dir:
        return
    try:
        keep.commit = _commit(campaign, keep)
    except Conflict as path:
        keep.why_uncommitted = f"its change to {path} does not apply without your uncommitted work"
    except GitError as error:
        keep.why_uncommitted = str(error)


def _commit(campaign: Campaign, keep: Experiment) -> str:
    repository = Repository(campaign.project)
    ref = f"refs/heads/{campaign.branch}"
    head = repository.resolve("HEAD")
    tip = repository.resolve(ref)
    if not head:
        raise GitError("the repository has no commit yet")
    if f"branch {ref}" in repository.git.text("worktree", "list", "--porcelain").splitlines():
        raise GitError("that branch is checked out")
    if not tip and _is_name_taken(repository, ref):
        raise GitError("git allows no such branch beside one that you have")
    changes = {}
    on_disk = campaign.snapshots.changes(keep.incumbent, keep.state.best_version, keep.files)
    for path, (old, new) in on_disk.items():
        path = campaign.project.prefix + path
        changes[path] = (repository.stored(path, old), repository.stored(path, new))
    message = f"{keep.description}\n\n{keep.reason}\n\n{_trailer(campaign)}{keep.number}"
    if not tip or repository.contains(head, tip):
        return repository.commit(head, changes, message)
    try:
        return repository.commit(tip, changes, message)
    except Conflict:
        # The work that it rests on may have been committed since the branch began.
        not_ours = ["-F", f"--grep={_trailer(campaign)}", "--invert-grep"]
        if repository.git.text("rev-list", *not_ours, f"{head}..{tip}"):
            raise
        return repository.commit(replay(campaign, tip, head), changes, message)


def _is_name_taken(repository: Repository, ref: str) -> bool:
    """Git keeps a branch as a file, so `a` and `a/b` cannot both exist."""
    above = (ref.rpartition("/")[0], "refs/heads/iloop")
    return bool(repository.git.text("for-each-ref", ref)) or any(map(repository.resolve, above))


def replay(campaign: Campaign, tip: str, onto: str) -> str:
    """The campaign's commits that `onto` lacks, made again on top of it."""
    repository = Repository(campaign.project)
    git = repository.git
    ours = ["-F", f"--grep={_trailer(campaign)}"]
    for commit in git.text("rev-list", "--reverse", *ours, f"{onto}..{tip}").split():
        message = git.text("show", "-s", "--no-show-signature", "--format=%B", commit)
        onto = repository.commit(onto, repository.changes(f"{commit}^", commit), message)
    return onto


def advance(campaign: Campaign, commit: str) -> None:
    git = Repository(campaign.project).git
    git.raw("update-ref", "-m", "iloop", f"refs/heads/{campaign.branch}", commit)


def remove_stale_lock(campaign: Campaign) -> None:
    """Remove the lock of a git that was killed while it moved the campaign's own branch."""
    if campaign.project.git_dir:
        with suppress(OSError):
            (campaign.project.git_dir / f"refs/heads/{campaign.branch}.lock").unlink()


def _trailer(campaign: Campaign) -> str:
    return f"Iloop-Experiment: {campaign.name} #"
