"""The text of an experiment's change, without its comments."""

from __future__ import annotations

import re
from collections import Counter
from functools import cached_property

from iloop.optimize import code_size
from iloop.proof import check_files
from iloop.tree.snapshots import Snapshots


class Edit:
    def __init__(self, snapshots: Snapshots, before: str, after: str, paths: list[str]) -> None:
        self._snapshots = snapshots
        self._versions = (before, after)
        self._paths = paths

    def __getstate__(self) -> dict[str, str]:
        """A node of a cluster gets only what `adds` needs."""
        return {"old": self.old, "new": self.new}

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
