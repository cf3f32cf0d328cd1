"""Reading the figure that `--metric-regex` marks, and suggesting such patterns."""

from __future__ import annotations

import re
from collections import deque

from iloop.readers import printed, quantity
from iloop.readers.quantity import NoReading, Quantity
from iloop.readers.reading import REGEX, UNNAMED, Choice, Reading
from iloop.system import text

# What is left of a number on either side of a match that took only a piece of it.
_NUMBER_BEFORE = re.compile(r"(?:\d[.,]?|(?<!\w)[-−.])$")
_NUMBER_AFTER = re.compile(r"[.,]?\d|[eE][-+]?\d")


def read(streams: list[str], regex: str, name: str) -> Reading:
    """The last match, in the first stream that has one. Its first group holds the figure."""
    for stream in streams:
        last = deque(re.finditer(regex, printed.clean(stream), re.MULTILINE), maxlen=1)
        if last:
            return _reading(last[0], name or UNNAMED)
    raise NoReading(
        f"nothing that the metric printed matches --metric-regex {text.visible(regex)}. "
        "Make it print that line, or change the pattern."
    )


def _reading(match: re.Match[str], name: str) -> Reading:
    group = min(match.re.groups, 1)
    figure = (match[group] or "").strip()
    start = match.string.find(figure, max(match.start(group), match.start()))
    before = match.string[:start].rpartition("\n")[2][-printed.LONGEST_LINE :]
    after = match.string[start + len(figure) :].partition("\n")[0][: printed.LONGEST_LINE]
    line = before + figure + after
    number = quantity.read(figure)
    if not number:
        number = Quantity(0, flaw="is not a number. Put the first group around one")
    # Where the pattern goes on beyond the group, its author has said where the figure ends.
    is_cut_in_front = start == match.start() and _NUMBER_BEFORE.search(before)
    is_cut_behind = start + len(figure) == match.end() and _NUMBER_AFTER.match(after)
    durations = quantity.DURATION.finditer(line)
    is_inside_duration = any(each.start() < len(before) < each.end() for each in durations)
    if is_cut_in_front or is_cut_behind or is_inside_duration:
        number = Quantity(0, flaw="is only a piece of the quantity. Let the group take all of it")
    elif not _NUMBER_AFTER.match(after):
        with_unit = quantity.read(figure + after)
        is_fraction = re.match(r"/\d", after)
        if with_unit and quantity.is_unit(with_unit.unit) and not is_fraction:
            number = with_unit
    if number.flaw:
        shown = text.one_line(line, 120)
        raise NoReading(f"--metric-regex found {figure[:60]!r} in `{shown}`, which {number.flaw}.")
    return Reading(number.value, name, unit=number.unit, reader=REGEX, source=line)


def suggest(line: str, start: int) -> Choice:
    """A pattern for the number that starts there, which still fits when the numbers change."""
    regex = rf"^\s*{_like(line[:start])}(\S+)"
    if not re.search(r"[^\W\d]", line[:start]):
        regex += _like(re.sub(r"^\S+", "", line[start:]))
    return Choice("--metric-regex", regex, line)


def _like(sample: str) -> str:
    pieces = []
    for piece in re.findall(r"\s+|\S+", sample):
        if piece.isspace():
            pieces.append(r"\s+")
        elif re.search(r"\d", piece) or quantity.base_unit(piece):
            pieces.append(r"\S+")
        else:
            pieces.append(re.escape(piece))
    return "".join(pieces)
