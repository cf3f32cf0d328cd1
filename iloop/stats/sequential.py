"""A sequential t-test, for pairs that are precise enough for the size of each gain to count."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from statistics import fmean, median

# The spread that was expected counts as much as this many pairs.
PRIOR_PAIRS = 4
# In percent. No pairs are trusted to agree more closely than this.
LEAST_SPREAD = 0.5
# A pair that lies further from the median, in spreads, counts as if it lay just that far.
CLIP = 2.5
# The test gives up on finding a gain of this many spreads, or of the minimum gain if that is more.
SOUGHT_SPREADS = 1.2


@dataclass(frozen=True)
class Limits:
    bar: float
    """The t statistic at which it passes."""
    floor: float
    """The log of the odds of the sought gain against none, at which it fails."""
    fewest_pairs: int


USUAL = Limits(bar=3.4, floor=-1.8, fewest_pairs=6)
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
        sought = max(self.min_gain, SOUGHT_SPREADS * spread)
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
