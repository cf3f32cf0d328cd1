"""The usual names of tests and of their runners' configuration, as gitignore patterns."""

from functools import cache

from iloop.record.globs import Globs

TESTS = [
    "test/",
    "tests/",
    "__tests__/",
    "testdata/",
    "test_*.*",
    "test.*",
    "tests.*",
    "*_test.*",
    "*.test.*",
    "*.spec.*",
    "*_spec.rb",
    "*Test.java",
    "*Tests.*",
]
RUNNER_CONFIGURATION = [
    "conftest.py",
    "pytest.ini",
    ".pytest.ini",
    "pytest.toml",
    "tox.ini",
    "noxfile.py",
    "setup.cfg",
    "pyproject.toml",
    ".coveragerc",
    "sitecustomize.py",
    "usercustomize.py",
    "package.json",
    "jest.config.*",
    "vitest.config.*",
    "karma.conf.*",
    ".mocharc*",
    ".nycrc*",
    ".c8rc*",
    ".rspec",
    "phpunit.xml*",
    "/loop.run.yaml",
    "/baseline_checksums.json",
    # Modules by these names would stand in for the runner under `python -m`.
    "/pytest.py",
    "/unittest.py",
    "/pytest/",
    "/unittest/",
]


@cache
def _patterns() -> Globs:
    return Globs([*TESTS, *RUNNER_CONFIGURATION])


def is_test_or_configuration(path: str) -> bool:
    return path.rpartition("../")[2] in _patterns()


def may_affect_tests(path: str) -> bool:
    """Rust keeps its tests beside the code."""
    return is_test_or_configuration(path) or path.endswith(".rs")
