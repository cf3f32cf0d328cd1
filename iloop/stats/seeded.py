"""The rule for an expensive metric that uses ILOOP_SEED: a few pairs, each on a seed of its own."""

from __future__ import annotations

import random
from statistics import fmean

from iloop.stats import interval, paired
from iloop.stats.samples import TOLERANCE, Comparison, Outcome, Samples

FEWEST_PAIRS = 3
MOST_PAIRS = 6


def compare(samples: Samples, rng: random.Random) -> Comparison:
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
        low, high = interval.of_mean(gains, strict=True)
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
