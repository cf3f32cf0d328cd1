"""The share of tests that passed, from JUnit XML."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from iloop.measure import paths
from iloop.readers.runners import junit
from iloop.readers.runners.counts import TestCounts, add_up
from iloop.system import text
from iloop.system.errors import IloopError, Problem


def measure(names: Sequence[str], total: int | None) -> dict[str, float]:
    reports = {paths.existing_file(name, "report").resolve(): name for name in names}
    counts = add_up([_count(path, name, total) for path, name in reports.items()])
    if not counts.total:
        raise IloopError(Problem.NO_TEST_CASES, names=list(names))
    tests = max(counts.total, total or 0)
    return {
        "pass_rate": counts.passed / tests,
        "passed": counts.passed,
        "failed": counts.failed,
        "skipped": counts.skipped + counts.expected_failures,
        "tests": tests,
    }


def _count(path: Path, name: str, total: int | None) -> TestCounts:
    try:
        report = junit.read(path.read_bytes())
    except junit.Unreadable as error:
        raise IloopError(Problem.BAD_XML, file=name, why=error) from None
    if report.hides_failures:
        raise IloopError(Problem.HIDDEN_FAILURES, file=name)
    if report.gap and total is None:
        raise IloopError(Problem.FLATTERING_REPORT, file=name, gap=text.one_line(report.gap))
    return report.counts
