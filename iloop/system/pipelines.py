"""Keeping `| tail` and `| tee` from hiding the failure of the command before them.

`set -o pipefail` would also fail the pipelines that mean their last command, such as `| head`.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

# These pass their input on, and succeed whatever it says.
_PASSIVE = re.compile(r"\s*(?:\S*/)?(?:tail|tee|cat)(?![^\s<>;&|)])")
# Whoever writes the first two has seen to it. In a `case`, a bar is no pipe.
_LEAVE_ALONE = re.compile(r"PIPESTATUS|pipefail|\besac\b")
_TOKEN = re.compile(
    r"""(?P<text>\\.|'[^']*'|"(?:\\.|[^"\\])*"|`[^`]*`|[<>]&|&>|>\||<<<)"""
    r"|(?P<heredoc><<)|(?P<open>[$<>]?\()|(?P<close>\))"
    r"|(?P<end>\|\||&&|[;\n]|(?<!\S)\#[^\n]*|\Z)|(?P<pipe>\|&?\s*)|(?P<background>&)",
    re.DOTALL,
)


@dataclass
class _Level:
    """The command line itself, or what stands in a pair of parentheses."""

    is_substitution: bool = False
    passive_stages: int = 0
    """At the end of the pipeline so far."""


def showing_failures(line: str) -> str:
    """For bash: each pipeline that ends in passive commands fails if the one before those does."""
    if _LEAVE_ALONE.search(line):
        return line
    levels = [_Level()]
    pieces = []
    copied = 0
    has_heredoc = False
    for token in _TOKEN.finditer(line):
        kind = token.lastgroup
        level = levels[-1]
        if kind == "open":
            levels.append(_Level(level.is_substitution or token[0] != "("))
        elif kind == "pipe" and _PASSIVE.match(line, token.end()):
            level.passive_stages += 1
        elif kind in ("pipe", "background"):
            level.passive_stages = 0
        elif kind in ("end", "close"):
            if level.passive_stages and not level.is_substitution:
                status = f"${{PIPESTATUS[@]: -{level.passive_stages + 1}:1}}"
                pieces += [line[copied : token.start()], f" && (exit {status}) "]
                copied = token.start()
            level.passive_stages = 0
        if kind == "close" and len(levels) > 1:
            levels.pop()
        has_heredoc |= kind == "heredoc"
        if has_heredoc and token[0] == "\n":
            break  # What follows is text.
    return "".join([*pieces, line[copied:]])
