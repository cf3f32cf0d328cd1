"""The figures of one run of a metric, which of them is wanted, and what to offer if none is."""

from __future__ import annotations

import re
import shlex
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from itertools import islice
from statistics import harmonic_mean
from typing import Any, NamedTuple

from iloop.readers import quantity
from iloop.readers.quantity import NoReading
from iloop.system import text

UNNAMED = "metric"
# The readers that are no tool's.
GENERAL = "general"
REGEX = "regex"
CLOCK = "clock"
"""Nothing is read: the figure is the time that the command took."""

_MOST_SHOWN = 30


@dataclass(frozen=True)
class Reading:
    value: float
    name: str = UNNAMED
    parts: dict[str, float] = field(default_factory=dict)
    fields: dict[str, Any] = field(default_factory=dict)
    correct: bool | None = None
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    unit: str = ""
    scaled_parts: tuple[str, ...] = ()
    """The parts that are in `unit` too."""
    reader: str = GENERAL
    source: str = ""
    """Where the value was read, for the user to check."""
    higher_is_better: bool | None = None
    """None unless the reader knows."""
    explains_failure: bool = False
    """The command is expected to exit non-zero with this reading, as a linter does."""
    figures: dict[str, quantity.Quantity] = field(default_factory=dict)
    """Every number that has a name, by `key`."""
    times_printed: dict[str, int] = field(default_factory=dict)
    """Of the figures that a verdict rests on."""
    peak_mb: float = 0.0
    is_sum: bool = False
    """Whether iloop has added the parts up to make the value."""
    allocations: dict[str, quantity.Quantity] = field(default_factory=dict)
    """What each benchmark allocates, where the tool says."""

    @property
    def cores(self) -> float:
        """How many cores the run kept busy, on average."""
        if not self.seconds:
            return 0.0
        return self.cpu_seconds / self.seconds

    def in_unit(self, unit: str) -> Reading:
        """The same reading in another unit, so that `950 ms` then `1.2 s` is no gain."""
        value = quantity.convert(self.value, self.unit, unit)
        scaled = {n: quantity.convert(self.parts[n], self.unit, unit) for n in self.scaled_parts}
        return replace(self, value=value, unit=unit, parts={**self.parts, **scaled})

    def as_sum_of(self, benchmarks: dict[str, float], *, are_rates: bool) -> Reading:
        """The reading of several benchmarks together. Their figures are in this one's unit."""
        return replace(
            self,
            value=added_up(benchmarks.values(), are_rates=are_rates),
            parts=benchmarks,
            scaled_parts=tuple(benchmarks),
            source=f"{self.source} (and {len(benchmarks) - 1:,} more, taken together)",
            is_sum=True,
        )

    @property
    def test_total(self) -> int:
        """How many tests there are, if this is a reading of `iloop measure pass-rate`."""
        total = self.fields.get("tests")
        if self.name == "pass_rate" and isinstance(total, int):
            return total
        return 0


# A run of the candidate, and the run of the best version that it is compared with.
Pair = tuple[Reading, Reading]


@dataclass(frozen=True)
class Wanted:
    """Which figure to read. The first reading settles what the user left open."""

    name: str = ""
    regex: str = ""
    reader: str | None = None
    unit: str | None = None

    def settled(self, reader: str, name: str, unit: str) -> Wanted:
        """From then on, nothing else that the command prints can be taken for the figure."""
        if not self.name and name != UNNAMED:
            return replace(self, reader=reader, name=name, unit=unit)
        return replace(self, reader=reader, unit=unit)


def key(name: str) -> str:
    """A name as it is compared. `^val_bpb:` is how another tool's users write one."""
    return re.sub(r"\s+", "_", name.strip(" ^:=").lower())


def added_up(values: Collection[float], *, are_rates: bool) -> float:
    """What it costs to run each benchmark once, or how often that can be done."""
    if len(values) == 1 or not are_rates:
        return sum(values)
    if min(values) < 0:
        raise NoReading("a benchmark's rate is negative. Choose one benchmark.")
    return float(harmonic_mean(values)) / len(values)


def describe_sum(name: str, unit: str, benchmarks: int) -> str:
    """What to call a figure that was added up from so many benchmarks, which may be none."""
    if not benchmarks:
        return name
    if quantity.is_rate(name, unit):
        return f"{name} (of {benchmarks:,} benchmarks run once each)"
    return f"{name} (the sum of {benchmarks:,} benchmarks)"


class Choice(NamedTuple):
    flag: str
    argument: str
    source: str


class Unclear(NoReading):
    """The output has figures, but the user has to say which is meant."""

    def __init__(self, why: str, choices: Iterable[Choice]) -> None:
        super().__init__(why)
        self.choices = list(islice(choices, _MOST_SHOWN + 1))

    def table(self) -> str:
        shown = self.choices[:_MOST_SHOWN]
        flags = [text.visible(f"{each.flag} {shlex.quote(each.argument)}") for each in shown]
        width = max(map(len, flags), default=0)
        rows = []
        for flag, choice in zip(flags, shown):
            rows.append(f"  {flag:{width}}  reads  {text.one_line(choice.source, 120)}")
        if len(self.choices) > _MOST_SHOWN:
            rows.append("  and more")
        return text.lines(*rows)


def by_name(name: str, source: str) -> Choice:
    return Choice("--metric-name", name, source)
