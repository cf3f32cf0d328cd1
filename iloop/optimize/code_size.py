"""Whether a change makes the code clearly smaller."""

from __future__ import annotations

import os
import re
from functools import lru_cache
from typing import Any

from iloop.tree.snapshots import Snapshots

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


def lines_saved(snapshots: Snapshots, before: str, after: str, paths: list[str]) -> int:
    """How many lines of code the change removes, or 0 if it removes only a few.

    Words must go too, so that joining lines does not count as a saving. Text that is not known
    to be code can only count against a change: it may be code that was moved or renamed.
    """
    if not any(map(_language, paths)):
        return 0
    old = sources(snapshots, before, paths)
    new = sources(snapshots, after, paths)
    if None in (*old.values(), *new.values()):
        return 0
    removed_languages = {_language(path) for path in old.keys() - new.keys()}
    saved_lines = 0
    saved_words = 0
    for path in paths:
        language = _language(path)
        old_lines, old_words = _size(old.get(path), language)
        new_lines, new_words = _size(new.get(path), language)
        if path not in old:
            # What was code in a file that is gone must not turn into a comment by its new suffix.
            sizes = [_size(new.get(path), each) for each in removed_languages if each]
            new_lines, new_words = max([(new_lines, new_words), *sizes])
        if language or new_words > old_words:
            saved_lines += old_lines - new_lines
            saved_words += old_words - new_words
    if min(saved_lines, saved_words) < _MIN_SAVING:
        return 0
    return saved_lines


def code(snapshots: Snapshots, snapshot: str, paths: list[str]) -> dict[str, str | None]:
    """The files that exist, without comments and docstrings; None for one that is too large."""
    found = sources(snapshots, snapshot, paths)
    for path, source in found.items():
        if source:
            found[path] = _without_comments(source, _language(path))
    return found


def words(source: str) -> list[str]:
    """Names, numbers, strings and punctuation, without the white space between them."""
    return [match[0] for match in re.finditer(rf"\w+|{_STRING}|\S", source)]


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
