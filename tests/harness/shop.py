"""A project with a real test suite, in which a test decides how many tests fail."""

CHECK = "pytest -q"
QUICK_CHECK = "sh suite.sh"
TESTS = """\
import pytest
from shop import BROKEN

@pytest.mark.parametrize("n", range(9))
def test_price(n):
    assert n >= BROKEN
"""
SKIP_ALL = "pytestmark = pytest.mark.skip\n"


def failing(count):
    # The length differs too, or Python's bytecode cache could hide a change within a second.
    return {"shop.py": f"BROKEN = {count}{' ' * count}\n"}


def suite(**counts):
    """For QUICK_CHECK, which only prints pytest's last line: `suite(failed=3, passed=6)`."""
    summary = ", ".join(f"{count} {outcome}" for outcome, count in counts.items())
    return {"suite.sh": "cat result; ! grep -q failed result\n", "result": f"{summary} in 0.01s\n"}


def set_up(space, count=3):
    space.commit({**failing(count), "test_shop.py": TESTS, ".gitignore": "__pycache__/\n"})
    space.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    return space
