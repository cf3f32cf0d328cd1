"""What the model is shown of a command that failed."""

import pytest

from iloop.readers.excerpt import excerpt
from tests.core.test_runners import CASES, read
from tests.harness.recorded import printed, recorded

LARGE = [name for name in CASES if name.endswith("large") and name not in ("junit/pytest-large",)]


@pytest.mark.parametrize("name", LARGE)
def test_failures_are_shown_and_passes_are_not(name):
    shown = excerpt(recorded(name))
    counts = read(name)
    heading, *names = shown.splitlines()[:4]
    assert counts.summary in heading
    assert len(counts.failures) == counts.failed == 3
    assert all(failure in line for failure, line in zip(counts.failures, names))
    assert all(f"{n} is unlucky" in shown for n in (7, 22 if "node" in name else 27))
    assert not any(word in shown for word in ("PASS", "✓", "✔", "... ok", "\nok "))


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("pytest/unloadable", "No module named 'absent'"),
        ("pytest/no-tracebacks", "assert 3 == 4"),
        ("unittest/unloadable", "No module named 'absent'"),
        ("jest/unloadable", "Cannot find module './absent'"),
        ("vitest/unloadable", "Cannot find module './absent.js'"),
        ("vitest/unhandled", "nobody waits"),
        ("mocha/hook", "no database"),
        ("mocha/tap", "3 !== 4"),
        ("node-test/spec-unloadable", "Cannot find module './absent'"),
        ("node-test/tap-unloadable", "Cannot find module './absent'"),
        ("tap/default", "got: '3'"),
        ("go-test/plain-unbuildable", "undefined: absent"),
        ("go-test/json-unbuildable", "undefined: absent"),
        ("go-test/plain-panic", "panic: no database"),
        ("go-test/json", "no pears"),
        ("cargo-test/default", "left: 3"),
        ("junit/node", "no pears"),
    ],
)
def test_the_reason_is_shown(name, reason):
    assert reason in excerpt(recorded(name))


@pytest.mark.parametrize("limit", [100, 400, 2500])
def test_failures_fit_the_limit(limit):
    for name, result in CASES.items():
        if result != "nothing" and result.split()[1] != "0":
            assert len(excerpt(recorded(name), limit)) <= limit, name


def test_a_long_traceback_keeps_its_error():
    source = "    total += 1\n" * 500
    output = recorded("pytest/default").stdout.replace("    def test_sum():\n", source)
    shown = excerpt(printed(output))
    assert "E       assert 3 == 4" in shown
    assert "test_mixed.py:4: AssertionError" in shown
    assert "KeyError: 'a - b'" in shown


def test_many_failures_are_counted_where_they_cannot_be_shown(screen):
    output = "".join(f"not ok {n} - case {n}\n# {'why ' * 20}\n" for n in range(1, 501))
    shown = excerpt(printed(output + "1..500\n"))
    assert "500" in shown.splitlines()[0]
    assert "case 1\n" in shown and "case 500" not in shown
    assert shown == screen


def test_what_a_later_command_said_is_shown_too():
    output = recorded("pytest/large").stdout + "cart.py:1:8: F401 `os` imported but unused\n"
    assert "F401" in excerpt(printed(output))


def test_output_without_failed_tests_is_shown_as_it_is():
    output = recorded("pytest/passing").stdout + "FAIL Required test coverage of 90% not reached"
    assert excerpt(printed(output)) == output


def test_long_output_of_another_tool_gives_its_trouble_and_its_end():
    shown = excerpt(printed("error: no such thing\n" + "working\n" * 1000 + "gave up"))
    trouble, gap, *end = shown.splitlines()
    assert trouble == "error: no such thing"
    assert gap not in ("", "working")
    assert set(end) == {"working", "gave up"} and len(end) < 1000
    assert shown.endswith("gave up")
