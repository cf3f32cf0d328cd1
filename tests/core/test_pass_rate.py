"""`iloop measure pass-rate` does not rise because tests broke."""

import re
import shlex

import pytest

from iloop.measure import junit
from iloop.system.errors import IloopError
from tests.harness.environment import CHECKOUT
from tests.harness.recorded import recorded

GOOD = '<testcase classname="t" name="good"/>'
BLANK = '<testcase classname="t" name="bad"/>'
BAD = '<testcase classname="t" name="bad"><failure/></testcase>'
UNTIDY = '<testcase classname="t" name="bad"><error message="failed on teardown"/></testcase>'


@pytest.fixture
def measure(tmp_path):
    def measure_report(report, total=None):
        if not report.startswith("<"):
            report = recorded(f"junit/{report}").stdout
        path = tmp_path / "r.xml"
        path.write_text(report, "utf-8")
        return junit.measure([str(path)], total)

    return measure_report


def failed(name):
    return f'<testsuite>{GOOD}<testcase name="{name}"><error/></testcase></testsuite>'


@pytest.mark.parametrize(
    "report",
    [
        "pytest-reruns",
        "pytest-teardown",
        "pytest-subtests",
        "gotestsum-reruns",
        "gotestsum-subtests",
        f'<testsuite tests="2">{GOOD}{BLANK}{BLANK}{BAD}</testsuite>',
        f'<testsuite tests="2">{GOOD}{BAD}{BAD}</testsuite>',
        f'<testsuite tests="3" name="mine">{GOOD}{BAD}{UNTIDY}</testsuite>',
    ],
)
def test_a_test_that_is_listed_again_counts_once(measure, report):
    assert measure(report) == {"pass_rate": 0.5, "passed": 1, "failed": 1, "skipped": 0, "tests": 2}


@pytest.mark.parametrize("report", ["jest", "vitest", "mocha", "mocha-xunit", "node"])
def test_tests_with_one_name_and_skipped_tests_all_count(measure, report):
    assert measure(report) == {"pass_rate": 0.5, "passed": 2, "failed": 1, "skipped": 1, "tests": 4}


def test_a_test_that_is_expected_to_fail_counts_as_skipped(measure):
    assert measure("pytest")["skipped"] == 2


@pytest.mark.parametrize(
    "report",
    [
        "pytest-interrupted",
        "pytest-exit",
        "pytest-unloadable",
        "pytest-skipped-file",
        "jest-unloadable-reported",
        "vitest-unloadable",
        "mocha-hook",
        "node-unloadable",
        "gotestsum-unbuildable",
        "gotestsum-unbuildable-old",
        "gotestsum-panic",
        failed("[build failed]"),
        failed("src/b.test.ts"),
        f'<testsuite name="mine" tests="1">{GOOD}<testcase/></testsuite>',
        f'<testsuite name="pytest" tests="1">{GOOD}{BLANK}</testsuite>',
    ],
)
def test_a_report_that_lacks_tests_needs_a_total(measure, report):
    with pytest.raises(IloopError, match=r"r\.xml .* --total"):
        measure(report)
    assert measure(report, total=10)["pass_rate"] == 0.1


def test_a_test_whose_name_ends_like_a_file_is_a_test(measure):
    assert measure(failed("reads config.js"))["pass_rate"] == 0.5


@pytest.mark.parametrize(
    ("report", "rate"), [("jest-unloadable", 0.25), ("pytest-exitfirst", 0.25)]
)
def test_a_total_makes_up_for_tests_that_left_no_trace(measure, report, rate):
    assert measure(report, total=4)["pass_rate"] == rate


def test_a_campaign_holds_the_total_at_the_baselines(lab):
    cases = "import pytest\nfrom src.lib import CASES, double\n\n"
    cases += "@pytest.mark.parametrize('n', CASES)\ndef test_double(n): assert double(n) == 2 * n\n"

    def library(numbers, formula):
        return {"src/lib.py": f"CASES = {numbers}\ndef double(n): return {formula}\n"}

    lab.space.commit(
        {
            ".gitignore": "__pycache__\nr.xml\n",
            "tests/test_double.py": cases,
            "tests/test_good.py": "def test_good(): pass\n",
            **library([0, 1, 3], "n"),
        }
    )
    run = "python -B -m pytest -q --continue-on-collection-errors --junitxml=r.xml"
    lab.begin("--maximize", "--metric", f"rm -f r.xml; {run} >&2; iloop measure pass-rate r.xml")
    lab.step(library([0], "n"), "drop the failing tests")
    lab.step({"src/lib.py": "raise ImportError\n"}, "break a test file")
    lab.step(library([0, 1, 3], "n + n"), "mend it")
    assert [(float(row[1]), row[2]) for row in lab.ledger[2:]] == [
        (0.5, "discard"),
        (0.25, "discard"),
        (1, "keep"),
    ]


def test_the_recipe_for_a_slow_suite_refuses_an_early_exit(lab):
    recipes = (CHECKOUT / "docs/recipes.md").read_text("utf-8")
    recipe = re.search(r"iloop optimize 'speed up the test suite'[^`]*", recipes)[0]
    words = shlex.split(recipe.replace("\\\n", ""))
    flags = words[words.index("--gate") : words.index("--metric")]
    lab.space.commit({"tests/conftest.py": "", "tests/test_good.py": "def test_good(): pass\n"})
    lab.space.commit({".gitignore": "__pycache__\njunit.xml\n"})
    lab.begin("--edit", "tests/conftest.py", *flags)
    step = lab.step({"tests/conftest.py": "import os\nos._exit(0)\n", "src/cost.txt": "1\n"})
    assert step["cause"] == "tests"
    assert "keep" not in lab.statuses[1:]
