"""Whether a change makes the code clearly smaller."""

from __future__ import annotations

import os
import re

from iloop.tree.snapshots import Snapshots

_MIN_SAVING = 3  # Of lines, and of words.
# A one-line string literal, such as "a # b". Comment marks inside it start no comment. Here and
# below, what is never closed runs to the end, or looking for its close would take quadratic time.
_STRING = r"""(?P<string>"(?:\\.|[^"\\\n])*"?|'(?:\\.|[^'\\\n])*'?)"""
# A triple-quoted string at the start of a line, such as r'''text'''.
_DOCSTRING = r"""^[ \t]*[rRuU]?(?P<quotes>\"\"\"|''').*?(?:(?P=quotes)|\Z)"""
_BLOCK = r"/\*.*?(?:\*/|\Z)"
# Each comment syntax, and the suffixes of the files that use it.
_COMMENTS = {
    rf"{_DOCSTRING}|#[^\n]*": ".py .pyi .pyx",
    r"#[^\n]*": ".rb .sh .bash .pl .r .jl .ex .exs",
    rf"//[^\n]*|{_BLOCK}": ".c .h .cc .cpp .hpp .cu .cs .go .rs .java .kt .scala .swift .dart .zig "
    ".js .jsx .mjs .cjs .ts .tsx .mts .cts .php .css .scss",
    rf"--[^\n]*|{_BLOCK}": ".sql .lua .hs",
}


def lines_saved(snapshots: Snapshots, before: str, after: str, paths: list[str]) -> int:
    """How many lines of code the change removes, or 0 if it removes only a few.

    Words must go too, so that joining lines does not count as a saving. Text that is not known
    to be code can only count against a change: it may be code that was moved or renamed.
    """
    if not any(map(_comment_syntax, paths)):
        return 0
    old = _sources(snapshots, before, paths)
    new = _sources(snapshots, after, paths)
    if None in (*old.values(), *new.values()):
        return 0
    removed_syntaxes = {_comment_syntax(path) for path in old.keys() - new.keys()}
    saved_lines = 0
    saved_words = 0
    for path in paths:
        syntax = _comment_syntax(path)
        old_lines, old_words = _size(old.get(path), syntax)
        new_lines, new_words = _size(new.get(path), syntax)
        if path not in old:
            # What was code in a file that is gone must not turn into a comment by its new suffix.
            sizes = [_size(new.get(path), each) for each in removed_syntaxes if each]
            new_lines, new_words = max([(new_lines, new_words), *sizes])
        if syntax or new_words > old_words:
            saved_lines += old_lines - new_lines
            saved_words += old_words - new_words
    if min(saved_lines, saved_words) < _MIN_SAVING:
        return 0
    return saved_lines


def code(snapshots: Snapshots, snapshot: str, paths: list[str]) -> dict[str, str | None]:
    """The files that exist, without comments and docstrings; None for one that is too large."""
    found = _sources(snapshots, snapshot, paths)
    for path, source in found.items():
        if source:
            found[path] = without_comments(path, source)
    return found


def without_comments(path: str, source: str) -> str:
    if syntax := _comment_syntax(path):
        return _strip_comments(source, syntax)
    return source


def is_code(path: str) -> bool:
    return bool(_comment_syntax(path))


def words(source: str) -> list[str]:
    """Names, numbers, strings and punctuation, without the white space between them."""
    return [match[0] for match in re.finditer(rf"\w+|{_STRING}|\S", source)]


def _size(source: str | None, syntax: str | None) -> tuple[int, int]:
    """Lines and words."""
    code = source or ""
    if syntax:
        code = _strip_comments(code, syntax)
    lines = [line for line in code.splitlines() if line.strip()]
    return len(lines), len(re.findall(r"\w+", code))


def _sources(snapshots: Snapshots, snapshot: str, paths: list[str]) -> dict[str, str | None]:
    """The text of those files that exist; None for one that is too large to read."""
    sources: dict[str, str | None] = {}
    for path, entry in snapshots.entries(snapshot, paths).items():
        if entry:
            content = snapshots.content(entry.blob)
            sources[path] = None if content is None else content.decode(errors="replace")
    return sources


def _comment_syntax(path: str) -> str | None:
    suffix = os.path.splitext(path)[1].lower()
    for comment, suffixes in _COMMENTS.items():
        if suffix in suffixes.split():
            return comment
    return None


def _strip_comments(source: str, comment: str) -> str:
    pattern = re.compile(f"{comment}|{_STRING}", re.DOTALL | re.MULTILINE)
    return pattern.sub(lambda match: match["string"] or "", source)
