"""Arithmetic on figures, intervals of a gain, and how messages word them."""

from __future__ import annotations

import math
from functools import cache
from itertools import accumulate, combinations_with_replacement
from statistics import NormalDist, fmean, median, stdev

_LARGEST_PERCENT = 1e12

# Five wins in five happen by chance too often for 95%.
FEWEST_PAIRS = 6
# Student's t, by the level and the number of values.
_T = {
    0.95: {2: 12.71, 3: 4.30, 4: 3.18, 5: 2.78, 6: 2.57},
    0.99: {2: 63.66, 3: 9.92, 4: 5.84, 5: 4.60, 6: 4.03},
    0.999: {3: 31.6, 4: 12.92, 5: 8.61, 6: 6.87, 7: 5.96, 8: 5.41, 9: 5.04, 10: 4.78, 11: 4.59},
}
FEWEST_TO_LOOK = min(_T[0.999])
# From this many values on, a sum of ranks follows a bell curve closely enough.
_MANY_VALUES = 60


def equal(one: float, other: float) -> bool:
    """Equal but for the rounding of a sum taken in another order."""
    return math.isclose(one, other, rel_tol=1e-14)


def percent(difference: float, whole: float) -> float:
    """Any change from zero counts as 100%, which keeps every figure finite."""
    if not difference:
        return 0.0
    if not whole:
        return math.copysign(100, difference)
    share = 100 * (difference / abs(whole))
    return max(-_LARGEST_PERCENT, min(_LARGEST_PERCENT, share))


def chained(on_record: float, incumbent: float, candidate: float) -> float:
    """What the candidate would have measured when the incumbent measured `on_record`."""
    if min(on_record, incumbent, candidate) > 0:
        return on_record * (candidate / incumbent)
    return on_record + (candidate - incumbent)


def figure(value: float, digits: int = 4) -> str:
    """A short number for messages."""
    if 10**digits <= abs(value) < 1e15:
        return f"{value:.0f}"
    if abs(value) >= 10**digits - 0.5:  # It would round up into an exponent.
        digits += 1
    return f"{value + 0.0:.{digits}g}"  # Adding zero turns -0.0 into 0.0.


def with_unit(value: float, unit: str) -> str:
    return f"{figure(value)} {unit}".strip().replace(" %", "%")


def describe_change(old: float, new: float) -> str:
    """Both figures, with as many digits as it takes to tell them apart."""
    digits = 4
    while not equal(old, new) and digits < 16 and figure(old, digits) == figure(new, digits):
        digits += 1
    return f"{figure(old, digits)} → {figure(new, digits)}"


def describe_gain(gain: float) -> str:
    """A gain in percent, such as `3.2% better`."""
    if not gain:
        return "no change"
    size = f"{abs(gain):,.1f}"
    if abs(gain) < 0.1:
        size = f"{abs(gain):.1g}"
    if gain > 0:
        return f"{size}% better"
    return f"{size}% worse"


def describe_interval(interval: list[float]) -> str:
    low, high = interval
    return f"{low:,.1f}% to {high:,.1f}%"


def describe_factor(old: float, new: float, maximize: bool) -> str:
    """How many times better the new figure is; empty unless both are positive."""
    if min(old, new) <= 0:
        return ""
    if maximize:
        return f"{new / old:,.2f}×"
    return f"{old / new:,.2f}×"


def better_direction(maximize: bool) -> str:
    if maximize:
        return "higher"
    return "lower"


def of_differences(differences: list[float], level: float = 0.95) -> list[float]:
    """Wilcoxon's signed-rank interval, which does not assume a bell curve."""
    means = sorted(_pairwise_means(differences))
    cut = _critical_rank_sum(len(differences), (1 - level) / 2)
    return [means[cut], means[-1 - cut]]


def centre(differences: list[float]) -> float:
    """Hodges and Lehmann's estimate, which goes with Wilcoxon's interval."""
    return median(_pairwise_means(differences))


def _pairwise_means(values: list[float]) -> list[float]:
    return [(a + b) / 2 for a, b in combinations_with_replacement(values, 2)]


def for_many_looks(differences: list[float]) -> list[float]:
    """A 99.9% interval, so that stopping at the first clear one is wrong under 1% of the time."""
    around = of_mean if len(differences) in _T[0.999] else of_differences
    return around(differences, 0.999)


@cache
def _critical_rank_sum(count: int, tail: float) -> int:
    """The largest sum of ranks that chance stays at or under in at most this share of tries."""
    if count > _MANY_VALUES:
        mean = count * (count + 1) / 4
        return int(NormalDist(mean, math.sqrt(mean * (2 * count + 1) / 6)).inv_cdf(tail))
    # How many subsets of the ranks have each sum.
    ways = [1]
    for rank in range(1, count + 1):
        without_rank = ways + [0] * rank
        with_rank = [0] * rank + ways
        ways = [a + b for a, b in zip(without_rank, with_rank)]
    rare_sums = [total for total in accumulate(ways) if total <= tail * 2**count]
    return len(rare_sums) - 1


def of_mean(values: list[float], level: float = 0.95) -> list[float]:
    """Student's interval, for the few values that `_T` covers."""
    reach = _T[level][len(values)] * stdev(values) / math.sqrt(len(values))
    return [fmean(values) - reach, fmean(values) + reach]
