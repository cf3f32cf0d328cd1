"""Arithmetic on figures, intervals of a gain, and how messages word them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from itertools import accumulate, combinations_with_replacement
from statistics import fmean, stdev

_LARGEST_PERCENT = 1e12

# Five wins in five happen by chance too often for 95%.
FEWEST_PAIRS = 6
# Student's t, by the number of values.
_T_95 = {2: 12.71, 3: 4.30, 4: 3.18, 5: 2.78, 6: 2.57}
_T_99 = {2: 63.66, 3: 9.92, 4: 5.84, 5: 4.60, 6: 4.03}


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
