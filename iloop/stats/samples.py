"""The runs of one comparison, and what they come to."""

from __future__ import annotations

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum
from statistics import median
from typing import Protocol

from iloop.readers.reading import Reading
from iloop.stats import interval
from iloop.stats.figures import describe_change, describe_gain, equal, percent
from iloop.stats.noise import NOISY_MIN_GAIN, NoiseProfile, require_parts, values
from iloop.system import stored

# The percent that one part must gain to carry a change.
PART_GAIN = 5.0
# Under noise, "no worse" means that a loss of this many percent is ruled out.
TOLERANCE = 2.0
# So that a gain of exactly the minimum is not lost to rounding.
ROUNDING = 1e-9
_LARGEST_EXPONENT = 700


class Side(Enum):
    CANDIDATE = "candidate"
    INCUMBENT = "incumbent"


class Sampler(Protocol):
    """Runs the metric for a comparison."""

    def measure(self, side: Side) -> Reading: ...

    def measure_pair(self, first: Side) -> tuple[Reading, Reading]:
        """One run of each side, starting with `first`. Returns the candidate's, then the other."""


@dataclass(frozen=True)
class Criteria:
    """What a candidate has to show."""

    maximize: bool = False
    min_gain: float | None = None
    accept_no_worse: bool = False
    tie_breakers: tuple[str, ...] = ()
    thorough: bool = False


class Outcome(stored.StrEnum):
    BETTER = "better"
    PART_BETTER = "part_better"
    NO_WORSE = "no_worse"
    SAME = "same"
    WORSE = "worse"
    UNPROVEN = "unproven"


@dataclass
class Comparison:
    """What the measurements say of a candidate. Gains are in percent, and positive is better."""

    outcome: Outcome = stored.key("outcome", of=Outcome)
    candidate: float = stored.key("candidate")
    incumbent: float = stored.key("incumbent")
    gain: float = stored.key("gain")
    interval: list[float] | None = stored.key("interval")
    candidate_samples: list[float] = stored.key("candidate_samples")
    incumbent_samples: list[float] = stored.key("incumbent_samples")
    parts: dict[str, float] = stored.key("parts")
    better_parts: list[str] = stored.key("better_parts")
    together: bool = stored.key("together", False, omit_if_empty=True)
    reason: str = ""
    """In words. A journal holds it as part of the verdict's reason."""

    @property
    def improved(self) -> bool:
        return self.outcome in (Outcome.BETTER, Outcome.PART_BETTER)

    @property
    def keeps(self) -> bool:
        return self.improved or self.outcome is Outcome.NO_WORSE


@dataclass
class Samples:
    """Wherever a method takes a `part`, None stands for the metric itself."""

    profile: NoiseProfile
    criteria: Criteria
    sampler: Sampler
    candidates: list[Reading] = field(default_factory=list)
    incumbents: list[Reading] = field(default_factory=list)

    @property
    def min_gain(self) -> float:
        if self.criteria.min_gain is not None:
            return self.criteria.min_gain
        if self.profile.is_deterministic:
            return 0.0
        return NOISY_MIN_GAIN

    def run(self, side: Side) -> None:
        self._add(side, self.sampler.measure(side))

    def run_pair(self, rng: random.Random) -> None:
        """A coin picks the order, so a no-op wins half its pairs whatever the machine is doing."""
        first = Side.CANDIDATE if rng.random() < 0.5 else Side.INCUMBENT
        candidate, incumbent = self.sampler.measure_pair(first)
        self._add(Side.CANDIDATE, candidate)
        self._add(Side.INCUMBENT, incumbent)

    def _add(self, side: Side, reading: Reading) -> None:
        require_parts(reading, self.profile.parts)
        if side is Side.CANDIDATE:
            self.candidates.append(reading)
        else:
            self.incumbents.append(reading)

    def pairs(self, part: str | None = None) -> list[tuple[float, float]]:
        return list(zip(values(self.candidates, part), values(self.incumbents, part)))

    def best(self, figures: Sequence[float]) -> float:
        if self.criteria.maximize:
            return max(figures)
        return min(figures)

    def worst(self, figures: Sequence[float]) -> float:
        if self.criteria.maximize:
            return min(figures)
        return max(figures)

    def lead(self, candidate: float, incumbent: float) -> float:
        """How far the candidate is ahead, in the metric's unit."""
        if equal(candidate, incumbent):
            return 0.0
        if self.criteria.maximize:
            return candidate - incumbent
        return incumbent - candidate

    def gain(self, candidate: float, incumbent: float) -> float:
        return percent(self.lead(candidate, incumbent), incumbent)

    def median_gain(self, part: str | None = None) -> float:
        candidate = median(values(self.candidates, part))
        incumbent = median(values(self.incumbents, part))
        return self.gain(candidate, incumbent)

    def meets_min_gain(self, gain: float) -> bool:
        return gain > 0 and gain >= self.min_gain - ROUNDING

    def interval(self, part: str | None = None) -> list[float] | None:
        """The 95% interval of the gain: from ratios, or differences if a figure isn't positive."""
        pairs = self.pairs(part)
        if len(pairs) < interval.FEWEST_PAIRS:
            return None
        if all(min(pair) > 0 for pair in pairs):
            logs = interval.of_differences([math.log(new) - math.log(old) for new, old in pairs])
            ratios = [math.exp(min(log, _LARGEST_EXPONENT)) for log in logs]
            return sorted(self.gain(ratio, 1.0) for ratio in ratios)
        leads = interval.of_differences([self.lead(new, old) for new, old in pairs])
        typical = median(old for _, old in pairs)
        return sorted(percent(lead, typical) for lead in leads)

    def conclude(
        self, outcome: Outcome, evidence: str, better_parts: Sequence[str] = ()
    ) -> Comparison:
        candidate = median(values(self.candidates))
        incumbent = median(values(self.incumbents) or [self.profile.value])
        gain = self.gain(candidate, incumbent)
        bounds = self.interval()
        if bounds:
            # The gain is a ratio of medians, which can fall outside the interval of the pairs.
            bounds = [min(bounds[0], gain), max(bounds[1], gain)]
        return Comparison(
            outcome=outcome,
            candidate=candidate,
            incumbent=incumbent,
            gain=gain,
            interval=bounds,
            candidate_samples=values(self.candidates),
            incumbent_samples=values(self.incumbents),
            parts={name: median(values(self.candidates, name)) for name in self.profile.parts},
            better_parts=list(better_parts),
            reason=f"{describe_change(incumbent, candidate)} ({describe_gain(gain)}; {evidence})",
        )
