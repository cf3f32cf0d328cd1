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


def test_a_report_that_lacks_tests_needs_a_total(measure, screen):
    reports = [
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
    ]
    complaints = {}
    for report in reports:
        with pytest.raises(IloopError, match=r"(?s)(?=.*r\.xml)(?=.*--total)") as raised:
            measure(report)
        complaints[report] = str(raised.value)
        assert measure(report, total=10)["pass_rate"] == 0.1, report
    assert complaints == screen


def test_a_test_whose_name_ends_like_a_file_is_a_test(measure):
    assert measure(failed("reads config.js"))["pass_rate"] == 0.5


@pytest.mark.parametrize(
    ("report", "rate"), [("jest-unloadable", 0.25), ("pytest-exitfirst", 0.25)]
)
def test_a_total_makes_up_for_tests_that_left_no_trace(measure, report, rate):
    assert measure(report, total=4)["pass_rate"] == rate


def test_a_campaign_holds_the_total_at_the_baselines(lab):
    def report(*passes):
        outcomes = ("" if has_passed else "<failure/>" for has_passed in passes)
        cases = (f'<testcase name="t{n}">{each}</testcase>' for n, each in enumerate(outcomes))
        return {"src/report.xml": f"<testsuite>{''.join(cases)}</testsuite>"}

    lab.space.commit(report(True, True, False, False))
    lab.begin("--maximize", "--metric", "iloop measure pass-rate src/r*")
    lab.step(report(True, True), "drop the failing tests")
    lab.step({"src/report.xml": recorded("junit/pytest-unloadable").stdout}, "break a test file")
    lab.step(report(True, True, True, True), "mend it")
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
