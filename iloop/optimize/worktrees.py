"""Git worktrees of iloop's own, which begin as copies of the user's tree."""

from __future__ import annotations

import os
import shutil
import tempfile
from pathlib import Path

from iloop.evaluate import inventory, mirror
from iloop.evaluate.inventory import FOLDER
from iloop.evaluate.mirror import Mirror
from iloop.optimize.campaign import named, strategy
from iloop.optimize.campaign.campaign import Campaign
from iloop.record import copies, locks
from iloop.record.project import Project
from iloop.system import files, text
from iloop.system.errors import IloopError, Problem
from iloop.tree import aside, objects, survey
from iloop.tree.repository import Repository

_OWN = "campaign"
PROPOSER_PREFIX = "proposer-"


def own_worktree(campaign: Campaign, name: str = _OWN) -> Project | None:
    """The worktree that `iloop run --worktree` made, or another by its name, if there is one."""
    root = campaign.paths.worktrees / name / campaign.project.prefix
    if not root.exists():
        return None
    return Project(root)


def moved_out(campaign: Campaign) -> bool:
    """Whether the best version lives in the campaign's own worktree."""
    project = own_worktree(campaign)
    return bool(project and project.key == campaign.setup.project_key)


def move_out(campaign: Campaign) -> tuple[Campaign, str]:
    """The same campaign in a worktree of its own, and anything that the user should be told.

    From here on, this process and its commands have the worktree's environment.
    """
    campaign.require_permit()
    project = own_worktree(campaign)
    notice = ""
    if project and moved_out(campaign):
        _bring_ignored_inputs(campaign, project.top)
    else:
        notice = save_changes(campaign)
        # If the best version was in a worktree that is gone, its keeps have to be brought back.
        if campaign.setup.project_key != campaign.project.key:
            with campaign.lock():
                campaign.amend(project_key="")
                campaign.save_setup()
        project = copy_the_tree(campaign, _OWN)
    strategy.update(campaign)
    moved = Campaign(project, campaign.name)
    campaign.project.work_on(campaign.name)
    moved.approval.grant(campaign.bindings.terms)
    if project.top != campaign.project.top:
        os.environ.update(mirror.variables(campaign.project.top, project.top))
    return moved, notice


def save_changes(campaign: Campaign, name: str = _OWN) -> str:
    """Before a worktree is reset or removed, copy what only it holds."""
    project = own_worktree(campaign, name)
    if not project:
        return ""
    there = Project(project.top)
    here = Project(campaign.project.top)
    now = survey.take(there)
    dirty = sorted({*now.dirty, *survey.committed_between(there, survey.take(here), now)})
    in_users_tree = objects.entries_on_disk(here, dirty)
    own = [
        path
        for path, entry in objects.entries_on_disk(there, dirty).items()
        if entry != in_users_tree[path]
    ]
    way_back = aside.save(there, own, user_in=campaign.project)
    if not way_back:
        return ""
    return f"Saved what only the worktree held: {text.some(own)}. {way_back}"


def remove_abandoned(campaign: Campaign) -> str:
    """Remove the worktrees of a parallel run that was killed. Returns what was saved of them."""
    notices = []
    for marker in sorted(campaign.paths.worktrees.glob(f"{PROPOSER_PREFIX}*/.git")):
        notices.append(save_changes(campaign, marker.parent.name))
        remove(campaign, marker.parent.name)
    return text.lines(*notices)


def require_possible(campaign: Campaign) -> str:
    """Returns the commit that a worktree would begin at."""
    source = campaign.project
    head = source.git_dir and Repository(source).resolve("HEAD")
    if not head:
        raise IloopError(Problem.NEEDS_GIT, what="A run with --parallel or --worktree")
    if why := named.against_worktrees(campaign.bindings, source, campaign.footprint()):
        raise IloopError(Problem.WORKTREE_INSTALLS, why=why)
    return head


def copy_the_tree(campaign: Campaign, name: str) -> Project:
    """Make a worktree hold what the project's tree holds now, ignored files and builds too."""
    source = campaign.project
    repository = Repository(source)
    head = require_possible(campaign)
    copies.claim(campaign.paths.worktrees, campaign.paths.folder)
    top = campaign.paths.worktrees.resolve() / name
    if not (top / ".git").exists():
        repository.git.raw(
            "worktree", "add", "-q", "-f", "--detach", "--no-checkout", str(top), head
        )
    copy = _mirror(campaign, top, inventory.ignored(campaign.project), _watched(campaign))
    copy.update(_files(campaign), own=lambda path: path == ".git")
    Repository(Project(top)).git.raw("reset", "-q", head)
    return Project(top / source.prefix)


def _bring_ignored_inputs(campaign: Campaign, top: Path) -> None:
    """Whatever has been changed in the worktree stays, and so do its files that git sees."""
    if top == campaign.project.top:
        return
    ignored = inventory.ignored(campaign.project)
    built = set(campaign.footprint().built)
    watched = _watched(campaign)

    def is_own(path: str) -> bool:
        return path in built or path in watched or not inventory.is_under(path, ignored)

    copy = _mirror(campaign, top, ignored, watched)
    copy.update(_files(campaign), is_own, may_stay=lambda _: True)


def _mirror(campaign: Campaign, top: Path, ignored: set[str], watched: set[str]) -> Mirror:
    def relocates(path: str) -> bool:
        return inventory.is_under(path, ignored) and path not in watched

    return Mirror(campaign.project.top, top, _notes(top), relocates)


def _notes(top: Path) -> Path:
    return top.with_name(f".{top.name}")


def _files(campaign: Campaign) -> inventory.Inventory:
    return dict(inventory.walk(campaign.project.top, set(campaign.footprint().bulky)))


def _watched(campaign: Campaign) -> set[str]:
    state = campaign.state()
    if not (state and state.best_version in campaign.snapshots):
        return set()
    return set(map(campaign.project.from_top, campaign.snapshots.files(state.best_version)))


def remove(campaign: Campaign, name: str) -> None:
    top = campaign.paths.worktrees / name
    if top.is_dir():
        Repository(campaign.project).git.maybe("worktree", "remove", "--force", str(top))
        shutil.rmtree(top, ignore_errors=True)


def remove_if_unused(campaign: Campaign) -> str:
    """Remove the campaign's worktree, unless it holds the best version. Returns what was saved."""
    campaign = Campaign(campaign.project, campaign.name)
    project = own_worktree(campaign)
    if not project or moved_out(campaign) or locks.is_held(project.paths.tree_lock):
        return ""
    notice = save_changes(campaign)
    remove(campaign, _OWN)
    return notice


def free_stranded(folder: Path) -> str:
    """Of a campaign that is gone. Only what was changed in its own worktree stays."""
    top = folder.resolve() / _OWN
    Mirror(top, top, _notes(top)).update({}, may_stay=lambda _: True)
    if all(stamp == FOLDER or path == ".git" for path, stamp in inventory.walk(top)):
        files.delete_folder(folder)
        return ""
    for other in folder.glob(f"{PROPOSER_PREFIX}*"):
        files.delete_folder(other)
    # If the project comes back, it must not take what is left for its worktree.
    left = top.rename(tempfile.mkdtemp(prefix="changed-", dir=folder))
    copies.release(folder)
    return f"Files that were changed in {top} are in {left}. Delete them when you have looked."
