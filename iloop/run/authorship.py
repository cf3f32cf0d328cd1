"""Telling the edit that a proposer left on disk from the user's own, even after a kill."""

from __future__ import annotations

import json
from pathlib import Path

from iloop.optimize.campaign import Campaign
from iloop.optimize.tree import Tree
from iloop.record.project import Project
from iloop.system import files


def mark_file(project: Project) -> Path:
    """Lists the proposer's edit. If iloop is killed first, it appears empty at that moment."""
    return project.local / "proposed"


def mark(campaign: Campaign) -> None:
    files.write(mark_file(campaign.project), json.dumps(_edit_on_disk(campaign)))


def is_proposers(campaign: Campaign) -> bool:
    """Whether the edit on disk is the proposer's alone, with nothing of the user's added since."""
    root, mark = campaign.project.root, mark_file(campaign.project)
    if not (mark.exists() and (edit := _edit_on_disk(campaign))):
        return False
    if mark.stat().st_size:
        return bool(json.loads(mark.read_bytes()) == edit)

    def changed_at(path: str) -> int:
        nearest = next(each for each in (root / path, *(root / path).parents) if each.exists())
        return nearest.lstat().st_ctime_ns

    return max(map(changed_at, edit)) <= mark.stat().st_mtime_ns


def _edit_on_disk(campaign: Campaign) -> dict[str, str]:
    return {
        path: str(campaign.snapshots.on_disk(path))
        for path in Tree(campaign).unjudged(protected_too=True)
    }
