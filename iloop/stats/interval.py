"""The 95% interval of a gain, from paired runs and with no assumption of a bell curve."""

from __future__ import annotations

import math
from functools import cache
from itertools import accumulate, combinations_with_replacement
from statistics import median

from iloop.stats.noise import percent
from iloop.stats.samples import Trial

FEWEST_PAIRS = 6  # Five wins in five happen by chance too often for 95%.


def interval(trial: Trial, part: str | None = None) -> tuple[float, float] | None:
    """Wilcoxon's signed-rank interval: on ratios, or on differences if a figure isn't positive."""
    pairs = trial.pairs(part)
    if len(pairs) < FEWEST_PAIRS:
        return None
    if min(map(min, pairs)) > 0:
        logs = _bounds([math.log(new) - math.log(old) for new, old in pairs])
        ends = [trial.gain(math.exp(min(end, 700)), 1.0) for end in logs]
    else:
        typical = median(old for _, old in pairs)
        ends = [percent(end, typical) for end in _bounds([trial.lead(*pair) for pair in pairs])]
    return min(ends), max(ends)


def _bounds(differences: list[float]) -> tuple[float, float]:
    means = sorted((a + b) / 2 for a, b in combinations_with_replacement(differences, 2))
    cut = _critical_rank_sum(len(differences))
    return means[cut], means[-1 - cut]


@cache
def _critical_rank_sum(count: int) -> int:
    """The largest sum of ranks that chance stays at or under at most 2.5% of the time."""
    ways = [1]
    for rank in range(1, count + 1):
        ways = [a + b for a, b in zip(ways + [0] * rank, [0] * rank + ways)]
    return sum(total <= 0.025 * 2**count for total in accumulate(ways)) - 1
