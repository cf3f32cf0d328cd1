"""Freeing a finished campaign's space. Its journal, patches, views, branch and keeps stay."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from iloop.optimize import worktrees
from iloop.optimize.campaign.campaign import Campaign
from iloop.optimize.campaign.rows import Cleaned
from iloop.optimize.landing import keeps
from iloop.record import copies, layout, locks
from iloop.record.project import Project
from iloop.system import files, text


class Item(NamedTuple):
    what: str
    path: Path
    size: int


def removable(project: Project, campaign: Campaign | None) -> list[Item]:
    places = {}
    if not project.may_have_loop:
        places["output of finished loops"] = project.paths.loop_output
        places["finished loops' copies of protected files"] = project.paths.loop_snapshots
        places["finished loops' snapshots, which `iloop restore` needs"] = (
            project.paths.loop_versions
        )
    if campaign:
        places["snapshots, which `iloop restore` needs"] = campaign.paths.snapshots
        places["output of its commands"] = campaign.paths.output
        places["its git worktrees"] = campaign.paths.worktrees
        places["the copies in which versions are measured"] = campaign.paths.workspaces
        places["its copies for Ray on this machine"] = campaign.paths.replicas
    present = [(what, path) for what, path in places.items() if path.exists()]
    for place in (layout.workspaces(), layout.own_worktrees()):
        stranded = [path for path in copies.stranded(place) if path not in places.values()]
        present += [("copies for a campaign that is gone", path) for path in stranded]
    for folder in filter(Path.is_dir, project.paths.campaigns.glob("*")):
        is_begun = (folder / layout.SETUP).exists() or (folder / "journal.jsonl").exists()
        if not (is_begun or locks.is_held(folder / layout.LOCK)):
            present.append(("what a start that never finished has left", folder))
    return [Item(what, path, files.size_of_folder(path)) for what, path in present]


def remove(project: Project, items: list[Item], campaign: Campaign | None) -> str:
    """Returns what the user should be told."""
    notice = ""
    if campaign:
        notice = text.lines(worktrees.save_changes(campaign), worktrees.remove_abandoned(campaign))
        archived = keeps.archive(campaign)
        campaign.paths.checkpoint.unlink(missing_ok=True)
        campaign.journal.append(Cleaned(archived))
        for worktree in campaign.paths.worktrees.glob("*"):
            worktrees.remove(campaign, worktree.name)
    project.paths.ended_state.unlink(missing_ok=True)  # It needs its snapshots.
    for item in items:
        is_ours = campaign and item.path == campaign.paths.worktrees
        if item.path.parent == layout.own_worktrees() and not is_ours:
            notice = text.lines(notice, worktrees.free_stranded(item.path))
        else:
            files.delete_folder(item.path)
    return notice
