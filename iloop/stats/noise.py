"""Learn from a few baseline runs what kind of metric this is, and how much it wavers."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from statistics import median, stdev

from iloop.readers.reading import NoReading, Reading

DETERMINISTIC, NOISY, EXPENSIVE = "deterministic", "noisy", "expensive"
NOISY_MIN_GAIN = 1.0
FEWEST_PAIRS = 15  # With room for fewer, the tally misses too many real gains.
FEWEST_RUNS, AGREEING_RUNS, MOST_RUNS = 3, 5, 7
QUICK_SECONDS = 30.0  # Runs beyond the fewest are taken only while calibration stays this quick.


@dataclass
class Profile:
    """What is known of the incumbent."""

    kind: str
    value: float
    deviation: float = 0.0
    seconds: float = 0.0
    parts: dict[str, float] = field(default_factory=dict)
    ties: list[float] = field(default_factory=list)
    samples: list[float] = field(default_factory=list)
    part_deviations: dict[str, float] = field(default_factory=dict)
    allowed_seconds: float = 0.0
    age: int = 0  # Comparisons since the incumbent was last measured.

    @property
    def affordable_pairs(self) -> float:
        limited = self.allowed_seconds and self.seconds
        return self.allowed_seconds // (2 * self.seconds) if limited else math.inf

    @property
    def wavering_kind(self) -> str:
        return NOISY if self.affordable_pairs >= FEWEST_PAIRS else EXPENSIVE


def calibrate(
    measure: Callable[[], Reading], allowed_seconds: float, tie_breakers: Sequence[str] = ()
) -> Profile:
    """Profile the baseline. `allowed_seconds` is what one comparison may take; 0 is no limit."""
    runs = [measure()]
    while not _enough(runs, allowed_seconds):
        runs.append(measure().in_unit(runs[0].unit))
    names = dict.fromkeys((name for run in runs for name in run.parts), 0.0)
    for run in runs:
        require_parts(run, names)
    blank = Profile(DETERMINISTIC, 0.0, parts=names, allowed_seconds=allowed_seconds)
    profile = updated(blank, runs, tie_breakers)
    if agree(runs):
        return profile
    return with_deviation(replace(profile, kind=profile.wavering_kind), runs)


def detectable_gain(profile: Profile) -> float:
    """The gain, in percent, that is kept about nine times in ten."""
    if profile.kind == DETERMINISTIC:
        return 0.0
    deviations = 1.9 if profile.kind == NOISY else 6.0
    return NOISY_MIN_GAIN + percent(deviations * profile.deviation, profile.value)


def percent(difference: float, reference: float) -> float:
    """Any change from zero counts as 100%, which keeps every figure finite."""
    if not difference:
        return 0.0
    share = difference / abs(reference) if reference else math.copysign(1, difference)
    return max(-1e12, min(1e12, 100 * share))


def updated(profile: Profile, runs: Sequence[Reading], tie_breakers: Sequence[str]) -> Profile:
    """The profile with its typical figures taken from `runs`."""
    return replace(
        profile,
        value=median(run.value for run in runs),
        seconds=median(run.seconds for run in runs),
        parts={name: median(run.parts[name] for run in runs) for name in profile.parts},
        ties=ties(runs[-1], tie_breakers),
        samples=[run.value for run in runs],
        age=0,
    )


def with_deviation(profile: Profile, runs: Sequence[Reading]) -> Profile:
    return replace(
        profile,
        deviation=_deviation([run.value for run in runs]),
        part_deviations={n: _deviation([run.parts[n] for run in runs]) for n in profile.parts},
    )


def agree(runs: Sequence[Reading]) -> bool:
    first = runs[0]
    return all(
        equal(run.value, first.value)
        and all(equal(run.parts.get(name, value), value) for name, value in first.parts.items())
        for run in runs
    )


def equal(one: float, other: float) -> bool:
    """Equal but for the rounding of a sum taken in another order."""
    return math.isclose(one, other, rel_tol=1e-14)


def ties(reading: Reading, names: Sequence[str]) -> list[float]:
    fields = {name.lower(): value for name, value in reading.fields.items()}
    for name in names:
        value = fields.get(name.lower())
        if not isinstance(value, (int, float)) or not math.isfinite(value):
            raise NoReading(f"the metric printed no number called {name}, which breaks ties.")
    return [float(fields[name.lower()]) for name in names]


def require_parts(reading: Reading, parts: dict[str, float]) -> Reading:
    missing = ", ".join(f"bench_{name}" for name in parts if name not in reading.parts)
    if missing:
        raise NoReading(f"the metric left out {missing}. Every part must be printed on every run.")
    return reading


def _enough(runs: Sequence[Reading], allowed_seconds: float) -> bool:
    after_another = sum(run.seconds for run in runs) + runs[-1].seconds
    if agree(runs) and len(runs) > 1 and 0 < allowed_seconds < after_another:
        return True
    if len(runs) < FEWEST_RUNS:
        return False
    slow = after_another > min(QUICK_SECONDS, allowed_seconds or math.inf)
    return slow or len(runs) >= (AGREEING_RUNS if agree(runs) else MOST_RUNS)


def _deviation(values: Sequence[float]) -> float:
    """With enough values the median deviation serves, which a cold first run cannot inflate."""
    centre = median(values)
    robust = 1.4826 * median(abs(value - centre) for value in values)
    if robust and len(values) >= MOST_RUNS:
        return robust
    return stdev(values) if len(values) > 1 else 0.0
