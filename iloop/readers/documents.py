"""Finding the JSON documents in a command's output, among whatever else it prints."""

from __future__ import annotations

import json
import re
from typing import Any

from iloop.readers import printed
from iloop.readers.tools.tool import Document, Printed

# The start of a line, up to an object: the `result: ` of `result: {"ms": 3}`. Or an array that
# starts a line, as `[{"ms": 3}]` and `[]` do, but not `[INFO]`.
_START = re.compile(
    r'^(?:[ \t]{0,200}(?=\[\s{0,200}[]{["\d-])|[^\n{"]{0,200}(?=\{\s*"))', re.MULTILINE
)


def split(output: str) -> Printed:
    """The output's documents, and its other lines."""
    text = printed.clean(output)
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
        shown += printed.lines(text[done : match.start()])
        documents.append(Document(value, len(shown) - 1))
        done = parsed_up_to
    shown += printed.lines(text[done:])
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
