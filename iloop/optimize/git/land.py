"""Bringing a campaign's commits onto the user's branch, at the user's request.

`git merge` cannot do it: the kept changes are already on disk, perhaps beside uncommitted work.
"""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import dataclass

from iloop.optimize.campaign import Campaign
from iloop.optimize.git import branch
from iloop.optimize.tree import CampaignTree
from iloop.record import restore, snapshots
from iloop.record.locks import TreeLock
from iloop.record.merge import Changes, Conflict, FileVersion, FileVersions, merge, merge_all
from iloop.record.project import Project
from iloop.record.repository import Repository, as_checked_out
from iloop.system import failures, files, stored, text
from iloop.system.errors import IloopError
from iloop.system.git import GitError

LANDING_KEY = "landing"


@dataclass
class Move:
    ref: str = stored.key("ref")
    """The branch that is checked out, or HEAD."""
    head: str = stored.key("head")
    tip: str = stored.key("tip")
    landed: str = stored.key("landed")


@dataclass
class LandingNote:
    """Saved before anything changes. Each step can be done twice, so a landing can be resumed."""

    campaign: str = stored.key("campaign")
    move: Move = stored.key(LANDING_KEY, of=Move)


def land(lock: TreeLock, campaign: Campaign) -> str:
    repository = Repository(campaign.project)
    head = repository.resolve("HEAD")
    tip = repository.resolve(f"refs/heads/{campaign.branch}")
    if not (head and tip):
        raise IloopError(f"There is no branch {campaign.branch}: no keep could be committed.")
    try:
        landed = tip
        if not repository.contains(tip, head):
            landed = branch.replay(campaign, tip, head)
        if landed == head:
            return f"Nothing to land: HEAD has all that is on {campaign.branch}."
        return _carry_out(lock, campaign, Move(_checked_out(repository), head, tip, landed))
    except Conflict as path:
        raise IloopError(
            f"The kept changes to {path} clash with what you have committed or staged, so "
            f"nothing was changed. To merge by hand: git merge {campaign.branch}"
        ) from None


def resume(lock: TreeLock, campaign: Campaign, move: Move) -> str:
    """Finish an interrupted landing, unless the user has gone on to something else."""
    project = campaign.project
    repository = Repository(project)
    paths = repository.changes(move.head, move.landed)
    restore.remove_drafts(lock, [_from_root(project, path) for path in paths])
    why = "HEAD has moved since"
    is_in_place = repository.resolve("HEAD") in (move.head, move.landed)
    try:
        if is_in_place and _checked_out(repository) == move.ref:
            return f"Finished an interrupted landing. {_carry_out(lock, campaign, move)}"
    except Conflict as path:
        why = f"what you have staged clashes in {path}"
    except (OSError, GitError) as error:
        why = failures.explain(error).rstrip(".")
    project.paths.swap_note.unlink()
    return f"A landing stopped halfway, and {why}. `iloop land {campaign.name}` finishes it."


def _checked_out(repository: Repository) -> str:
    return repository.git.maybe("symbolic-ref", "-q", "HEAD") or "HEAD"


def _from_root(project: Project, path: str) -> str:
    return os.path.relpath(project.top / path, project.root)


def _carry_out(lock: TreeLock, campaign: Campaign, move: Move) -> str:
    project = campaign.project
    repository = Repository(project)
    head = move.head
    landed = move.landed
    changes = repository.changes(head, landed)
    staged = merge_all(changes, lambda path: repository.version(None, path))
    files.save(project.paths.swap_note, LandingNote(campaign.name, move))
    left = _update_files(lock, repository, changes, landed)
    repository.stage(staged)
    if move.tip != landed and repository.resolve(f"refs/heads/{campaign.branch}") == move.tip:
        branch.advance(campaign, landed)
    if repository.resolve("HEAD") != landed:
        repository.git.raw("update-ref", "-m", f"iloop land {campaign.name}", "HEAD", landed, head)
    checkpoint = CampaignTree(campaign).stored_checkpoint()
    if checkpoint and checkpoint.survey.head == head:  # This move of HEAD brings nobody's work.
        checkpoint.survey.head = landed
        checkpoint.save(campaign.paths.checkpoint)
    project.paths.swap_note.unlink()
    count = int(repository.git.text("rev-list", "--count", f"{head}..{landed}"))
    return text.lines(
        f"Landed {text.counted(count, 'commit')}; HEAD was {head[:10]} and is {landed[:10]}.", left
    )


def _update_files(lock: TreeLock, repository: Repository, changes: Changes, landed: str) -> str:
    """Write the files that lack the change, as they do after a campaign in another work tree."""
    top = Project(lock.project.top)
    due: FileVersions = {}
    left = []
    for path, (old, new) in changes.items():
        on_disk = repository.stored(path, snapshots.read(top, path))
        if on_disk == old:
            content = as_checked_out(top, landed, path)
            version = None
            if new and content is not None:
                version = FileVersion(new.mode, content)
            due[_from_root(lock.project, path)] = version
            continue
        with suppress(Conflict):
            if merge(path, old, new, on_disk) == on_disk:
                continue
        left.append(path)
    restore.write(lock, due)  # What it replaces is exactly what HEAD held.
    if not left:
        return ""
    return f"Left as you have them, so check `git diff`: {text.some(left)}"
