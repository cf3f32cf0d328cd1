"""Whether a change makes the code clearly smaller."""

from __future__ import annotations

import os
import re

from iloop.record.snapshots import Snapshots

_SEVERAL = 3
_STRING = r"""(?P<string>"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')"""
_DOCSTRING = r"""^[ \t]*[rRuU]?(?P<quotes>\"\"\"|''').*?(?P=quotes)"""
_COMMENTS = {
    rf"{_DOCSTRING}|#[^\n]*": ".py .pyi .pyx",
    r"#[^\n]*": ".rb .sh .bash .pl .r .jl .ex .exs",
    r"//[^\n]*|/\*.*?\*/": ".c .h .cc .cpp .hpp .cu .cs .go .rs .java .kt .scala .swift .dart .zig "
    ".js .jsx .mjs .cjs .ts .tsx .php .css .scss",
    r"--[^\n]*|/\*.*?\*/": ".sql .lua .hs",
}


def lines_saved(snapshots: Snapshots, before: str, after: str, paths: list[str]) -> int:
    """0 unless several lines of code are gone, and words with them: joining lines saves none."""
    (old_lines, old_words), (new_lines, new_words) = (
        _size(snapshots, snapshot, paths) for snapshot in (before, after)
    )
    return (
        old_lines - new_lines
        if min(old_lines - new_lines, old_words - new_words) >= _SEVERAL
        else 0
    )


def words(snapshots: Snapshots, snapshot: str, paths: list[str]) -> list[str]:
    """The code's names, numbers and signs: all but its comments, docstrings and layout."""
    return re.findall(r"\w+|\S", _code(snapshots, snapshot, paths))


def _size(snapshots: Snapshots, snapshot: str, paths: list[str]) -> tuple[int, int]:
    code = _code(snapshots, snapshot, paths)
    return sum(bool(line.strip()) for line in code.splitlines()), len(re.findall(r"\w+", code))


def _code(snapshots: Snapshots, snapshot: str, paths: list[str]) -> str:
    entries, pieces = snapshots.files(snapshot), []
    for path in filter(entries.__contains__, paths):
        suffix = os.path.splitext(path)[1].lower()
        for comment, suffixes in _COMMENTS.items():
            if suffix in suffixes.split():
                source = snapshots.content(entries[path].blob).decode(errors="replace")
                pattern = re.compile(f"{comment}|{_STRING}", re.DOTALL | re.MULTILINE)
                pieces.append(pattern.sub(lambda found: found["string"] or "", source))
    return "\n".join(pieces)
