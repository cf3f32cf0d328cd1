"""Which keeps make up a version, and carrying them over to other files.

Between experiments the user may undo a keep, in whole or in part, or build on it. So what is left
of each keep is found by taking them out of the best version one by one, newest first.
"""

from __future__ import annotations

from collections.abc import Container, Iterable
from contextlib import suppress
from typing import NamedTuple

from iloop.optimize.campaign.campaign import Campaign
from iloop.optimize.campaign.rows import (
    STATE_ROWS,
    Cleaned,
    Experiment,
    Reference,
    StateRow,
    VersionRow,
)
from iloop.system.errors import IloopError, Problem
from iloop.tree import objects
from iloop.tree.merge import Conflict, Strategy, merge, merge_all
from iloop.tree.objects import Change, Entries, FileEntry, ObjectStore
from iloop.tree.snapshots import Snapshots


class Keep(NamedTuple):
    row: Experiment
    changes: dict[str, list[Change]]
    """For each file: the change as it was made, the change amid the user's later edits, or both."""


class Step(NamedTuple):
    keep: Keep
    entries: Entries
    """The files that the keep changes, as they are after it."""


class KeepConflict(Exception):
    def __init__(self, keep: Keep, path: str) -> None:
        super().__init__(f"the change of #{keep.row.number} to {path}")
        self.path = path


class SnapshotsGone(IloopError):
    """`iloop clean` has removed a keep's files."""


def as_made(campaign: Campaign, row: Experiment) -> Keep:
    before = campaign.available(row.incumbent)
    after = campaign.available(row.state.best_version)
    if not (before and after):
        patch = campaign.paths.patch(row.number)
        raise SnapshotsGone(Problem.CLEANED_EXPERIMENT, number=row.number, patch=patch)
    changes = campaign.snapshots.changes(before, after, row.files)
    return Keep(row, {path: [change] for path, change in changes.items()})


def all_as_made(campaign: Campaign) -> list[Keep]:
    """Oldest first."""
    return [as_made(campaign, row) for row in reversed(list(campaign.keeps()))]


def archive(campaign: Campaign) -> dict[str, str]:
    """Save what this module needs of the snapshots. Returns the id of each one's extract."""
    store = campaign.snapshots
    rows = list(campaign.keeps())
    if not rows:
        return {}
    paths = {path for row in rows for path in row.files}
    versions = {campaign.require_state().best_version}
    for row in rows:
        versions.update([row.incumbent, row.state.best_version])
    extracts = {it: store.compose(store.entries(it, paths)) for it in versions if it in store}
    if extracts:
        store.archive(extracts.values())
    return extracts


def of_best(campaign: Campaign, newest: Experiment | None = None) -> list[Keep]:
    """The keeps that make up today's best, oldest first. `newest` is one not yet journaled."""
    store = campaign.snapshots
    store.open()
    made = all_as_made(campaign)
    state = campaign.require_state()
    if newest:
        made.append(as_made(campaign, newest))
        state = newest.state
    if not made:
        return []
    best = campaign.available(state.best_version) or state.best_version
    files = store.entries(best, paths_of(made))
    # The best version says nothing of files that --edit has since left out.
    scope = campaign.scope
    unwatched = [path for path in files if not scope.includes(path)]
    if not campaign.is_measured_here:
        last = {path: changes[0].new for keep in made for path, changes in keep.changes.items()}
        files.update({path: last[path] for path in unwatched})
    elif unwatched:
        files.update(store.save_files(unwatched))
    return held_by(store, made, files)


def paths_of(keeps: Iterable[Keep]) -> list[str]:
    return sorted({path for keep in keeps for path in keep.changes})


def held_by(store: ObjectStore, made: list[Keep], files: Entries) -> list[Keep]:
    """What is left of each keep in these files. Those of which nothing is left are dropped."""
    files = dict(files)
    held = []
    for keep in reversed(made):
        changes = {}
        for path, (change, *_) in keep.changes.items():
            if left := _what_is_left(store, path, change, files[path]):
                changes[path] = left
                files[path] = left[-1].old
        if changes:
            held.append(Keep(keep.row, changes))
    return held[::-1]


def _what_is_left(
    store: ObjectStore, path: str, change: Change, now: FileEntry | None
) -> list[Change]:
    if now == change.new:
        return [change]
    try:
        without = merge(store, path, change.reversed, now, Strategy.LOOSE)
    except Conflict:
        # The user has rewritten some of the keep's lines.
        if not _partly_survives(store, change, now):
            return []
        without = change.old
        with suppress(Conflict):
            without = merge(store, path, change.reversed, now, Strategy.FORCE)
        return [change, Change(without, now)]
    if without == now:
        return []
    if _held_change(store, path, [change], now):
        return [change, Change(without, now)]
    return [Change(without, now)]


def _partly_survives(store: ObjectStore, change: Change, now: FileEntry | None) -> bool:
    if not (change.new and now):
        return False
    old = _lines(store, change.old)
    new = _lines(store, change.new)
    present = _lines(store, now)
    if added := new - old:
        return not added.isdisjoint(present)
    return not (old - new).issubset(present)


def _lines(store: ObjectStore, entry: FileEntry | None) -> set[bytes]:
    """Without white space, which a formatter changes."""
    content = entry and store.content(entry.blob)
    if not content:
        return set()
    return {b"".join(line.split()) for line in content.splitlines()} - {b""}


def _held_change(
    store: ObjectStore, path: str, changes: list[Change], entry: FileEntry | None
) -> Change | None:
    """The first of the changes that a file already has."""
    for change in changes:
        with suppress(Conflict):
            if merge(store, path, change, entry, Strategy.LOOSE) == entry:
                return change
    return None


def apply(
    store: ObjectStore, keeps: list[Keep], onto: Entries, skip: Container[str] = ()
) -> list[Step]:
    """Apply what these files lack of the keeps, except those whose ids are in `skip`.

    May raise KeepConflict.
    """
    files = dict(onto)
    steps = []
    for index, keep in _lacking(store, keeps, onto):
        if keep.row.id in skip:
            continue
        entries = {}
        for path, changes in keep.changes.items():
            try:
                merged = _apply_first(store, path, changes, files[path])
            except Conflict:
                later = [each.changes.get(path, []) for each in keeps[index:]]
                if any(_held_change(store, path, each, files[path]) for each in later):
                    continue  # The file is already past this keep.
                raise KeepConflict(keep, path) from None
            if merged != files[path]:
                entries[path] = merged
        if entries:
            files.update(entries)
            steps.append(Step(keep, entries))
    return steps


def take_out(store: Snapshots, unwanted: list[Keep], version: str) -> Entries:
    """The files that these keeps changed, without them. May raise KeepConflict."""
    files = store.entries(version, paths_of(unwanted))
    for keep in reversed(unwanted):
        for path, changes in keep.changes.items():
            try:
                files[path] = _apply_first(store, path, [c.reversed for c in changes], files[path])
            except Conflict:
                raise KeepConflict(keep, path) from None
    return files


def combined(steps: list[Step]) -> Entries:
    return {path: entry for step in steps for path, entry in step.entries.items()}


def _lacking(store: ObjectStore, keeps: list[Keep], onto: Entries) -> list[tuple[int, Keep]]:
    """The keeps that the files do not hold whole, each with its place in the list."""
    files = dict(onto)
    lacking = []
    for index, keep in reversed(list(enumerate(keeps))):
        held = {}
        for path, changes in keep.changes.items():
            if change := _held_change(store, path, changes, files[path]):
                held[path] = change
        if len(held) == len(keep.changes):
            for path, change in held.items():
                with suppress(Conflict):
                    files[path] = merge(store, path, change.reversed, files[path], Strategy.LOOSE)
            continue
        built_on = [path for path in held if files[path] != onto[path]]
        rest = {path: each for path, each in keep.changes.items() if path not in built_on}
        lacking.append((index, Keep(keep.row, rest)))
    return lacking[::-1]


def _apply_first(
    store: ObjectStore, path: str, changes: list[Change], onto: FileEntry | None
) -> FileEntry | None:
    for change in changes[:-1]:
        with suppress(Conflict):
            return merge(store, path, change, onto)
    return merge(store, path, changes[-1], onto)


def missing_on_disk(campaign: Campaign) -> Entries:
    """What to write so that this work tree has the keeps that were made in another."""
    keeps = of_best(campaign)
    if not keeps:
        return {}
    on_disk = campaign.snapshots.save_files(paths_of(keeps))
    try:
        return combined(apply(campaign.snapshots, keeps, on_disk))
    except KeepConflict as change:
        raise IloopError(Problem.KEEPS_CLASH, name=campaign.name, change=change) from None


def files_to_restore(campaign: Campaign, which: str) -> Entries:
    """`which` is an experiment's number, best or baseline."""
    try:
        return _wanted(campaign, which)
    except (Conflict, KeepConflict) as conflict:
        path = conflict.path if isinstance(conflict, KeepConflict) else conflict
        number = which.lstrip("#") if which[-1].isdecimal() else "N"
        raise IloopError(
            Problem.RESTORE_CLASHES, file=path, number=number, name=campaign.name
        ) from None


def _wanted(campaign: Campaign, which: str) -> Entries:
    store = campaign.snapshots
    best = campaign.require_state().best_version
    if which == "best" and not campaign.is_measured_here:
        return missing_on_disk(campaign)
    campaign.require_checkpoint()
    if theirs := campaign.kept_by_neighbours():
        best = campaign.with_files_of(theirs, best)
    unsettled = campaign.tracker.unsettled()
    tried = _left_by_experiments(campaign, unsettled)
    if which == "best":
        return store.entries(best, {*tried, *filter(campaign.scope.is_editable, unsettled)})
    target = _row(campaign, which)
    files_to_restore = _unwind(campaign, best, target)
    if target.number <= campaign.require_state().reference_at:
        files_to_restore.update(
            _undone_since(campaign, target, {**store.files(best), **files_to_restore})
        )
    return {**store.entries(best, tried), **files_to_restore}


def _left_by_experiments(campaign: Campaign, paths: list[str]) -> set[str]:
    """Those of the paths that an earlier restore of an experiment may have written.

    A protected file counts only if it is just as an experiment had it. Otherwise the user wrote it.
    """
    store = campaign.snapshots
    on_disk = objects.entries_on_disk(campaign.project, paths)
    return {
        path
        for row in campaign.journal.oldest_first(Experiment)
        for path in on_disk.keys() & row.files
        if campaign.scope.is_editable(path)
        or (row.version in store and store.files(row.version).get(path) == on_disk[path])
    }


def _undone_since(campaign: Campaign, target: VersionRow, files: Entries) -> Entries:
    """What it takes to bring back the keeps of a version that the user has undone since."""
    store = campaign.snapshots
    made = [keep for keep in all_as_made(campaign) if keep.row.number <= target.number]
    paths = paths_of(made)
    then = held_by(store, made, store.entries(target.version, paths))
    now = {path: files.get(path) for path in paths}
    return combined(apply(store, then, now))


def _row(campaign: Campaign, which: str) -> VersionRow:
    if which == "baseline":
        return campaign.baseline()
    number = which.lstrip("#")
    if not number.isdecimal():
        raise IloopError(Problem.NOT_A_VERSION, which=which)
    row = campaign.numbered(int(number))
    if not isinstance(row, VersionRow):
        raise IloopError(Problem.IMPORTED, number=number)
    return row


def _unwind(campaign: Campaign, best: str, target: VersionRow) -> Entries:
    """Undo the keeps back to a row, and none of the changes that the user made between them."""
    store = campaign.snapshots
    versions: Entries = {}
    # The best version just before the user's next change, which came with a new baseline.
    last_best = ""
    for row in campaign.journal.newest_first(Cleaned, *STATE_ROWS):
        if not isinstance(row, StateRow):
            raise IloopError(Problem.CLEANED_HISTORY, name=campaign.name)
        last_best = last_best or row.state.best_version
        if not isinstance(row, VersionRow):
            continue
        if isinstance(row, Reference) or row == target:
            paths = campaign.tracker.changed(last_best, row.version)
            changes = store.changes(last_best, row.version, paths)
            present = {**store.entries(best, changes), **versions}
            versions.update(merge_all(store, changes, present))
            last_best = ""
        if row == target:
            break
    return versions
