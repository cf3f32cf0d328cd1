"""Which files an experiment may change, which it may not, and which are not iloop's business."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path

from iloop.optimize.bindings import Bindings
from iloop.record import globs
from iloop.record.globs import Globs

_TESTS = [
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
_RUNNER_CONFIGURATION = [
    "conftest.py",
    "pytest.ini",
    ".pytest.ini",
    "pytest.toml",
    "tox.ini",
    "noxfile.py",
    "setup.cfg",
    "pyproject.toml",
    "sitecustomize.py",
    "usercustomize.py",
    "package.json",
    "jest.config.*",
    "vitest.config.*",
    "karma.conf.*",
    ".mocharc*",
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
# These commands name the files that they measure, which must stay editable.
_SUBJECTS = re.compile(r"\biloop measure (?:complexity|size|sql)\b[^;&|]*")
_LARGEST_NAMED = 5_000_000


class Scope:
    def __init__(self, bindings: Bindings, named: Iterable[str], generated: Iterable[str]) -> None:
        self.edit = Globs([*bindings.edit, *map(globs.literal, bindings.sql_files)])
        self._literal = {
            os.path.normpath(re.sub(r"\\(.)", r"\1", each).lstrip("/"))
            for each in self.edit.patterns
        }
        self._protect = Globs(bindings.protect)
        self._named = list(named)
        self._by_default = Globs(
            [*_TESTS, *_RUNNER_CONFIGURATION, *map(globs.literal, self._named)]
        )
        self._ignore = Globs([*bindings.ignore, *sandbox_patterns(bindings)])
        self._unwatched = {*generated, os.path.normpath(bindings.db)}

    def is_ignored(self, path: str) -> bool:
        return path in self._unwatched or path in self._ignore

    def is_protected(self, path: str) -> bool:
        if self.is_ignored(path):
            return False
        return path in self._protect or (path in self._by_default and path not in self._literal)

    def is_editable(self, path: str) -> bool:
        return path in self.edit and not self.is_ignored(path) and not self.is_protected(path)

    def includes(self, path: str) -> bool:
        return (path in self.edit and not self.is_ignored(path)) or self.is_protected(path)

    def withheld(self) -> list[str]:
        """Files that --edit matches, but that are protected because a command names them."""
        unlisted = (path for path in self._named if path not in self._protect)
        return [path for path in unlisted if path in self.edit and self.is_protected(path)]

    def names(self, entry: str) -> bool:
        """Whether a file or folder was named explicitly, and so counts even if git ignores it."""
        is_named = entry in self._literal or (entry.endswith("/") and self.edit.names(entry))
        return is_named or self._protect.names(entry)


def sandbox_patterns(bindings: Bindings) -> list[str]:
    """iloop's own files under --sandbox-root, if that is inside the project."""
    folder = os.path.normpath(bindings.sandbox_root)
    if not bindings.sandbox_root or os.path.isabs(folder) or folder.startswith(".."):
        return []
    base = ""
    if folder != ".":
        base = globs.literal(folder)
    return [f"{base}/{name}" for name in ("ledger.tsv", "iter[0-9]*/", "before-iloop-*/")]


def named_files(bindings: Bindings, root: Path) -> list[str]:
    """The project's scripts and small text files that the commands mention."""
    found = set()
    for command in bindings.commands.values():
        for word in _words(_SUBJECTS.sub("", command)):
            for guess in (word, f"{word.replace('.', '/')}.py", *_implied(word)):
                path = Path(os.path.normpath(root / guess))
                if path.is_relative_to(root) and _is_small_text(path):
                    found.add(path.relative_to(root).as_posix())
    return sorted(found)


def _words(command: str) -> Iterator[str]:
    try:
        words = shlex.split(command)
    except ValueError:
        words = []
    # Both readings: a name may hold a space, and a quoted line may hold names.
    pieces = re.split(r"""::|[\s=;&|<>()'",]+""", command)
    folders = ["", *(f"{name}/" for before, name in zip(pieces, pieces[1:]) if before == "cd")]
    return (folder + word for folder in folders for word in {*words, *pieces} if word)


def _implied(word: str) -> list[str]:
    return {"make": ["Makefile", "GNUmakefile"], "just": ["justfile"]}.get(word, [])


def _is_small_text(path: Path) -> bool:
    if not os.path.isfile(path) or path.stat().st_size > _LARGEST_NAMED:
        return False
    with path.open("rb") as file:
        return b"\0" not in file.read(1024)
