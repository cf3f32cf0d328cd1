"""Karpathy's autoresearch: `train.py`, `program.md` and `results.tsv`."""

from __future__ import annotations

from pathlib import Path

from iloop.optimize.importers import history, source, table
from iloop.optimize.importers.source import Direction, Source
from iloop.readers import quantity

_TRAINING = "train.py"
_METRIC = "val_bpb"
_TIMEOUT = 900  # Five minutes of training, plus start-up, compiling and evaluation.


def is_in(root: Path) -> bool:
    if (root / history.RESULTS).is_file():
        return True
    return (root / _TRAINING).is_file() and (root / "program.md").is_file()


def read(root: Path, metric: str) -> Source:
    notes = source.prose(root / "program.md")
    found = table.read(root / history.RESULTS)
    column = history.metric_column(found, metric, history.METRIC, _METRIC)
    direction = history.stated_direction(found, column)
    name = column or metric
    if source.key(name) in ("", source.key(_METRIC)):
        name = _METRIC
        direction = direction or Direction.LOWER
        _mark_crashes(found, column)
    past = history.read(found, column)
    editable = source.present(root, _TRAINING)
    command = ""
    if editable:
        command = source.python_command(_TRAINING, notes, root)
    bindings = {
        "editable_files": editable,
        "metric_cmd": command,
        "metric_name": name,
        "protect": source.present(root, "prepare.py"),
        "timeout": _TIMEOUT,
    }
    return Source(
        tool="Karpathy's autoresearch",
        root=root,
        name=source.slug(root.name),
        bindings=bindings,
        direction=direction,
        runs=past.runs,
        flaws=past.flaws,
        goal=source.goal_in(notes),
        notes=notes,
    )


def _mark_crashes(found: table.Table, column: str) -> None:
    """This tool logs 0 for a crash, whatever the status says."""
    for row in found.rows:
        number = quantity.read(row.figures.get(column, ""))
        if number and number.value == 0:
            row.facts["status"] = "crash"
