"""Why a keep is flagged, and how the user is told what was and was not checked."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from statistics import median

from iloop.optimize.campaign.campaign import Campaign
from iloop.optimize.campaign.rows import Accepted, Experiment
from iloop.optimize.campaign.state import Status
from iloop.optimize.campaign.verdict import Scrutiny
from iloop.readers.reading import Pair
from iloop.stats.figures import describe_gain
from iloop.stats.samples import Comparison
from iloop.system import text

# On held-out data, a gain should come to at least this share of the visible one.
_HELD_OUT_SHARE = 0.5
# A run that needs this many times the memory, and this many megabytes more.
_MORE_MEMORY = 3
_MORE_MEGABYTES = 50


_MOST_EXPLAINED = 10
_SCRUTINY = {
    Scrutiny.NONE: "Nobody reviewed it.",
    Scrutiny.READ: "The reviewer gave no script that runs.",
    Scrutiny.CHALLENGED: "The reviewer's script gives the baseline's results.",
}


def lacks_the_gain(held_out: Comparison, visible_gain: float) -> bool:
    return max(held_out.interval or [held_out.gain]) < _HELD_OUT_SHARE * visible_gain


def of_memory(pairs: Sequence[Pair]) -> list[str]:
    new = median(candidate.peak_mb for candidate, _ in pairs)
    old = median(incumbent.peak_mb for _, incumbent in pairs)
    if new < max(_MORE_MEMORY * old, old + _MORE_MEGABYTES):
        return []
    return [f"it needs far more memory ({new:,.0f} MB)"]


def flags_of(
    campaign: Campaign, rows: Iterable[Experiment], *, for_model: bool = False
) -> dict[int, str]:
    """Why each is flagged, by its number. The user may have accepted it or dropped it since."""
    accepted = campaign.journal.newest_first(Accepted, mentioning=Accepted.TYPE)
    settled = {*campaign.dropped(), *(row.number for row in accepted)}
    found = {}
    for row in rows:
        if row.status is not Status.KEEP or not row.comparison:
            continue
        if row.number in settled or row.overrules is not None:
            continue
        reasons = row.flags
        if not for_model:
            reasons = [*reasons, *_of_held_out(row)]
        if reasons:
            found[row.number] = "; ".join(reasons)
    return found


def _of_held_out(row: Experiment) -> list[str]:
    held_out = row.held_out
    if not (held_out and lacks_the_gain(held_out, row.gain)):
        return []
    return [f"little of its gain shows on held-out data ({describe_gain(held_out.gain)})"]


def describe_scrutiny(keep: Experiment) -> str:
    said = _SCRUTINY[keep.scrutiny]
    if keep.differences:
        said += (
            f" The reviewer thinks these differences harmless: {text.some(keep.differences, 3)}."
        )
    return said


def describe_flags(campaign: Campaign, rows: Iterable[Experiment]) -> list[str]:
    rows, name = list(rows), campaign.name
    flagged = list(flags_of(campaign, rows).items())
    lines = [f"#{number} is flagged: {why}." for number, why in flagged[:_MOST_EXPLAINED]]
    if others := [f"#{number}" for number, _ in flagged[_MOST_EXPLAINED:]]:
        lines.append(f"Flagged too: {text.some(others, 30)}.")
    if lines:
        lines.append(
            f"Read a flagged patch with `iloop show N {name}`. `iloop keep N {name}` clears its "
            f"flag, and `iloop drop N {name}` takes it out."
        )
    for row in [row for row in rows if row.differences][:_MOST_EXPLAINED]:
        lines.append(f"#{row.number} has minor differences: {text.some(row.differences, 3)}.")
    if unreviewed := [f"#{row.number}" for row in rows if row.scrutiny is Scrutiny.NONE]:
        lines.append(f"Nobody reviewed {text.some(unreviewed, 30)}.")
    return lines
