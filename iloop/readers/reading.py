"""Turn a metric command's output into one reading."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from typing import Any

from iloop.readers import quantity, scan
from iloop.readers.quantity import NoReading, Quantity
from iloop.readers.scan import BARE, Entry, Origin

__all__ = ["NoReading", "Reading", "parse"]

FINDERS = [scan.find]
PART = "bench_"
HEADLINES = ("complexity", "median_ms", "p50_ms", "peak_mb", "size_bytes", "pass_rate", "score")
_PASSES = ("pass", "passed", "ok", "true", "yes")
# `correctness: FAIL` in raw output, with any colours, quotes or emphasis in it.
_DECORATION = rb"""(?:[ \t"'*]|\x1b\[[0-9;]{0,20}m){0,40}"""
WRONG_ANSWER = re.compile(
    rb"(?i)correctness%b[:=]%b[^\w\n]{0,8}(?:fail|false|wrong|error|mismatch|no\b)"
    % (_DECORATION, _DECORATION)
)
_FORMS = "a number, `name: value`, `METRIC name=value` or JSON"


@dataclass(frozen=True)
class Reading:
    value: float
    name: str = BARE
    parts: dict[str, float] = field(default_factory=dict)
    fields: dict[str, Any] = field(default_factory=dict)
    correct: bool | None = None
    seconds: float = 0.0
    unit: str = ""
    scaled_parts: tuple[str, ...] = ()  # The parts that are in `unit` too.

    def in_unit(self, unit: str) -> Reading:
        """The same reading in another unit, so that `950 ms` then `1.2 s` is no gain."""
        value = quantity.convert(self.value, self.unit, unit)
        scaled = {n: quantity.convert(self.parts[n], self.unit, unit) for n in self.scaled_parts}
        return replace(self, value=value, unit=unit, parts={**self.parts, **scaled})


def parse(output: str, name: str | None = None) -> Reading:
    """The reading called `name`, or the only one that `output` can mean."""
    found = [entry for find in FINDERS for entry in find(output)]
    latest = {_key(entry.name): entry for entry in sorted(found, key=_rank)}
    error = latest.get("error")
    if error and error.origin is Origin.JSON and error.raw and not error.number:
        raise NoReading(f"the metric reported an error: {str(error.raw)[:300]}")
    if name:
        chosen = _called(name, latest)
    else:
        chosen = _obvious(latest, found)
    value, unit, _ = _number(chosen)
    parts, scaled = _parts(latest, unit)
    fields = {entry.name: _field(entry) for entry in latest.values() if entry.origin}
    return Reading(value, chosen.name, parts, fields, _correct(found), 0.0, unit, scaled)


def _key(name: str) -> str:
    return re.sub(r"\s+", "_", name.strip(" ^:=").lower())


def _rank(entry: Entry) -> tuple[bool, bool]:
    return entry.origin is Origin.METRIC, entry.origin is not Origin.PROSE


def _called(name: str, latest: dict[str, Entry]) -> Entry:
    key = _key(name)
    if key in latest:
        return latest[key]
    # `score` also finds `Final score` and `results.score`, but never `best_score`.
    ending = re.compile(rf"[ .]{re.escape(name.strip(' ^:='))}$", re.IGNORECASE)
    close = [entry for entry in latest.values() if entry.number and ending.search(entry.name)]
    if len(close) == 1:
        return close[0]
    numbers = [entry for entry in latest.values() if entry.number]
    if not numbers:
        raise NoReading(f"the metric printed no number called {name}. Make it print {_FORMS}.")
    raise NoReading(
        f"the metric printed no value called {name}, only: {_names(numbers)}. "
        "Make it print that one, or choose another with --metric-name."
    )


def _obvious(latest: dict[str, Entry], found: list[Entry]) -> Entry:
    named = [entry for key, entry in latest.items() if key != "correctness"]
    declared = [entry for entry in named if entry.origin is Origin.METRIC]
    totals = [entry for entry in declared or named if re.match(r"total(_|$)", entry.name.lower())]
    if len(totals) == 1 and any(key.startswith(PART) for key in latest):
        return totals[0]
    headlines = [entry for entry in named if entry.leads and _key(entry.name) in HEADLINES]
    numbers = [entry for entry in named if entry.number]
    candidates = declared or headlines or [entry for entry in numbers if entry.origin]
    if not candidates:
        candidates = [entry for entry in numbers if entry.name == BARE or _has_unit(entry)]
    if not candidates:
        raise NoReading(f"the metric printed no number. Make it print {_FORMS}.")
    if len(candidates) > 1:
        raise NoReading(
            f"the metric printed several numbers: {_names(candidates)}. "
            "Choose one with --metric-name."
        )
    chosen = candidates[0]
    bare = {e.raw for e in found if e.name is BARE and e.origin is chosen.origin}
    if chosen.name is BARE and len(bare) > 1:
        raise NoReading(
            "the metric printed several numbers without names. Print one as `name: value`, "
            f"or take the last with --metric-name {BARE}."
        )
    return chosen


def _has_unit(entry: Entry) -> bool:
    return bool(entry.number and entry.number.unit)


def _names(found: list[Entry]) -> str:
    names = [entry.name for entry in found[:30]]
    if len(found) > len(names):
        names.append("…")
    return ", ".join(names)


def _number(entry: Entry) -> Quantity:
    if entry.number and not entry.number.flaw:
        return entry.number
    if entry.raw in ("", None):
        raise NoReading(f"the metric left {entry.name} blank. Make it print a number.")
    flaw = "is not a number. Make it print a plain one"
    if entry.number:
        flaw = entry.number.flaw
    raise NoReading(f"the metric's {entry.name} ({str(entry.raw)[:60]}) {flaw}.")


def _parts(latest: dict[str, Entry], unit: str) -> tuple[dict[str, float], tuple[str, ...]]:
    """Each part in the headline's unit where it can be, else in one that never changes."""
    parts = {}
    scaled = []
    for key, entry in latest.items():
        if not key.startswith(PART) or not (entry.number or entry.raw in ("", None)):
            continue
        name = entry.name[len(PART) :]
        value, own, _ = _number(entry)
        base = quantity.base_unit(own)
        if own and (own == unit or (base and base == quantity.base_unit(unit))):
            parts[name] = quantity.convert(value, own, unit)
            scaled.append(name)
        else:
            parts[name] = quantity.convert(value, own, base or own)
    return parts, tuple(scaled)


def _field(entry: Entry) -> Any:
    if entry.origin is Origin.JSON or not entry.number or entry.number.flaw:
        return entry.raw
    return entry.number.value


def _correct(found: list[Entry]) -> bool | None:
    """Whether every `correctness:` line says pass; None if there is no such line."""
    said = [e for e in found if e.origin and _key(e.name) == "correctness"]
    verdicts = [e.raw for e in said if not e.number or e.number.value == 0]
    words = ["".join(re.findall(r"[^\W_]+", str(raw).lower())[:1]) for raw in verdicts]
    if not words:
        return None
    return all(word in _PASSES for word in words)
