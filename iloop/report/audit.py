"""An audit in words."""

from __future__ import annotations

from iloop.optimize import audit
from iloop.optimize.campaign import Campaign
from iloop.record.journal import Row
from iloop.stats.figures import share
from iloop.system import text

_SHOWN = 12


def describe(campaign: Campaign) -> str:
    found = audit.examine(campaign)
    alike = [
        f"about {rows[0]['comparison']['gain']:.1f}% each: "
        + text.some((f"#{row['n']}" for row in rows), 10)
        for rows in found.alike
    ]
    sections = [
        _section("Discards that may hide a gain", [_line(*each) for each in found.hidden]),
        _section(
            "Gains too good to believe; read their patches",
            [_line(*each) for each in found.too_good],
        ),
        _section("The same gain from unrelated changes; suspect the benchmark", alike),
    ]
    opening = f"Audit of {campaign.name}: {text.counted(campaign.tally().runs, 'experiment')}."
    return text.lines(opening, *sections) if any(sections) else f"{opening} Nothing stands out."


def _line(row: Row, why: str) -> str:
    gain = row["comparison"]["gain"]
    return f"#{row['n']} {text.one_line(row['description'], 80)}: {why} ({share(gain)})"


def _section(title: str, lines: list[str]) -> str:
    more = [f"and {len(lines) - _SHOWN} more"] if len(lines) > _SHOWN else []
    return "\n  ".join([f"{title}:", *lines[:_SHOWN], *more]) if lines else ""
