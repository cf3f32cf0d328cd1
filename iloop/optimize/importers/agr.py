"""AGR: `benchmark.py`, its checksums, `results.tsv` and `STRATEGY.md`."""

from __future__ import annotations

from pathlib import Path

from iloop.optimize.importers import history, source, table
from iloop.optimize.importers.source import Source

_BENCHMARK = "benchmark.py"
_CHECKSUMS = "baseline_checksums.json"


def is_in(root: Path) -> bool:
    columns = table.read(root / history.RESULTS).columns
    return (root / _CHECKSUMS).is_file() or any(key.startswith("total") for key in columns)


def read(root: Path, metric: str) -> Source:
    notes = source.prose(root / "program.md")
    column, runs = history.from_table(root / history.RESULTS, metric)
    command = ""
    if (root / _BENCHMARK).is_file():
        command = f"{source.python_command(_BENCHMARK, notes, root)} --verify"
    bindings = {
        "metric_cmd": command,
        "metric_name": column,
        "protect": source.present(root, _BENCHMARK, _CHECKSUMS),
    }
    name = source.slug(root.name)
    strategy = source.prose(root / "STRATEGY.md")
    return Source("AGR", root, name, bindings, runs, source.goal_in(notes), notes, strategy)
