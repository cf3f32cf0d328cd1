"""Whether the same version measures alike in different folders, and at different times."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from statistics import median

from iloop.readers.reading import Pair, Reading
from iloop.stats import interval
from iloop.stats.figures import percent
from iloop.stats.noise import MetricKind, NoiseProfile, agree

# In percent. The margin by which a gain must be shown absorbs a smaller lead.
NEGLIGIBLE_LEAD = 0.25
# Two runs of a varying metric are alike within this many deviations, or this many percent.
USUAL_DEVIATIONS = 4
USUAL_PERCENT = {MetricKind.NOISY: 15, MetricKind.EXPENSIVE: 5}
# The machine may stall a run, so two folders differ only if this many pairs in a row do.
UNUSUAL_PAIRS = {MetricKind.DETERMINISTIC: 1, MetricKind.NOISY: 5, MetricKind.EXPENSIVE: 2}
# A figure has moved far when it is this many times its old self, beyond what load explains.
FAR = 1.5


def disagreement(profile: NoiseProfile, first: Pair, measure: Callable[[], Pair]) -> Pair | None:
    """A pair of runs that shows two folders to differ, or None if they do not."""
    pair = first
    direction = _direction(profile, *pair)
    for _ in range(UNUSUAL_PAIRS[profile.kind] - 1):
        if not direction:
            break
        pair = measure()
        if _direction(profile, *pair) != direction:
            return None
    return pair if direction else None


def _direction(profile: NoiseProfile, one: Reading, other: Reading) -> int:
    """0 if the two runs are alike."""
    if profile.is_deterministic:
        is_alike = agree([one, other])
    else:
        by_size = USUAL_PERCENT[profile.kind] / 100 * abs(other.value)
        is_alike = abs(one.value - other.value) <= max(
            USUAL_DEVIATIONS * profile.deviation, by_size
        )
    if is_alike:
        return 0
    return 1 if one.value > other.value else -1


def has_moved_far(profile: NoiseProfile, runs: Sequence[Reading]) -> bool:
    """Whether a version's fresh runs are all unlike the figure that is remembered of it."""
    remembered = Reading(profile.value, parts=profile.parts)
    if profile.is_deterministic:  # Unless it turns out to vary after all.
        return bool(runs) and agree(runs) and not agree([remembered, runs[0]])

    def is_far(run: Reading) -> bool:
        load = max(profile.cores / run.cores, 1) if run.cores else 1
        low, high = sorted([profile.value / (FAR * load), profile.value * FAR * load])
        return bool(_direction(profile, run, remembered)) and not low <= run.value <= high

    return bool(runs) and all(map(is_far, runs))


def lead(pairs: Sequence[Pair]) -> float:
    """By how many percent the first folder's figures are higher; 0 if that may be chance."""
    differences = [percent(one.value - other.value, other.value) for one, other in pairs]
    low, high = interval.of_mean(differences, strict=True)
    if low <= 0 <= high or abs(median(differences)) <= NEGLIGIBLE_LEAD:
        return 0.0
    return median(differences)
