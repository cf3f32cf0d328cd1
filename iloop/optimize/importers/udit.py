"""uditgoenka/autoresearch: `autoresearch-results.tsv`."""

from __future__ import annotations

from pathlib import Path

from iloop.optimize.importers import history, source, table
from iloop.optimize.importers.source import Source

LEDGER = "autoresearch-results.tsv"


def read(root: Path, metric: str) -> Source:
    found = table.read(root / LEDGER)
    column = history.metric_column(found, metric)
    bindings = {
        "editable_files": source.patterns(found.settings.get("scope", ""), root),
        "metric_cmd": found.settings.get("verify"),
        "gate_cmd": found.settings.get("guard"),
    }
    if source.key(column) != history.METRIC:
        bindings["metric_name"] = column
    past = history.read(found, column)
    return Source(
        tool="uditgoenka's autoresearch",
        root=root,
        name=source.slug(root.name),
        bindings=bindings,
        direction=history.stated_direction(found, column),
        runs=past.runs,
        flaws=past.flaws,
        goal=found.settings.get("goal", ""),
    )
