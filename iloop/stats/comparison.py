"""Comparing two versions by the rule that suits the metric."""

from __future__ import annotations

import math
import random
from dataclasses import replace
from statistics import fmean, median

from iloop.stats import few_runs, figures, paired, together
from iloop.stats.figures import chained, describe_change, equal, percent
from iloop.stats.noise import MOST_RUNS, MetricKind, NoiseProfile, agree, require_parts, values
from iloop.stats.samples import TOLERANCE, Comparison, Criteria, Outcome, Sampler, Samples, Side

SIDE_BY_SIDE_PAIRS = 8
# A varying incumbent is said to have drifted only beyond this many percent and deviations.
DRIFT_PERCENT = 3.0
DRIFT_DEVIATIONS = 3

# In percent. Versions that are shown to be this close are not measured further.
_NEGLIGIBLE = 0.5

FEWEST_PAIRS = 3
MOST_PAIRS = 6


def compare(
    profile: NoiseProfile, criteria: Criteria, sampler: Sampler, rng: random.Random
) -> tuple[Comparison, NoiseProfile]:
    """Returns the comparison, and the profile of whichever version it leaves as the best."""
    if not criteria.is_elsewhere:
        return _compare(profile, criteria, sampler, rng)
    comparison, after = _compare(
        _on_this_machine(profile, criteria, sampler), criteria, sampler, rng
    )
    if not comparison.keeps:
        return comparison, profile
    at_home = after.scaled_to(chained(profile.value, comparison.incumbent, comparison.candidate))
    return comparison, replace(at_home, age=few_runs.STALE_AGE)


def _on_this_machine(profile: NoiseProfile, criteria: Criteria, sampler: Sampler) -> NoiseProfile:
    """The rule of few runs relies on a remembered figure, which must be this machine's."""
    if profile.uses_seed or _can_be_paired(Samples(profile, criteria, sampler)):
        return profile
    run = require_parts(sampler.measure(Side.INCUMBENT), profile.parts)
    return profile.scaled_to(run.value).with_figures([run], criteria.tie_breakers)


def _compare(
    profile: NoiseProfile, criteria: Criteria, sampler: Sampler, rng: random.Random
) -> tuple[Comparison, NoiseProfile]:
    samples = Samples(profile, criteria, sampler)
    if _can_be_paired(samples):
        comparison = paired.compare(samples, rng)
    elif profile.uses_seed:
        comparison = _compare_by_seed(samples, rng)
    else:
        comparison = few_runs.compare(samples)
    if profile.is_deterministic:
        for runs in (samples.candidates, samples.incumbents):
            if not agree(runs):
                varying = profile.as_varying().with_deviation(runs)
                comparison, profile = _compare(varying, criteria, sampler, rng)
                comparison.reason += "; the metric turns out to vary between runs"
                return comparison, profile
    fresh = values(samples.incumbents)
    may_drift = fresh and not (profile.uses_seed or criteria.is_elsewhere)
    if may_drift and _has_drifted(profile, fresh):
        drift = describe_change(profile.value, median(fresh))
        comparison.reason += f"; the best version's own figure has moved, {drift}"
    return comparison, _next_profile(samples, comparison.keeps)


def side_by_side(
    profile: NoiseProfile, criteria: Criteria, sampler: Sampler, rng: random.Random
) -> Comparison:
    """Estimate the gain from a fixed number of fresh runs, which no verdict has selected."""
    samples = Samples(profile, criteria, sampler)
    if _can_be_paired(samples):
        if sampler.is_together:
            together.require_single_core(profile, lambda: sampler.measure(Side.CANDIDATE))
        for _ in range(int(min(SIDE_BY_SIDE_PAIRS, samples.affordable_pairs))):
            samples.run_pair(rng)
        together.require_equal_shares(samples.shared_runs)
        evidence = paired.describe_wins(samples)
    elif profile.uses_seed:
        for _ in range(FEWEST_PAIRS):
            samples.run_pair(rng)
        evidence = paired.describe_wins(samples)
    else:
        for side in rng.sample(list(Side), 2):
            samples.run(side)
        evidence = "1 run of each"
    gain = samples.median_gain()
    noise = percent(few_runs.DEVIATIONS * profile.deviation, profile.value)
    bounds = samples.interval()
    if profile.uses_seed:
        bounds = bounds or samples.rough_interval(gain)
    low, high = bounds or (gain - noise, gain + noise)
    return samples.conclude(_shown_by(low, high, same_within=0.0), evidence)


def is_settled(samples: Samples, threshold: float | None) -> bool:
    """Whether more pairs would tell nothing new of any benchmark.

    A loss is settled only once it is known to be over or under the `threshold`, in percent.
    """
    for part in (None, *samples.profile.parts):
        low, high = samples.interval(part) or (-math.inf, math.inf)
        is_narrow = high - low <= 2 * _NEGLIGIBLE
        may_cross = threshold is not None and low < -threshold < high
        if low <= 0 <= high and max(-low, high) > _NEGLIGIBLE:
            return False
        if may_cross and not is_narrow:
            return False
    return True


def without_least_gain(samples: Samples, resolution: float) -> Comparison:
    """What the pairs show of two versions. Rounding hides up to `resolution` percent."""
    gain = samples.median_gain()
    bounds = [gain, gain] if samples.profile.is_deterministic else samples.interval()
    low, high = bounds or (-math.inf, math.inf)
    if low <= 0 <= high:
        low, high = min(low, -resolution), max(high, resolution)
    comparison = samples.conclude(_shown_by(low, high, same_within=TOLERANCE), "")
    if bounds:
        comparison.interval = [min(low, comparison.gain), max(high, comparison.gain)]
    return comparison


def _shown_by(low: float, high: float, *, same_within: float) -> Outcome:
    """What an interval of the gain shows. All three are in percent."""
    if low > 0:
        return Outcome.BETTER
    if high < 0:
        return Outcome.WORSE
    if max(-low, high) <= same_within:
        return Outcome.SAME
    return Outcome.UNPROVEN


def _can_be_paired(samples: Samples) -> bool:
    """A quick metric may still be out of reach, if every change of sides takes a long build."""
    if samples.profile.kind is not MetricKind.NOISY:
        return False
    return not samples.sampler.swap_seconds or samples.affordable_pairs >= figures.FEWEST_PAIRS


def _next_profile(samples: Samples, keeps: bool) -> NoiseProfile:
    old = samples.profile
    runs = samples.candidates if keeps else samples.incumbents
    if not runs:
        return replace(old, age=old.age + 1)
    new = old.with_figures(runs, samples.criteria.tie_breakers)
    if old.is_deterministic:
        return new
    if old.kind is MetricKind.EXPENSIVE and not new.seconds:
        return new
    are_single_runs = not samples.shared_runs and samples.runs_a_side == 1
    if are_single_runs and _can_be_paired(samples) and (keeps or len(runs) >= MOST_RUNS):
        new = new.with_deviation(runs)
    elif old.kind is MetricKind.NOISY and min(old.value, new.value) > 0:
        new.deviation *= new.value / old.value
    # Faster code may make pairs affordable, and slower runs may put them out of reach.
    return new.as_varying()


def _has_drifted(profile: NoiseProfile, fresh: list[float]) -> bool:
    """Whether all the incumbent's fresh runs lie clearly to one side of its remembered figure."""
    if equal(median(fresh), profile.value) or min(fresh) <= profile.value <= max(fresh):
        return False
    if profile.is_deterministic:
        return True
    shift = abs(median(fresh) - profile.value)
    if shift <= DRIFT_DEVIATIONS * profile.deviation:
        return False
    return percent(shift, profile.value) > DRIFT_PERCENT


def _compare_by_seed(samples: Samples, rng: random.Random) -> Comparison:
    """Gives up as soon as the candidate is not ahead on average."""
    outcome = None
    while not outcome:
        samples.run_pair(rng)
        outcome = _outcome(samples, [samples.gain(*pair) for pair in samples.pairs()])
    evidence = paired.describe_wins(samples)
    if outcome is Outcome.UNPROVEN:
        evidence = f"unproven: {evidence}"
    return samples.conclude(outcome, evidence)


def _outcome(samples: Samples, gains: list[float]) -> Outcome | None:
    criteria = samples.criteria
    if not any(gains):
        return Outcome.NO_WORSE if criteria.accept_no_worse else Outcome.SAME
    if len(gains) >= FEWEST_PAIRS:
        low, high = figures.of_mean(gains, level=0.99)
        if low > 0 and samples.meets_min_gain(samples.median_gain()):
            return Outcome.BETTER
        if high < 0:
            return Outcome.WORSE
        if criteria.accept_no_worse and low > -TOLERANCE:
            return Outcome.NO_WORSE
        if high < samples.min_gain:
            return Outcome.SAME
    is_behind = fmean(gains) <= 0 and not criteria.thorough
    if is_behind or len(gains) == MOST_PAIRS:
        return Outcome.UNPROVEN
    return None
