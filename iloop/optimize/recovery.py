"""Finishing what a killed process left half done."""

from __future__ import annotations

import json
from contextlib import suppress

from iloop.optimize import swap
from iloop.optimize.campaign import Campaign
from iloop.optimize.git import branch, land
from iloop.record import locks, restore
from iloop.record.locks import TreeLock
from iloop.record.project import Project
from iloop.system import files


def recover(lock: TreeLock) -> str:
    """Returns what the user should be told; nothing if there was nothing to do."""
    path = lock.project.paths.swap_note
    if not path.exists():
        return ""
    if land.LANDING_KEY in json.loads(path.read_bytes()):
        landing = files.load(land.LandingNote, path)
        campaign = Campaign(lock.project, landing.campaign)
        branch.remove_stale_lock(campaign)
        return land.resume(lock, campaign, landing.move)
    note = files.load(swap.SwapNote, path)
    campaign = Campaign(lock.project, note.campaign)
    branch.remove_stale_lock(campaign)
    restore.remove_drafts(lock, note.paths)
    return swap.settle(lock, campaign, note)


def recover_if_idle(project: Project) -> str:
    with suppress(locks.Busy), locks.tree(project) as lock:
        return recover(lock)
    return ""
