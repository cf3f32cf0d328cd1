"""The rule for a noisy metric: a running score of paired runs. See docs/measuring.md."""

from __future__ import annotations

import math
import random
from dataclasses import dataclass

from iloop.stats import together
from iloop.stats.figures import describe_gain
from iloop.stats.noise import NOISY_MIN_GAIN, values
from iloop.stats.samples import PART_GAIN, TOLERANCE, Comparison, Outcome, Samples, Side
from iloop.stats.together import SequentialTest

# Points for a pair.
WIN = 1
LOSS = -2
# The share of the minimum gain by which each pair must be won.
MARGIN = 0.25
# Each point on the bar divides a no-op's chance by this.
ODDS_PER_POINT = (1 + math.sqrt(5)) / 2
# A gain of this many percent, and this many times the spread of the runs, needs few pairs.
LANDSLIDE_GAIN = 25.0
LANDSLIDE_SPREADS = 3.0
# Few no-ops last until the final pair, so it can afford a lower bar.
LAST_PAIR_REBATE = 3
# Pairs between looks at "no worse": each look is a chance to be fooled.
LOOK_EVERY = 10


@dataclass(frozen=True)
class Effort:
    bar: int
    floor: int
    most_pairs: int
    landslide_pairs: int
    limits: together.Limits


USUAL = Effort(bar=9, floor=-4, most_pairs=30, landslide_pairs=3, limits=together.USUAL)
# For a minimum gain below the usual one.
FINE = Effort(bar=9, floor=-4, most_pairs=120, landslide_pairs=3, limits=together.FINE)
THOROUGH = Effort(bar=14, floor=-10, most_pairs=60, landslide_pairs=6, limits=together.THOROUGH)


@dataclass
class Score:
    """Passes on reaching the bar. Fails at the floor, or when the bar is out of reach."""

    margin: float
    """The percent by which a pair must be won."""
    bar: int
    floor: int
    pairs_left: int
    rebate: int = 0
    points: int = 0

    @property
    def passed(self) -> bool:
        if self.pairs_left:
            return self.points >= self.bar
        return self.points >= self.bar - self.rebate

    @property
    def failed(self) -> bool:
        out_of_reach = self.points + WIN * self.pairs_left < self.bar - self.rebate
        return self.points <= self.floor or out_of_reach

    def add(self, gain: float) -> None:
        if self.failed:
            return
        self.points += WIN if gain > self.margin else LOSS
        self.pairs_left -= 1


def compare(samples: Samples, rng: random.Random) -> Comparison:
    """Raises `together.Unsuitable` if the pairs share a core, and this candidate should not."""
    is_together = samples.sampler.is_together
    if is_together:
        together.require_single_core(
            samples.profile, lambda: samples.sampler.measure(Side.CANDIDATE)
        )
    rule = _PairedRule(samples)
    comparison = None
    while not comparison:
        samples.run_pair(rng)
        together.require_equal_shares(samples.shared_runs)
        rule.score_last_pair()
        comparison = rule.conclusion()
    if is_together and comparison.keeps:
        together.require_solo_agreement(samples, comparison.gain)
    return comparison


def describe_wins(samples: Samples, part: str | None = None) -> str:
    pairs = samples.pairs(part)
    won = [pair for pair in pairs if samples.lead(*pair) > 0]
    wins = f"won {len(won)} of {len(pairs)} pairs"
    if samples.shared_runs:
        wins += " run together"
    if samples.profile.uses_seed:
        wins += ", seed by seed"
    return wins


def _test_of_total(samples: Samples, effort: Effort) -> Score | SequentialTest:
    """Between runs in turn the machine can change so much that only wins can be counted."""
    margin = samples.min_gain * MARGIN
    if not samples.sampler.is_together:
        return Score(margin, effort.bar, effort.floor, effort.most_pairs, LAST_PAIR_REBATE)
    margin = max(margin, together.FOLDER_BIAS)
    return SequentialTest(samples.expected_spread, samples.min_gain, margin, effort.limits)


class _PairedRule:
    def __init__(self, samples: Samples) -> None:
        effort = THOROUGH if samples.criteria.thorough else USUAL
        if samples.min_gain < NOISY_MIN_GAIN and samples.sampler.is_together:
            effort = FINE
        self._samples = samples
        self._effort = effort
        affordable = min(effort.most_pairs, samples.affordable_pairs)
        # Slow builds may leave time for fewer pairs than a score needs to pass.
        fewest = effort.bar if samples.sampler.swap_seconds else effort.landslide_pairs
        self._most_pairs = max(fewest, affordable)
        self._total = _test_of_total(samples, effort)
        self._parts: dict[str, Score] = {}
        for part in samples.profile.parts:
            # Every part is one more chance of a fluke, so the bar rises with their number.
            bar = effort.bar + math.ceil(math.log(len(samples.profile.parts), ODDS_PER_POINT)) + 1
            self._parts[part] = Score(PART_GAIN, bar, effort.floor + 1, effort.most_pairs)

    @property
    def _pairs(self) -> int:
        return len(self._samples.candidates)

    @property
    def _is_last_pair(self) -> bool:
        return self._pairs >= self._most_pairs

    def score_last_pair(self) -> None:
        samples = self._samples
        self._total.add(samples.gain(*samples.pairs()[-1]))
        for part, score in self._parts.items():
            score.add(samples.gain(*samples.pairs(part)[-1]))
            if score.points < 0 and samples.median_gain(part) < -PART_GAIN:
                score.points = score.floor  # A part this far behind isn't worth more runs.

    def conclusion(self) -> Comparison | None:
        """What the pairs so far show, or None if another is needed."""
        samples = self._samples
        is_landslide = self._pairs == self._effort.landslide_pairs and _is_landslide(samples)
        better_parts = self._better_parts(is_landslide)
        if is_landslide or self._total_is_better():
            parts = better_parts or _leading_parts(samples)
            return samples.conclude(Outcome.BETTER, describe_wins(samples), parts)
        has_dreadful_runs = self._total.passed and not _mean_is_no_worse(samples)
        if better_parts and not has_dreadful_runs:
            by_part = self._conclude_by_part(better_parts)
            if by_part:
                return by_part
        all_failed = all(score.failed for score in (self._total, *self._parts.values()))
        if not (all_failed or self._is_last_pair):
            return None
        if samples.criteria.accept_no_worse and not _is_hopeless(samples):
            return self._look_for_no_worse(better_parts)
        return self._reject(better_parts)

    def _total_is_better(self) -> bool:
        samples = self._samples
        if not (self._total.passed and _mean_is_no_worse(samples)):
            return False
        return samples.meets_min_gain(samples.median_gain())

    def _better_parts(self, is_landslide: bool) -> list[str]:
        better = []
        for part, score in self._parts.items():
            won_at_once = is_landslide and _is_landslide(self._samples, part)
            if won_at_once or (score.passed and _mean_is_no_worse(self._samples, part)):
                better.append(part)
        return better

    def _conclude_by_part(self, better_parts: list[str]) -> Comparison | None:
        samples = self._samples
        winner = better_parts[0]
        evidence = f"{winner} is {describe_gain(samples.median_gain(winner))}"
        for part in (*reversed(self._parts), None):
            if _is_shown_worse(samples, part) or _is_probably_worse(samples, part):
                evidence += f", but {part or 'the total'} is worse"
                return samples.conclude(Outcome.WORSE, evidence, better_parts)
        # If the total is about to pass, wait for it: that is the plainer verdict.
        if self._total.failed or self._is_last_pair or self._pairs >= 2 * self._effort.bar:
            evidence += f", {describe_wins(samples, winner)}, and no other is worse"
            return samples.conclude(Outcome.PART_BETTER, evidence, better_parts)
        return None

    def _look_for_no_worse(self, better_parts: list[str]) -> Comparison | None:
        samples = self._samples
        if self._pairs % LOOK_EVERY and not self._is_last_pair:
            return None
        if _is_shown_no_worse(samples):
            evidence = f"{self._pairs} pairs rule out a loss of {TOLERANCE:g}%"
            return samples.conclude(Outcome.NO_WORSE, evidence)
        is_promising = samples.median_gain() > -TOLERANCE and not _is_shown_worse(samples)
        if is_promising and not self._is_last_pair:
            return None
        return self._reject(better_parts)

    def _reject(self, better_parts: list[str]) -> Comparison:
        samples = self._samples
        wins = describe_wins(samples)
        if not any(samples.lead(*pair) for pair in samples.pairs()):
            return samples.conclude(Outcome.SAME, f"the same figures in {self._pairs} pairs")
        if _is_shown_worse(samples) or _is_hopeless(samples):
            return samples.conclude(Outcome.WORSE, wins, better_parts)
        if self._total.passed and not _mean_is_no_worse(samples):
            evidence = f"{wins}, but bad runs make its mean worse"
            return samples.conclude(Outcome.UNPROVEN, evidence, better_parts)
        bounds = samples.interval()
        if self._total.passed or (bounds and bounds[1] < samples.min_gain):
            evidence = f"{wins}; under the minimum gain of {samples.min_gain:g}%"
            return samples.conclude(Outcome.SAME, evidence, better_parts)
        return samples.conclude(Outcome.UNPROVEN, f"unproven: {wins}", better_parts)


def _leading_parts(samples: Samples) -> list[str]:
    """Parts that are clearly better, though the total was decided before their scores were."""
    leading = []
    for part in samples.profile.parts:
        bounds = samples.interval(part)
        if bounds and bounds[0] > PART_GAIN:
            leading.append(part)
    return leading


def _mean_is_no_worse(samples: Samples, part: str | None = None, slack: float = 0.0) -> bool:
    """The score goes by the typical run; this refuses a change whose rare runs are dreadful."""
    candidate = sum(values(samples.candidates, part))
    incumbent = sum(values(samples.incumbents, part))
    return samples.gain(candidate, incumbent) >= -slack


def _is_shown_no_worse(samples: Samples) -> bool:
    bounds = samples.interval()
    if not bounds or bounds[0] <= -TOLERANCE or bounds[1] < 0:
        return False
    return _mean_is_no_worse(samples, slack=TOLERANCE)


def _is_shown_worse(samples: Samples, part: str | None = None) -> bool:
    bounds = samples.interval(part)
    if not bounds or bounds[1] >= 0:
        return False
    return samples.median_gain(part) < -samples.min_gain / 2


def _is_probably_worse(samples: Samples, part: str | None) -> bool:
    """Short of proof, but too like a real loss to trade for a gain elsewhere."""
    pairs = samples.pairs(part)
    lost = [pair for pair in pairs if samples.lead(*pair) < 0]
    return samples.median_gain(part) < -PART_GAIN and len(lost) >= 2 / 3 * len(pairs)


def _is_hopeless(samples: Samples) -> bool:
    """Every pair was lost, by far more than noise explains."""
    noise = 3 * samples.profile.deviation
    if samples.shared_runs:
        noise = 2 * samples.expected_spread / 100 * samples.profile.value
    return all(
        samples.lead(*pair) < -noise and samples.gain(*pair) < -TOLERANCE
        for pair in samples.pairs()
    )


def _is_landslide(samples: Samples, part: str | None = None) -> bool:
    """The candidate's worst run is far ahead of the incumbent's best, now and as remembered."""
    candidates = values(samples.candidates, part)
    worst = samples.worst(candidates)
    to_beat = samples.best([*values(samples.incumbents, part), samples.profile.value_of(part)])
    if samples.gain(worst, to_beat) < max(LANDSLIDE_GAIN, samples.min_gain):
        return False
    spread = max(max(candidates) - min(candidates), samples.profile.deviation_of(part))
    return samples.lead(worst, to_beat) > LANDSLIDE_SPREADS * spread
