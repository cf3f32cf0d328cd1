"""An audit in words."""

from __future__ import annotations

from iloop.optimize import audit
from iloop.optimize.campaign import Campaign
from iloop.optimize.rows import Experiment
from iloop.stats.figures import describe_gain
from iloop.system import text

_SHOWN = 12


def describe(campaign: Campaign) -> str:
    found = audit.examine(campaign)
    hidden_gains = [_line(row, why) for row, why in found.hidden_gains]
    doubtful_keeps = [_line(row, why) for row, why in found.doubtful_keeps]
    alike = [_alike_line(rows) for rows in found.alike]
    sections = text.lines(
        _section("Discards that may hide a gain", hidden_gains),
        _section("Flagged keeps; read their patches", doubtful_keeps),
        _section("The same gain from unrelated changes; suspect the benchmark", alike),
    )
    experiments = text.counted(campaign.counts().experiments, "experiment")
    opening = f"Audit of {campaign.name}: {experiments}."
    if not sections:
        return f"{opening} Nothing stands out."
    return text.lines(opening, sections)


def _line(row: Experiment, why: str) -> str:
    return f"#{row.number} {text.one_line(row.description, 80)}: {why} ({describe_gain(row.gain)})"


def _alike_line(rows: list[Experiment]) -> str:
    numbers = text.some((f"#{row.number}" for row in rows), 10)
    return f"about {rows[0].gain:.1f}% each: {numbers}"


def _section(title: str, lines: list[str]) -> str:
    if not lines:
        return ""
    shown = lines[:_SHOWN]
    if len(lines) > _SHOWN:
        shown.append(f"and {len(lines) - _SHOWN} more")
    return "\n  ".join([f"{title}:", *shown])
