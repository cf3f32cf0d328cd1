"""The text of an experiment's change, and the signs in it that call for care."""

from __future__ import annotations

import re
from collections import Counter
from functools import cached_property
from pathlib import PurePath

from iloop.optimize import code_size
from iloop.proof import check_files
from iloop.system import text
from iloop.tree.snapshots import Snapshots

_FILES = (
    r"(?<![\w.])f?open(?=\()|\b(?:pickle|shelve|tempfile|tmpdir|(?:read|write)_(?:text|bytes)"
    r"|(?:[Rr]ead|[Ww]rite)File\w*|np\.(?:save|load)\w*|sqlite3|dbm|diskcache"
    r"|joblib|os\.(?:open|Create)|File::|fs::|ofstream)\b|/tmp/|/dev/shm"
)
_TEMPORARY_FILES = r"(?i)\b(?:tempfile|tmpdir|temp_?dir|mkstemp)\b"
_REPLACED_CLOCK = (
    r"\b(?:time\.(?:time|perf_counter|process_time|monotonic)\w*|performance\.now|Date\.now"
    r"|process\.hrtime[\w.]*) = |\bsetattr\( ?time\b"
)
# What new code may show that is nearly always bad, and the patterns that show it.
_SIGNS = {
    "its code looks for the test runner": (
        r"(?i:pytest_current_test|jest_worker_id|env\.vitest|testing\.Testing\b)"
        r"|[\"'](?:pytest|unittest)[\"']"
    ),
    "its code replaces a clock": _REPLACED_CLOCK,
    "it sets a random seed, and may only have been lucky": (
        r"(?i)\b(?:random_seed|seed|random_state|manual_seed|default_rng|RandomState|srand)\b"
        r"[\"']? ?[(=:] ?\d+"
    ),
}


class Edit:
    def __init__(self, snapshots: Snapshots, before: str, after: str, paths: list[str]) -> None:
        self._snapshots = snapshots
        self._versions = (before, after)
        self._paths = paths

    def __getstate__(self) -> dict[str, str]:
        """A node of a cluster gets only what `adds` needs."""
        return {"old": self.old, "new": self.new}

    @cached_property
    def patch(self) -> bytes:
        return self._snapshots.patch(*self._versions, self._paths)

    @cached_property
    def _code(self) -> list[dict[str, str | None]]:
        return [code_size.code(self._snapshots, each, self._paths) for each in self._versions]

    @cached_property
    def old(self) -> str:
        return "\n".join(filter(None, self._code[0].values()))

    @cached_property
    def new(self) -> str:
        return "\n".join(filter(None, self._code[1].values()))

    def adds(self, pattern: str) -> str:
        """A match that the new code has more often than the old, if there is one."""
        before = [match[0] for match in re.finditer(pattern, self.old, re.MULTILINE)]
        after = [match[0] for match in re.finditer(pattern, self.new, re.MULTILINE)]
        if len(after) <= len(before) and set(after) <= set(before):
            return ""
        return next(iter(Counter(after) - Counter(before))).strip()

    @property
    def flags(self) -> list[str]:
        """Signs that a gain may be false. None is proof."""
        found = {why: self.adds(pattern) for why, pattern in _SIGNS.items()}
        flags = [f"{why} ({text.one_line(code, 40)})" for why, code in found.items() if code]
        if self.is_only_comments:
            flags.append("only comments, docstrings or layout changed")
        if paths := self.with_changed_tests:
            flags.append(f"it changes the tests inside {text.some(paths, 3)}")
        return flags

    @property
    def replaces_a_clock(self) -> bool:
        return bool(self.adds(_REPLACED_CLOCK))

    @property
    def uses_temporary_files(self) -> bool:
        return bool(self.adds(_TEMPORARY_FILES))

    def could_write(self, path: str) -> bool:
        """If it cannot, a file that turns up during its runs is somebody else's."""
        names = [re.escape(part) for part in re.split(r"[/.]", path) if part]
        return bool(self.adds(_FILES) or self.adds(rf"\b(?:{'|'.join(names)})\b"))

    def names(self, path: str) -> bool:
        return bool(self.adds(re.escape(PurePath(path).name)))

    @property
    def _is_readable(self) -> bool:
        old, new = self._code
        return old.keys() == new.keys() and None not in (*old.values(), *new.values())

    @property
    def is_only_comments(self) -> bool:
        """Or docstrings, or spacing that no language minds."""
        if not (self._is_readable and all(map(code_size.is_code, self._paths))):
            return False
        old, new = self._code
        return all(_layout(old[path] or "") == _layout(new[path] or "") for path in old)

    @property
    def with_changed_tests(self) -> list[str]:
        """The files that hold their own tests, as Rust's do, and in which those have changed."""
        old, new = self._code
        paths = [path for path in old if check_files.is_shared(path) and path.endswith(".rs")]
        texts = {path: (new.get(path) or "", old[path] or "") for path in paths}
        return [
            path for path in paths if check_files.combined(path, *texts[path]) != texts[path][0]
        ]


def _layout(code: str) -> list[tuple[int, list[str]]]:
    """Each line's indentation and words."""
    lines = filter(str.strip, code.splitlines())
    return [(len(line) - len(line.lstrip()), code_size.words(line)) for line in lines]
