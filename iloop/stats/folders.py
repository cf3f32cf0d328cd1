"""Whether the same version measures alike in different folders."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from statistics import median

from iloop.readers.reading import Reading
from iloop.stats import interval
from iloop.stats.figures import percent
from iloop.stats.noise import QUICK_SECONDS, MetricKind, NoiseProfile, agree

PAIRS = 8
# In percent. The margin by which a gain must be shown absorbs a smaller lead.
NEGLIGIBLE_LEAD = 0.25
# One run of a varying metric may lie this far from the reference: the machine's load may change.
USUAL_DEVIATIONS = 6
USUAL_FACTOR = 2.5
# A folder stands apart only if this many of its runs in a row do.
UNUSUAL_RUNS = 3


def stands_apart(
    profile: NoiseProfile,
    first: Reading,
    measure: Callable[[], Reading],
    measure_control: Callable[[], Reading],
) -> bool:
    """Whether a folder that gave the first reading measures unlike the reference.

    The machine may stall one run, or grow busier for good. So an unusual run is repeated, and
    compared with a run in a control folder, which is known to measure like the reference.
    """
    if profile.kind is not MetricKind.NOISY:
        return not _is_usual(profile, first)
    for attempt in range(UNUSUAL_RUNS):
        reading = measure() if attempt else first
        if _is_usual(profile, reading):
            return False
        if _is_usual(profile.scaled_to(measure_control().value), reading):
            return False
    return True


def _is_usual(profile: NoiseProfile, reading: Reading) -> bool:
    if profile.is_deterministic:
        return agree([Reading(profile.value, parts=profile.parts), reading])
    if abs(reading.value - profile.value) <= USUAL_DEVIATIONS * profile.deviation:
        return True
    low, high = sorted([profile.value / USUAL_FACTOR, profile.value * USUAL_FACTOR])
    return low <= reading.value <= high


def pairs_to_try(profile: NoiseProfile) -> int:
    if 2 * PAIRS * profile.seconds > QUICK_SECONDS:
        return interval.FEWEST_PAIRS
    return PAIRS


def lead(pairs: Sequence[tuple[Reading, Reading]]) -> float:
    """By how many percent the first folder's figures are higher; 0 if that may be chance."""
    differences = [percent(one.value - other.value, other.value) for one, other in pairs]
    low, high = interval.of_differences(differences)
    if low <= 0 <= high or abs(median(differences)) <= NEGLIGIBLE_LEAD:
        return 0.0
    return median(differences)
