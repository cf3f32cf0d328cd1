"""Sets of files, named in gitignore syntax."""

from __future__ import annotations

from collections.abc import Iterable
from fnmatch import fnmatch

from pathspec import GitIgnoreSpec

from iloop.system.errors import IloopError

_SPECIAL_CHARACTERS = "\\*?[] "


class Globs:
    def __init__(self, patterns: Iterable[str]) -> None:
        self.patterns = [_normalize(pattern) for pattern in patterns]
        try:
            self._spec = GitIgnoreSpec.from_lines(self.patterns, backend="simple")
        except ValueError as error:
            raise IloopError(f"{error}. Globs are written as in .gitignore.") from None

    def __contains__(self, path: str) -> bool:
        return self._spec.match_file(path)

    def names(self, entry: str) -> bool:
        """Whether a pattern names this file or folder explicitly. A folder ends with a slash.

        `logs/*.txt` names `logs/` and `logs/a.txt`; `logs/**` matches that file without naming it.
        """
        if not entry.endswith("/") and self._mentions_file_name(entry):
            return entry in self
        prefix = f"{entry.rstrip('/')}/"
        return any(f"{pattern.strip('/')}/".startswith(prefix) for pattern in self.patterns)

    def _mentions_file_name(self, path: str) -> bool:
        name = path.rpartition("/")[2]
        for pattern in self.patterns:
            last_part = pattern.strip("/").rpartition("/")[2]
            if last_part not in ("*", "**") and fnmatch(name, last_part):
                return True
        return False

    def unmatched(self, paths: Iterable[str]) -> list[str]:
        """The patterns that match none of these files, leaving out negations."""
        paths = list(paths)
        unmatched = []
        for pattern in dict.fromkeys(self.patterns):
            if pattern.startswith("!"):
                continue
            glob = Globs([pattern])
            if not any(path in glob for path in paths):
                unmatched.append(pattern)
        return unmatched


def _normalize(pattern: str) -> str:
    """Turn `./src`, which gitignore syntax never matches, into `/src`."""
    if pattern.startswith("./"):
        return pattern.removeprefix(".")
    return pattern


def literal(path: str) -> str:
    """The pattern that matches exactly this file."""
    pattern = "/"
    for char in path:
        if char in _SPECIAL_CHARACTERS:
            pattern += "\\"
        pattern += char
    return pattern
