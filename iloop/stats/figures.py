"""Arithmetic on figures, and how messages word them."""

from __future__ import annotations

import math

_LARGEST_PERCENT = 1e12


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
