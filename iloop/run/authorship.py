"""Telling the edit that a proposer left on disk from the user's own, even after a kill.

A mark file lists the proposer's edit. If iloop is killed before it can write that, the file is
created empty at the moment of the kill, and whatever changed later is the user's.
"""

from __future__ import annotations

import json
from pathlib import Path

from iloop.optimize.campaign import Campaign
from iloop.optimize.tree import CampaignTree
from iloop.record import disk
from iloop.system import files


def mark(campaign: Campaign) -> None:
    files.write(campaign.project.paths.proposed_edit, json.dumps(_edit_on_disk(campaign)))


def is_proposers(campaign: Campaign) -> bool:
    """Whether the edit on disk is the proposer's alone, with nothing of the user's added since."""
    mark_file = campaign.project.paths.proposed_edit
    if not mark_file.exists():
        return False
    edit = _edit_on_disk(campaign)
    if not edit:
        return False
    if mark_file.stat().st_size:
        return bool(json.loads(mark_file.read_bytes()) == edit)
    last_change = max(_changed_at(campaign.project.root / path) for path in edit)
    return last_change <= mark_file.stat().st_mtime_ns


def _changed_at(path: Path) -> int:
    """A deletion shows in the time of the folder."""
    while not path.exists():
        path = path.parent
    return path.lstat().st_ctime_ns


def _edit_on_disk(campaign: Campaign) -> dict[str, str]:
    paths = CampaignTree(campaign).unjudged(protected_too=True)
    return {path: str(entry) for path, entry in disk.entries(campaign.project, paths).items()}
