"""Wilcoxon's signed-rank interval: 95%, from paired runs, with no assumption of a bell curve."""

from __future__ import annotations

from functools import cache
from itertools import accumulate, combinations_with_replacement

# Five wins in five happen by chance too often for 95%.
FEWEST_PAIRS = 6


def of_differences(differences: list[float]) -> list[float]:
    """The lower and upper bound of the typical difference."""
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
