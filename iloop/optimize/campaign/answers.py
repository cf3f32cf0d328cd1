"""Checking that a candidate still gives the baseline's answers, where the metric shows them."""

from __future__ import annotations

from typing import Any

from iloop.readers.reading import Reading

# What the baseline answered, under CHECKSUM, CORRECTNESS and the fields of `iloop measure sql`.
Expected = dict[str, Any]
CHECKSUM = "checksum"
CORRECTNESS = "correctness"

_SQL_FIELDS = {
    "hash": "the query returns other rows",
    "columns": "the columns have other names",
    "ordered": "the ORDER BY is gone",
    "ordered_hash": "the rows come in another order",
    "setup_effects": "the setup script does more than make indexes",
    "reads_tables": "the query reads no table",
}


def of_query(baseline: Reading) -> Expected:
    """What a candidate's query must repeat; nothing if the metric is not a query's."""
    fields = baseline.fields
    if "hash" not in fields or "median_ms" not in fields:
        return {}
    free = []
    if not fields.get("ordered"):
        free += ["ordered", "ordered_hash"]
    if not fields.get("reads_tables"):
        free.append("reads_tables")
    return {key: fields[key] for key in _SQL_FIELDS if key in fields and key not in free}


def why_wrong(reading: Reading, expected: Expected) -> str:
    """Empty if nothing in the reading shows a wrong answer."""
    if reading.correct is False:
        return "the metric printed `correctness: FAIL`"
    if CORRECTNESS in expected and reading.correct is None:
        return "the metric no longer prints `correctness:`"
    for key, why in _SQL_FIELDS.items():
        if key in expected and reading.fields.get(key) != expected[key]:
            return why
    return ""
