"""`iloop restore`: putting an earlier version of a campaign's files on disk."""

from __future__ import annotations

from iloop.optimize import swap
from iloop.optimize.campaign import Campaign
from iloop.optimize.rows import STATE_ROWS, Cleaned, Experiment, Reference, StateRow, VersionRow
from iloop.optimize.tree import CampaignTree
from iloop.record import merge, restore, snapshots
from iloop.record.locks import TreeLock
from iloop.record.merge import FileVersions
from iloop.system import text
from iloop.system.errors import IloopError


def roll_to(lock: TreeLock, campaign: Campaign, which: str) -> str:
    """`which` is an experiment's number, best or baseline."""
    best = campaign.require_state().best_version
    tree = CampaignTree(campaign)
    tree.require_checkpoint()
    if which == "best":
        wanted = {path: campaign.snapshots.version(best, path) for path in tree.unjudged()}
    else:
        try:
            wanted = _unwind(tree, best, _row(campaign, which))
        except merge.Conflict as path:
            raise IloopError(
                f"You have changed {path} since, and restoring would undo your work. Nothing was "
                "changed; `iloop show N` prints each patch."
            ) from None
    due = {path: new for path, new in wanted.items() if new != snapshots.read(lock.project, path)}
    if not due:
        return f"The files are already as in {which}."
    way_back = restore.set_aside(lock.project, due)
    swap.write_all_or_none(lock, campaign, due)
    message = f"Restored {text.some(due)} to {which}."
    if way_back:
        message += f" What was there is saved. {way_back}"
    return message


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


def _unwind(tree: CampaignTree, best: str, target: VersionRow) -> FileVersions:
    """Undo the keeps back to a row, and none of the changes that the user made between them."""
    campaign = tree.campaign
    store = campaign.snapshots
    versions: FileVersions = {}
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
            for path, (old, new) in changes.items():
                present = versions.get(path, store.version(best, path))
                versions[path] = merge.merge(path, old, new, present)
            last_best = ""
        if row == target:
            break
    touched = {path for row in campaign.journal.oldest_first(Experiment) for path in row.files}
    unjudged = {path: store.version(best, path) for path in tree.unjudged() if path in touched}
    return {**unjudged, **versions}
