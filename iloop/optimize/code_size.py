"""Whether a change makes the code clearly smaller."""

from __future__ import annotations

import os
import re

from iloop.record.snapshots import Snapshots

_MIN_SAVING = 3  # Of lines, and of words.
# A one-line string literal, such as "a # b". Comment marks inside it start no comment.
_STRING = r"""(?P<string>"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')"""
# A triple-quoted string at the start of a line, such as r'''text'''.
_DOCSTRING = r"""^[ \t]*[rRuU]?(?P<quotes>\"\"\"|''').*?(?P=quotes)"""
# Each comment syntax, and the suffixes of the files that use it.
_COMMENTS = {
    rf"{_DOCSTRING}|#[^\n]*": ".py .pyi .pyx",
    r"#[^\n]*": ".rb .sh .bash .pl .r .jl .ex .exs",
    r"//[^\n]*|/\*.*?\*/": ".c .h .cc .cpp .hpp .cu .cs .go .rs .java .kt .scala .swift .dart .zig "
    ".js .jsx .mjs .cjs .ts .tsx .php .css .scss",
    r"--[^\n]*|/\*.*?\*/": ".sql .lua .hs",
}


def lines_saved(snapshots: Snapshots, before: str, after: str, paths: list[str]) -> int:
    """How many lines of code the change removes, or 0 if it removes only a few.

    Words must go too, so that joining lines does not count as a saving.
    """
    old_lines, old_words = _count_lines_and_words(_code(snapshots, before, paths))
    new_lines, new_words = _count_lines_and_words(_code(snapshots, after, paths))
    if old_lines - new_lines < _MIN_SAVING or old_words - new_words < _MIN_SAVING:
        return 0
    return old_lines - new_lines


def words(snapshots: Snapshots, snapshot: str, paths: list[str]) -> list[str]:
    """The code's names, numbers and punctuation, without comments, docstrings and white space."""
    return re.findall(r"\w+|\S", _code(snapshots, snapshot, paths))


def _count_lines_and_words(code: str) -> tuple[int, int]:
    lines = [line for line in code.splitlines() if line.strip()]
    return len(lines), len(re.findall(r"\w+", code))


def _code(snapshots: Snapshots, snapshot: str, paths: list[str]) -> str:
    """The text of those files that are in a known language, joined and without comments."""
    entries = snapshots.files(snapshot)
    sources = []
    for path in paths:
        comment = _comment_syntax(path)
        if comment and path in entries:
            source = snapshots.content(entries[path].blob).decode(errors="replace")
            sources.append(_strip_comments(source, comment))
    return "\n".join(sources)


def _comment_syntax(path: str) -> str | None:
    suffix = os.path.splitext(path)[1].lower()
    for comment, suffixes in _COMMENTS.items():
        if suffix in suffixes.split():
            return comment
    return None


def _strip_comments(source: str, comment: str) -> str:
    pattern = re.compile(f"{comment}|{_STRING}", re.DOTALL | re.MULTILINE)
    return pattern.sub(lambda match: match["string"] or "", source)
