"""Learning from a few runs how much a metric varies, and telling when it has varied more."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from decimal import Decimal
from statistics import median, stdev

from iloop.readers.quantity import NoReading
from iloop.readers.reading import Pair, Reading
from iloop.stats import figures
from iloop.stats.figures import equal, percent
from iloop.system import stored
from iloop.system.quick import dataclass

NOISY_MIN_GAIN = 1.0
# With time for fewer pairs than this, the paired rule misses too many real gains.
PAIRS_NEEDED = 15
# How many runs calibration takes: at least, if all agree, and at most.
FEWEST_RUNS = 3
AGREEING_RUNS = 5
MOST_RUNS = 7
# Runs beyond the fewest are taken only while calibration stays this quick.
QUICK_SECONDS = 30.0
# Turns the median absolute deviation of a bell curve into its standard deviation.
_MAD_TO_DEVIATION = 1.4826


class MetricKind(stored.StrEnum):
    DETERMINISTIC = "deterministic"
    NOISY = "noisy"
    EXPENSIVE = "expensive"
    """It varies, and is too slow to be run in pairs."""


# The gain that each rule keeps about nine times in ten, in deviations of the metric.
_DETECTABLE_DEVIATIONS = {MetricKind.NOISY: 1.9, MetricKind.EXPENSIVE: 6.0}


@dataclass
class NoiseProfile:
    """What is known of the incumbent's figures."""

    kind: MetricKind = stored.key("kind", of=MetricKind)
    value: float = stored.key("value")
    deviation: float = stored.key("deviation", 0.0)
    seconds: float = stored.key("seconds", 0.0)
    parts: dict[str, float] = stored.key("parts", factory=dict)
    ties: list[float] = stored.key("ties", factory=list)
    """The figures that break a tie, in order."""
    samples: list[float] = stored.key("samples", factory=list)
    part_deviations: dict[str, float] = stored.key("part_deviations", factory=dict)
    allowed_seconds: float = stored.key("allowed_seconds", 0.0)
    """What one comparison may take; 0 is no limit."""
    age: int = stored.key("age", 0)
    """Comparisons since the incumbent was last measured."""
    cores: float = stored.key("cores", 0.0, omit_if_empty=True)
    """The most that a run of the reference kept busy."""
    spread_together: float = stored.key("spread_together", 0.0, omit_if_empty=True)
    """The deviation, in percent, between two runs at once on one core; 0 if they run in turn."""
    uses_seed: bool = stored.key("uses_seed", False, omit_if_empty=True)
    """Whether only runs with the same ILOOP_SEED can be compared."""
    unknown: stored.Json = stored.unknown_keys()

    @property
    def is_deterministic(self) -> bool:
        return self.kind is MetricKind.DETERMINISTIC

    @property
    def spread_in_turn(self) -> float:
        """The deviation, in percent, between two runs one after the other."""
        return percent(math.sqrt(2) * self.deviation, self.value)

    def affordable_pairs(self, runs_a_side: int = 1, build_seconds: float = 0.0) -> float:
        seconds = 2 * runs_a_side * self.seconds + build_seconds
        if not (self.allowed_seconds and seconds):
            return math.inf
        return self.allowed_seconds // seconds

    def as_varying(self) -> NoiseProfile:
        """The profile as noisy or expensive, whichever its run time makes it."""
        if self.affordable_pairs() >= PAIRS_NEEDED:
            return replace(self, kind=MetricKind.NOISY)
        return replace(self, kind=MetricKind.EXPENSIVE)

    def with_figures(self, runs: Sequence[Reading], tie_breakers: Sequence[str]) -> NoiseProfile:
        return replace(
            self,
            value=median(values(runs)),
            seconds=median(run.seconds for run in runs),
            parts={name: median(values(runs, name)) for name in self.parts},
            ties=ties(runs[-1], tie_breakers),
            samples=values(runs),
            age=0,
        )

    def with_deviation(self, runs: Sequence[Reading]) -> NoiseProfile:
        return replace(
            self,
            deviation=_deviation(values(runs)),
            part_deviations={name: _deviation(values(runs, name)) for name in self.parts},
        )

    def scaled_to(self, value: float) -> NoiseProfile:
        """The profile on a machine where the same version gives this figure."""
        factor = 1.0
        if min(value, self.value) > 0:
            factor = value / self.value
        return replace(
            self,
            value=value,
            deviation=factor * self.deviation,
            samples=[factor * each for each in self.samples],
            parts={name: factor * each for name, each in self.parts.items()},
            part_deviations={name: factor * each for name, each in self.part_deviations.items()},
        )

    def value_of(self, part: str | None) -> float:
        if part is None:
            return self.value
        return self.parts[part]

    def deviation_of(self, part: str | None) -> float:
        if part is None:
            return self.deviation
        return self.part_deviations.get(part, 0.0)


def calibrate(
    first: Reading,
    measure: Callable[[], Reading],
    allowed_seconds: float,
    tie_breakers: Sequence[str] = (),
) -> NoiseProfile:
    """Profile a metric from its first reading, and as many more as it takes."""
    runs = [first]
    while not _enough(runs, allowed_seconds):
        runs.append(measure())
    parts = {name: 0.0 for run in runs for name in run.parts}
    for run in runs:
        require_parts(run, parts)
    blank = NoiseProfile(MetricKind.DETERMINISTIC, 0, parts=parts, allowed_seconds=allowed_seconds)
    profile = blank.with_figures(runs, tie_breakers)
    profile.cores = round(max(run.cores for run in runs), 2)
    if agree(runs):
        return profile
    return profile.as_varying().with_deviation(runs)


def detectable_gain(profile: NoiseProfile) -> float:
    """The gain, in percent, that is kept about nine times in ten."""
    if profile.is_deterministic:
        return 0.0
    if profile.spread_together and profile.kind is MetricKind.NOISY:
        return NOISY_MIN_GAIN + profile.spread_together
    noise = _DETECTABLE_DEVIATIONS[profile.kind] * profile.deviation
    return NOISY_MIN_GAIN + percent(noise, profile.value)


def rounding(figures: Sequence[float]) -> float:
    """The last decimal place that any of them has, such as 0.01. At most 1."""
    places = (Decimal(f"{value:.12g}").as_tuple().exponent for value in figures)
    return float(10 ** min(0, *map(int, places)))


def values(runs: Sequence[Reading], part: str | None = None) -> list[float]:
    """Each run's figure for a part, or with None for the metric itself."""
    if part is None:
        return [run.value for run in runs]
    return [run.parts[part] for run in runs]


def agree(runs: Sequence[Reading]) -> bool:
    """Whether all the runs gave the same figures."""
    for run in runs[1:]:
        if not equal(run.value, runs[0].value):
            return False
        for name, value in runs[0].parts.items():
            if not equal(run.parts.get(name, value), value):
                return False
    return True


def ties(reading: Reading, names: Sequence[str]) -> list[float]:
    fields = {name.lower(): value for name, value in reading.fields.items()}
    found = []
    for name in names:
        value = fields.get(name.lower())
        if not isinstance(value, (int, float)) or not math.isfinite(value):
            raise NoReading(f"the metric printed no number called {name}, which breaks ties.")
        found.append(float(value))
    return found


def require_parts(reading: Reading, parts: dict[str, float]) -> Reading:
    missing = ", ".join(f"bench_{name}" for name in parts if name not in reading.parts)
    if missing:
        raise NoReading(f"the metric left out {missing}. Every run must print all the benchmarks.")
    return reading


def _enough(runs: Sequence[Reading], allowed_seconds: float) -> bool:
    allowed_seconds = allowed_seconds or math.inf
    after_another = sum(run.seconds for run in runs) + runs[-1].seconds
    if len(runs) > 1 and agree(runs) and after_another > allowed_seconds:
        return True
    if len(runs) < FEWEST_RUNS:
        return False
    if after_another > min(QUICK_SECONDS, allowed_seconds):
        return True
    if agree(runs):
        return len(runs) >= AGREEING_RUNS
    return len(runs) >= MOST_RUNS


def robust_deviation(figures: Sequence[float]) -> float:
    centre = median(figures)
    return _MAD_TO_DEVIATION * median(abs(value - centre) for value in figures)


def _deviation(figures: Sequence[float]) -> float:
    """With enough figures the median deviation serves, which a cold first run cannot inflate."""
    robust = robust_deviation(figures)
    if robust and len(figures) >= MOST_RUNS:
        return robust
    if len(figures) == 1:
        return 0.0
    return stdev(figures)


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
    low, high = figures.of_mean(differences, level=0.99)
    if low <= 0 <= high or abs(median(differences)) <= NEGLIGIBLE_LEAD:
        return 0.0
    return median(differences)
