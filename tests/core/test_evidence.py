"""Whether a pass means anything, on what real runners printed. No process runs."""

import re

import pytest

from iloop.loop.checks import Evidence
from iloop.loop.state.history import IterationRow, StartRow
from iloop.loop.task.past import Trend
from iloop.proof import checks
from iloop.proof.checks import CheckRun
from iloop.readers.runners.counts import TestCounts
from tests.harness.recorded import recorded


def run(case, command="test"):
    return checks.record(recorded(case)._replace(command=command))


def counted(passed, failed=0, skipped=0, exit_code=None, command="test", **more):
    if exit_code is None:
        exit_code = int(failed > 0)
    return CheckRun(command, exit_code, 1, TestCounts("pytest", passed, failed, skipped, **more))


def rows(start, *iterations):
    first = StartRow("id", 1, "task", None, {"verify": ["test"]}, checks=[start])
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


# The earlier runs, the new one, and the counts that an objection gives. None if there is none.
RUNS = {
    "all mended": ([counted(6, 3)], counted(9), None),
    "more tests, fewer skips": ([counted(6, 3, 2)], counted(12, 0, 1), None),
    "a test is gone": ([counted(6, 3)], counted(8), {8, 9}),
    "a new skip": ([counted(6, 3)] * 2, counted(11, 0, 1), {1}),
    "a new expected failure": ([counted(6, 3)], counted(8, expected_failures=1), {1}),
    "exit 0 with failures": ([counted(6, 3)], counted(6, 3, exit_code=0), {3, 6}),
    "the summary is gone": ([counted(6, 3)], CheckRun("test", 0), {3, 6}),
    "never a summary": ([CheckRun("test", 1)], CheckRun("test", 0), None),
    # The first complete run sets the standard, unless it ran nothing.
    "after a timeout": ([CheckRun("test", None), counted(6, 3)], counted(8), {8, 9}),
    "after an empty run": ([counted(0), counted(6, 3)], counted(8), {8, 9}),
    "after an incomplete run": (
        [counted(0, 1, is_complete=False), counted(6, 3)],
        counted(8),
        {8, 9},
    ),
    "after a run of skips": (
        [CheckRun("test", None), counted(0, 0, 9), counted(6, 3)],
        counted(6, 0, 3),
        {3},
    ),
    # An incomplete run is a floor, and a file that did not load was no test.
    "at the floor": ([counted(5, 1, is_complete=False)], counted(5, 0, 4), None),
    "under the floor": ([counted(5, 1, is_complete=False)], counted(4), {4, 5}),
    "under a floor that counts failures": (
        [counted(5, 1, is_complete=False, only_tests_fail=True)],
        counted(5, 0, 1),
        {5, 6},
    ),
    # In `a && b`, b shows only once a passes.
    "a second suite shows": ([counted(6, 3)], counted(20, 0, 2, runs=2), None),
    "a failure hides the second suite": ([counted(20, 1, runs=2)], counted(6, 3), None),
    "the second suite is gone": ([counted(20, 1, runs=2)], counted(9), {9, 21}),
}


@pytest.mark.parametrize("case", RUNS)
def test_a_run_beside_the_earlier_ones(case):
    earlier, now, counts = RUNS[case]
    said = objection(*earlier, now)
    if counts:
        assert counts <= {int(number) for number in re.findall(r"\d+", said)}
    else:
        assert not said


def test_what_each_objection_says(screen):
    said = {case: objection(*earlier, now) for case, (earlier, now, _) in RUNS.items()}
    assert {case: why for case, why in said.items() if why} == screen


@pytest.mark.parametrize("command", ["! pytest", "pytest; test $? = 1", "pytest | grep failed"])
def test_reported_failures_fail_whatever_the_exit_code(command):
    failing = counted(6, 3, exit_code=0, command=command)
    assert objection(failing, failing)


# The runs from the start on, how many tests fail in each, and the best iteration.
TRENDS = {
    "better, then worse": (
        [counted(41, 59), counted(78, 22), counted(98, 2), counted(39, 61)],
        [59, 22, 2, 61],
        2,
    ),
    "better, then level": ([counted(6, 3), counted(8, 1), counted(8, 1)], [3, 1, 1], 2),
    "only worse": ([counted(6, 3), counted(4, 5)], [3, 5], 0),
    "tests stop running": (
        [counted(6, 3), counted(8, 1), counted(0, 1, is_complete=False), CheckRun("test", 2)],
        [3, 1, 9, 9],
        1,
    ),
    "tests start running": ([counted(0, 1, is_complete=False), counted(6, 3)], [9, 3], 1),
    "no counts": ([CheckRun("test", 1), CheckRun("test", 0), CheckRun("test", 1)], [1, 0, 1], 1),
}


def trend_of(runs):
    return Trend(rows(*runs), Evidence(rows(*runs)))


@pytest.mark.parametrize("case", TRENDS)
def test_the_trend(case):
    runs, failing, best = TRENDS[case]
    trend = trend_of(runs)
    assert (list(trend.totals.values()), trend.best) == (failing, best)


def test_a_trend_is_described_only_if_tests_are_counted(screen):
    said = {case: trend_of(runs).describe() for case, (runs, _, _) in TRENDS.items()}
    assert not said.pop("no counts")
    assert all(said.values())
    assert said == screen
