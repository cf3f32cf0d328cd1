"""Reading output that is no known tool's: the figure that is named, or the only one it can mean."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain
from typing import Any

from iloop.readers import by_regex, choices, quantity, scan
from iloop.readers.choices import Choice, Unclear
from iloop.readers.quantity import NoReading, Quantity
from iloop.readers.reading import UNNAMED, Reading, key
from iloop.readers.scan import Entry, Form
from iloop.readers.tools.tool import Printed
from iloop.system import text

_PART = "bench_"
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


class Scanned:
    """The values in one stream, or in both."""

    def __init__(self, output: Printed) -> None:
        self._output = output
        self._entries = scan.named(output)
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

    def refuse_reported_error(self) -> None:
        error = self._latest.get("error")
        if error and error.form is Form.JSON and error.raw and not error.number:
            raise NoReading(f"the metric reported an error: {str(error.raw)[:300]}")

    def reading(self, chosen: Entry) -> Reading:
        value, unit, _ = _number(chosen)
        parts, scaled = self._parts(unit)
        source = chosen.source
        times = sum(entry.name == chosen.name for entry in self._entries)
        if times > 1:
            source += f" (the last of {times:,})"
        return Reading(
            value,
            chosen.name,
            parts,
            fields={e.name: _field(e) for e in self._latest.values() if e.form > Form.PROSE},
            correct=self.correct,
            figures=self.figures,
            unit=unit,
            scaled_parts=scaled,
            source=source,
            higher_is_better=key(chosen.name) == "pass_rate" or None,
        )

    def find(self, name: str) -> Entry | None:
        if key(name) in self._latest:
            return self._latest[key(name)]
        if key(name) == UNNAMED and self._measures_in_prose:
            return self._measures_in_prose[-1]
        path = key(re.sub(r"\[(\d+)\]", r".\1", name).lstrip("$."))
        if at_path := [entry for entry in scan.by_path(self._output) if key(entry.name) == path]:
            return at_path[-1]
        # `score` also finds `Final score` and `results.score`, but never `best_score`.
        ending = re.compile(rf"[ .]{re.escape(name.strip(' ^:='))}$", re.IGNORECASE)
        close = [entry for entry in self._numbers if ending.search(entry.name)]
        if len(close) == 1:
            return close[0]
        return None

    def called(self, name: str) -> Entry:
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

    def unnamed(self) -> Entry:
        """The one number without a name, for a campaign that began with one."""
        alone = [entry for entry in self._entries if entry.name == UNNAMED]
        found = alone or self._measures_in_prose
        if not found:
            raise NoReading("the metric printed no number without a name, as it did at first.")
        if len({entry.raw for entry in found}) > 1:
            raise Unclear(
                "the metric printed several numbers without names. Print one as `name: value`, "
                f"or take the last with --metric-name {UNNAMED}.",
                self.choices(),
            )
        return found[-1]

    def obvious(self, elsewhere: Iterable[Entry] = ()) -> Entry:
        """The only figure that the output can mean. `elsewhere` are those of the other stream."""
        candidates = self._declared() or [e for e in self._numbers if e.form > Form.PROSE]
        if not candidates:
            candidates = [entry for entry in self._numbers if _unit(entry)]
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
            chosen = self.unnamed()
        if _is_incidental(chosen):
            rivals = [e for e in chain(self._numbers, self._results_in_prose) if e != chosen]
            if rivals or any(elsewhere):
                why = "the metric printed several numbers, and none is clearly its figure."
                raise Unclear(why, self.choices())
        return chosen

    def choices(self) -> Iterator[Choice]:
        for entry in self._numbers:
            yield choices.by_name(entry.name, entry.source)
        for entry in scan.by_path(self._output):
            if entry.number and key(entry.name) not in self._latest:
                yield choices.by_name(entry.name, entry.source)
        seen = set()
        for entry in reversed(self._results_in_prose):
            choice = by_regex.suggest(entry.source, len(entry.source) - len(entry.raw))
            if choice.argument not in seen:
                seen.add(choice.argument)
                yield choice

    def _declared(self) -> list[Entry]:
        """The figures that the output itself marks as its result."""
        marked = [entry for entry in self._values if entry.form is Form.METRIC]
        totals = [e for e in marked or self._values if re.match(r"total(_|$)", e.name.lower())]
        if len(totals) == 1 and any(name.startswith(_PART) for name in self._latest):
            return totals
        return marked or [e for e in self._values if e.leads and key(e.name) in _HEADLINES]

    @cached_property
    def _results_in_prose(self) -> list[Entry]:
        numbers = scan.in_prose(self._output, self._entries)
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
    if entry.form is Form.METRIC or quantity.is_unit(_unit(entry)):
        return False
    is_whole_number = bool(entry.number and entry.number.value.is_integer())
    is_in_sentence = entry.form is Form.INLINE and bool(re.search(r"\d [a-z]", entry.source))
    return bool(_SETTING.search(entry.name)) or (is_whole_number and is_in_sentence)


def _is_measure(entry: Entry) -> bool:
    return bool(quantity.base_unit(_unit(entry).partition("/")[0])) or scan.is_count_of_wc(entry)


def _unit(entry: Entry) -> str:
    if not entry.number:
        return ""
    return entry.number.unit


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
