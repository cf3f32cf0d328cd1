"""Finding the named values and the numbers in output that is no known tool's."""

from __future__ import annotations

import re
from collections.abc import Iterator
from enum import IntEnum
from typing import Any, NamedTuple

from iloop.readers import quantity
from iloop.readers.quantity import Quantity
from iloop.readers.reading import UNNAMED
from iloop.readers.tools.tool import Document, Printed

_LONGEST_PATH = 300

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
_INNER_SPACE = re.compile(r"(?<=\d) (?=\d{3})")
# The start of a number that begins a word or follows a bracket: `in 3`, `(-3`.
_NUMBER_START = re.compile(r"(?<![^\s(])[-+]?\d")
# A line that wc prints: `1234 bundle.js` or `1234 total`.
_WC_LINE = re.compile(r"\d+\s+(total|\S*[./]\w\S*)")


class Form(IntEnum):
    """How a value was written."""

    PROSE = 0
    INLINE = 1
    """`name: value` among other things on its line."""
    LINE = 2
    JSON = 3
    METRIC = 4


class Entry(NamedTuple):
    name: str
    raw: Any
    """The text after the name, or the JSON value."""
    number: Quantity | None
    form: Form
    source: str
    line: int
    """The index of its line."""
    leads: bool = False
    """Whether it is the first key of a JSON object."""


def named(output: Printed) -> list[Entry]:
    """Every value with a name or a line of its own, in the order printed."""
    entries = []
    for index, line in enumerate(output.lines):
        if line := line.strip():
            entries += _in_line(line, index)
    for document in output.documents:
        objects = [document.value]
        if isinstance(document.value, list) and len(document.value) == 1:
            objects = document.value
        for each in objects:
            if isinstance(each, dict):
                entries += _members(each, document, into_arrays=False)
    return sorted(entries, key=lambda entry: entry.line)


def by_path(output: Printed) -> Iterator[Entry]:
    """Every JSON value, those in arrays too, named like `results.0.mean`."""
    for document in output.documents:
        yield from _members(document.value, document, into_arrays=True)


def _members(
    container: Any, document: Document, *, into_arrays: bool, prefix: str = ""
) -> Iterator[Entry]:
    members = container.items() if isinstance(container, dict) else enumerate(container)
    for position, (key, value) in enumerate(members):
        path = f"{prefix}{key}"
        if len(path) > _LONGEST_PATH:
            continue
        number = None
        source = path
        if isinstance(value, (int, float, str)) and quantity.alone(str(value)):
            number = quantity.read(str(value))
            source = f"{path}: {value}"
        leads = position == 0 and not prefix
        yield Entry(path, value, number, Form.JSON, source, document.line, leads)
        if isinstance(value, dict) or (into_arrays and isinstance(value, list)):
            yield from _members(value, document, into_arrays=into_arrays, prefix=f"{path}.")


def _in_line(line: str, index: int) -> list[Entry]:
    if line.startswith("METRIC ") and "=" in line:
        pairs = re.findall(_METRIC_PAIR, line.removeprefix("METRIC "))
        return [Entry(n, raw, quantity.read(raw), Form.METRIC, line, index) for n, raw in pairs]
    if quantity.alone(line) and (number := quantity.read(line)):
        return [Entry(UNNAMED, line, number, Form.LINE, line, index)]
    if pairs := list(_pairs(line, index)):
        return pairs
    spaced = _SPACED.fullmatch(line)
    if spaced and quantity.alone(spaced[2]):
        return [Entry(spaced[1], spaced[2], quantity.read(spaced[2]), Form.PROSE, line, index)]
    return []


def _pairs(line: str, index: int) -> Iterator[Entry]:
    if _LOCATION.match(line) or not (":" in line or "=" in line):
        return
    matches = list(_NAME.finditer(line))
    previous = [None, *matches]
    starts = [_name_start(*each) for each in zip(matches, previous)]
    ends = [*starts[1:], len(line)]
    for match, start, end in zip(matches, starts, ends):
        raw = line[match.end() : end].strip(" \t,;|'\"*")
        number = quantity.read(raw)
        if number and not number.unit and quantity.base_unit(match["unit"] or ""):
            number = number._replace(unit=match["unit"])
        form = Form.INLINE
        if start == 0 and len(matches) == 1 and quantity.alone(raw.rstrip(".")):
            form = Form.LINE
        yield Entry(line[start : match.end("name")], raw, number, form, line, index)


def _name_start(match: re.Match[str], previous: re.Match[str] | None) -> int:
    """Where the name starts. It may be several words, but in `a: 3 ms b: 4` it is only `b`."""
    first_word, _, rest = match["name"].partition(" ")
    last_word = match["name"].rpartition(" ")[2]
    at_last_word = match.end("name") - len(last_word)
    if last_word.lower().startswith(("bench_", "total_", "correctness")):
        return at_last_word
    if not previous:
        return match.start()
    value = match.string[previous.end() : match.start()]
    if re.search(r"[,;|(]\s*$", value):  # As in `a: 3, wall time: 4`.
        return match.start()
    if not value:
        return at_last_word
    if rest and quantity.is_unit(first_word):
        return match.end("name") - len(rest)
    return match.start()


def in_prose(output: Printed, entries: list[Entry]) -> Iterator[Entry]:
    """The other numbers, as in `Done in 3.1 s`. Each one's `raw` is the rest of its line."""
    taken: dict[int, list[Entry]] = {}
    for entry in entries:
        taken.setdefault(entry.line, []).append(entry)
    for index, line in enumerate(output.lines):
        line = line.strip()
        on_line = taken.get(index, [])
        if _LOCATION.match(line) or any(e.number and e.form is not Form.INLINE for e in on_line):
            continue
        values = tuple(str(entry.raw) for entry in on_line if entry.number)
        for start in _number_starts(line):
            raw = line[start:]
            number = quantity.read(raw)
            if not number or raw.startswith(values):
                continue
            if _WC_LINE.fullmatch(line):
                number = number._replace(unit="")
            yield Entry(UNNAMED, raw, number, Form.PROSE, line, index)


def is_count_of_wc(entry: Entry) -> bool:
    return bool(_WC_LINE.fullmatch(entry.source))


def _number_starts(line: str) -> list[int]:
    # Hide the spaces inside a quantity, so that no number starts there.
    joined = _INNER_SPACE.sub("_", line)
    joined = quantity.DURATION.sub(
        lambda found: found[0].rstrip().replace(" ", "_").ljust(len(found[0])), joined
    )
    return [match.start() for match in _NUMBER_START.finditer(joined)]
