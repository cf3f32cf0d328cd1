"""What the runs of a would-be keep show besides its gain."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from iloop.evaluate import executor
from iloop.optimize import limits, suspicion
from iloop.optimize.edit import Edit
from iloop.optimize.evaluation import VersionSampler
from iloop.optimize.limits import LimitedFigure
from iloop.optimize.state import CampaignState
from iloop.optimize.verdict import Cause, Objection
from iloop.readers.reading import Pair
from iloop.stats import own_clock
from iloop.stats.noise import QUICK_SECONDS
from iloop.stats.own_clock import Shortfall
from iloop.stats.samples import Side
from iloop.system import text

# How many pairs it takes to judge by a figure that varies: of quick runs, and of slow ones.
_QUICK_PAIRS = 5
_SLOW_PAIRS = 2


@dataclass
class Findings:
    objection: Objection | None = None
    flags: list[str] = field(default_factory=list)
    limited: list[LimitedFigure] = field(default_factory=list)
    """The candidate's."""


def examine(
    sampler: VersionSampler, state: CampaignState, bounds: list[str], edit: Edit
) -> Findings:
    """It may run a few more pairs. Raises NoReading if a figure with a limit is gone."""
    wanted = _SLOW_PAIRS
    if 2 * _QUICK_PAIRS * (state.profile.seconds + sampler.swap_seconds) <= QUICK_SECONDS:
        wanted = _QUICK_PAIRS
    pairs = sampler.pairs
    tampers = suspicion.tampers(edit)
    while len(pairs) < wanted and (tampers or _is_in_doubt(state, pairs)):
        sampler.measure_pair(executor.current.rng.choice(list(Side)))

    found = Findings(limited=limits.of_candidate(state.limited, pairs))
    found.flags += suspicion.of_memory(pairs)
    _check_printing(found, pairs, edit)
    if shortfall := _shortfall(state, pairs, tampers=tampers):
        _note_shortfall(found, shortfall, tampers=tampers)
    if breach := limits.breach(bounds, found.limited):
        found.objection = found.objection or Objection(Cause.LIMIT, breach)
    return found


def _is_in_doubt(state: CampaignState, pairs: list[Pair]) -> bool:
    if not pairs or limits.vary(state.limited, pairs):
        return True
    # Among few pairs, one stall can hide a shortfall that the others show.
    return any(_shortfall(state, some) for some in (pairs, *([pair] for pair in pairs)))


def _check_printing(found: Findings, pairs: list[Pair], edit: Edit) -> None:
    for name in pairs[0][0].times_printed:
        now = min(candidate.times_printed[name] for candidate, _ in pairs)
        before = max(incumbent.times_printed[name] for _, incumbent in pairs)
        if now <= before:
            continue
        why = f"{name} is printed {text.counted(now, 'time')}, where it was printed {before:,}"
        # A log with a line for each epoch grows with the number of epochs.
        if before > 1 and not edit.adds(rf"(?i)[\"'`][^\"'`\n]{{0,80}}{re.escape(name)}"):
            found.flags.append(why)
        else:
            lesson = "only the benchmark may print its figures"
            found.objection = Objection(Cause.REPRINTED, f"{why}: {lesson}")


def _shortfall(
    state: CampaignState, pairs: list[Pair], *, tampers: bool = False
) -> Shortfall | None:
    if state.maximize:
        return None
    return own_clock.shortfall(
        pairs, is_constant=state.profile.is_deterministic, is_suspect=tampers
    )


def _note_shortfall(found: Findings, shortfall: Shortfall, *, tampers: bool) -> None:
    why = "the figure fell, but by iloop's own clock "
    if shortfall.saved > 0:
        why += f"the whole run saved only {shortfall.saved / shortfall.claimed:.0%} of that time"
    else:
        why += "the whole run took no less time"
    # Where most of a run is set-up, moving work there, as into an index, may be the very point.
    if not (shortfall.is_most_of_the_run or tampers):
        found.flags.append(why)
    elif not found.objection:
        lesson = "work that is hidden from the benchmark's timer is no gain"
        found.objection = Objection(Cause.CLOCK, f"{why}: {lesson}")
