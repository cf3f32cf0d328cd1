"""Reading output that is no known tool's: the figure that is named, or the only one it can mean."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from enum import IntEnum
from functools import cached_property
from itertools import chain, groupby
from typing import Any, NamedTuple

from iloop.readers import by_regex, quantity, reading
from iloop.readers.printed import Json, Printed
from iloop.readers.quantity import NoReading, Quantity
from iloop.readers.reading import UNNAMED, Choice, Reading, Unclear, key
from iloop.system import text

_LONGEST_PATH = 300
_LINES_TO_A_HEADING = 10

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

_PART = "bench_"
_TOTAL = "total"
# A line that counts its way through a run is a log's, and only the last one counts.
_PROGRESS = re.compile(
    r"(?i)(?<![a-z])(?:epoch|step|iter|iteration|run|round|batch|trial|pass|attempt|warm.?up)"
    r"(?![a-z])|\d[.:/]\d"
)
# The first keys of what `iloop measure` prints.
_HEADLINES = (
    "complexity",
    "median_ms",
    "p50_ms",
    "peak_mb",
    "instructions",
    "size_bytes",
    "pass_rate",
    "score",
)
_PASSES = ("pass", "passed", "ok", "true", "yes")
_FORMS = "a number, `name: value`, `METRIC name=value` or JSON"
# Names that mostly say how a program was run, and seldom what came of it.
_SETTING = re.compile(
    r"(?i)(?:^|[ _.-])(?:[nk]|seed|lr|pid|port|version|batch(?:.size)?|"
    r"(?:round|run|iteration|loop|repeat|epoch|step|thread|worker|job|row|item|sample)s?)$"
)
# A number in a sentence that may be a result, where `5 rounds` is not: `0.93`, `80%`, `12 errors`,
# or a cell of a table.
_MAY_BE_A_RESULT = re.compile(
    r"(?i)[-+]?\d+(?:[.,]\d+(?![.\d])|\s*%|/\d|\s*$|\s*\||\t|\s\s|\s+\d"
    r"| (?:error|warning|problem|issue|finding|violation|failure|point)s?\b)"
)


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

    @property
    def unit(self) -> str:
        return self.number.unit if self.number else ""


def _named(output: Printed) -> list[Entry]:
    """Every value with a name or a line of its own, in the order printed."""
    entries = []
    for index, line in enumerate(output.lines):
        if line := line.strip():
            entries += _in_line(line, index)
    for document in output.documents:
        if isinstance(document.value, list) and len(document.value) == 1:
            document = Json(document.value[0], document.line)
        entries += _in_json(document, into_arrays=False)
    return sorted(entries, key=lambda entry: entry.line)


def _in_json(container: Json, *, into_arrays: bool) -> Iterator[Entry]:
    """The values at any depth, named like `results.0.mean`."""
    if isinstance(container.value, list) and not into_arrays:
        return
    for position, member in enumerate(container.members()):
        path, value = member.place.source, member.value
        if len(path) > _LONGEST_PATH:
            continue
        number = None
        source = path
        if isinstance(value, (int, float, str)) and quantity.alone(str(value)):
            number = quantity.read(str(value))
            source = f"{path}: {value}"
        leads = position == 0 and not container.path
        yield Entry(path, value, number, Form.JSON, source, member.line, leads)
        yield from _in_json(member, into_arrays=into_arrays)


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


def _in_prose(output: Printed, entries: list[Entry]) -> Iterator[Entry]:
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


def _number_starts(line: str) -> list[int]:
    # Hide the spaces inside a quantity, so that no number starts there.
    joined = _INNER_SPACE.sub("_", line)
    joined = quantity.DURATION.sub(
        lambda found: found[0].rstrip().replace(" ", "_").ljust(len(found[0])), joined
    )
    return [match.start() for match in _NUMBER_START.finditer(joined)]


class Scanned:
    """The values in one stream, or in both."""

    def __init__(self, output: Printed) -> None:
        self._output = output
        self._entries = _named(output)
        ranked = sorted(self._entries, key=lambda e: (e.form is Form.METRIC, e.form > Form.PROSE))
        self._latest = {key(entry.name): entry for entry in ranked}
        self._values = [entry for name, entry in self._latest.items() if name != "correctness"]
        self._numbers = [entry for entry in self._values if entry.number]

    @property
    def declares_a_figure(self) -> bool:
        return bool(self._declared())

    def clear_figures(self, after_line: int = -1) -> list[Entry]:
        """Those that have a line to themselves, or are in JSON."""
        clear = [e for e in self._numbers if e.form >= Form.LINE and not _is_incidental(e)]
        return [entry for entry in clear if entry.line > after_line]

    @property
    def correct(self) -> bool | None:
        """Whether every `correctness:` line says pass; None if there is no such line."""
        said = [e for e in self._entries if e.form > Form.PROSE and key(e.name) == "correctness"]
        verdicts = [e.raw for e in said if not e.number or e.number.value == 0]
        words = ["".join(re.findall(r"[^\W_]+", str(raw).lower())[:1]) for raw in verdicts]
        if not words:
            return None
        return all(word in _PASSES for word in words)

    @property
    def figures(self) -> dict[str, Quantity]:
        named = [entry for entry in self._values if entry.form > Form.PROSE]
        return {key(e.name): e.number for e in named if e.number and not e.number.flaw}

    def read(self, name: str) -> Reading:
        """The figure of that name. With none, the one number that has no name."""
        self._refuse_reported_error()
        if name == _TOTAL and self._has_only_parts:
            return self._sum_of_parts()
        return self._reading(self._called(name) if name else self._unnamed())

    def read_obvious(self, elsewhere: Iterable[Entry] = ()) -> Reading:
        """The only figure that the output can mean. `elsewhere` are those of the other stream."""
        self._refuse_reported_error()
        if self._has_only_parts:
            return self._sum_of_parts()
        return self._reading(self._obvious(elsewhere))

    def _refuse_reported_error(self) -> None:
        error = self._latest.get("error")
        if error and error.form is Form.JSON and error.raw and not error.number:
            raise NoReading(f"the metric reported an error: {str(error.raw)[:300]}")

    def _reading(self, chosen: Entry) -> Reading:
        value, unit, _ = _number(chosen)
        parts, scaled = self._parts(unit)
        found = Reading(
            value,
            chosen.name,
            parts,
            fields={e.name: _field(e) for e in self._latest.values() if e.form > Form.PROSE},
            correct=self.correct,
            figures=self.figures,
            unit=unit,
            scaled_parts=scaled,
            source=chosen.source,
            higher_is_better=key(chosen.name) == "pass_rate" or None,
            allocations={name: it for name, it in self.figures.items() if "alloc" in name},
        )
        times = sum(entry.name == chosen.name for entry in self._entries)
        if times <= 1:
            return found
        if not parts and (benchmarks := self._sharing_a_name(chosen)):
            return found.as_sum_of(benchmarks, are_rates=quantity.is_rate(chosen.name, unit))
        return replace(found, source=f"{found.source} (the last of {times:,})")

    @property
    def _has_only_parts(self) -> bool:
        names = [key(entry.name) for entry in self._numbers if not _is_incidental(entry)]
        return len(names) > 1 and all(name.startswith(_PART) for name in names)

    def _sum_of_parts(self) -> Reading:
        entries = [entry for entry in self._numbers if key(entry.name).startswith(_PART)]
        found = self._reading(entries[0])
        if any(entry.unit for entry in entries) and len(found.scaled_parts) < len(entries):
            why = "the metric's benchmarks have different units. Print a total, or choose one."
            raise Unclear(why, self.choices())
        are_rates = quantity.is_rate("", found.unit)
        return replace(found, name=_TOTAL).as_sum_of(found.parts, are_rates=are_rates)

    def _sharing_a_name(self, chosen: Entry) -> dict[str, float]:
        """The benchmarks that print their figures under one name. Empty for a log, or repeats."""
        entries = [each for each in self._entries if each.name == chosen.name and each.number]
        labels = list(map(self._label, entries))
        if not all(labels) or len(set(labels)) == 1 or any(map(_PROGRESS.search, labels)):
            return {}
        values = (_number(entry) for entry in entries)
        converted = (quantity.convert(each.value, each.unit, chosen.unit) for each in values)
        return dict(zip(labels, converted))

    def _label(self, entry: Entry) -> str:
        """What tells a figure from its namesakes: the rest of its record, or else its heading."""
        if entry.form is Form.JSON:
            beside = [each for each in self._by_line[entry.line] if each is not entry]
            if any(_PROGRESS.search(each.name) for each in beside):
                return ""
            return " ".join(e.raw for e in beside if isinstance(e.raw, str) and not e.number)
        before = entry.source.removeprefix("METRIC ").partition(entry.name)[0]
        if entry.name != UNNAMED and (label := before.strip(" \t:|,-*[]")):
            return " ".join(label.split())
        for line in reversed(range(max(entry.line - _LINES_TO_A_HEADING, 0), entry.line)):
            beside = self._by_line.get(line, [])
            if any(each.name == entry.name for each in beside):
                break
            if self._output.lines[line] and not any(each.number for each in beside):
                return " ".join(self._output.lines[line].strip(" \t:=#-*[]").split())
        return ""

    @cached_property
    def _by_line(self) -> dict[int, list[Entry]]:
        return {line: list(group) for line, group in groupby(self._entries, lambda e: e.line)}

    def find(self, name: str) -> Entry | None:
        if key(name) in self._latest:
            return self._latest[key(name)]
        if key(name) == UNNAMED and self._measures_in_prose:
            return self._measures_in_prose[-1]
        path = key(re.sub(r"\[(\d+)\]", r".\1", name).lstrip("$."))
        if at_path := [entry for entry in self._by_path() if key(entry.name) == path]:
            return at_path[-1]
        # `score` also finds `Final score` and `results.score`, but never `best_score`.
        ending = re.compile(rf"[ .]{re.escape(name.strip(' ^:='))}$", re.IGNORECASE)
        close = [entry for entry in self._numbers if ending.search(entry.name)]
        if len(close) == 1:
            return close[0]
        return None

    def _called(self, name: str) -> Entry:
        if entry := self.find(name):
            return entry
        if not self._numbers:
            why = f"the metric printed no number called {name}. Make it print {_FORMS}."
        else:
            why = (
                f"the metric printed no value called {name}, only: {_names(self._numbers)}. "
                "Make it print that one, or choose another with --metric-name."
            )
        raise Unclear(why, self.choices())

    def _unnamed(self) -> Entry:
        """The one number without a name, for a campaign that began with one."""
        alone = [entry for entry in self._entries if entry.name == UNNAMED]
        found = alone or self._measures_in_prose
        if not found:
            raise NoReading("the metric no longer prints a number by itself, as it did at first.")
        if len({entry.raw for entry in found}) > 1:
            raise Unclear(
                "the metric printed several numbers without names. Print one as `name: value`, "
                f"or take the last with --metric-name {UNNAMED}.",
                self.choices(),
            )
        return found[-1]

    def _obvious(self, elsewhere: Iterable[Entry]) -> Entry:
        candidates = self._declared() or [e for e in self._numbers if e.form > Form.PROSE]
        if not candidates:
            candidates = [entry for entry in self._numbers if entry.unit]
            candidates += self._measures_in_prose[-1:]
        if not candidates:
            why = (
                f"the metric printed no number that is clearly its figure. Make it print {_FORMS}."
            )
            raise Unclear(why, self.choices())
        if len(candidates) > 1:
            raise Unclear(
                f"the metric printed several numbers: {_names(candidates)}. "
                "Choose one with --metric-name or --metric-regex.",
                self.choices(),
            )
        chosen = candidates[0]
        if chosen.name == UNNAMED:
            chosen = self._unnamed()
        if _is_incidental(chosen):
            rivals = [e for e in chain(self._numbers, self._results_in_prose) if e != chosen]
            if rivals or any(elsewhere):
                why = "the metric printed several numbers, and none is clearly its figure."
                raise Unclear(why, self.choices())
        return chosen

    def choices(self) -> Iterator[Choice]:
        for entry in self._numbers:
            yield reading.by_name(entry.name, entry.source)
        for entry in self._by_path():
            if entry.number and key(entry.name) not in self._latest:
                yield reading.by_name(entry.name, entry.source)
        seen = set()
        for entry in reversed(self._results_in_prose):
            choice = by_regex.suggest(entry.source, len(entry.source) - len(entry.raw))
            if choice.argument not in seen:
                seen.add(choice.argument)
                yield choice

    def _by_path(self) -> Iterator[Entry]:
        """Every JSON value, those in arrays too."""
        for document in self._output.documents:
            yield from _in_json(document, into_arrays=True)

    def _declared(self) -> list[Entry]:
        """The figures that the output itself marks as its result."""
        marked = [entry for entry in self._values if entry.form is Form.METRIC]
        totals = [e for e in marked or self._values if re.match(r"total(_|$)", e.name.lower())]
        if len(totals) == 1 and any(name.startswith(_PART) for name in self._latest):
            return totals
        return marked or [e for e in self._values if e.leads and key(e.name) in _HEADLINES]

    @cached_property
    def _results_in_prose(self) -> list[Entry]:
        numbers = _in_prose(self._output, self._entries)
        return [e for e in numbers if _is_measure(e) or _MAY_BE_A_RESULT.match(e.raw)]

    @cached_property
    def _measures_in_prose(self) -> list[Entry]:
        """Times, sizes and rates in lines that name nothing."""
        with_names = {entry.line for entry in self._entries}
        return [e for e in self._results_in_prose if _is_measure(e) and e.line not in with_names]

    def _parts(self, unit: str) -> tuple[dict[str, float], tuple[str, ...]]:
        """Each part in the headline's unit where it can be, else in one that never changes."""
        parts = {}
        scaled = []
        for name, entry in self._latest.items():
            if not name.startswith(_PART) or not (entry.number or entry.raw in ("", None)):
                continue
            part = entry.name[len(_PART) :]
            value, own, _ = _number(entry)
            base = quantity.base_unit(own)
            if own and (own == unit or (base and base == quantity.base_unit(unit))):
                parts[part] = quantity.convert(value, own, unit)
                scaled.append(part)
            else:
                parts[part] = quantity.convert(value, own, base or own)
        return parts, tuple(scaled)


def _is_incidental(entry: Entry) -> bool:
    """Whether a value may be mere chatter, and so is the figure only if nothing else could be."""
    if entry.form is Form.PROSE:
        return True
    if entry.form is Form.METRIC or quantity.is_unit(entry.unit):
        return False
    is_whole_number = bool(entry.number and entry.number.value.is_integer())
    is_in_sentence = entry.form is Form.INLINE and bool(re.search(r"\d [a-z]", entry.source))
    return bool(_SETTING.search(entry.name)) or (is_whole_number and is_in_sentence)


def _is_measure(entry: Entry) -> bool:
    is_time_or_size = quantity.base_unit(entry.unit.partition("/")[0])
    return bool(is_time_or_size or _WC_LINE.fullmatch(entry.source))


def _names(entries: list[Entry]) -> str:
    return text.some((entry.name for entry in entries), 30)


def _number(entry: Entry) -> Quantity:
    if entry.number and not entry.number.flaw:
        return entry.number
    if entry.raw in ("", None):
        raise NoReading(f"the metric left {entry.name} blank. Make it print a number.")
    flaw = "is not a number. Make it print a plain one"
    if entry.number:
        flaw = entry.number.flaw
    raise NoReading(f"the metric's {entry.name} ({str(entry.raw)[:60]}) {flaw}.")


def _field(entry: Entry) -> Any:
    if entry.form is Form.JSON or not entry.number or entry.number.flaw:
        return entry.raw
    return entry.number.value
