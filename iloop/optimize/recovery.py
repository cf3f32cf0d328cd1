"""Making an experiment all or nothing, whenever iloop is killed.

A note is written before any file is swapped. The journal row is the point of no return: without
it the candidate is put back on disk, and with it the verdict is carried out.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from typing import Any

from iloop.optimize import ledger, strategy
from iloop.optimize.campaign import Campaign
from iloop.optimize.git import branch
from iloop.record import restore, snapshots
from iloop.record.journal import Row
from iloop.record.merge import Version
from iloop.record.project import Project
from iloop.record.survey import Survey
from iloop.record.watch import Checkpoint
from iloop.system import errors, files, text
from iloop.system.errors import IloopError
from iloop.system.git import GitError


@dataclass
class Note:
    campaign: str
    found: str
    """The snapshot of what was on disk, and has to be there again if no row is written."""
    other: str
    """The snapshot that may have been swapped in."""
    paths: list[str]
    token: str = ""
    """Names the journal row, once one is about to be written."""
    survey: dict[str, Any] | None = None
    doing: str = "measurement"
    remark: str = ""
    """Anything about the files that the user must hear of."""

    def write(self, project: Project) -> None:
        files.write(project.swap_note, json.dumps(asdict(self)))


@contextmanager
def swapping(campaign: Campaign, note: Note) -> Iterator[None]:
    note.write(campaign.project)
    try:
        yield
    finally:
        _settle(campaign, note)


def write_all_or_none(campaign: Campaign, versions: dict[str, Version | None]) -> None:
    """The caller holds the tree lock."""
    project, store = campaign.project, campaign.snapshots
    found = store.of({path: snapshots.read(project, path) for path in versions})
    note = Note(campaign.name, found, store.of(versions), list(versions), doing="restore")
    note.write(project)
    try:
        restore.write(project, versions)
    except BaseException:
        _settle(campaign, note)
        raise
    project.swap_note.unlink()


def recover(project: Project) -> str:
    """Finish what a killed process left. The caller holds the tree lock."""
    if not project.swap_note.exists():
        return ""
    stored = json.loads(project.swap_note.read_bytes())
    campaign = Campaign(project, stored["campaign"])
    branch.unlock(campaign)
    if "landing" in stored:
        from iloop.optimize.git import land as landing

        return landing.resume(campaign, landing.Move(**stored["landing"]))
    note = Note(**stored)
    restore.remove_drafts(project, note.paths)
    return _settle(campaign, note)


def recover_if_idle(project: Project) -> str:
    with suppress(files.Busy), project.tree_lock():
        return recover(project)
    return ""


def _settle(campaign: Campaign, note: Note) -> str:
    row = next(campaign.journal.newest_first(note.token), None) if note.token else None
    try:
        said = _carry_out(campaign, note, row) if row else _put_back(campaign, note)
    except (OSError, GitError) as error:
        undone = (
            f"The verdict on #{row['n']} ({row['status']}) is recorded but not yet carried out"
            if row
            else f"{text.some(note.paths, 3)} may hold another version than yours, which is saved"
        )
        raise IloopError(
            f"{undone}. Any iloop command puts that right, once this is mended: "
            f"{errors.explain(error)}"
        ) from error
    campaign.project.swap_note.unlink()
    return said


def _put_back(campaign: Campaign, note: Note) -> str:
    foreign = restore.switch(campaign.snapshots, note.other, note.found, note.paths)
    said = (
        f"A {note.doing} of {campaign.name} was interrupted; the files are back as it found them."
    )
    if not foreign:
        return said
    patch = campaign.views / f"unjudged-{note.found[:8]}.patch"
    files.write(patch, campaign.snapshots.patch(note.other, note.found, note.paths))
    note.remark = (
        f"{text.some(foreign)} changed meanwhile and was left alone, so it may lack the edit that "
        f"was being measured. That edit is in {patch}"
    )
    return f"{said} {note.remark}"


def _carry_out(campaign: Campaign, note: Note, row: Row) -> str:
    assert note.survey
    best, foreign = row["standing"]["snapshot"], []
    if row["status"] in ("discard", "crash"):
        foreign = restore.switch(campaign.snapshots, note.found, best, note.paths)
    if row.get("commit"):
        branch.advance(campaign, row["commit"])
    Checkpoint(best, Survey(**note.survey)).save(campaign.reference_file)
    ledger.update(campaign)
    strategy.update(campaign)
    left = f" {text.some(foreign)} changed meanwhile and was left alone." if foreign else ""
    return f"Finished an interrupted step of {campaign.name}: {row['status']}.{left}"
