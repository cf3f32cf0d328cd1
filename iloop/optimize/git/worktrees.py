"""Git worktrees of iloop's own, which begin as copies of the user's tree."""

from __future__ import annotations

import os
import shutil
from itertools import product
from pathlib import Path

from iloop.optimize import strategy
from iloop.optimize.campaign import Campaign
from iloop.record import aside, disk, survey
from iloop.record.project import Project
from iloop.record.repository import Repository
from iloop.system import text
from iloop.system.errors import IloopError

_OWN = "campaign"
_INSTALLED = ("node_modules", ".venv", "venv")


def own_worktree(campaign: Campaign) -> Project | None:
    """The worktree that `iloop run --worktree` made for the campaign, if there is one."""
    root = campaign.paths.worktrees / _OWN / campaign.project.prefix
    if not root.exists():
        return None
    return Project(root)


def moved_out(campaign: Campaign) -> bool:
    """Whether the best version lives in the campaign's own worktree."""
    project = own_worktree(campaign)
    return bool(project and project.key == campaign.setup.project_key)


def move_out(campaign: Campaign) -> tuple[Campaign, str]:
    """The same campaign in a worktree of its own, and anything that the user should be told."""
    campaign.require_permit()
    project = own_worktree(campaign)
    notice = ""
    if not (project and moved_out(campaign)):
        _refuse_editable_install(campaign)
        notice = save_hand_edits(campaign)
        # If the best version was in a worktree that is gone, its keeps have to be brought back.
        if campaign.setup.project_key != campaign.project.key:
            with campaign.lock() as lock:
                campaign.setup.project_key = ""
                campaign.save_setup(lock)
        project = mirror(campaign, _OWN)
    strategy.update(campaign)
    moved = Campaign(project, campaign.name)
    moved.approval.grant(campaign.bindings.terms)
    return moved, notice


def save_hand_edits(campaign: Campaign) -> str:
    """Before the campaign's worktree is reset or removed, copy what only it holds."""
    project = own_worktree(campaign)
    if not project:
        return ""
    there = Project(project.top)
    here = Project(campaign.project.top)
    now = survey.take(there)
    dirty = sorted({*now.dirty, *survey.committed_between(there, survey.take(here), now)})
    in_users_tree = disk.entries(here, dirty)
    own = [
        path for path, entry in disk.entries(there, dirty).items() if entry != in_users_tree[path]
    ]
    way_back = aside.save(there, own)
    if not way_back:
        return ""
    return f"Saved what only the worktree held: {text.some(own)}. {way_back}"


def _refuse_editable_install(campaign: Campaign) -> None:
    """The commands would import the user's tree, and so never see an experiment."""
    if any("PYTHONPATH" in command for command in campaign.bindings.commands.values()):
        return
    root = campaign.project.root
    variables = [name for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if name in os.environ]
    environments = [Path(os.environ[name]) for name in variables]
    environments += [root / name for name in _INSTALLED]
    for environment, pattern in product(environments, ("*.pth", "__editable__*.py")):
        for file in environment.glob(f"lib/*/site-packages/{pattern}"):
            if os.fsencode(root) in file.read_bytes():
                raise IloopError(
                    f"{file} makes Python import your own tree, not the worktree. Begin the gate "
                    "and the metric with PYTHONPATH=src (or .), or run without --worktree."
                )


def mirror(campaign: Campaign, name: str) -> Project:
    """Make a worktree hold what the project's tree holds now, uncommitted work included."""
    source = campaign.project
    top = campaign.paths.worktrees / name
    _check_out_head(source, top)
    whole = survey.take(Project(source.top))
    to_copy = set(whole.dirty)
    state = campaign.state()
    if state and state.best_version in campaign.snapshots:
        to_copy.update(map(source.from_top, campaign.snapshots.files(state.best_version)))
    for path in to_copy:
        _copy(source.top / path, top / path)
    database = source.prefix + campaign.bindings.db
    for path in (entry.rstrip("/") for entry in whole.ignored):
        is_needed = os.path.basename(path) in _INSTALLED or path == database
        if is_needed and (top / path).parent.exists() and not os.path.lexists(top / path):
            (top / path).symlink_to(source.top / path)
    copy = Project(top / source.prefix)
    copy.root.mkdir(parents=True, exist_ok=True)
    return copy


def _check_out_head(source: Project, top: Path) -> None:
    repository = Repository(source)
    head = source.git_dir and repository.resolve("HEAD")
    if not head:
        raise IloopError("--parallel and --worktree need a git repository that has a commit.")
    if (top / ".git").exists():
        git = Repository(Project(top)).git
        git.raw("checkout", "-q", "--detach", "--force", head)
        git.raw("clean", "-fdq")
    else:
        repository.git.raw("worktree", "add", "-q", "--force", "--detach", str(top), head)


def remove(campaign: Campaign, name: str) -> None:
    top = campaign.paths.worktrees / name
    if top.exists():
        Repository(campaign.project).git.maybe("worktree", "remove", "--force", str(top))
        shutil.rmtree(top, ignore_errors=True)


def _copy(source: Path, target: Path) -> None:
    if target.is_symlink() or target.is_file():
        target.unlink()
    if source.is_symlink() or source.is_file():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, target, follow_symlinks=False)
