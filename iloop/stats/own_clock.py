"""Holding a printed time against iloop's own clock, which the code under test cannot touch."""

from __future__ import annotations

import re
from collections.abc import Sequence
from statistics import fmean, median, pstdev
from typing import NamedTuple

from iloop.readers import quantity
from iloop.readers.reading import GENERAL, REGEX, Pair, Reading
from iloop.stats.noise import robust_deviation

# As shares of a run: the least and the most that can be its timed part, and what is most of it.
_SHARES = (0.05, 1.05)
_MOST = 0.5
_SECONDS_PER_UNIT = {"": 1.0, "m": 1e-3, "u": 1e-6, "n": 1e-9}
_TIME = re.compile(r"(?i)time|elapsed|duration|took")
_UNIT_IN_NAME = re.compile(r"(?<![a-z])([mnu]?)(?:s|secs?|seconds)(?![a-z])")
# A figure without such a name must follow the clock this closely, over this many runs.
_CORRELATION = 0.9
_RUNS_TO_CORRELATE = 5
# Smaller claims are lost in the time that a program takes to start.
_LEAST_SHARE = 0.05
_LEAST_SECONDS = 0.02


class Shortfall(NamedTuple):
    """A gain that turns up again in the untimed part of the run. The amounts are in seconds."""

    claimed: float
    saved: float
    is_most_of_the_run: bool


def shortfall(
    pairs: Sequence[Pair], *, is_constant: bool, is_suspect: bool = False
) -> Shortfall | None:
    """A figure that `is_constant` may be a simulation's. It must have a unit and fill the run.

    A candidate that `is_suspect` does not get the benefit of the doubt.
    """
    incumbents = [old for _, old in pairs]
    scale = _seconds_per_unit(incumbents, may_guess=not is_constant)
    is_most = median(scale * run.value / run.seconds for run in incumbents) >= _MOST
    if not scale or (is_constant and not is_most):
        return None
    claims = [scale * (old.value - new.value) for new, old in pairs]
    savings = [old.seconds - new.seconds for new, old in pairs]
    claimed = median(claims)
    if is_suspect and claimed > 0 and median(savings) < claimed / 2:
        return Shortfall(claimed, median(savings), is_most)
    noise = robust_deviation([run.seconds - scale * run.value for run in incumbents])
    run_time = median(run.seconds for run in incumbents)
    if claimed < max(_LEAST_SHARE * run_time, _LEAST_SECONDS, noise):
        return None
    unshared = sorted(claim - saved for claim, saved in zip(claims, savings))
    exceptions = len(pairs) // 4
    if unshared[exceptions] > claimed / 2 and median(unshared) > 2 / 3 * claimed:
        return Shortfall(claimed, median(savings), is_most)
    return None


def _seconds_per_unit(runs: Sequence[Reading], *, may_guess: bool) -> float:
    """0 unless the figure times a part of the run. Known tools choose how long they run."""
    first = runs[0]
    if first.reader not in (GENERAL, REGEX):
        return 0.0
    if quantity.base_unit(first.unit) == "ms":
        scales = [quantity.convert(1, first.unit, "s")]
    elif first.unit:
        return 0.0
    elif named := _UNIT_IN_NAME.search(first.name.lower()):
        scales = [_SECONDS_PER_UNIT[named[1]]]
    elif may_guess and (_TIME.search(first.name) or _follows_the_clock(runs)):
        scales = list(_SECONDS_PER_UNIT.values())
    else:
        return 0.0
    share = median(run.value / run.seconds for run in runs)
    return next((scale for scale in scales if _SHARES[0] <= scale * share <= _SHARES[1]), 0.0)


def _follows_the_clock(runs: Sequence[Reading]) -> bool:
    values = [run.value for run in runs]
    seconds = [run.seconds for run in runs]
    if len(set(values)) < _RUNS_TO_CORRELATE:
        return False
    covariance = fmean(v * s for v, s in zip(values, seconds)) - fmean(values) * fmean(seconds)
    return covariance > _CORRELATION * pstdev(values) * pstdev(seconds)
