"""Comparing two versions by the rule that suits the metric."""

from __future__ import annotations

import random
from dataclasses import replace

from iloop.stats import few_runs, paired
from iloop.stats.figures import describe_change, equal, percent
from iloop.stats.noise import MOST_RUNS, MetricKind, NoiseProfile, agree
from iloop.stats.samples import Comparison, Criteria, Outcome, Sampler, Samples, Side

SIDE_BY_SIDE_PAIRS = 8
# A varying incumbent is said to have drifted only beyond this many percent and deviations.
DRIFT_PERCENT = 3.0
DRIFT_DEVIATIONS = 3


def compare(
    profile: NoiseProfile, criteria: Criteria, sampler: Sampler, rng: random.Random
) -> tuple[Comparison, NoiseProfile]:
    """Returns the comparison, and the profile of whichever version it leaves as the best."""
    samples = Samples(profile, criteria, sampler)
    if profile.kind is MetricKind.NOISY:
        comparison = paired.compare(samples, rng)
    else:
        comparison = few_runs.compare(samples)
    if profile.is_deterministic:
        for runs in (samples.candidates, samples.incumbents):
            if not agree(runs):
                varying = profile.as_varying().with_deviation(runs)
                comparison, profile = compare(varying, criteria, sampler, rng)
                comparison.reason += "; the metric turns out to vary between runs"
                return comparison, profile
    if _has_drifted(profile, comparison):
        drift = describe_change(profile.value, comparison.incumbent)
        comparison.reason += f"; the incumbent's own figure has moved, {drift}"
    return comparison, _next_profile(samples, comparison.keeps)


def side_by_side(
    profile: NoiseProfile, criteria: Criteria, sampler: Sampler, rng: random.Random
) -> Comparison:
    """Estimate the gain from a fixed number of fresh runs, which no verdict has selected."""
    samples = Samples(profile, criteria, sampler)
    if profile.kind is MetricKind.NOISY:
        for _ in range(SIDE_BY_SIDE_PAIRS):
            samples.run_pair(rng)
        evidence = paired.describe_wins(samples)
    else:
        for side in rng.sample(list(Side), 2):
            samples.run(side)
        evidence = "1 run of each"
    gain = samples.median_gain()
    noise = percent(few_runs.DEVIATIONS * profile.deviation, samples.incumbents[0].value)
    low, high = samples.interval() or (gain - noise, gain + noise)
    if low > 0:
        return samples.conclude(Outcome.BETTER, evidence)
    if high < 0:
        return samples.conclude(Outcome.WORSE, evidence)
    if low == high:
        return samples.conclude(Outcome.SAME, evidence)
    return samples.conclude(Outcome.UNPROVEN, evidence)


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
    if old.kind is MetricKind.NOISY and (keeps or len(runs) >= MOST_RUNS):
        new = new.with_deviation(runs)
    # Faster code may make pairs affordable, and slower runs may put them out of reach.
    return new.as_varying()


def _has_drifted(profile: NoiseProfile, comparison: Comparison) -> bool:
    """Whether all the incumbent's fresh runs lie clearly to one side of its remembered figure."""
    fresh = comparison.incumbent_samples
    if equal(comparison.incumbent, profile.value) or min(fresh) <= profile.value <= max(fresh):
        return False
    if profile.is_deterministic:
        return True
    shift = abs(comparison.incumbent - profile.value)
    if shift <= DRIFT_DEVIATIONS * profile.deviation:
        return False
    return percent(shift, profile.value) > DRIFT_PERCENT
