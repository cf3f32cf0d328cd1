"""Changing the files on disk so that a kill at any moment loses nothing.

A note is saved before any file is swapped. An experiment's journal row is the point of no return:
without it the user's version is put back, and with it the verdict is carried out.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from iloop.optimize.campaign import ledger, strategy
from iloop.optimize.campaign.campaign import Campaign
from iloop.optimize.campaign.rows import Attempt, Experiment
from iloop.optimize.landing import branch, land
from iloop.record.project import Project
from iloop.system import failures, files, stored, text
from iloop.system.errors import IloopError, Problem
from iloop.system.git import GitError
from iloop.system.quick import dataclass
from iloop.tree import aside, restore, swapping
from iloop.tree.objects import Entries
from iloop.tree.survey import Survey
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
    new_tests: str = stored.key("new_tests", "", omit_if_empty=True)
    """A snapshot of the tests that came with the change, and are kept off the disk for now."""
    notice: str = stored.key("remark", "")
    """Anything about the files that the user must be told."""

    def save(self, project: Project) -> None:
        files.save(project.paths.swap_note, self)

    def update(self, project: Project, on_disk: str, swapped_in: str, paths: list[str]) -> None:
        """Call this before the files change. It saves the note only if that is needed."""
        if (self.on_disk, self.swapped_in, self.paths) != (on_disk, swapped_in, paths):
            self.on_disk, self.swapped_in, self.paths = on_disk, swapped_in, paths
            self.save(project)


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
        message = _carry_out(campaign, note, row) if row else _put_back(campaign, note)
    except (OSError, GitError) as error:
        why = failures.explain(error)
        if row:
            raise IloopError(Problem.VERDICT_PENDING, number=row.number, why=why) from error
        raise IloopError(Problem.SWAP_PENDING, files=note.paths, why=why) from error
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
    bring_back_tests(campaign, note)
    message = (
        f"A {note.doing} of {campaign.name} was interrupted; the files are back as it found them."
    )
    if not unsaved or note.swapped_in == note.on_disk:
        return message
    patch = campaign.paths.unjudged_patch(note.on_disk)
    files.write(patch, store.patch(note.swapped_in, note.on_disk, note.paths))
    note.notice = (
        f"iloop left alone what was saved meanwhile in {text.some(unsaved)}. The edit that was "
        f"being measured may be missing there, and is in {patch}"
    )
    return f"{message} {note.notice}"


def bring_back_tests(campaign: Campaign, note: SwapNote) -> None:
    if note.new_tests:
        store = campaign.snapshots
        restore.switch(store, note.on_disk, note.new_tests, store.files(note.new_tests))


def _carry_out(campaign: Campaign, note: SwapNote, row: Experiment) -> str:
    assert note.survey
    best = row.state.best_version
    message = f"Finished an interrupted step of {campaign.name}: {row.status}."
    if row.status.undoes_the_edit:
        unsaved = restore.switch(campaign.snapshots, note.on_disk, best, note.paths)
        if unsaved:
            message += f" It left alone what was saved meanwhile in {text.some(unsaved)}."
    if row.commit:
        branch.advance(campaign, row.commit)
    campaign.tracker.save(Checkpoint(best, note.survey))
    ledger.update(campaign)
    strategy.update(campaign)
    return message


def recover(project: Project) -> str:
    """Returns all that the user has yet to be told about their files."""
    return text.lines(finish_interrupted(project), aside.take_notices(project))


def finish_interrupted(project: Project) -> str:
    """Covers every project of the work tree."""
    owners = (_project_of(project, path) for path in project.paths.all_swap_notes())
    return text.lines(*(_finish(owner) for owner in owners if owner))


def _project_of(here: Project, note: Path) -> Project | None:
    """None if the note is another work tree's."""
    if note == here.paths.swap_note:
        return here
    with suppress(FileNotFoundError):  # Its own process may just have finished with it.
        name = json.loads(note.read_bytes()).get("campaign")
        project = Campaign(here, name).at_home().project if name else here.with_latest_loop()
        if note == project.paths.swap_note:
            return project
    return None


def _finish(project: Project) -> str:
    path = project.paths.swap_note
    keys = json.loads(path.read_bytes())
    if swapping.TASK_KEY in keys:
        return swapping.recover(project)
    campaign = Campaign(project, keys.get("campaign", ""))
    branch.remove_stale_lock(campaign)
    if land.LANDING_KEY in keys:
        return land.resume(campaign, files.load(land.LandingNote, path).move)
    note = files.load(SwapNote, path)
    restore.remove_drafts(project, note.paths)
    return settle(campaign, note)
