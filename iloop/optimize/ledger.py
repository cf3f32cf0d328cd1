"""`ledger.tsv`, a view of the journal, and the copies that go with it under --sandbox-root."""

from __future__ import annotations

import csv
import io
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from iloop.evaluate import commands as bench
from iloop.optimize.campaign import LEDGER_ROWS, Campaign
from iloop.optimize.tree import Tree
from iloop.readers.reading import Reading
from iloop.record.journal import Row
from iloop.system import files, text

_MODE_COLUMNS = {"complexity": ["max_nesting", "loc"], "median_ms": ["rows", "hash_ok"]}


def path(campaign: Campaign) -> Path:
    sandbox = campaign.bindings.sandbox_root
    return (campaign.project.root / sandbox if sandbox else campaign.views) / "ledger.tsv"


def columns(found: Reading | None, expected: dict[str, Any] | None) -> dict[str, Any]:
    """What a ready-made metric adds to a row. The baseline has nothing to be checked against."""
    if not found:
        return {}
    hash_ok = "-" if expected is None else "no" if bench.wrong_answer(found, expected) else "yes"
    known = {**found.fields, "hash_ok": hash_ok}
    return {name: known.get(name) for name in _MODE_COLUMNS.get(found.name, [])}


def update(campaign: Campaign) -> None:
    """Append what is new, or rebuild the file if anybody else has touched it."""
    ledger, mark = path(campaign), campaign.folder / "ledger.mark"
    standing = campaign.standing()
    metric = standing.metric if standing else campaign.bindings.metric_name or "metric"
    extras = _MODE_COLUMNS.get(metric, []) if campaign.bindings.mode else []
    header = ["iter", metric, *extras, "status", "description"]
    header += [] if extras else ["reason"]

    def stamp() -> str:
        status = ledger.stat()
        return f"{status.st_size}:{status.st_mtime_ns}:{header}"

    def cells(row: Row) -> list[object]:
        more = [row.get("columns", {}).get(name) for name in extras]
        whole = [row["n"], row["value"], *more, row["status"], row["description"], row["reason"]]
        return whole[: len(header)]

    offset = 0
    with suppress(OSError, ValueError):
        seen, _, then = mark.read_text("utf-8").partition(" ")
        offset = int(seen) if then == stamp() and campaign.journal.has_line_end(int(seen)) else 0
    rows = [cells(row) for row in campaign.journal.rows(offset) if row["type"] in LEDGER_ROWS]
    if offset:
        with ledger.open("ab") as file:
            file.write(table(rows, "\t").encode())
    else:
        files.write(ledger, table([header, *rows], "\t"), durable=False)
    files.write(mark, f"{campaign.journal.size} {stamp()}", durable=False)


def table(rows: Iterable[Iterable[object]], delimiter: str) -> str:
    """Rows in which a spreadsheet runs no text as a formula."""

    def cell(value: object) -> object:
        if isinstance(value, str):
            line = text.one_line(value, 1000)
            return f"'{line}" if line.startswith(("=", "+", "-", "@")) and line != "-" else line
        return "" if value is None else f"{value:.12g}" if isinstance(value, float) else value

    output = io.StringIO()
    writer = csv.writer(output, delimiter=delimiter, lineterminator="\n")
    writer.writerows([cell(value) for value in row] for row in rows)
    return output.getvalue()


def keep_copies(tree: Tree, number: int, snapshot: str) -> None:
    """The editable files as they were before an experiment, in `iter<N>/`."""
    campaign = tree.campaign
    if campaign.bindings.sandbox_root:
        entries, folder = (
            campaign.snapshots.files(snapshot),
            path(campaign).parent / f"iter{number}",
        )
        for name in tree.editable(snapshot):
            files.write(
                folder / name, campaign.snapshots.content(entries[name].blob), durable=False
            )


def make_room(campaign: Campaign) -> str:
    """Another tool's ledger and copies may lie in the sandbox; they are not ours to overwrite."""
    ledger = path(campaign)
    if not (campaign.bindings.sandbox_root and ledger.exists()):
        return ""
    refuge = ledger.parent / f"before-iloop-{time.strftime('%Y%m%d-%H%M%S')}"
    refuge.mkdir()
    for old in [ledger, *ledger.parent.glob("iter[0-9]*/")]:
        old.rename(refuge / old.name)
    return f"Moved the sandbox's earlier ledger and copies to {refuge}."
