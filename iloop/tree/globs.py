"""Sets of files in gitignore syntax, and the usual names of tests and their configuration."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from fnmatch import fnmatch
from functools import cache

from pathspec import GitIgnoreSpec

from iloop.system.errors import IloopError, Problem

# The `../../` with which a path or a pattern leaves the project's folder.
_UPWARDS = re.compile(r"(!?)/?((?:\.\./)*)")
# What stands between the plain parts of a pattern: a class, a wildcard, an escape or a slash.
_NOT_PLAIN = re.compile(r"\[.*\]|\\.|[*?/!\[\s]")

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
BENCHMARKS = [
    "benches/",
    "benchmarks/",
    "*.bench.*",
    "*_bench.*",
    "bench_*.*",
    "*Benchmark.java",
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


class Globs:
    """A file above the project's folder matches only a pattern that begins with as many `../`."""

    def __init__(self, patterns: Iterable[str], ignore_case: bool = False) -> None:
        # Gitignore syntax never matches `./src`, so that becomes `/src`.
        self.patterns = [re.sub(r"^\./", "/", pattern) for pattern in patterns]
        self._ignore_case = ignore_case
        lines: dict[str, list[str]] = {}
        for pattern in map(self.fold, self.patterns):
            negation, upwards, rest = _split(pattern)
            line = f"{negation}/{rest}" if upwards else pattern
            lines.setdefault(upwards, []).append(line)
        try:
            self._specs = {
                upwards: GitIgnoreSpec.from_lines(lines[upwards], backend="simple")
                for upwards in lines
            }
        except ValueError as error:
            raise IloopError(Problem.BAD_GLOB, globs=self.patterns, why=error) from None
        except re.error as error:  # Such as `[z-a]`.
            raise IloopError(Problem.BAD_GLOB, globs=self.patterns, why=error.msg) from None
        self._may_match = quick_filter([self])

    def fold(self, name: str) -> str:
        """The form in which names are compared."""
        return name.lower() if self._ignore_case else name

    def __contains__(self, path: str) -> bool:
        if not self._may_match(path):
            return False
        path = self.fold(path)
        upwards = ""
        if path.startswith("../"):
            _, upwards, path = _split(path)
        return upwards in self._specs and self._specs[upwards].match_file(path)

    def names(self, entry: str) -> bool:
        """Whether a pattern names this file or folder explicitly. A folder ends with a slash.

        `logs/*.txt` names `logs/` and `logs/a.txt`; `logs/**` matches that file without naming it.
        """
        if not entry.endswith("/") and entry not in self:
            return False
        entry = self.fold(entry)
        for pattern in self.patterns:
            pattern = self.fold(pattern).strip("/")
            if f"{pattern}/".startswith(f"{entry.rstrip('/')}/"):
                return True
            name = pattern.rpartition("/")[2]
            is_file = not entry.endswith("/")
            if is_file and name not in ("*", "**") and fnmatch(entry.rpartition("/")[2], name):
                return True
        return False

    def unmatched(self, paths: Iterable[str]) -> list[str]:
        """The patterns that match none of these files, leaving out negations."""
        paths = list(paths)
        unmatched = []
        for pattern in dict.fromkeys(self.patterns):
            if pattern.startswith("!"):
                continue
            glob = Globs([pattern], self._ignore_case)
            if not any(path in glob for path in paths):
                unmatched.append(pattern)
        return unmatched


def quick_filter(sets: Iterable[Globs]) -> Callable[[str], object]:
    """A test that is false of most paths that none of the sets holds, and of none that one does.

    It looks for each pattern's longest plain part. That is many times as fast as matching, which
    counts in a tree of many thousand untracked files.
    """
    parts = {
        max(_NOT_PLAIN.split(each.lower()), key=len) for globs in sets for each in globs.patterns
    }
    search = re.compile("|".join(map(re.escape, parts)) if parts else "(?!)").search
    return lambda path: search(path.lower())


def _split(pattern: str) -> tuple[str, str, str]:
    start = _UPWARDS.match(pattern)
    assert start
    return start[1], start[2], pattern[start.end() :]


def literal(path: str) -> str:
    """The pattern that matches exactly this file."""
    return "/" + re.sub(r"[\\*?\[\] ]", r"\\\g<0>", path)


def without_upwards(path: str) -> str:
    """`a/b` for `../../a/b`."""
    while path.startswith("../"):
        path = path[3:]
    return path


@cache
def built_in(*patterns: str, ignore_case: bool = False) -> Globs:
    return Globs(patterns, ignore_case)


def is_test_or_configuration(path: str) -> bool:
    return without_upwards(path) in built_in(*TESTS, *RUNNER_CONFIGURATION)


def is_test(path: str) -> bool:
    """Rust keeps its tests beside the code."""
    return without_upwards(path) in built_in(*TESTS) or path.endswith(".rs")


def may_affect_tests(path: str) -> bool:
    return is_test_or_configuration(path) or is_test(path)
