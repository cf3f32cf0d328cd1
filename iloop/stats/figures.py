"""Numbers as messages show them."""

from __future__ import annotations


def figure(value: float, digits: int = 4) -> str:
    """A short number for messages."""
    if 10**digits <= abs(value) < 1e15:
        return f"{value:.0f}"
    return (
        f"{value + 0.0:.{digits}g}" if abs(value) < 10**digits - 0.5 else f"{value:.{digits + 1}g}"
    )


def share(gain: float) -> str:
    return f"{abs(gain):,.1f}% {'better' if gain >= 0 else 'worse'}" if gain else "no change"
