"""Changing the files on disk so that a kill at any moment loses nothing.

A note is saved before any file is swapped. An experiment's journal row is the point of no return:
without it the user's version is put back, and with it the verdict is carried out.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from iloop.optimize import ledger, strategy
from iloop.optimize.campaign import Campaign
from iloop.optimize.git import branch
from iloop.optimize.rows import Attempt, Experiment
from iloop.record import restore
from iloop.record.objects import Entries
from iloop.record.project import Project
from iloop.record.survey import Survey
from iloop.system import failures, files, stored, text
from iloop.system.errors import IloopError
from iloop.system.git import GitError
from iloop.tree.tracker import Checkpoint


@dataclass
class SwapNote:
    campaign: str = stored.key("campaign")
    on_disk: str = stored.key("found")
    """The version that was on disk, and has to be there again if no row is written."""
    swapped_in: str = stored.key("other")
    paths: list[str] = stored.key("paths")
    survey: Survey | None = stored.key("survey", None, of=Survey)
    row_id: str = stored.key("token", "")
    """Set just before the experiment's row is written."""
    doing: str = stored.key("doing", "measurement")
    notice: str = stored.key("remark", "")
    """Anything about the files that the user must be told."""

    def save(self, project: Project) -> None:
        files.save(project.paths.swap_note, self)


@contextmanager
def recoverable(campaign: Campaign, note: SwapNote) -> Iterator[None]:
    note.save(campaign.project)
    try:
        yield
    finally:
        settle(campaign, note)


def write_all_or_none(campaign: Campaign, entries: Entries) -> None:
    store = campaign.snapshots
    on_disk = store.compose(store.save_files(entries))
    note = SwapNote(campaign.name, on_disk, store.compose(entries), list(entries), doing="restore")
    note.save(campaign.project)
    try:
        restore.write(store, entries)
    except BaseException:
        settle(campaign, note)
        raise
    campaign.project.paths.swap_note.unlink()


def settle(campaign: Campaign, note: SwapNote) -> str:
    """Bring the files to where the journal says they are. Returns words for a recovery."""
    row = _row_of(campaign, note)
    try:
        if row:
            message = _carry_out(campaign, note, row)
        else:
            message = _put_back(campaign, note)
    except (OSError, GitError) as error:
        left = f"{text.some(note.paths, 3)} may hold another version than yours, which is saved"
        if row:
            left = (
                f"The verdict on #{row.number} ({row.status}) is recorded but not yet carried out"
            )
        raise IloopError(
            f"{left}. Any iloop command puts that right, once this is fixed: "
            f"{failures.explain(error)}"
        ) from error
    campaign.project.paths.swap_note.unlink()
    return message


def _row_of(campaign: Campaign, note: SwapNote) -> Experiment | None:
    if not note.row_id:
        return None
    rows = campaign.journal.newest_first(Experiment, Attempt, mentioning=note.row_id)
    return next((row for row in rows if row.id == note.row_id), None)


def _put_back(campaign: Campaign, note: SwapNote) -> str:
    store = campaign.snapshots
    unsaved = restore.switch(store, note.swapped_in, note.on_disk, note.paths)
    message = (
        f"A {note.doing} of {campaign.name} was interrupted; the files are back as it found them."
    )
    if not unsaved or note.swapped_in == note.on_disk:
        return message
    patch = campaign.paths.unjudged_patch(note.on_disk)
    files.write(patch, store.patch(note.swapped_in, note.on_disk, note.paths))
    note.notice = (
        f"{text.some(unsaved)} changed meanwhile and was left alone, so it may lack the edit that "
        f"was being measured. That edit is in {patch}"
    )
    return f"{message} {note.notice}"


def _carry_out(campaign: Campaign, note: SwapNote, row: Experiment) -> str:
    assert note.survey
    best = row.state.best_version
    message = f"Finished an interrupted step of {campaign.name}: {row.status}."
    if row.status.undoes_the_edit:
        unsaved = restore.switch(campaign.snapshots, note.on_disk, best, note.paths)
        if unsaved:
            message += f" {text.some(unsaved)} changed meanwhile and was left alone."
    if row.commit:
        branch.advance(campaign, row.commit)
    campaign.tracker.save(Checkpoint(best, note.survey))
    ledger.update(campaign)
    strategy.update(campaign)
    return message
