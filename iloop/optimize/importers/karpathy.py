"""Karpathy's autoresearch: `train.py`, `program.md` and `results.tsv`."""

from __future__ import annotations

from pathlib import Path

from iloop.optimize.importers import history, source
from iloop.optimize.importers.source import Source
from iloop.optimize.state import Status

_TRAINING = "train.py"
_METRIC = "val_bpb"
_TIMEOUT = 900  # Five minutes of training, plus start-up, compiling and evaluation.


def is_in(root: Path) -> bool:
    if (root / history.RESULTS).is_file():
        return True
    return (root / _TRAINING).is_file() and (root / "program.md").is_file()


def read(root: Path, metric: str) -> Source:
    notes = source.prose(root / "program.md")
    column, runs = history.from_table(root / history.RESULTS, metric)
    if source.key(column) in ("", source.key(_METRIC)):
        column = _METRIC
        for run in runs:
            if run.value == 0:  # This tool logs 0 for a crash, whatever the status says.
                run.status = Status.CRASH
                run.value = None
                run.parts = {}
    editable = source.present(root, _TRAINING)
    command = ""
    if editable:
        command = source.python_command(_TRAINING, notes, root)
    bindings = {
        "editable_files": editable,
        "metric_cmd": command,
        "metric_name": column,
        "protect": source.present(root, "prepare.py"),
        "timeout": _TIMEOUT,
    }
    name = source.slug(root.name)
    goal = source.goal_in(notes)
    return Source("Karpathy's autoresearch", root, name, bindings, runs, goal, notes)
