"""The runs of one comparison, and what they come to."""

from __future__ import annotations

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from statistics import median, stdev
from typing import Protocol

from iloop.readers.reading import Reading
from iloop.stats import figures
from iloop.stats.figures import chained, describe_change, describe_gain, equal, percent
from iloop.stats.noise import NOISY_MIN_GAIN, MetricKind, NoiseProfile, require_parts, values
from iloop.system import stored, text

# The percent that one part must gain to carry a change.
PART_GAIN = 5.0
# Under noise, "no worse" means that a loss of this many percent is ruled out.
TOLERANCE = 2.0
# So that a gain of exactly the minimum is not lost to rounding.
ROUNDING = 1e-9
_LARGEST_EXPONENT = 700
# Where changing sides takes a build, each side of a pair is the median of this many runs.
FEWEST_RUNS_A_BUILD = 3
MOST_RUNS_A_BUILD = 9
# With too few pairs for an interval, a part is clearly worse by this many deviations.
_CLEAR_DEVIATIONS = 4
# Student's t at 95%, for a deviation that comes from the baseline's seven runs.
_T_OF_BASELINE = 2.45


class Side(Enum):
    CANDIDATE = "candidate"
    INCUMBENT = "incumbent"


class Sampler(Protocol):
    """Runs the metric for a comparison."""

    @property
    def is_together(self) -> bool:
        """Whether the runs of a pair share one core."""

    @property
    def swap_seconds(self) -> float:
        """How long the build takes that every change of sides needs; 0 if there is none."""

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
    on_record: float | None = None
    """The incumbent's figure as the user knows it, to which the result is chained."""
    is_elsewhere: bool = False
    """Whether the runs are on another machine than the one that gave the profile."""
    looks_often: bool = False
    """Whether intervals are looked at as pairs come in, and so are 99% ones over all the looks."""
    profile_is_of: Side = Side.INCUMBENT


class Outcome(stored.StrEnum):
    BETTER = "better"
    PART_BETTER = "part_better"
    NO_WORSE = "no_worse"
    SAME = "same"
    WORSE = "worse"
    UNPROVEN = "unproven"


@dataclass
class Change:
    """Of one benchmark among several, or of what it allocates."""

    name: str = stored.key("name")
    unit: str = stored.key("unit")
    old: float = stored.key("old")
    new: float = stored.key("new")
    gain: float = stored.key("gain")
    interval: list[float] | None = stored.key("interval", None)
    is_worse: bool = stored.key("worse", False)
    """Whether the runs clearly show a loss."""

    def __str__(self) -> str:
        return f"{self.name} {describe_change(self.old, self.new)} ({describe_gain(self.gain)})"


_CHANGES = stored.ListOf(Change)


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
    changes: list[Change] = stored.key("changes", factory=list, of=_CHANGES, omit_if_empty=True)
    allocations: list[Change] = stored.key(
        "allocations", factory=list, of=_CHANGES, omit_if_empty=True
    )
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
    shared_runs: list[tuple[Reading, Reading]] = field(default_factory=list)
    """The pairs that ran together, before they were scaled."""
    _last_side: Side = Side.CANDIDATE

    @property
    def runs_a_side(self) -> int:
        """How many runs make up each side of a pair. A pair's runs take as long as a build."""
        build = self.sampler.swap_seconds
        run = self.profile.seconds
        if not 0 < run < build:
            return 1
        return max(FEWEST_RUNS_A_BUILD, min(MOST_RUNS_A_BUILD, int(build / run / 2)))

    @property
    def affordable_pairs(self) -> float:
        build = self.sampler.swap_seconds
        if self.runs_a_side == 1:
            build *= 2
        return self.profile.affordable_pairs(self.runs_a_side, build)

    @property
    def expected_spread(self) -> float:
        """The deviation of a pair's gain, in percent."""
        if self.sampler.is_together:
            return self.profile.spread_together
        return self.profile.spread_in_turn / math.sqrt(self.runs_a_side)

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
        if self.runs_a_side > 1:
            self._run_blocks()
            return
        first = Side.CANDIDATE if rng.random() < 0.5 else Side.INCUMBENT
        candidate, incumbent = self.sampler.measure_pair(first)
        if self.sampler.is_together:
            self.shared_runs.append((candidate, incumbent))
            known = incumbent if self.criteria.profile_is_of is Side.INCUMBENT else candidate
            candidate, incumbent = (self._as_if_solo(run, known) for run in (candidate, incumbent))
        self._add(Side.CANDIDATE, candidate)
        self._add(Side.INCUMBENT, incumbent)

    def _run_blocks(self) -> None:
        """The side that is built goes first, which halves the builds and cancels steady drift."""
        other = next(side for side in Side if side is not self._last_side)
        for side in (self._last_side, other):
            runs = [self.sampler.measure(side) for _ in range(self.runs_a_side)]
            for run in runs:
                require_parts(run, self.profile.parts)
            parts = {name: median(values(runs, name)) for name in self.profile.parts}
            self._add(side, replace(runs[-1], value=median(values(runs)), parts=parts))
        self._last_side = other

    def _as_if_solo(self, run: Reading, known: Reading) -> Reading:
        """Only the ratio of two runs on one core means anything. `known` is the profile's."""
        profile = self.profile
        require_parts(run, profile.parts)
        require_parts(known, profile.parts)
        parts = {
            name: chained(solo, known.parts[name], run.parts[name])
            for name, solo in profile.parts.items()
        }
        return replace(
            run,
            value=chained(profile.value, known.value, run.value),
            parts=parts,
            seconds=chained(profile.seconds, known.seconds, run.seconds),
        )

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
        if self.profile.uses_seed:
            return median(self.gain(*pair) for pair in self.pairs(part))
        candidate = median(values(self.candidates, part))
        incumbent = median(values(self.incumbents, part))
        return self.gain(candidate, incumbent)

    def meets_min_gain(self, gain: float) -> bool:
        return gain > 0 and gain >= self.min_gain - ROUNDING

    def interval(self, part: str | None = None) -> list[float] | None:
        """Of the gain: from ratios, or from differences if a figure isn't positive."""
        pairs = self.pairs(part)
        around = figures.for_many_looks if self.criteria.looks_often else figures.of_differences
        if len(pairs) < (
            figures.FEWEST_TO_LOOK if self.criteria.looks_often else figures.FEWEST_PAIRS
        ):
            return None
        if all(min(pair) > 0 for pair in pairs):
            logs = around([math.log(new) - math.log(old) for new, old in pairs])
            ratios = [math.exp(min(log, _LARGEST_EXPONENT)) for log in logs]
            return sorted(self.gain(ratio, 1.0) for ratio in ratios)
        leads = around([self.lead(new, old) for new, old in pairs])
        typical = median(old for _, old in pairs)
        return sorted(percent(lead, typical) for lead in leads)

    def conclude(
        self, outcome: Outcome, evidence: str, better_parts: Sequence[str] = ()
    ) -> Comparison:
        measured = median(values(self.candidates))
        if self.incumbents:
            measured = self._moved_by_the_pairs(median(values(self.incumbents))) or measured
        candidate, incumbent = self._on_the_records_scale(measured)
        gain = self.gain(candidate, incumbent)
        bounds = self.interval() or self.rough_interval(gain)
        if bounds:
            # The gain is a ratio of medians, which can fall outside the interval of the pairs.
            bounds = [min(bounds[0], gain), max(bounds[1], gain)]
        scale = candidate / measured if min(candidate, measured) > 0 else 1.0
        changes = [self._change_of(part, scale) for part in self.profile.parts]
        worse = [change.name for change in changes if change.is_worse]
        if worse and outcome in (Outcome.BETTER, Outcome.NO_WORSE):
            evidence += f"; but worse in {text.some(worse)}"
        return Comparison(
            outcome=outcome,
            candidate=candidate,
            incumbent=incumbent,
            gain=gain,
            interval=bounds,
            candidate_samples=values(self.candidates),
            incumbent_samples=values(self.incumbents),
            parts={change.name: change.new for change in changes},
            better_parts=list(better_parts),
            together=bool(self.shared_runs),
            changes=changes,
            allocations=self._allocations(),
            reason=f"{describe_change(incumbent, candidate)} ({describe_gain(gain)}; {evidence})",
        )

    def _moved_by_the_pairs(self, old: float, part: str | None = None) -> float | None:
        """The new figure, from the centre of the pairs' interval. None where the median will do.

        The median can lie outside that interval when the pairs fall into two groups.
        """
        pairs = self.pairs(part)
        if not self.criteria.looks_often or any(min(pair) <= 0 for pair in pairs):
            return None
        logs = [math.log(ours) - math.log(theirs) for ours, theirs in pairs]
        return old * math.exp(figures.centre(logs)) if len(set(logs)) > 1 else None

    def _change_of(self, part: str, scale: float) -> Change:
        """`scale` takes the machine's drift out of the figures."""
        new = median(values(self.candidates, part))
        old = median(values(self.incumbents, part) or [self.profile.parts[part]])
        if moved := self._moved_by_the_pairs(old, part):
            new = moved
        elif len(self.incumbents) == len(self.candidates) and not self.profile.is_deterministic:
            old = median(chained(new, ours, theirs) for ours, theirs in self.pairs(part))
        gain = self.gain(new, old)
        bounds = None if self.profile.is_deterministic else self.interval(part)
        if bounds:
            bounds = [min(bounds[0], gain), max(bounds[1], gain)]
            is_worse = bounds[1] < 0
        elif self.criteria.looks_often and not self.profile.is_deterministic:
            is_worse = False  # No baseline has shown how much it varies.
        else:
            is_worse = self.lead(new, old) < -_CLEAR_DEVIATIONS * self.profile.deviation_of(part)
        run = self.candidates[-1]
        unit = run.unit if part in run.scaled_parts else ""
        return Change(part, unit, scale * old, scale * new, gain, bounds, is_worse)

    def _allocations(self) -> list[Change]:
        found = []
        runs = [*self.candidates, *self.incumbents]
        for name, printed in runs[0].allocations.items() if self.incumbents else ():
            if all(name in run.allocations for run in runs):
                sides = (self.candidates, self.incumbents)
                new, old = (median(run.allocations[name].value for run in side) for side in sides)
                found.append(Change(name, printed.unit, old, new, percent(old - new, old)))
        return found

    def _on_the_records_scale(self, candidate: float) -> tuple[float, float]:
        """The candidate's figure and the incumbent's, without the machine's drift."""
        profile = self.profile
        on_record = self.criteria.on_record
        incumbent = median(values(self.incumbents) or [profile.value])
        if on_record is None:
            return candidate, incumbent
        if profile.is_deterministic:
            if self.criteria.is_elsewhere and not equal(incumbent, on_record):
                return chained(on_record, incumbent, candidate), on_record
            return candidate, incumbent
        is_paired = profile.kind is MetricKind.NOISY or profile.uses_seed
        if is_paired and len(self.incumbents) == len(self.candidates):
            # Pair by pair, since the machine's load may change between pairs.
            return median(chained(on_record, old, new) for new, old in self.pairs()), on_record
        is_steady = abs(incumbent - on_record) <= profile.deviation
        if profile.kind is MetricKind.EXPENSIVE and is_steady:
            return candidate, on_record  # Such as a loss, which the user knows from the run's log.
        return chained(on_record, incumbent, candidate), on_record

    def rough_interval(self, gain: float) -> list[float] | None:
        """For pairs too few to give their own, from the noise that the baseline showed."""
        gains = [self.gain(*pair) for pair in self.pairs()]
        if self.profile.uses_seed and len(gains) > 1:
            return figures.of_mean(gains)
        if self.profile.kind is not MetricKind.NOISY or len(gains) < 2 or self.criteria.looks_often:
            return None
        spread = max(self.expected_spread, stdev(gains))
        reach = _T_OF_BASELINE * spread / math.sqrt(len(gains))
        return [gain - reach, gain + reach]
