"""`iloop restore`: putting an earlier version of a campaign's files on disk."""

from __future__ import annotations

from iloop.optimize import keeps, neighbours, swap
from iloop.optimize.campaign import Campaign
from iloop.optimize.keeps import KeepConflict
from iloop.optimize.rows import STATE_ROWS, Cleaned, Experiment, Reference, StateRow, VersionRow
from iloop.optimize.tree import CampaignTree
from iloop.record import aside, disk, merge
from iloop.record.locks import TreeLock
from iloop.record.objects import Entries
from iloop.system import text
from iloop.system.errors import IloopError


def roll_to(lock: TreeLock, campaign: Campaign, which: str) -> str:
    """`which` is an experiment's number, best or baseline."""
    try:
        wanted = _wanted(lock, campaign, which)
    except (merge.Conflict, KeepConflict) as conflict:
        path = conflict.path if isinstance(conflict, KeepConflict) else conflict
        raise IloopError(
            f"You have changed {path} since, and restoring would undo your work. Nothing was "
            "changed; `iloop show N` prints each patch."
        ) from None
    on_disk = disk.entries(lock.project, wanted)
    due = {path: entry for path, entry in wanted.items() if entry != on_disk[path]}
    if not due:
        return f"The files are already as in {which}."
    campaign.snapshots.require_contents(due)
    way_back = aside.save(lock.project, due)
    swap.write_all_or_none(lock, campaign, due)
    message = f"Restored {text.some(due)} to {which}."
    if way_back:
        message += f" What was there is saved. {way_back}"
    return message


def _wanted(lock: TreeLock, campaign: Campaign, which: str) -> Entries:
    store = campaign.snapshots
    tree = CampaignTree(campaign)
    best = campaign.require_state().best_version
    if which == "best" and campaign.setup.project_key != campaign.project.key:
        return keeps.missing_on_disk(lock, campaign)
    tree.require_checkpoint()
    if theirs := neighbours.kept_since_reference(lock, campaign):
        best = store.compose(lock, neighbours.copy(campaign, theirs), base=best)
    unjudged = store.entries(best, tree.unjudged())
    if which == "best":
        return unjudged
    target = _row(campaign, which)
    wanted = _unwind(tree, best, target)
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


def _unwind(tree: CampaignTree, best: str, target: VersionRow) -> Entries:
    """Undo the keeps back to a row, and none of the changes that the user made between them."""
    campaign = tree.campaign
    store = campaign.snapshots
    versions: Entries = {}
    # The best version just before the user's next change, which came with a new reference.
    last_best = ""
    for row in campaign.journal.newest_first(Cleaned, *STATE_ROWS):
        if not isinstance(row, StateRow):
            raise IloopError(
                "`iloop clean` removed that version. `iloop show N` prints each patch."
            )
        last_best = last_best or row.state.best_version
        if not isinstance(row, VersionRow):
            continue
        if isinstance(row, Reference) or row == target:
            changes = store.changes(last_best, row.version, tree.changed(last_best, row.version))
            present = {**store.entries(best, changes), **versions}
            versions.update(merge.merge_all(store, changes, present))
            last_best = ""
        if row == target:
            break
    return versions
