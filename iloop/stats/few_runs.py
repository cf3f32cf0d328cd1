"""The rule for a deterministic or expensive metric, which takes as few runs as will do.

A candidate that looks good is run before and after the incumbent, so drift in either direction
favours the incumbent in one of the two.
"""

from __future__ import annotations

import math

from iloop.readers.reading import Reading
from iloop.stats.figures import describe_gain, percent
from iloop.stats.noise import QUICK_SECONDS, agree, ties, values
from iloop.stats.samples import PART_GAIN, ROUNDING, TOLERANCE, Comparison, Outcome, Samples, Side
from iloop.system import text

# How many deviations a difference must exceed to be more than noise.
DEVIATIONS = 2.0
# After this many comparisons the incumbent is run again, or a slowed machine would hide every gain.
STALE_AGE = 3


def compare(samples: Samples) -> Comparison:
    profile = samples.profile
    thorough = samples.criteria.thorough
    tie_fields = dict(zip(samples.criteria.tie_breakers, profile.ties))
    remembered = [Reading(profile.value, parts=profile.parts, fields=tie_fields)]

    samples.run(Side.CANDIDATE)
    comparison = _weigh(samples, remembered)
    is_stale = not profile.is_deterministic and profile.age >= STALE_AGE
    if not (comparison.keeps or thorough or is_stale):
        if comparison.outcome is not Outcome.WORSE:
            return comparison
        is_quick = profile.seconds + samples.sampler.swap_seconds <= QUICK_SECONDS
        if not (profile.is_deterministic and is_quick):
            evidence = "unproven: 1 run, against a figure that was measured earlier"
            return samples.conclude(Outcome.UNPROVEN, evidence, comparison.better_parts)

    samples.run(Side.INCUMBENT)
    has_moved = _incumbent_has_moved(samples, remembered[0])
    if has_moved:
        remembered = []
    comparison = _weigh(samples, remembered + samples.incumbents)
    may_vary_after_all = has_moved and profile.is_deterministic
    if not (comparison.keeps or thorough or may_vary_after_all):
        return comparison

    samples.run(Side.CANDIDATE)
    if thorough:
        for side in (Side.INCUMBENT, Side.CANDIDATE, Side.INCUMBENT, Side.CANDIDATE):
            samples.run(side)
    elif has_moved:
        samples.run(Side.INCUMBENT)
    return _weigh(samples, remembered + samples.incumbents)


def _incumbent_has_moved(samples: Samples, remembered: Reading) -> bool:
    fresh = samples.incumbents[0]
    if not samples.profile.is_deterministic:
        return abs(fresh.value - remembered.value) > DEVIATIONS * samples.profile.deviation
    if not agree([remembered, fresh]):
        return True
    return ties(fresh, samples.criteria.tie_breakers) != samples.profile.ties


class _Margin:
    """How the candidate's runs stand to the incumbent's, in one part or with None in the total."""

    def __init__(self, samples: Samples, incumbents: list[Reading], part: str | None) -> None:
        new = values(samples.candidates, part)
        old = values(incumbents, part)
        noise = DEVIATIONS * samples.profile.deviation_of(part)
        # The candidate's worst run against the incumbent's best, and the other way round.
        worst = samples.worst(new)
        to_beat = samples.best(old)
        least_lead = samples.lead(worst, to_beat)
        greatest_lead = samples.lead(samples.best(new), samples.worst(old))

        self.gain = samples.gain(worst, to_beat)
        self.gain_beyond_noise = percent(least_lead - noise, to_beat)
        self.is_worse = greatest_lead < -noise
        if least_lead > 0 and 0 < worst < to_beat:
            # A fall counts as a ratio, or one outlier in the baseline would hide a tenfold gain.
            least_lead = to_beat * math.log(to_beat / worst)
        if samples.criteria.thorough:
            noise /= 2  # Four runs must each beat three or four, which is evidence in itself.
        self.is_ahead = least_lead > noise


def _weigh(samples: Samples, incumbents: list[Reading]) -> Comparison:
    """Every run of the candidate must beat every one of these."""
    total = _Margin(samples, incumbents, None)
    parts = {name: _Margin(samples, incumbents, name) for name in samples.profile.parts}
    better = [name for name in parts if parts[name].gain_beyond_noise > PART_GAIN + ROUNDING]
    runs = _describe_runs(samples)
    if total.is_ahead and samples.meets_min_gain(total.gain):
        return samples.conclude(Outcome.BETTER, runs, better)
    if better:
        evidence = f"{better[0]} is {describe_gain(parts[better[0]].gain)}"
        for name, margin in (*reversed(parts.items()), ("the total", total)):
            if margin.is_worse:
                return samples.conclude(Outcome.WORSE, f"{evidence}, but {name} is worse", better)
        evidence += f" and no other is worse; {runs}"
        return samples.conclude(Outcome.PART_BETTER, evidence, better)
    if total.is_worse:
        return samples.conclude(Outcome.WORSE, runs)
    accept_no_worse = samples.criteria.accept_no_worse
    if not samples.profile.is_deterministic:
        if accept_no_worse and total.gain_beyond_noise > -TOLERANCE:
            evidence = f"a loss of {TOLERANCE:g}% is ruled out; {runs}"
            return samples.conclude(Outcome.NO_WORSE, evidence)
        if not total.is_ahead:
            return samples.conclude(Outcome.UNPROVEN, f"unproven: within the noise; {runs}")
    elif not total.gain:
        by_tie_breaker = _break_tie(samples, incumbents[-1])
        if by_tie_breaker:
            return by_tie_breaker
    if accept_no_worse:
        return samples.conclude(Outcome.NO_WORSE, runs)
    if total.gain:
        return samples.conclude(Outcome.SAME, f"under the minimum gain of {samples.min_gain:g}%")
    return samples.conclude(Outcome.SAME, runs)


def _break_tie(samples: Samples, incumbent: Reading) -> Comparison | None:
    names = samples.criteria.tie_breakers
    runs = [ties(run, names) for run in samples.candidates]
    weakest = min(runs) if samples.criteria.maximize else max(runs)
    for name, new, old in zip(names, weakest, ties(incumbent, names)):
        evidence = f"{name} {old:g} → {new:g}; {_describe_runs(samples)}"
        if samples.lead(new, old) > 0:
            return samples.conclude(Outcome.BETTER, evidence)
        if samples.lead(new, old) < 0:
            return samples.conclude(Outcome.WORSE, evidence)
    return None


def _describe_runs(samples: Samples) -> str:
    runs = text.counted(len(samples.candidates), "run")
    if samples.incumbents:
        return f"{runs}, and {len(samples.incumbents)} of the best version"
    return runs
