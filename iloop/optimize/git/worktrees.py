"""Git worktrees of iloop's own, which begin as copies of the user's tree."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from iloop.optimize import strategy
from iloop.optimize.campaign import Campaign
from iloop.optimize.git.branch import Repository
from iloop.optimize.tree import Tree
from iloop.record import restore, snapshots, survey
from iloop.record.project import Project
from iloop.system import places, text
from iloop.system.errors import IloopError

HOME = "campaign"
_INSTALLED = ("node_modules", ".venv", "venv")


def folder(campaign: Campaign) -> Path:
    """Outside `.git`, where Claude Code would ask before each edit."""
    return places.state() / "worktrees" / places.key(campaign.folder)


def home(campaign: Campaign) -> Project | None:
    """The campaign's own worktree, if it has one."""
    root = folder(campaign) / HOME / campaign.project.prefix
    return Project(root) if root.exists() else None


def moved_out(campaign: Campaign) -> bool:
    """Whether that is where its best version lives."""
    project = home(campaign)
    return bool(project and project.key == campaign.setup.root)


def move_out(campaign: Campaign) -> tuple[Campaign, str]:
    """The same campaign in a worktree of its own, and anything that the user should be told."""
    project, notice = home(campaign), ""
    if not (project and moved_out(campaign)):
        _refuse_editable_install(campaign)
        notice = save_hand_work(campaign)
        project = mirror(campaign, HOME)
    strategy.update(campaign)
    moved = Campaign(project, campaign.name)
    moved.approval.grant(campaign.bindings.terms)
    return moved, notice


def save_hand_work(campaign: Campaign) -> str:
    """Before the campaign's worktree is reset or removed, copy what only it holds."""
    if not (project := home(campaign)):
        return ""
    there, here = Project(project.top), Project(campaign.project.top)
    now = survey.take(there)
    dirty = sorted({*now.dirty, *survey.committed_between(there, survey.take(here), now)})
    own = [path for path in dirty if snapshots.read(there, path) != snapshots.read(here, path)]
    way_back = restore.set_aside(there, own)
    return f"Saved what only the worktree held: {text.some(own)}. {way_back}" if way_back else ""


def _refuse_editable_install(campaign: Campaign) -> None:
    """The commands would import the user's tree, and so never see an experiment."""
    if any("PYTHONPATH" in command for command in campaign.bindings.commands.values()):
        return
    root = campaign.project.root
    active = [
        Path(os.environ[name]) for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if name in os.environ
    ]
    for environment in [*active, *(root / name for name in _INSTALLED)]:
        for pattern in ("*.pth", "__editable__*.py"):
            for file in environment.glob(f"lib/*/site-packages/{pattern}"):
                if os.fsencode(root) in file.read_bytes():
                    raise IloopError(
                        f"{file} makes Python import your own tree, not the "
                        "worktree. Begin the gate "
                        "and the metric with PYTHONPATH=src (or .), or run without --worktree."
                    )


def mirror(campaign: Campaign, name: str) -> Project:
    """Make a worktree hold what the project's tree holds now, uncommitted work included."""
    source, top = campaign.project, folder(campaign) / name
    repository = Repository(source)
    head = repository.resolve("HEAD") if source.git_dir else None
    if not head:
        raise IloopError("--parallel and --worktree need a git repository that has a commit.")
    if (top / ".git").exists():
        git = Repository(Project(top)).git
        git.raw("checkout", "-q", "--detach", "--force", head)
        git.raw("clean", "-fdq")
    else:
        repository.git.raw("worktree", "add", "-q", "--force", "--detach", str(top), head)
    whole = survey.take(Project(source.top))
    reference = Tree(campaign).stored_reference()
    watched = campaign.snapshots.files(reference.snapshot) if reference else {}
    for path in {*whole.dirty, *(source.prefix + each for each in watched)}:
        _copy(source.top / path, top / path)
    for path in (entry.rstrip("/") for entry in whole.ignored):
        is_needed = (
            os.path.basename(path) in _INSTALLED or path == source.prefix + campaign.bindings.db
        )
        if is_needed and (top / path).parent.exists() and not os.path.lexists(top / path):
            (top / path).symlink_to(source.top / path)
    copy = Project(top / source.prefix)
    copy.root.mkdir(parents=True, exist_ok=True)
    return copy


def remove(campaign: Campaign, name: str) -> None:
    top = folder(campaign) / name
    if top.exists():
        Repository(campaign.project).git.maybe("worktree", "remove", "--force", str(top))
        shutil.rmtree(top, ignore_errors=True)


def _copy(source: Path, target: Path) -> None:
    if target.is_symlink() or target.is_file():
        target.unlink()
    if source.is_symlink() or source.is_file():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, target, follow_symlinks=False)
