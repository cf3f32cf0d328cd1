"""`iloop restore`: working out an earlier version of a campaign's files."""

from __future__ import annotations

from iloop.optimize.campaign.campaign import Campaign
from iloop.optimize.campaign.rows import (
    STATE_ROWS,
    Cleaned,
    Experiment,
    Reference,
    StateRow,
    VersionRow,
)
from iloop.optimize.landing import keeps
from iloop.optimize.landing.keeps import KeepConflict
from iloop.system.errors import IloopError
from iloop.tree import merge
from iloop.tree.objects import Entries


def wanted(campaign: Campaign, which: str) -> Entries:
    """`which` is an experiment's number, best or baseline."""
    try:
        return _wanted(campaign, which)
    except (merge.Conflict, KeepConflict) as conflict:
        path = conflict.path if isinstance(conflict, KeepConflict) else conflict
        raise IloopError(
            f"You have changed {path} since, and restoring would undo your work.",
            "Nothing was changed; `iloop show N` prints each patch.",
        ) from None


def _wanted(campaign: Campaign, which: str) -> Entries:
    store = campaign.snapshots
    best = campaign.require_state().best_version
    if which == "best" and not campaign.is_measured_here:
        return keeps.missing_on_disk(campaign)
    campaign.require_checkpoint()
    if theirs := campaign.kept_by_neighbours():
        best = campaign.with_files_of(theirs, best)
    unjudged = store.entries(best, campaign.unjudged())
    if which == "best":
        return unjudged
    target = _row(campaign, which)
    wanted = _unwind(campaign, best, target)
    if target.number <= campaign.require_state().reference_at:
        wanted.update(_undone_since(campaign, target, {**store.files(best), **wanted}))
    touched = {path for row in campaign.journal.oldest_first(Experiment) for path in row.files}
    return {**{path: unjudged[path] for path in unjudged if path in touched}, **wanted}


def _undone_since(campaign: Campaign, target: VersionRow, files: Entries) -> Entries:
    """What it takes to bring back the keeps of a version that the user has undone since."""
    store = campaign.snapshots
    made = [keep for keep in keeps.all_as_made(campaign) if keep.row.number <= target.number]
    paths = keeps.paths_of(made)
    then = keeps.held_by(store, made, store.entries(target.version, paths))
    now = {path: files.get(path) for path in paths}
    return keeps.combined(keeps.apply(store, then, now))


def _row(campaign: Campaign, which: str) -> VersionRow:
    if which == "baseline":
        return campaign.baseline()
    number = which.lstrip("#")
    if not number.isdecimal():
        raise IloopError(f"Restore takes an experiment's number, best or baseline, not {which!r}.")
    row = campaign.numbered(int(number))
    if not isinstance(row, VersionRow):
        raise IloopError(f"Experiment {which} was imported without its files.")
    return row


def _unwind(campaign: Campaign, best: str, target: VersionRow) -> Entries:
    """Undo the keeps back to a row, and none of the changes that the user made between them."""
    store = campaign.snapshots
    versions: Entries = {}
    # The best version just before the user's next change, which came with a new baseline.
    last_best = ""
    for row in campaign.journal.newest_first(Cleaned, *STATE_ROWS):
        if not isinstance(row, StateRow):
            raise IloopError(
                "`iloop clean` removed that version.", "`iloop show N` prints each patch."
            )
        last_best = last_best or row.state.best_version
        if not isinstance(row, VersionRow):
            continue
        if isinstance(row, Reference) or row == target:
            paths = campaign.tracker.changed(last_best, row.version)
            changes = store.changes(last_best, row.version, paths)
            present = {**store.entries(best, changes), **versions}
            versions.update(merge.merge_all(store, changes, present))
            last_best = ""
        if row == target:
            break
    return versions
