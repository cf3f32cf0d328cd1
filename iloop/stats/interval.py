"""Intervals of a gain, from paired runs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from itertools import accumulate, combinations_with_replacement
from statistics import fmean, stdev

# Five wins in five happen by chance too often for 95%.
FEWEST_PAIRS = 6
# Student's t, by the number of values.
_T_95 = {2: 12.71, 3: 4.30, 4: 3.18, 5: 2.78, 6: 2.57}
_T_99 = {2: 63.66, 3: 9.92, 4: 5.84, 5: 4.60, 6: 4.03}


def of_differences(differences: list[float]) -> list[float]:
    """Wilcoxon's signed-rank interval: 95%, with no assumption of a bell curve."""
    means = sorted((a + b) / 2 for a, b in combinations_with_replacement(differences, 2))
    cut = _critical_rank_sum(len(differences))
    return [means[cut], means[-1 - cut]]


@cache
def _critical_rank_sum(count: int) -> int:
    """The largest sum of ranks that chance stays at or under at most 2.5% of the time."""
    # How many subsets of the ranks have each sum.
    ways = [1]
    for rank in range(1, count + 1):
        without_rank = ways + [0] * rank
        with_rank = [0] * rank + ways
        ways = [a + b for a, b in zip(without_rank, with_rank)]
    rare_sums = [total for total in accumulate(ways) if total <= 0.025 * 2**count]
    return len(rare_sums) - 1


def of_mean(values: Sequence[float], *, strict: bool = False) -> tuple[float, float]:
    """Student's interval of two to six values: at 95%, or at 99% if `strict`."""
    quantiles = _T_99 if strict else _T_95
    reach = quantiles[len(values)] * stdev(values) / math.sqrt(len(values))
    return fmean(values) - reach, fmean(values) + reach
