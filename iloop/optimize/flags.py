"""The keeps whose patches the user should read before they land."""

from __future__ import annotations

from collections.abc import Iterable

from iloop.optimize import suspicion
from iloop.optimize.campaign import Campaign
from iloop.optimize.rows import Accepted, Experiment
from iloop.optimize.state import Status
from iloop.stats.figures import describe_gain
from iloop.system import text

_MOST_EXPLAINED = 10


def of(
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
    if not (held_out and suspicion.lacks_the_gain(held_out, row.gain)):
        return []
    return [f"little of its gain shows on held-out data ({describe_gain(held_out.gain)})"]


def describe(campaign: Campaign, rows: Iterable[Experiment]) -> list[str]:
    flagged = list(of(campaign, rows).items())
    lines = [f"#{number} is flagged: {why}." for number, why in flagged[:_MOST_EXPLAINED]]
    if others := [f"#{number}" for number, _ in flagged[_MOST_EXPLAINED:]]:
        lines.append(f"Flagged too: {text.some(others, 30)}.")
    if lines:
        lines.append(
            "Read a flagged patch with `iloop show N`. `iloop keep N` clears its flag, and "
            "`iloop drop N` takes it out."
        )
    return lines
