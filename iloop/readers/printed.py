"""A command's output as a terminal would show it, with the JSON documents in it picked out."""

from __future__ import annotations

import json
import math
import re
from typing import Any, NamedTuple

LONGEST_LINE = 2000  # Longer lines are data or progress bars, and slow to search.

# Terminal escape sequences such as `ESC[31m`, byte order marks and NULs.
_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|\(B)|[\ufeff\0]")

# The start of a line, up to an object: the `result: ` of `result: {"ms": 3}`. Or an array that
# starts a line, as `[{"ms": 3}]` and `[]` do, but not `[INFO]`.
_START = re.compile(
    r'^(?:[ \t]{0,200}(?=\[\s{0,200}[]{["\d-])|[^\n{"]{0,200}(?=\{\s*"))', re.MULTILINE
)


class Place(NamedTuple):
    """Where in a stream something was read."""

    line: int
    source: str
    """What to show the user: the line's text, or the path in a JSON document."""
    block_end: int = 0
    """The last line of the table or block that the line is part of, if that is known."""


class Json(NamedTuple):
    """A JSON document, or a value inside one."""

    value: Any
    line: int
    """The index of the blank line that stands for the document."""
    path: tuple[str, ...] = ()

    @property
    def place(self) -> Place:
        return Place(self.line, ".".join(self.path))

    @property
    def number(self) -> float:
        """NaN if the value is not a number."""
        if type(self.value) not in (int, float):
            return math.nan
        try:
            return float(self.value)
        except OverflowError:
            return math.nan

    def at(self, *keys: str) -> Json:
        """The value under these keys in nested objects. It is None if one is missing."""
        value = self.value
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return Json(value, self.line, self.path + keys)

    def has(self, *keys: str) -> bool:
        return isinstance(self.value, dict) and self.value.keys() >= set(keys)

    def members(self) -> list[Json]:
        """The values in an object or an array."""
        if not isinstance(self.value, (dict, list)):
            return []
        pairs = self.value.items() if isinstance(self.value, dict) else enumerate(self.value)
        return [Json(value, self.line, (*self.path, str(key))) for key, value in pairs]

    def objects_with(self, *keys: str) -> list[Json]:
        """The items of an array, if they are all objects with these keys. Otherwise none."""
        if not isinstance(self.value, list):
            return []
        is_match = all(Json(item, self.line).has(*keys) for item in self.value)
        return self.members() if is_match else []


class Printed(NamedTuple):
    """One stream of a command's output, without colours. A document is in no line."""

    lines: list[str]
    documents: list[Json]

    def place(self, line: int, block_end: int = 0) -> Place:
        return Place(line, " ".join(self.lines[line].split()), block_end)

    def matches(self, pattern: str) -> list[tuple[Place, re.Match[str]]]:
        """Each line that starts with the pattern."""
        tried = enumerate(map(re.compile(pattern).match, self.lines))
        return [(self.place(index), match) for index, match in tried if match]

    def last_line_of(self, patterns: tuple[str, ...], start: int) -> int:
        """The index of the last line that starts with one of the patterns, and at least `start`."""
        for index in range(len(self.lines) - 1, start, -1):
            if any(re.match(pattern, self.lines[index]) for pattern in patterns):
                return index
        return start

    def first(self, pattern: str) -> str:
        """The text of the first line that starts with the pattern. Empty if there is none."""
        return next((place.source for place, _ in self.matches(pattern)), "")


def clean(output: str) -> str:
    """The output without colours, and with one kind of line end."""
    return re.sub(r"\r\n?", "\n", _ESCAPES.sub("", output))


def lines(text: str) -> list[str]:
    """The lines of cleaned output that are short enough to search, without trailing spaces."""
    return [line.rstrip() for line in text.split("\n") if len(line) <= LONGEST_LINE]


def split(output: str) -> Printed:
    """The output's documents, and its other lines."""
    text = clean(output)
    shown: list[str] = []
    documents = []
    done = 0
    parsed_up_to = 0
    for match in _START.finditer(text):
        if match.start() < parsed_up_to:
            continue
        value, parsed_up_to = _document_at(text, match.end())
        if value is None:
            continue
        shown += lines(text[done : match.start()])
        documents.append(Json(value, len(shown) - 1))
        done = parsed_up_to
    shown += lines(text[done:])
    return Printed(shown, documents)


def _document_at(text: str, start: int) -> tuple[Any, int]:
    """The document, or None if there is none; and how far the text was read."""
    # A failed parse takes time for all the text before it, so it gets only as much as it needs.
    size = 1
    while True:
        end = text.find("\n", start + size) + 1 or len(text)
        try:
            value, length = json.JSONDecoder().raw_decode(text[start:end])
        except json.JSONDecodeError as error:
            if start + error.pos < end or end == len(text):
                return None, start + error.doc.rfind("\n", 0, error.pos) + 1
        except (ValueError, RecursionError):
            return None, end
        else:
            rest = text[start + length : end].partition("\n")[0]
            if isinstance(value, list) and rest.strip():  # As in `[3] warming up`.
                return None, start + length
            return value, start + length
        size = 2 * (end - start)
