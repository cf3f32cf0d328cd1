"""The runs of one comparison, and the rule that they are judged by."""

from __future__ import annotations

import random
from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import median
from typing import NamedTuple

from iloop.readers.reading import Reading
from iloop.stats.noise import (
    DETERMINISTIC,
    NOISY_MIN_GAIN,
    Profile,
    equal,
    percent,
    require_parts,
)

KEEPS = ("better", "part_better", "no_worse")
PART_GAIN = 5.0  # Percent that one part must gain to carry a change.
TOLERANCE = 2.0  # Under noise, "no worse" means that a loss of this many percent is ruled out.


@dataclass(frozen=True)
class Rule:
    maximize: bool = False
    min_gain: float | None = None
    accept_no_worse: bool = False
    tie_breakers: tuple[str, ...] = ()
    thorough: bool = False


class Finding(NamedTuple):
    outcome: str
    evidence: str
    better_parts: tuple[str, ...] = ()


@dataclass
class Trial:
    """Wherever a method takes a `part`, None stands for the metric itself."""

    profile: Profile
    rule: Rule
    measure: Callable[[bool], Reading]
    candidates: list[Reading] = field(default_factory=list)
    incumbents: list[Reading] = field(default_factory=list)

    @property
    def min_gain(self) -> float:
        if self.rule.min_gain is not None:
            return self.rule.min_gain
        return 0.0 if self.profile.kind == DETERMINISTIC else NOISY_MIN_GAIN

    def run(self, candidate: bool) -> None:
        reading = require_parts(self.measure(candidate), self.profile.parts)
        (self.candidates if candidate else self.incumbents).append(reading)

    def run_pair(self, rng: random.Random) -> None:
        """The coin makes a win an even bet for a no-op, whatever the machine is doing."""
        first = rng.random() < 0.5
        self.run(first)
        self.run(not first)

    def pairs(self, part: str | None = None) -> list[tuple[float, float]]:
        return list(zip(values(self.candidates, part), values(self.incumbents, part)))

    def lead(self, candidate: float, incumbent: float) -> float:
        """How far the candidate is ahead, in the metric's unit."""
        if equal(candidate, incumbent):
            return 0.0
        return candidate - incumbent if self.rule.maximize else incumbent - candidate

    def gain(self, candidate: float, incumbent: float) -> float:
        return percent(self.lead(candidate, incumbent), incumbent)

    def typical_gain(self, part: str | None = None) -> float:
        candidates, incumbents = values(self.candidates, part), values(self.incumbents, part)
        return self.gain(median(candidates), median(incumbents))

    def suffices(self, gain: float) -> bool:
        return gain > 0 and gain >= self.min_gain - 1e-9


def values(runs: list[Reading], part: str | None = None) -> list[float]:
    return [run.value if part is None else run.parts[part] for run in runs]
