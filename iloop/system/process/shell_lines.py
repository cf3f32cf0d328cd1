"""Reading a shell line: which files it may name, and where a pipe would hide a failure."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator

from iloop.system.quick import dataclass

_SEPARATORS = re.compile(r"""::|[\s=;&|<>()'",]+""")
_IMPLIED = {"make": ["Makefile", "GNUmakefile"], "just": ["justfile"]}
SYSTEM_FOLDERS = ("/bin/", "/dev/", "/etc/", "/proc/", "/sys/", "/usr/")

_NAME_ENDS = r"(?![^\s<>;&|)])"
# These pass their input on, and succeed whatever it says.
_PASSIVE = re.compile(rf"(?:\S*/)?(?:tail|tee|cat){_NAME_ENDS}")
# Before a passive command, these only tidy the output too.
_FILTER = re.compile(rf"(?:\S*/)?(?:sort|uniq|sed|awk|cut|tr|[ef]?grep(?! +-\w*[qm])){_NAME_ENDS}")
# A last `| tail -5` that only shortens what iloop would be given, and may cut a summary off.
_LAST_TAIL = re.compile(r"(?<!\|)(\|&?\s*)tail(?: +(?:-n *|--lines[= ]|-)\+?\d+)?\s*\Z")
# Whoever writes the first two has seen to it. In a `case`, a bar is no pipe.
_LEAVE_ALONE = re.compile(r"PIPESTATUS|pipefail|\besac\b")
_TOKEN = re.compile(
    r"""(?P<text>\\.|'[^']*'|"(?:\\.|[^"\\])*"|`[^`]*`|[<>]&|&>|>\||<<<)"""
    r"|(?P<heredoc><<)|(?P<open>[$<>]?\()|(?P<close>\))"
    r"|(?P<end>\|\||&&|[;\n]|(?<!\S)\#[^\n]*|\Z)|(?P<pipe>\|&?\s*)|(?P<background>&)",
    re.DOTALL,
)


def named_paths(command: str) -> Iterator[str]:
    """Paths from the folder in which it starts. Most will not exist."""
    for word in _words(command):
        yield word
        yield f"{word.replace('.', '/')}.py"
        yield from _IMPLIED.get(word, [])


def _words(command: str) -> Iterator[str]:
    try:
        words = shlex.split(command)
    except ValueError:
        words = []
    # Both readings: a name may hold a space, and a quoted line may hold names.
    pieces = _SEPARATORS.split(command)
    folders = ["", *(f"{name}/" for before, name in zip(pieces, pieces[1:]) if before == "cd")]
    return (folder + word for folder in folders for word in {*words, *pieces} if word)


@dataclass
class _Level:
    """The command line itself, or what stands in a pair of parentheses."""

    is_substitution: bool = False
    start: int | None = None
    """Of the pipeline, if it follows `&&` or `||`."""
    filters: int = 0
    """How many of the pipeline's last commands only pass on or tidy the output."""
    ends_passively: bool = False


def showing_failures(line: str) -> str:
    """For bash: a pipeline that ends in `tail`, `tee` or `cat` fails if its real command does."""
    line = _LAST_TAIL.sub(r"\1cat", line)
    if _LEAVE_ALONE.search(line):
        return line
    levels = [_Level()]
    insertions: list[tuple[int, str]] = []
    has_heredoc = False
    for token in _TOKEN.finditer(line):
        kind = token.lastgroup
        level = levels[-1]
        if kind == "open":
            levels.append(_Level(level.is_substitution or token[0] != "("))
        elif kind == "pipe":
            level.ends_passively = bool(_PASSIVE.match(line, token.end()))
            level.filters += 1
            if not (level.ends_passively or _FILTER.match(line, token.end())):
                level.filters = 0
        elif kind in ("end", "close", "background"):
            if level.ends_passively and kind != "background" and not level.is_substitution:
                insertions += _checking(level, token.start())
            levels[-1] = _Level(level.is_substitution)
            if token[0] in ("&&", "||"):
                levels[-1].start = token.end()
        if kind == "close" and len(levels) > 1:
            levels.pop()
        has_heredoc |= kind == "heredoc"
        if has_heredoc and token[0] == "\n":
            break  # What follows is text.
    for position, addition in sorted(insertions, reverse=True):
        line = line[:position] + addition + line[position:]
    return line


def _checking(pipeline: _Level, end: int) -> list[tuple[int, str]]:
    check = f" && (exit ${{PIPESTATUS[@]: -{pipeline.filters + 1}:1}}) "
    if pipeline.start is None:
        return [(end, check)]
    # Without the braces, `a || b | tail` would check a's pipeline when b is passed over.
    return [(pipeline.start, " { "), (end, f"{check}; }} ")]
