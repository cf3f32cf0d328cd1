"""Test counts from what real runners printed. The right results follow from tests/recording."""

import re
import subprocess
import sys
from dataclasses import astuple

import pytest

from iloop.readers.runners import registry
from iloop.readers.runners.counts import TestCounts
from tests.harness.environment import CHECKOUT
from tests.harness.recorded import cases, recorded

# The cases that give each result: passed, failed, skipped and expected to fail. `floor` marks an
# incomplete run, `packages` one that counts no tests, and `nothing` output without a summary.
RIGHT = {
    "pytest": {
        "2 0 0 0": "passing",
        "4 2 1 1": "default colour quiet all-reasons no-reasons no-tracebacks xdist reruns twice",
        "57 3 0 0": "large",
        "1 2 0 0": "subtests subtests-quiet",
        "1 3 0 0": "fixtures nested nested-quiet",
        "2 1 0 0 floor": "exitfirst unloadable-continued xdist-unloadable",
        "0 1 0 0 floor": "unloadable",
        "0 0 0 0": "none none-quiet all-deselected",
        "1 0 0 0": "deselected nested-uncaptured",
        "0 0 2 0": "skipped",
        "2 0 0 0 floor": "interrupted exit second-died",
        "6 4 2 2": "twice-failing",
        "4 0 0 0": "tox",
        "nothing": "very-quiet died collect-only",
    },
    "unittest": {
        "1 0 0 0": "passing",
        "1 3 1 1": "default colour old twice",
        "57 3 0 0": "large",
        "1 1 0 0": "subtests",
        "1 1 0 0 floor": "class-setup unloadable",
        "0 0 2 0": "skipped",
        "0 0 0 0": "none none-old",
        "nothing": "interrupted",
    },
    "jest": {
        "2 0 0 0": "passing workspaces",
        "3 2 2 0": "default colour",
        "57 3 0 0": "large",
        "0 0 2 0": "skipped",
        "2 1 0 0 floor": "unloadable",
        "1 2 2 0 floor": "bail",
        "0 0 0 0": "none none-allowed",
        "nothing": "interrupted",
    },
    "vitest": {
        "2 0 0 0": "passing prefixed",
        "3 2 2 1": "default colour",
        "57 3 0 0": "large",
        "0 0 2 0": "skipped",
        "2 1 0 0 floor": "unloadable",
        "0 1 0 0 floor": "only-unloadable",
        "1 1 0 0 floor": "unhandled",
        "7 1 0 0 floor": "bail",
        "0 0 0 0": "none none-allowed",
        "4 2 1 1": "tap",  # Here the test that is to fail is `ok`, and the one to write is TODO.
        "nothing": "interrupted",
    },
    "mocha": {
        "2 0 0 0": "passing",
        "3 2 1 0": "default colour dots tap twice",
        "57 3 0 0": "large",
        "2 1 0 0 floor": "hook unloadable-parallel",
        "0 0 2 0": "skipped",
        "0 0 0 0": "none",
        "nothing": "unloadable interrupted",
    },
    "node-test": {
        "2 0 0 0": "spec-passing tap-passing",
        "3 2 1 1": "spec tap spec-colour",
        "37 3 0 0": "spec-large tap-large",
        "0 0 2 0": "spec-skipped tap-skipped",
        "2 1 0 0 floor": "spec-unloadable tap-unloadable",
        "3 3 1 1 floor": "spec-old tap-old",
        "0 0 0 0": "spec-none tap-none",
        "nothing": "spec-interrupted tap-interrupted",
    },
    "tap": {
        "2 0 0 0": "passing",
        "3 2 1 1": "default",
        "57 3 0 0": "large",
        "1 0 0 0 floor": "short bail",
        "0 0 1 0": "skipped",
        "7 2 1 1": "twice",
        "5 2 1 1": "colour",
        "1 1 1 0": "tape bats",
        "nothing": "unloadable interrupted prove",
    },
    "go-test": {
        "1 0 0 0 packages": "plain-passing plain-skipped plain-cover plain-interrupted bench",
        "1 1 0 0 packages": "plain",
        "0 1 0 0 packages": "plain-here",
        "1 1 0 0 floor packages": "plain-unbuildable",
        "0 1 0 0 floor packages": "plain-panic",
        "0 0 0 0 packages": "plain-none verbose-none json-none",
        # Interrupted, go prints no sign of the package that it was in, except with -json.
        "2 0 0 0": "verbose-passing json-passing verbose-interrupted",
        "3 2 1 0": "verbose json",
        "0 0 1 0": "verbose-skipped json-skipped",
        "2 1 0 0 floor": "verbose-unbuildable json-unbuildable json-interrupted",
        "1 1 0 0 floor": "verbose-panic json-panic",
        "57 3 0 0": "verbose-large",
        "1 2 1 0": "verbose-twice",
    },
    "cargo-test": {
        "2 0 1 0": "passing",
        "2 2 1 0 floor": "default",
        "3 2 1 0": "no-fail-fast colour quiet merged",
        "1 0 0 0": "filtered",
        "0 0 1 0": "skipped",
        "0 0 0 0": "none",
        "57 3 0 0 floor": "large",  # cargo does not say whether other programs were to follow.
        "1 0 1 0 floor": "died interrupted",
        "1 1 1 0": "doc-failure",
        "nothing": "unbuildable",
    },
    "nextest": {
        "1 0 1 0": "passing",
        "2 1 1 0 floor": "default",
        "2 2 1 0": "no-fail-fast colour retries final uncaptured",
        "1 0 4 0": "filtered",
        "0 0 5 0": "none",
        "2 0 2 0": "with-cargo-test",
        "1 2 0 0": "odd",
        "nothing": "unbuildable",
    },
    "ctest": {
        "2 0 0 0": "passing",
        "2 2 2 0": "default output parallel verbose repeated",
        "0 2 0 0 floor": "odd",
        "0 2 0 0": "nested nested-verbose",
        "2 1 0 0 floor": "stopped",
        "0 0 2 0": "skipped",
        "0 0 0 0": "none disabled",
        "nothing": "quiet",
    },
    "bun": {
        "2 0 0 0": "passing",
        "3 2 2 0": "default colour agent",
        "57 3 0 0": "large",
        "2 1 0 0 floor": "bail hook unloadable",
        "1 0 0 0": "filtered",
        "0 0 0 0": "none",
    },
    "maven": {
        "2 0 0 0": "passing",
        "2 3 1 0 floor": "default quiet unbuildable",
        "4 3 1 0": "at-end",
        "5 3 1 0": "reruns",
        "2 1 0 0 floor": "hook",
        "nothing": "quiet-passing",
    },
    "gradle": {
        "2 3 1 0 floor": "default quiet",
        "4 3 1 0": "events",
        "2 0 0 0": "events-passing",
        "2 1 0 0 floor": "hook-and-unbuildable",
        "nothing": "passing",
    },
    "junit": {
        "1 1 1 1": "pytest",
        "38 2 0 0": "pytest-large",
        "1 1 0 0": "pytest-reruns pytest-teardown pytest-subtests pytest-exitfirst"
        " gotestsum gotestsum-reruns gotestsum-subtests",
        "1 0 0 0 floor": "pytest-interrupted pytest-exit",
        "1 1 0 0 floor": "pytest-unloadable jest-unloadable-reported vitest-unloadable mocha-hook"
        " node-unloadable gotestsum-unbuildable"
        " gotestsum-unbuildable-old gotestsum-panic",
        "1 0 1 0 floor": "pytest-skipped-file",
        "0 0 0 0": "pytest-none",
        "2 1 1 0": "jest jest-colour vitest vitest-bail mocha mocha-xunit node",
        "1 0 0 0": "jest-unloadable",  # By default, jest-junit leaves no trace of the file.
        "1 1 2 0": "vitest-hook",
        "nothing": "mocha-unloadable mocha-unloadable-parallel",
    },
}
CASES = {
    f"{tool}/{case}": result
    for tool, results in RIGHT.items()
    for result, names in results.items()
    for case in names.split()
}
RACY = {"pytest/xdist-exitfirst"}


def read(name):
    result = recorded(name)
    return registry.read(result.stdout, result.stderr)


def described(counts):
    if counts is None:
        return "nothing"
    words = [counts.passed, counts.failed, counts.skipped, counts.expected_failures]
    words += ["floor"] * (not counts.is_complete) + ["packages"] * (not counts.counts_tests)
    return " ".join(map(str, words))


def test_every_recorded_case_has_a_right_result():
    assert {f"{tool}/{case}" for tool in RIGHT for case in cases(tool)} == {*CASES, *RACY}


@pytest.mark.parametrize("name", CASES)
def test_counts(name):
    assert described(read(name)) == CASES[name]


@pytest.mark.parametrize("name", CASES)
def test_counts_from_one_stream_with_windows_line_ends(name):
    result = recorded(name)
    merged = (result.stderr + result.stdout).replace("\n", "\r\n")
    assert described(registry.read(merged, "")) == CASES[name]


def test_workers_that_were_stopped_give_a_floor():
    counts = read("pytest/xdist-exitfirst")
    assert counts.failed
    assert not counts.is_complete


PYTEST_FAILURES = ["test_mixed.py::test_sum", "test_mixed.py::TestCart::test_price[a - b]"]
UNITTEST_FAILURES = ["test_mixed.Cart.test_price", "test_mixed.Cart.test_sum"]
NEXTEST_FAILURES = ["shop::mixed cart::price", "shop::mixed sum"]
BUN_FAILURES = ["mixed.test.js > cart > sum", "mixed.test.js > cart > price"]
MAVEN_FAILURES = ["shop.CartTest.odd(int)[2]", "shop.CartTest.sum", "shop.CartTest.price"]
GRADLE_FAILURES = [
    f":cart:test > CartTest > {name}" for name in ("odd(int) > [2] 2", "sum()", "price()")
]
NAMES = {
    "pytest/default": ("pytest", PYTEST_FAILURES),
    "pytest/reruns": ("pytest", PYTEST_FAILURES),
    "pytest/no-reasons": ("pytest", ["test_sum", "TestCart.test_price[a - b]"]),
    "pytest/unloadable": ("pytest", ["test_broken.py"]),
    "pytest/subtests": (
        "pytest",
        ["test_subtests.py::test_fixture", "test_subtests.py::TestOld::test_method"],
    ),
    "unittest/default": ("unittest", [*UNITTEST_FAILURES, "test_mixed.Cart.test_mended_bug"]),
    "unittest/old": ("unittest", UNITTEST_FAILURES),
    "unittest/unloadable": ("unittest", ["test_broken"]),
    "jest/colour": ("jest", ["mixed.test.js › cart › sum", "mixed.test.js › cart › price"]),
    "jest/unloadable": ("jest", ["broken.test.js"]),
    "vitest/colour": ("vitest", ["mixed.test.js > cart > sum", "mixed.test.js > cart > price"]),
    "vitest/unloadable": ("vitest", ["broken.test.js"]),
    "mocha/default": ("mocha", ["cart sum", "cart with fruit price"]),
    "node-test/spec": ("node:test", ["sum", "price"]),
    "node-test/tap": ("node:test", ["sum", "price"]),
    "tap/default": ("TAP", ["sum", "price"]),
    "go-test/plain": ("go test", ["TestSum", "TestCart/price"]),
    "go-test/json": ("go test", ["TestSum", "TestCart/price"]),
    "go-test/verbose-unbuildable": ("go test", ["shop/broken"]),
    "cargo-test/quiet": ("cargo test", ["cart::price", "sum"]),
    "nextest/default": ("cargo nextest", NEXTEST_FAILURES[:1]),
    "nextest/retries": ("cargo nextest", NEXTEST_FAILURES),
    "nextest/uncaptured": ("cargo nextest", NEXTEST_FAILURES),
    "nextest/odd": ("cargo nextest", ["shop::odd aborts", "shop::odd waits"]),
    "ctest/default": ("ctest", ["cart.sum", "cart.price (a - b)"]),
    "ctest/nested": ("ctest", ["quotes.unittest", "quotes.ctest"]),
    "bun/default": ("bun test", BUN_FAILURES),
    "bun/colour": ("bun test", BUN_FAILURES),
    "bun/large": ("bun test", [f"large.test.js > small {n}" for n in (7, 27, 47)]),
    "bun/unloadable": ("bun test", ["broken.test.js"]),
    "maven/default": ("Maven", MAVEN_FAILURES),
    "maven/quiet": ("Maven", MAVEN_FAILURES),
    "maven/reruns": ("Maven", MAVEN_FAILURES),
    "gradle/default": ("Gradle", GRADLE_FAILURES),
    "gradle/events": ("Gradle", GRADLE_FAILURES),
    "junit/pytest-reruns": ("JUnit XML", ["test_mixed::test_sum"]),
}


@pytest.mark.parametrize("name", NAMES)
def test_the_runner_and_the_failures_are_named(name):
    counts = read(name)
    assert (counts.runner, list(counts.failures)) == NAMES[name]


@pytest.mark.parametrize(
    "name",
    [
        "pytest/default",
        "pytest/quiet",
        "pytest/interrupted",
        "pytest/unloadable",
        "pytest/nested",
        "unittest/default",
        "jest/default",
        "jest/unloadable",
        "vitest/default",
        "vitest/unloadable",
        "mocha/passing",
        "node-test/spec-passing",
        "cargo-test/doc-failure",
    ],
)
def test_the_summary_is_enough(name):
    result = recorded(name)
    size = {"node-test/spec-passing": 6, "cargo-test/doc-failure": 100}.get(name, 5)
    tail = (result.stderr + result.stdout).splitlines(keepends=True)[-size:]
    assert described(registry.read("".join(tail), "")) == CASES[name]


def test_a_list_of_results_that_lost_its_start_is_not_taken_for_all_the_tests():
    def tail(name, size):
        return registry.read("\n".join(recorded(name).stdout.splitlines()[-size:]), "")

    assert tail("tap/large", 5) is None
    assert described(tail("tap/tape", 5)) == "1 1 1 0"
    assert described(tail("go-test/verbose-passing", 6)) == "1 0 0 0 packages"


def test_counts_that_a_passing_run_would_not_print_are_marked():
    marked = {name for name in CASES if (counts := read(name)) and counts.only_when_failing}
    assert marked == {
        "gradle/default",
        "gradle/quiet",
        "gradle/hook-and-unbuildable",
        "maven/quiet",
    }
    both = recorded("pytest/passing").stdout + recorded("maven/quiet").stdout
    assert registry.read(both, "").only_when_failing


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("nextest/default", "no pears"),
        ("nextest/final", "no pears"),
        ("ctest/output", "no pears"),
        ("bun/default", "no pears"),
        ("maven/default", "no pears"),
        ("gradle/default", "IllegalStateException"),
    ],
)
def test_each_failure_has_its_details(name, reason):
    result = recorded(name)
    results = registry.read_results(result.stdout, result.stderr)
    assert len(results.details) == results.counts.failed
    assert sum(reason in "\n".join(detail) for detail in results.details) == 1


def test_different_runners_are_added_up():
    names = ["pytest/default", "mocha/default", "go-test/verbose", "cargo-test/merged"]
    counts = registry.read("".join(recorded(name).stdout for name in names), "")
    assert counts.runner == "pytest + mocha + go test + cargo test"
    assert described(counts) == "13 8 4 1"
    assert counts.total == 26


@pytest.mark.parametrize(
    ("outer", "line"),
    [
        ("pytest/nested", "Ran 1 test"),
        ("cargo-test/merged", "no pears"),
        ("ctest/output", "no pears"),
        ("nextest/default", "no pears"),
        ("unittest/default", "KeyError: 'pear'"),
    ],
)
@pytest.mark.parametrize(
    "inner",
    ["pytest/default", "unittest/old", "jest/default", "go-test/verbose", "cargo-test/merged"],
)
def test_a_run_quoted_in_a_failure_is_not_counted(outer, line, inner):
    whole, quoted = (recorded(name).stdout or recorded(name).stderr for name in (outer, inner))
    counts = registry.read(whole.replace(line, f"\n{quoted}\n{line}"), "")
    assert counts == read(outer)


@pytest.mark.parametrize(
    "output",
    [
        "",
        "ok\n",
        "ok 1\n",
        "1..5\n",
        "3 files copied in 0.50s\n",
        "Found 2 errors in 1 file (checked 9 source files)\n",
        "All tests passed\n",
        '{"Action": 1}\n{"Action":\n',
        "<testsuite><testcase",
    ],
)
def test_other_output_has_no_counts(output):
    assert registry.read(output, "") is None


@pytest.mark.parametrize("name", [name for name in NAMES if "default" in name or "json" in name])
def test_output_cut_anywhere_is_read_without_an_error(name):
    result = recorded(name)
    whole = result.stdout + result.stderr
    for cut in range(0, len(whole), 23):
        for part in (whole[:cut], whole[cut:]):
            counts = registry.read(part, "")
            assert counts is None or min(astuple(counts)[1:5]) >= 0


def test_importing_the_registry_loads_no_runner():
    code = "import sys, iloop.readers.runners.registry; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=CHECKOUT, text=True).split()
    assert {"xml", "iloop.readers.runners.python"}.isdisjoint(loaded)


def test_counts_sum_themselves_up(screen):
    some = TestCounts("pytest", 1200, 3, 0, 4).summary
    assert sorted(re.findall(r"\d+(?:,\d+)?", some)) == ["1,200", "3", "4"]
    assert {"none": TestCounts("pytest").summary, "some": some} == screen
