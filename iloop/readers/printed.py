"""A command's output as a terminal would show it, with the JSON documents in it picked out."""

from __future__ import annotations

import json
import re
from typing import Any

from iloop.readers.tools.common import Document, Printed

LONGEST_LINE = 2000  # Longer lines are data or progress bars, and slow to search.

# Terminal escape sequences such as `ESC[31m`, byte order marks and NULs.
_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|\(B)|[\ufeff\0]")

# The start of a line, up to an object: the `result: ` of `result: {"ms": 3}`. Or an array that
# starts a line, as `[{"ms": 3}]` and `[]` do, but not `[INFO]`.
_START = re.compile(
    r'^(?:[ \t]{0,200}(?=\[\s{0,200}[]{["\d-])|[^\n{"]{0,200}(?=\{\s*"))', re.MULTILINE
)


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
        documents.append(Document(value, len(shown) - 1))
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
