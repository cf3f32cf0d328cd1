"""The text of an experiment's change: how much code it saves, and the signs that call for care."""

from __future__ import annotations

import os
import re
from collections import Counter
from functools import cached_property, lru_cache
from pathlib import PurePath
from typing import Any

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


_MIN_SAVING = 3  # Of lines, and of words.
# A one-line string. One that is never closed runs to the end, or the search would be quadratic.
_STRING = r"""(?:"(?:\\.|[^"\\\n])*"?|'(?:\\.|[^'\\\n])*'?)"""
_SUFFIXES = (
    ".py .pyi .pyx .rb .sh .bash .pl .r .jl .ex .exs .c .h .cc .cpp .hpp .cu .cs .go .rs .java .kt "
    ".scala .swift .dart .zig .js .jsx .mjs .cjs .ts .tsx .mts .cts .php .css .scss .sql .lua .hs"
)
# Pygments knows these under another suffix.
_ALIASES = {".mts": ".ts", ".cts": ".ts", ".pl": ".pm", ".r": ".R"}
# Tokenizing is slow, so in a longer file comments count as code.
_LONGEST_TOKENIZED = 500_000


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
    def sources(self) -> list[dict[str, str | None]]:
        """The changed files before and after."""
        return [sources(self._snapshots, version, self._paths) for version in self._versions]

    @cached_property
    def _code(self) -> list[dict[str, str | None]]:
        """The same without comments and docstrings."""
        return [
            {path: it and _without_comments(it, _language(path)) for path, it in files.items()}
            for files in self.sources
        ]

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
    def lines_saved(self) -> int:
        """How many lines of code the change removes, or 0 if it removes only a few.

        Words must go too, so that joining lines does not count as a saving. Text that is not known
        to be code can only count against a change: it may be code that was moved or renamed.
        """
        if not any(map(_language, self._paths)):
            return 0
        old, new = self.sources
        if None in (*old.values(), *new.values()):
            return 0
        removed_languages = {_language(path) for path in old.keys() - new.keys()}
        saved_lines = 0
        saved_words = 0
        for path in self._paths:
            language = _language(path)
            old_lines, old_words = _size(old.get(path), language)
            new_lines, new_words = _size(new.get(path), language)
            if path not in old:
                # Code from a file that is gone must not turn into a comment by its new suffix.
                sizes = [_size(new.get(path), each) for each in removed_languages if each]
                new_lines, new_words = max([(new_lines, new_words), *sizes])
            if language or new_words > old_words:
                saved_lines += old_lines - new_lines
                saved_words += old_words - new_words
        if min(saved_lines, saved_words) < _MIN_SAVING:
            return 0
        return saved_lines

    @property
    def _is_readable(self) -> bool:
        old, new = self._code
        return old.keys() == new.keys() and None not in (*old.values(), *new.values())

    @property
    def is_only_comments(self) -> bool:
        """Or docstrings, or spacing that no language minds."""
        if not (self._is_readable and all(map(is_code, self._paths))):
            return False
        old, new = self._code
        return all(_layout(old[path] or "") == _layout(new[path] or "") for path in old)

    @property
    def with_changed_tests(self) -> list[str]:
        """The files that hold their own tests, as Rust's do, and in which those have changed."""
        from iloop.proof import check_files  # Only a keep is asked this.

        old, new = self._code
        paths = [path for path in old if check_files.is_shared(path) and path.endswith(".rs")]
        texts = {path: (new.get(path) or "", old[path] or "") for path in paths}
        return [
            path for path in paths if check_files.combined(path, *texts[path]) != texts[path][0]
        ]


def _layout(code: str) -> list[tuple[int, list[str]]]:
    """Each line's indentation, and its names, numbers, strings and punctuation."""
    lines = filter(str.strip, code.splitlines())
    return [(len(it) - len(it.lstrip()), re.findall(rf"\w+|{_STRING}|\S", it)) for it in lines]


def sources(snapshots: Snapshots, snapshot: str, paths: list[str]) -> dict[str, str | None]:
    """The text of those files that exist; None for one that is too large to read."""
    entries = snapshots.entries(snapshot, paths)
    contents = {path: snapshots.content(entry.blob) for path, entry in entries.items() if entry}
    return {
        path: None if it is None else it.decode(errors="replace") for path, it in contents.items()
    }


def is_code(path: str) -> bool:
    return bool(_language(path))


def _language(path: str) -> str:
    """The suffix that stands for it, or nothing if the file is not known to be code."""
    suffix = os.path.splitext(path)[1].lower()
    return _ALIASES.get(suffix, suffix) if suffix in _SUFFIXES.split() else ""


@lru_cache(maxsize=64)
def _without_comments(source: str, language: str) -> str:
    if not language or len(source) > _LONGEST_TOKENIZED:
        return source
    from pygments.lexers import get_lexer_for_filename
    from pygments.token import Comment, String

    def counts(kind: Any) -> bool:
        is_directive = kind in (Comment.Preproc, Comment.PreprocFile, Comment.Hashbang)
        return is_directive or not (kind in Comment or kind in String.Doc)

    tokens = get_lexer_for_filename(f"file{language}").get_tokens(source)
    return "".join(words for kind, words in tokens if counts(kind))


def _size(source: str | None, language: str) -> tuple[int, int]:
    """Lines and words."""
    code = _without_comments(source or "", language)
    lines = [line for line in code.splitlines() if line.strip()]
    return len(lines), len(re.findall(r"\w+", code))
