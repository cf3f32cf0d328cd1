"""Bringing a campaign's commits onto the user's branch, at the user's request.

`git merge` cannot do it: the kept changes are already on disk, perhaps beside uncommitted work.
"""

from __future__ import annotations

import json
from contextlib import suppress
from typing import NamedTuple

from iloop.optimize import recovery
from iloop.optimize.campaign import Campaign
from iloop.optimize.git import branch
from iloop.optimize.git.branch import Repository
from iloop.optimize.tree import Tree
from iloop.record import restore, snapshots
from iloop.record.merge import Changes, Conflict, Version, merge, merge_all
from iloop.record.project import Project
from iloop.system import errors, files, text
from iloop.system.errors import IloopError
from iloop.system.git import GitError


class Move(NamedTuple):
    """Noted before anything changes. Each part can be done twice, so a landing can be resumed."""

    ref: str
    """The branch that is checked out, or HEAD."""
    head: str
    tip: str
    landed: str


def land(campaign: Campaign) -> str:
    """The caller holds the tree lock."""
    project = campaign.project
    recovery.recover(project)
    repository = Repository(project)
    head, tip = repository.resolve("HEAD"), repository.resolve(f"refs/heads/{campaign.branch}")
    if not (head and tip):
        raise IloopError(f"There is no branch {campaign.branch}: no keep could be committed.")
    try:
        landed = tip if repository.contains(tip, head) else repository.replay(campaign, tip, head)
        if landed == head:
            return f"Nothing to land: HEAD has all that is on {campaign.branch}."
        return _carry_out(campaign, Move(_checked_out(repository), head, tip, landed))
    except Conflict as path:
        raise IloopError(
            f"The kept changes to {path} clash with what you have committed or staged, so "
            f"nothing was changed. To merge by hand: git merge {campaign.branch}"
        ) from None


def resume(campaign: Campaign, move: Move) -> str:
    """Finish an interrupted landing, unless the user has gone on to something else."""
    repository, why = Repository(campaign.project), "HEAD has moved since"
    paths = repository.changes(move.head, move.landed)
    restore.remove_drafts(Project(campaign.project.top), paths)
    is_in_place = repository.resolve("HEAD") in (move.head, move.landed)
    try:
        if is_in_place and _checked_out(repository) == move.ref:
            return f"Finished an interrupted landing. {_carry_out(campaign, move)}"
    except Conflict as path:
        why = f"what you have staged clashes in {path}"
    except (OSError, GitError) as error:
        why = errors.explain(error).rstrip(".")
    campaign.project.swap_note.unlink()
    return f"A landing stopped halfway, and {why}. `iloop land {campaign.name}` finishes it."


def _checked_out(repository: Repository) -> str:
    return repository.git.maybe("symbolic-ref", "-q", "HEAD") or "HEAD"


def _carry_out(campaign: Campaign, move: Move) -> str:
    project, repository = campaign.project, Repository(campaign.project)
    _, head, tip, landed = move
    changes = repository.changes(head, landed)
    staged = merge_all(changes, lambda path: repository.version(None, path))
    note = {"campaign": campaign.name, "landing": move._asdict()}
    files.write(project.swap_note, json.dumps(note))
    left = _update_files(Project(project.top), repository, changes, landed)
    repository.stage(staged)
    if tip != landed and repository.resolve(f"refs/heads/{campaign.branch}") == tip:
        branch.advance(campaign, landed)
    if repository.resolve("HEAD") != landed:
        repository.git.raw("update-ref", "-m", f"iloop land {campaign.name}", "HEAD", landed, head)
    reference = Tree(campaign).stored_reference()
    if reference and reference.survey.head == head:  # This move of HEAD brings nobody's work.
        reference.survey.head = landed
        reference.save(campaign.reference_file)
    project.swap_note.unlink()
    count = int(repository.git.text("rev-list", "--count", f"{head}..{landed}"))
    return text.lines(
        f"Landed {text.counted(count, 'commit')}; HEAD was {head[:10]} and is {landed[:10]}.", left
    )


def _update_files(project: Project, repository: Repository, changes: Changes, landed: str) -> str:
    """Write the files that lack the change, as they do after a campaign in another work tree."""
    due: dict[str, Version | None] = {}
    own = []
    for path, (old, new) in changes.items():
        on_disk = repository.stored(path, snapshots.read(project, path))
        if on_disk == old:
            content = branch.as_checked_out(project, landed, path)
            due[path] = Version(new.mode, content) if new and content is not None else None
            continue
        with suppress(Conflict):
            if merge(path, old, new, on_disk) == on_disk:
                continue
        own.append(path)
    restore.write(project, due)  # What it replaces is exactly what HEAD held.
    return f"Left as you have them, so check `git diff`: {text.some(own)}" if own else ""
