"""Figures that follow on from the reference, keep by keep, whatever the machine's load did."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TypeVar, cast

from iloop.optimize.rows import Experiment, Reference, SideBySide
from iloop.optimize.state import Status
from iloop.record.journal import Journal, Row
from iloop.stats.figures import chained
from iloop.stats.samples import Comparison

R = TypeVar("R", bound=Row)


def best_value(journal: Journal) -> float:
    best = 0.0
    for row in chained_rows(journal, Reference, Experiment, SideBySide):
        if isinstance(row, SideBySide):
            best = row.comparison.candidate
        elif isinstance(row, (Reference, Experiment)):
            best = row.state.best_value
    return best


def chained_rows(journal: Journal, *kinds: type[R]) -> Iterator[R]:
    """The rows of these kinds, oldest first, with figures that follow on from the reference.

    Older journals hold each comparison's raw medians, which drift with the machine's load.
    """
    reference = 0.0
    best = 0.0
    rows: Iterator[Row] = journal.oldest_first(Reference, Experiment, SideBySide, *kinds)
    for row in rows:
        if isinstance(row, Reference):
            reference = row.state.reference_value
            best = row.state.best_value
        elif isinstance(row, SideBySide):
            _chain(row.comparison, reference)
            best = row.comparison.candidate
        elif isinstance(row, Experiment):
            if row.comparison and not row.state.profile.is_deterministic:
                _chain(row.comparison, best)
                row.value = row.comparison.candidate
            if row.comparison and row.status is Status.KEEP:
                best = row.comparison.candidate
            row.state.best_value = best
        if type(row) in kinds:
            yield cast(R, row)


def _chain(comparison: Comparison, on_record: float) -> None:
    if comparison.incumbent == on_record:
        return
    measured = comparison.candidate
    comparison.candidate = chained(on_record, comparison.incumbent, measured)
    if min(on_record, comparison.incumbent, measured) > 0:
        factor = comparison.candidate / measured
        comparison.parts = {name: value * factor for name, value in comparison.parts.items()}
    comparison.incumbent = on_record
