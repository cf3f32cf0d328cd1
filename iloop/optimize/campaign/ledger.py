"""`ledger.tsv`, a view of the journal, and the copies that go with it under --sandbox-root."""

from __future__ import annotations

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from iloop.concerns import Concern
from iloop.optimize.campaign import answers, bindings
from iloop.optimize.campaign.answers import Expected
from iloop.optimize.campaign.campaign import Campaign
from iloop.optimize.campaign.rows import LEDGER_ROWS, Experiment, LedgerRow, VersionRow
from iloop.readers.reading import Reading
from iloop.system import files, spreadsheet
from iloop.tree import aside, objects, restore


def path(campaign: Campaign) -> Path:
    if sandbox := campaign.bindings.sandbox_root:
        return campaign.project.root / sandbox / campaign.paths.ledger.name
    return campaign.paths.ledger


def columns(reading: Reading | None, expected: Expected | None) -> dict[str, Any]:
    """What a ready-made metric adds to a row. A baseline has nothing to be checked against."""
    if not reading:
        return {}
    hash_ok = "-"
    if expected is not None:
        hash_ok = "no" if answers.why_wrong(reading, expected) else "yes"
    known = {**reading.fields, "hash_ok": hash_ok}
    return {name: known.get(name) for name in bindings.LEDGER_COLUMNS.get(reading.name, ())}


def update(campaign: Campaign) -> None:
    """Append what is new, or rebuild the file if anybody else has touched it."""
    ledger = path(campaign)
    metric = campaign.bindings.metric_name or "metric"
    if state := campaign.state():
        metric = state.metric
    extras = bindings.LEDGER_COLUMNS.get(metric, ()) if campaign.bindings.mode else ()
    header = ["iter", metric, *extras, "status", "description"]
    if not extras:
        header.append("reason")
    offset = _journal_offset(campaign, ledger, header)
    new_rows = campaign.journal.oldest_first(*LEDGER_ROWS, offset=offset)
    rows = [_cells(row, extras) for row in new_rows]
    if offset:
        with ledger.open("ab") as file:
            file.write(spreadsheet.table(rows, "\t").encode())
    else:
        content = spreadsheet.table([header, *rows], "\t").encode(errors="replace")
        _save_others_edits(campaign, ledger, content)
        files.write(ledger, content, durable=False)
    mark = f"{campaign.journal.size} {_signature(ledger)}{header}"
    files.write(campaign.paths.ledger_mark, mark, durable=False)


def _save_others_edits(campaign: Campaign, ledger: Path, content: bytes) -> None:
    if not ledger.is_file() or content.startswith(ledger.read_bytes()):
        return
    with suppress(OSError):
        if _signature(ledger) in campaign.paths.ledger_mark.read_text("utf-8"):
            return  # It is as iloop left it, under another header.
    name = os.path.relpath(ledger, campaign.project.root)
    aside.save_and_notify(campaign.project, [name], Concern.LEDGER_EDITED)


def _journal_offset(campaign: Campaign, ledger: Path, header: list[str]) -> int:
    """How much of the journal the ledger holds; 0 if it is not as iloop left it."""
    with suppress(OSError, ValueError):
        offset, _, signature = campaign.paths.ledger_mark.read_text("utf-8").partition(" ")
        is_untouched = signature == f"{_signature(ledger)}{header}"
        if is_untouched and campaign.journal.has_line_end(int(offset)):
            return int(offset)
    return 0


def _signature(ledger: Path) -> str:
    status = ledger.stat()
    return f"{status.st_size}:{status.st_mtime_ns}:"


def _cells(row: LedgerRow, extras: tuple[str, ...]) -> list[object]:
    value = row.value
    if isinstance(row, Experiment) and row.comparison:
        value = row.comparison.candidate
        if value not in row.comparison.candidate_samples:
            value = float(f"{value:.7g}")  # It was chained, so its further digits mean nothing.
    if not extras:
        return [row.number, value, row.status, row.description, row.reason]
    known = row.columns if isinstance(row, VersionRow) else {}
    return [row.number, value, *map(known.get, extras), row.status, row.description]


def keep_copies(campaign: Campaign, number: int, version: str) -> None:
    """Copy the editable files, as they were before an experiment, to `iter<N>/`."""
    project = campaign.project
    if not campaign.bindings.sandbox_root:
        return
    folder = os.path.relpath(
        os.path.realpath(path(campaign).parent / f"iter{number}"), project.root
    )
    entries = campaign.snapshots.entries(version, campaign.tracker.editable(version))
    # A file above the project must not lead out of the folder.
    copies = {f"{folder}/{name.replace('../', '_/')}": entry for name, entry in entries.items()}
    found = objects.entries_on_disk(project, copies)
    due = {name: entry for name, entry in copies.items() if entry != found[name]}
    aside.save_and_notify(project, list(due), Concern.IN_SANDBOX_ROOT)
    restore.write(campaign.snapshots, due)


def make_room(campaign: Campaign) -> str:
    """Move aside another tool's ledger and copies, if the sandbox holds any."""
    ledger = path(campaign)
    if not (campaign.bindings.sandbox_root and ledger.exists()):
        return ""
    refuge = ledger.parent / f"before-iloop-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"
    refuge.mkdir()
    for old in [ledger, *ledger.parent.glob("iter[0-9]*/")]:
        old.rename(refuge / old.name)
    return f"Moved the sandbox's earlier ledger and copies to {refuge}."
