"""Cleaning and shortening untrusted text for use in messages."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Mapping

# Terminal escape sequences: a colour such as `ESC[31m`, or a title such as `ESC]0;title BEL`.
_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)")
# Control characters except tab and newline, text direction overrides, and lone surrogates.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_BYTES_PER_UNIT = 2  # In UTF-16.
_MAX_NAME_LENGTH = 100


def plain(text: str) -> str:
    """The text without terminal escape sequences and control characters."""
    return _CONTROLS.sub("", _ESCAPES.sub("", text))


def visible(text: str) -> str:
    """The text with unprintable characters escaped, so that a user who approves it sees it all."""
    return "".join(char if char.isprintable() else ascii(char).strip("'") for char in text)


def quoted_for_shell(text: str) -> str:
    """One word that can be pasted into bash or zsh, with nothing in it hidden from the reader."""
    if text.isprintable():
        return shlex.quote(text)
    escaped = text.replace("\\", "\\\\").replace("'", "\\'")
    return f"$'{visible(escaped)}'"


def one_line(text: str, limit: int = 200) -> str:
    return clip(" ".join(plain(text).split()), limit)


def sentence(text: str) -> str:
    """Add a full stop, unless the text already ends a sentence."""
    if text.endswith((".", "?", "!")):
        return text
    return f"{text}."


def capitalized(text: str) -> str:
    """Unlike `str.capitalize`, this leaves the other letters alone."""
    return text[:1].upper() + text[1:]


def width(text: str) -> int:
    """The length as Claude Code counts it, in UTF-16 units."""
    return len(text.encode("utf-16-le", "replace")) // _BYTES_PER_UNIT


def clip(text: str, limit: int) -> str:
    if width(text) <= limit:
        return text
    units = max(limit - 1, 0)  # The ellipsis takes one.
    kept = text.encode("utf-16-le", "replace")[: units * _BYTES_PER_UNIT]
    return kept.decode("utf-16-le", "ignore") + "…"


def counted(amount: int, noun: str) -> str:
    """`1 file`, or `1,200 files`."""
    if amount == 1:
        return f"{amount:,} {noun}"
    return f"{amount:,} {noun}s"


def some(names: Iterable[str], limit: int = 5) -> str:
    """The first few names, as in `a, b and 3 more`."""
    cleaned = [one_line(name, _MAX_NAME_LENGTH) for name in names]
    shown = ", ".join(cleaned[:limit])
    if len(cleaned) > limit:
        return f"{shown} and {len(cleaned) - limit:,} more"
    return shown


def filled(template: str, facts: Mapping[str, object]) -> str:
    """A fact that is a list of names is cut down to its first few."""
    shown = {key: some(fact) if isinstance(fact, list) else fact for key, fact in facts.items()}
    return template.format(**shown)


def lines(*parts: str | None) -> str:
    return "\n".join(part for part in parts if part)


def fenced(code: str, language: str = "text") -> str:
    """As a Markdown code block, which nothing in it can close."""
    fence = "```"
    while fence in code:
        fence += "`"
    return f"{fence}{language}\n{code}\n{fence}"


def without_repeats(text: str) -> str:
    return "\n".join(dict.fromkeys(text.splitlines()))


def slug(text: str) -> str:
    """The first few words as a name, such as `get-ci-green`."""
    return "-".join(re.findall(r"[a-z0-9]+", text[:1000].lower())[:5])[:50].strip("-")
