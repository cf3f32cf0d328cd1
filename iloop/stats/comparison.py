"""Decide whether a candidate is really better than the incumbent, and say why."""

from __future__ import annotations

import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from statistics import median

from iloop.readers.reading import Reading
from iloop.stats import few_runs as sparing
from iloop.stats import paired as tally
from iloop.stats.figures import figure
from iloop.stats.interval import interval
from iloop.stats.noise import (
    DETERMINISTIC,
    EXPENSIVE,
    MOST_RUNS,
    NOISY,
    Profile,
    agree,
    equal,
    percent,
    updated,
    with_deviation,
)
from iloop.stats.samples import KEEPS, Finding, Rule, Trial, values

__all__ = ["Comparison", "Rule", "compare", "figure", "side_by_side"]

HEADLINE_PAIRS = 8
MOVED_GAIN = 3.0  # Percent under which a wavering incumbent is not said to have moved.


@dataclass
class Comparison:
    outcome: str
    reason: str
    candidate: float
    incumbent: float
    gain: float
    interval: tuple[float, float] | None
    candidate_samples: list[float]
    incumbent_samples: list[float]
    parts: dict[str, float]
    better_parts: list[str]
    profile: Profile

    @property
    def keeps(self) -> bool:
        return self.outcome in KEEPS


def compare(
    profile: Profile, rule: Rule, measure: Callable[[bool], Reading], rng: random.Random
) -> Comparison:
    """`measure(True)` runs the candidate, and `measure(False)` the incumbent."""
    trial = Trial(profile, rule, measure)
    finding = tally.judge(trial, rng) if profile.kind == NOISY else sparing.judge(trial)
    if profile.kind != DETERMINISTIC or _repeats(trial):
        return _conclude(trial, finding)
    unsteady = trial.incumbents if agree(trial.candidates) else trial.candidates
    wavering = with_deviation(replace(profile, kind=profile.wavering_kind), unsteady)
    result = compare(wavering, rule, measure, rng)
    return replace(result, reason=f"{result.reason}; the metric turns out to vary between runs")


def side_by_side(
    profile: Profile, rule: Rule, measure: Callable[[bool], Reading], rng: random.Random
) -> Comparison:
    """Best (True) against baseline (False), in fresh runs that no verdict has selected."""
    trial = Trial(profile, rule, measure)
    for _ in range(HEADLINE_PAIRS if profile.kind == NOISY else 1):
        trial.run_pair(rng)
    gain = trial.typical_gain()
    noise = percent(sparing.DEVIATIONS * profile.deviation, trial.incumbents[0].value)
    low, high = interval(trial) or (gain - noise, gain + noise)
    outcome = (
        "better" if low > 0 else "worse" if high < 0 else "same" if low == high else "unproven"
    )
    evidence = tally.wins(trial) if profile.kind == NOISY else "1 run of each"
    # The profile describes the best, so the baseline's distance from it is no movement.
    return replace(_conclude(trial, Finding(outcome, evidence), note_drift=False), profile=profile)


def _repeats(trial: Trial) -> bool:
    return all(agree(runs) for runs in (trial.candidates, trial.incumbents) if runs)


def _conclude(trial: Trial, finding: Finding, note_drift: bool = True) -> Comparison:
    profile = trial.profile
    candidates, incumbents = values(trial.candidates), values(trial.incumbents)
    candidate, incumbent = median(candidates), median(incumbents or [profile.value])
    gain = trial.gain(candidate, incumbent)
    bounds = interval(trial)
    reason = f"{_change(incumbent, candidate)} ({_share(gain)}; {finding.evidence})"
    if note_drift and _has_moved(trial, incumbent):
        reason += f"; the incumbent's own figure has moved, {_change(profile.value, incumbent)}"
    return Comparison(
        outcome=finding.outcome,
        reason=reason,
        candidate=candidate,
        incumbent=incumbent,
        gain=gain,
        interval=bounds and (min(bounds[0], gain), max(bounds[1], gain)),
        candidate_samples=candidates,
        incumbent_samples=incumbents,
        parts={name: median(values(trial.candidates, name)) for name in profile.parts},
        better_parts=list(finding.better_parts),
        profile=_carried(trial, finding.outcome in KEEPS),
    )


def _carried(trial: Trial, keeps: bool) -> Profile:
    old, runs = trial.profile, trial.candidates if keeps else trial.incumbents
    if not runs:
        return replace(old, age=old.age + 1)
    new = updated(old, runs, trial.rule.tie_breakers)
    if old.kind == DETERMINISTIC:
        return new
    if old.kind == NOISY and (keeps or len(runs) >= MOST_RUNS):
        new = with_deviation(new, runs)
    # Faster code may make pairs affordable, and slower runs may put them out of reach.
    return replace(new, kind=new.wavering_kind) if new.seconds or old.kind != EXPENSIVE else new


def _has_moved(trial: Trial, incumbent: float) -> bool:
    """Only when every fresh run is on the same side, and beyond the noise."""
    profile, fresh = trial.profile, values(trial.incumbents)
    if equal(incumbent, profile.value) or min(fresh) <= profile.value <= max(fresh):
        return False
    shift = abs(incumbent - profile.value)
    beyond_noise = shift > 3 * profile.deviation and percent(shift, profile.value) > MOVED_GAIN
    return beyond_noise or profile.kind == DETERMINISTIC


def _change(old: float, new: float) -> str:
    """Both figures, with as many digits as it takes to tell them apart."""
    telling = (n for n in range(4, 16) if figure(old, n) != figure(new, n))
    digits = 4 if equal(old, new) else next(telling, 16)
    return f"{figure(old, digits)} → {figure(new, digits)}"


def _share(gain: float) -> str:
    if not gain:
        return "no change"
    size = f"{abs(gain):.1f}" if abs(gain) >= 0.1 else f"{abs(gain):.1g}"
    return f"{size}% {'better' if gain > 0 else 'worse'}"
