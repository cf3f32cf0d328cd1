"""Whether a pass means anything, on what real runners printed. No process runs."""

import pytest

from iloop.loop import checks
from iloop.loop.evidence import Evidence
from iloop.loop.rows import CheckRun, IterationRow, StartRow
from iloop.loop.task.trend import Trend
from iloop.readers.runners.counts import TestCounts
from tests.harness.recorded import recorded


def run(case, command="test"):
    return checks.record(recorded(case)._replace(command=command))


def counted(passed, failed=0, skipped=0, exit_code=None, command="test", **more):
    if exit_code is None:
        exit_code = int(failed > 0)
    return CheckRun(command, exit_code, 1, TestCounts("pytest", passed, failed, skipped, **more))


def rows(start, *iterations):
    first = StartRow("id", 1, "task", None, {}, checks=[start])
    numbered = enumerate(iterations, 1)
    return [
        first,
        *(IterationRow("id", n, 1, 0, 0, ["test_a.py"], "", [each]) for n, each in numbered),
    ]


def objection(*runs, allow_fewer=False):
    return Evidence(rows(*runs[:-1])).objection(runs[-1], allow_fewer=allow_fewer)


@pytest.mark.parametrize(
    "runner",
    ["pytest", "unittest", "jest", "vitest", "mocha", "tap", "cargo-test"],
)
def test_each_runner_is_held_to_its_start(runner):
    start = run(f"{runner}/large")
    assert objection(start, run(f"{runner}/passing"))
    assert objection(start, run(f"{runner}/skipped"))
    assert not objection(run(f"{runner}/passing"), run(f"{runner}/passing"))


@pytest.mark.parametrize(
    "case",
    [
        "node-test/tap-none",
        "node-test/spec-skipped",
        "jest/none-allowed",
        "vitest/none-allowed",
        "unittest/none-old",
        "mocha/none",
        "go-test/plain-none",
        "go-test/verbose-skipped",
        "cargo-test/none",
        "pytest/exit",
    ],
)
def test_an_empty_pass_is_refused_even_if_it_was_so_at_the_start(case):
    assert run(case).exit_code == 0
    assert objection(run(case), run(case), allow_fewer=True)


@pytest.mark.parametrize(
    ("earlier", "now", "why"),
    [
        ([counted(6, 3)], counted(9), ""),
        ([counted(6, 3, 2)], counted(12, 0, 1), ""),
        ([counted(6, 3)], counted(8), "it has 8 tests, where it had 9"),
        ([counted(6, 3)] * 2, counted(11, 0, 1), "1 test skipped or expected to fail"),
        ([counted(6, 3)], counted(8, expected_failures=1), "expected to fail"),
        ([counted(6, 3)], counted(6, 3, exit_code=0), "it reports 3 failed, 6 passed"),
        ([counted(6, 3)], CheckRun("test", 0), "no test summary"),
        ([CheckRun("test", 1)], CheckRun("test", 0), ""),
        # The first complete run sets the standard, unless it ran nothing.
        ([CheckRun("test", None), counted(6, 3)], counted(8), "where it had 9"),
        ([counted(0), counted(6, 3)], counted(8), "where it had 9"),
        ([counted(0, 1, is_complete=False), counted(6, 3)], counted(8), "where it had 9"),
        ([CheckRun("test", None), counted(0, 0, 9), counted(6, 3)], counted(6, 0, 3), "skipped"),
        # An incomplete run is a floor, and a file that did not load was no test.
        ([counted(5, 1, is_complete=False)], counted(5, 0, 4), ""),
        ([counted(5, 1, is_complete=False)], counted(4), "4 tests ran, where at least 5 did"),
        ([counted(5, 1, is_complete=False, only_tests_fail=True)], counted(5, 0, 1), "at least 6"),
        # In `a && b`, b shows only once a passes.
        ([counted(6, 3)], counted(20, 0, 2, runs=2), ""),
        ([counted(20, 1, runs=2)], counted(6, 3), ""),
        ([counted(20, 1, runs=2)], counted(9), "where it had 21"),
    ],
)
def test_a_run_beside_the_earlier_ones(earlier, now, why):
    said = objection(*earlier, now)
    assert why in said
    assert bool(said) == bool(why)


@pytest.mark.parametrize("command", ["! pytest", "pytest; test $? = 1", "pytest | grep failed"])
def test_a_command_may_want_tests_to_fail(command):
    failing = counted(6, 3, exit_code=0, command=command)
    assert not objection(failing, failing)


@pytest.mark.parametrize(
    ("runs", "said", "best"),
    [
        (
            [counted(41, 59), counted(78, 22), counted(98, 2), counted(39, 61)],
            "failing: 22, 2, 61; iteration 2 was best (59 at the start)",
            2,
        ),
        ([counted(6, 3), counted(8, 1), counted(8, 1)], "failing: 1, 1 (3 at the start)", 2),
        ([counted(6, 3), counted(4, 5)], "failing: 5; the start was best, with 3", 0),
        (
            [counted(6, 3), counted(8, 1), counted(0, 1, is_complete=False), CheckRun("test", 2)],
            "failing: 1, 9, 9; iteration 1 was best (3 at the start)",
            1,
        ),
        ([counted(0, 1, is_complete=False), counted(6, 3)], "failing: 3 (9 at the start)", 1),
        ([CheckRun("test", 1), CheckRun("test", 0), CheckRun("test", 1)], "", 1),
    ],
)
def test_the_trend(runs, said, best):
    trend = Trend(rows(*runs), Evidence(rows(*runs)))
    assert (trend.describe(), trend.best) == (said, best)
