"""When two versions may be compared by running them at once on one core.

That is fair only to work that keeps one core busy, and that leaves its neighbour alone.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import fmean, median

from iloop.readers import quantity
from iloop.readers.reading import UNNAMED, Reading
from iloop.stats.noise import NoiseProfile
from iloop.stats.samples import Samples, Side

# A runtime's helper threads, such as a garbage collector's, stay below this many cores.
SINGLE_CORE = 1.4
BUSY_SHARE = 0.7
# In percent, and as a share of the spread in turn.
STEADY_SPREAD = 2.0
STEADIER = 0.7
# A candidate that keeps this many times more cores busy than the baseline has begun to use threads.
MORE_CORES = 1.15
# Waiting counts from this share of the incumbent's run, and this many seconds.
WAITING_SHARE = 0.05
WAITING_SECONDS = 0.015
WAITING_PAIRS = 3
MOST_SOLO_PAIRS = 5

# The spread that was expected counts as much as this many pairs.
PRIOR_PAIRS = 4
# In percent. No pairs are trusted to agree more closely than this.
LEAST_SPREAD = 0.5
# In percent. The same files may be this much faster in one folder than in another.
FOLDER_BIAS = 0.15
# A pair that lies further from the median, in spreads, counts as if it lay just that far.
CLIP = 2.5
# The test gives up on finding a gain of this many spreads, or of the minimum gain if that is more.
SOUGHT_SPREADS = 1.2


class Unsuitable(Exception):
    """A way of pairing cannot judge these versions. The message says why."""

    def __init__(self, why: str, *, is_its_nature: bool = False) -> None:
        super().__init__(why)
        self.is_its_nature = is_its_nature
        """Whether later versions that build on this one will be unsuitable too."""


def names_time_or_rate(name: str, unit: str) -> bool:
    return quantity.is_time(name, unit) or quantity.is_rate(name, unit) or "speed" in name.lower()


def is_time_or_rate(solo: Reading, shared: Reading) -> bool:
    """By its unit or name, or else because it behaves like one.

    Elapsed time doubles on half a core. CPU time does not, but fills much of the run's own.
    """
    if min(solo.value, shared.value) <= 0:
        return False
    if names_time_or_rate(solo.name, solo.unit):
        return True
    if max(solo.value, shared.value) > 1.5 * min(solo.value, shared.value):
        return True
    times = (solo.value / 1000**power for power in range(4))
    fills_the_run = any(0.05 * solo.cpu_seconds <= it <= 1.05 * solo.cpu_seconds for it in times)
    return solo.name == UNNAMED and not solo.unit and fills_the_run


def require_time_or_rate(solo: Reading, shared: Reading) -> None:
    if not is_time_or_rate(solo, shared):
        raise Unsuitable("the metric is neither a time nor a rate")


def why_not_one_core(profile: NoiseProfile, available_share: float) -> str:
    """Empty if the metric keeps just one core busy, as far as the machine's load lets it."""
    if profile.cores > SINGLE_CORE:
        return f"the metric keeps {profile.cores:.1f} cores busy"
    if profile.cores < BUSY_SHARE * available_share:
        return "the metric spends much of its time waiting"
    return ""


def is_steadier(profile: NoiseProfile, spread_together: float) -> bool:
    """Than runs in turn, or else steady enough: a quiet machine may not stay so."""
    return spread_together <= max(STEADY_SPREAD, STEADIER * profile.spread_in_turn)


def require_single_core(profile: NoiseProfile, run_solo: Callable[[], Reading]) -> None:
    """A second run has to show it too, since the first may have compiled the version."""
    if all(run_solo().cores > MORE_CORES * max(profile.cores, 1) for _ in range(2)):
        raise Unsuitable("it uses more cores than the baseline did", is_its_nature=True)


def require_equal_shares(pairs: Sequence[tuple[Reading, Reading]]) -> None:
    """Two busy processes get equal shares of a core. The pairs are the candidate and the other."""
    if any(min(candidate.value, incumbent.value) <= 0 for candidate, incumbent in pairs):
        raise Unsuitable("its figure is not above zero", is_its_nature=True)
    if len(pairs) < WAITING_PAIRS:
        return
    waits = [_waiting(*pair) for pair in pairs]
    limit = max(WAITING_SECONDS, WAITING_SHARE * median(other.seconds for _, other in pairs))
    # Other programs disturb single pairs, so nearly all must agree.
    ordered = sorted(waits)
    exceptions = len(waits) // 4
    if ordered[exceptions] > limit:
        raise Unsuitable("the new version sleeps or waits for I/O", is_its_nature=True)
    if ordered[-1 - exceptions] < -limit:
        raise Unsuitable("it takes more than its share of the core")


def _waiting(candidate: Reading, incumbent: Reading) -> float:
    """How much longer the candidate ran than its CPU time explains."""
    if not incumbent.cpu_seconds:
        return 0.0
    return candidate.seconds - candidate.cpu_seconds / incumbent.cores


def require_solo_agreement(samples: Samples, claimed: float) -> None:
    """A gain may only be harm to the neighbour. Then it is gone when each version runs alone."""
    spread = samples.profile.spread_in_turn
    least = claimed - max(claimed / 2, spread)
    # One pair says little, which is enough only of a gain that solo runs could hardly show.
    fewest = 1 if claimed < spread else 2
    gains = []
    sides = list(Side)
    for _ in range(MOST_SOLO_PAIRS):
        sides.reverse()
        solo = {side: samples.sampler.measure(side).value for side in sides}
        gains.append(samples.gain(solo[Side.CANDIDATE], solo[Side.INCUMBENT]))
        if len(gains) >= fewest and median(gains) >= least:
            return
    raise Unsuitable("its gain did not show when it ran alone")


def spread(pairs: Sequence[tuple[Reading, Reading]]) -> float:
    """Of pairs of one version, in percent. The worst pair is left out."""
    differences = sorted(abs(100 * math.log(one.value / other.value)) for one, other in pairs)
    usual = differences[:-1]
    # The factor makes up for that, on a bell curve with eight pairs.
    return max(LEAST_SPREAD, 1.25 * math.sqrt(sum(each**2 for each in usual) / len(usual)))


@dataclass(frozen=True)
class Limits:
    bar: float
    """The t statistic at which it passes."""
    floor: float
    """The log of the odds of the sought gain against none, at which it fails."""
    fewest_pairs: int
    largest_sought: float = math.inf
    """In percent. However wide the spread, it goes on looking for a gain of this size."""


USUAL = Limits(bar=3.4, floor=-1.8, fewest_pairs=6)
FINE = Limits(bar=3.2, floor=-3.5, fewest_pairs=8, largest_sought=0.8)
THOROUGH = Limits(bar=3.8, floor=-5.0, fewest_pairs=10)


@dataclass
class SequentialTest:
    """Gains and spreads are in percent."""

    expected_spread: float
    min_gain: float
    margin: float
    """What is taken off the gain first, since two folders may differ by a little."""
    limits: Limits
    gains: list[float] = field(default_factory=list)
    passed: bool = False
    failed: bool = False

    def add(self, gain: float) -> None:
        if self.failed:
            return
        self.gains.append(gain)
        count = len(self.gains)
        mean, spread = self._estimate()
        sought = max(self.min_gain, min(SOUGHT_SPREADS * spread, self.limits.largest_sought))
        log_odds = count * sought * (mean - sought / 2) / spread**2
        t = (mean - self.margin) * math.sqrt(count) / spread
        self.passed = count >= self.limits.fewest_pairs and t >= self.limits.bar
        self.failed = count > 1 and log_odds <= self.limits.floor

    def _estimate(self) -> tuple[float, float]:
        expected = max(self.expected_spread, LEAST_SPREAD)
        centre = median(self.gains)
        # If the machine has become noisier since the baseline, the pairs themselves show it.
        reach = CLIP * max(expected, 1.5 * median(abs(gain - centre) for gain in self.gains))
        clipped = [min(max(gain, centre - reach), centre + reach) for gain in self.gains]
        mean = fmean(clipped)
        squares = sum((gain - mean) ** 2 for gain in clipped) + PRIOR_PAIRS * expected**2
        return mean, math.sqrt(squares / (len(clipped) - 1 + PRIOR_PAIRS))
