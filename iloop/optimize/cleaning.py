"""Freeing a finished campaign's space. Its journal, patches, views and branch stay."""

from __future__ import annotations

import os
import shutil
from pathlib import Path
from typing import NamedTuple

from iloop.optimize.campaign import Campaign
from iloop.optimize.git import worktrees
from iloop.record.project import Project


class Item(NamedTuple):
    what: str
    path: Path
    size: int


def removable(project: Project, campaign: Campaign | None) -> list[Item]:
    places = {}
    if not project.state_file.exists():
        places["output of finished loops"] = project.loops / "output"
        places["their copies of protected files"] = project.loops / "snapshots"
    if campaign:
        places["snapshots, which `iloop restore` needs"] = campaign.folder / "snapshots"
        places["output of its commands"] = campaign.folder / "output"
        places["its git worktrees"] = worktrees.folder(campaign)
    return [Item(what, path, _size(path)) for what, path in places.items() if path.exists()]


def remove(items: list[Item], campaign: Campaign | None) -> str:
    """The caller holds the tree lock."""
    saved = worktrees.save_hand_work(campaign) if campaign else ""
    if campaign:
        campaign.reference_file.unlink(missing_ok=True)
        campaign.journal.append("cleaned")
        for tree in worktrees.folder(campaign).glob("*"):
            worktrees.remove(campaign, tree.name)
    for item in items:
        shutil.rmtree(item.path)
    return saved


def _size(folder: Path) -> int:
    return sum(
        os.lstat(os.path.join(top, name)).st_size
        for top, _, names in os.walk(folder)
        for name in names
    )
