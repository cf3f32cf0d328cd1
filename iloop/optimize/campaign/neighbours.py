"""What other campaigns have kept in the same work tree, which no experiment here may undo."""

from __future__ import annotations

from itertools import takewhile
from typing import NamedTuple

from iloop.optimize.campaign.campaign import Campaign
from iloop.optimize.campaign.rows import STATE_ROWS, Experiment
from iloop.tree.objects import Entries, FileEntry


class TheirFile(NamedTuple):
    campaign: Campaign
    entry: FileEntry | None
    """The file in that campaign's best version."""


def progress(campaign: Campaign) -> dict[str, int]:
    """How many experiments each of the other campaigns has made."""
    return {other.name: other.counts().experiments for other in _others(campaign)}


def kept_since_reference(campaign: Campaign) -> dict[str, TheirFile]:
    theirs = {}
    for other in sorted(_others(campaign), key=lambda each: each.last_row_at):
        paths = {path for keep in _unseen_keeps(campaign, other) for path in keep.files}
        if not paths:
            continue
        other.snapshots.open()
        best = other.available(other.require_state().best_version)
        if best:
            for path, entry in other.snapshots.entries(best, paths).items():
                here = campaign.project.from_root(other.project.from_top(path))
                theirs[here] = TheirFile(other, entry)
    return theirs


def copy(campaign: Campaign, theirs: dict[str, TheirFile]) -> Entries:
    """Save their files in this campaign's snapshots."""
    for other, entry in theirs.values():
        if entry:
            campaign.snapshots.copy_from(other.snapshots, entry)
    return {path: file.entry for path, file in theirs.items()}


def _others(campaign: Campaign) -> list[Campaign]:
    others = [each for each in Campaign.all(campaign.project) if each.name != campaign.name]
    return [each for each in others if each.setup.project_key == each.project.key]


def _unseen_keeps(campaign: Campaign, other: Campaign) -> list[Experiment]:
    last = campaign.journal.last(*STATE_ROWS)
    if not last:
        return []
    seen = last.state.others_at_reference.get(other.name)
    if seen is None:  # It was started since.
        return list(takewhile(lambda keep: keep.at >= last.at, other.keeps()))
    if seen == other.counts().experiments:
        return []
    return list(takewhile(lambda keep: keep.number > seen, other.keeps()))
