"""Find the named values in a command's output, among whatever else it prints."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from enum import IntEnum
from typing import Any, NamedTuple

from iloop.readers import quantity
from iloop.readers.quantity import Quantity

BARE = "metric"
LONGEST_LINE = 2000  # Longer lines are data or progress bars, and slow to search.

_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|\(B)|[\ufeff\0]")
_OBJECT = re.compile(r'^(?P<before>[^\n{"]{0,200})(?=\{\s*")', re.MULTILINE)
_NAME = re.compile(
    r"(?<![\w./@-])(?P<name>[^\W\d][\w./@%-]{0,80}(?: [^\W\d][\w./@%-]{0,80}){0,5})"
    r"(?: ?[(\[](?P<unit>[^\s()\[\]]{1,12})[)\]])?['\"*]*\s*[:=](?![:=/\\])[\s'\"*~]*"
)
_LOCATION = re.compile(r"\S+\.\w+:\d+:")  # A warning, as in `bench.py:12: …`.
_SPACED = re.compile(r"([^\W\d][\w.-]*)\s+(\S.*)")


class Source(IntEnum):
    """Where a value stood. A later member outranks an earlier one."""

    PROSE = 0
    LINE = 1
    JSON = 2
    METRIC = 3


class Entry(NamedTuple):
    name: str
    raw: Any  # The text after the name, or the JSON value.
    number: Quantity | None
    source: Source
    leads: bool = False  # The first key of a JSON object.


def find(output: str) -> Iterator[Entry]:
    """Every named value and bare number, in the order printed."""
    text = re.sub(r"\r\n?", "\n", _ESCAPES.sub("", output))
    done = 0
    for match in _OBJECT.finditer(text):
        if match.start() < done:
            continue
        try:
            document, end = json.JSONDecoder().raw_decode(text, match.end())
            members = list(_members(document))
        except (ValueError, RecursionError):
            continue
        yield from _lines(text[done : match.start()])
        yield from members
        done = end
    yield from _lines(text[done:])


def _members(document: dict[str, Any], prefix: str = "") -> Iterator[Entry]:
    for index, (key, value) in enumerate(document.items()):
        is_number = isinstance(value, (int, float, str)) and quantity.alone(str(value))
        number = quantity.read(str(value)) if is_number else None
        yield Entry(prefix + key, value, number, Source.JSON, index == 0 and not prefix)
        if isinstance(value, dict):
            yield from _members(value, f"{prefix}{key}.")


def _lines(text: str) -> Iterator[Entry]:
    for line in map(str.strip, text.split("\n")):
        if not line or len(line) > LONGEST_LINE:
            continue
        if line.startswith("METRIC ") and "=" in line:
            for name, value in re.findall(r"([^\s=]+)\s*=\s*(.*?)(?=\s+[^\s=]+=|$)", line[7:]):
                yield Entry(name, value, quantity.read(value), Source.METRIC)
        elif quantity.alone(line) and (number := quantity.read(line)):
            yield Entry(BARE, line, number, Source.LINE)
        else:
            yield from list(_named(line)) or _prose(line)


def _named(line: str) -> Iterator[Entry]:
    if _LOCATION.match(line):
        return
    matches = list(_NAME.finditer(line))
    starts = [
        _name_start(match, matches[index - 1] if index else None)
        for index, match in enumerate(matches)
    ]
    for match, start, end in zip(matches, starts, [*starts[1:], len(line)]):
        raw = line[match.end() : end].strip(" \t,;|'\"*")
        number = quantity.read(raw)
        if number and not number.unit and quantity.base_unit(match["unit"] or ""):
            number = number._replace(unit=match["unit"])
        yield Entry(line[start : match.end("name")], raw, number, Source.LINE)


def _name_start(match: re.Match[str], previous: re.Match[str] | None) -> int:
    """A name may be several words, but in `a: 3 ms b: 4` the `ms` belongs to the 3."""
    before = match.string[previous.end() : match.start()] if previous else None
    last_word = match["name"].rpartition(" ")[2]
    follows_value = before is not None and not re.search(r"[,;|(]\s*$", before)
    if follows_value or last_word.lower().startswith(("bench_", "total_", "correctness")):
        return match.end("name") - len(last_word)
    return match.start()


def _prose(line: str) -> Iterator[Entry]:
    """Last resorts: `real 0m1.2s`, `Done in 3.1 s`, and `1234 bundle.js` as wc prints it."""
    spaced = _SPACED.fullmatch(line)
    if spaced and quantity.alone(spaced[2]):
        yield Entry(spaced[1], spaced[2], quantity.read(spaced[2]), Source.PROSE)
        return
    # Hide the gaps inside `1 234` and `2 min 5 s`, so that no number starts there.
    joined = re.sub(r"(?<=\d) (?=\d{3})|(?<=\d[hms]) |(?<=min) |(?<=\d [hs]) ", "_", line)
    for start in re.finditer(r"(?<![^\s(])[-+]?\d", joined):
        raw = line[start.start() :]
        number = quantity.read(raw)
        counts_a_file = re.fullmatch(r"\d+\s+(total|\S*[./]\w\S*)", line)
        if number and counts_a_file:
            yield Entry(BARE, raw, number._replace(unit=""), Source.PROSE)
        elif number and (quantity.base_unit(number.unit.partition("/")[0])):
            yield Entry(BARE, raw, number, Source.PROSE)
