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

# Terminal escape sequences such as `ESC[31m`, byte order marks and NULs.
_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|\(B)|[\ufeff\0]")
# The start of a line, up to a JSON object: the `result: ` of `result: {"ms": 3}`.
_OBJECT = re.compile(r'^(?P<before>[^\n{"]{0,200})(?=\{\s*")', re.MULTILINE)
# A name of up to six words, an optional unit, and a colon or equals sign: `wall time (ms): `.
_NAME = re.compile(
    r"(?<![\w./@-])(?P<name>[^\W\d][\w./@%-]{0,80}(?: [^\W\d][\w./@%-]{0,80}){0,5})"
    r"(?: ?[(\[](?P<unit>[^\s()\[\]]{1,12})[)\]])?['\"*]*\s*[:=](?![:=/\\])[\s'\"*~]*"
)
_LOCATION = re.compile(r"\S+\.\w+:\d+:")  # A warning, as in `bench.py:12: …`.
# A name and a value with only white space between them: `real 0m1.2s`.
_SPACED = re.compile(r"([^\W\d][\w.-]*)\s+(\S.*)")
# One of the pairs in `METRIC time=3 ms size=12`.
_METRIC_PAIR = r"([^\s=]+)\s*=\s*(.*?)(?=\s+[^\s=]+=|$)"
# The spaces inside one quantity, as in `1 234` and `2 min 5 s`.
_INNER_SPACE = r"(?<=\d) (?=\d{3})"
# The start of a number that begins a word or follows a bracket: `in 3`, `(-3`.
_NUMBER_START = r"(?<![^\s(])[-+]?\d"
# A line that wc prints: `1234 bundle.js` or `1234 total`.
_WC_LINE = r"\d+\s+(total|\S*[./]\w\S*)"


class Origin(IntEnum):
    """The kind of output that a value was found in. A higher member takes precedence."""

    PROSE = 0
    LINE = 1
    JSON = 2
    METRIC = 3


class Entry(NamedTuple):
    name: str
    raw: Any  # The text after the name, or the JSON value.
    number: Quantity | None
    origin: Origin
    leads: bool = False  # The first key of a JSON object.


def find(output: str) -> Iterator[Entry]:
    """Every named value and bare number, in the order printed."""
    text = re.sub(r"\r\n?", "\n", _ESCAPES.sub("", output))
    done = 0
    parsed_up_to = 0
    for match in _OBJECT.finditer(text):
        if match.start() < parsed_up_to:
            continue
        members, parsed_up_to = _object_at(text, match.end())
        if members is not None:
            yield from _lines(text[done : match.start()])
            yield from members
            done = parsed_up_to
    yield from _lines(text[done:])


def _object_at(text: str, start: int) -> tuple[list[Entry] | None, int]:
    """The members of a JSON object, or None if it is not one; and how far it was read."""
    # A failed parse takes time for all the text before it, so it gets only as much as it needs.
    size = 1
    while True:
        end = text.find("\n", start + size) + 1 or len(text)
        try:
            document, length = json.JSONDecoder().raw_decode(text[start:end])
            return list(_members(document)), start + length
        except json.JSONDecodeError as error:
            if start + error.pos < end or end == len(text):
                return None, start + error.doc.rfind("\n", 0, error.pos) + 1
        except (ValueError, RecursionError):
            return None, end
        size = 2 * (end - start)


def _members(document: dict[str, Any], prefix: str = "") -> Iterator[Entry]:
    for index, (key, value) in enumerate(document.items()):
        number = None
        if isinstance(value, (int, float, str)) and quantity.alone(str(value)):
            number = quantity.read(str(value))
        leads = index == 0 and not prefix
        yield Entry(prefix + key, value, number, Origin.JSON, leads)
        if isinstance(value, dict):
            yield from _members(value, f"{prefix}{key}.")


def _lines(text: str) -> Iterator[Entry]:
    for line in text.split("\n"):
        line = line.strip()
        if line and len(line) <= LONGEST_LINE:
            yield from _line_entries(line)


def _line_entries(line: str) -> list[Entry]:
    if line.startswith("METRIC ") and "=" in line:
        pairs = re.findall(_METRIC_PAIR, line.removeprefix("METRIC "))
        return [Entry(name, value, quantity.read(value), Origin.METRIC) for name, value in pairs]
    if quantity.alone(line):
        number = quantity.read(line)
        if number:
            return [Entry(BARE, line, number, Origin.LINE)]
    if named := list(_named(line)):
        return named
    return list(_prose(line))


def _named(line: str) -> Iterator[Entry]:
    if _LOCATION.match(line):
        return
    matches = list(_NAME.finditer(line))
    starts = [_name_start(match, previous) for match, previous in zip(matches, [None, *matches])]
    ends = [*starts[1:], len(line)]
    for match, start, end in zip(matches, starts, ends):
        raw = line[match.end() : end].strip(" \t,;|'\"*")
        number = quantity.read(raw)
        if number and not number.unit and quantity.base_unit(match["unit"] or ""):
            number = number._replace(unit=match["unit"])
        yield Entry(line[start : match.end("name")], raw, number, Origin.LINE)


def _name_start(match: re.Match[str], previous: re.Match[str] | None) -> int:
    """Where the name starts. It may be several words, but in `a: 3 ms b: 4` it is only `b`."""
    follows_value = False
    if previous:
        between = match.string[previous.end() : match.start()]
        # A separator ends the previous value, as in `a: 3, wall time: 4`.
        follows_value = not re.search(r"[,;|(]\s*$", between)
    last_word = match["name"].rpartition(" ")[2]
    if follows_value or last_word.lower().startswith(("bench_", "total_", "correctness")):
        return match.end("name") - len(last_word)
    return match.start()


def _prose(line: str) -> Iterator[Entry]:
    """The values in a line without `name: value`, such as `real 0m1.2s` or `Done in 3.1 s`."""
    spaced = _SPACED.fullmatch(line)
    if spaced and quantity.alone(spaced[2]):
        yield Entry(spaced[1], spaced[2], quantity.read(spaced[2]), Origin.PROSE)
        return
    # Hide the spaces inside a quantity, so that no number starts there.
    joined = re.sub(_INNER_SPACE, "_", line)
    joined = quantity.DURATION.sub(
        lambda found: found[0].rstrip().replace(" ", "_").ljust(len(found[0])), joined
    )
    for start in re.finditer(_NUMBER_START, joined):
        raw = line[start.start() :]
        number = quantity.read(raw)
        if not number:
            continue
        if re.fullmatch(_WC_LINE, line):
            yield Entry(BARE, raw, number._replace(unit=""), Origin.PROSE)
        elif quantity.base_unit(number.unit.partition("/")[0]):
            yield Entry(BARE, raw, number, Origin.PROSE)
