"""Finishing what a killed process left half done."""

from __future__ import annotations

import json
from contextlib import suppress
from pathlib import Path

from iloop.optimize import swap
from iloop.optimize.campaign import Campaign
from iloop.optimize.git import branch, land
from iloop.record import aside, restore
from iloop.record.project import Project
from iloop.system import files, text


def recover(project: Project) -> str:
    """Returns all that the user has yet to be told about their files."""
    return text.lines(finish_interrupted(project), aside.take_notices(project))


def finish_interrupted(project: Project) -> str:
    """Covers every project of the work tree."""
    messages = []
    for path in project.paths.all_swap_notes():
        if owner := _project_of(project, path):
            messages.append(_finish(owner))
    return text.lines(*messages)


def _project_of(here: Project, note: Path) -> Project | None:
    """None if the note is another work tree's."""
    if note == here.paths.swap_note:
        return here
    with suppress(FileNotFoundError):  # Its own process may just have finished with it.
        name = json.loads(note.read_bytes())["campaign"]
        project = Campaign(here, name).at_home().project
        if note == project.paths.swap_note:
            return project
    return None


def _finish(project: Project) -> str:
    path = project.paths.swap_note
    if land.LANDING_KEY in json.loads(path.read_bytes()):
        landing = files.load(land.LandingNote, path)
        campaign = Campaign(project, landing.campaign)
        branch.remove_stale_lock(campaign)
        return land.resume(campaign, landing.move)
    note = files.load(swap.SwapNote, path)
    campaign = Campaign(project, note.campaign)
    branch.remove_stale_lock(campaign)
    restore.remove_drafts(project, note.paths)
    return swap.settle(campaign, note)
