"""A second look at a campaign's verdicts."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from iloop.optimize import experiment, guidance, suspicion
from iloop.optimize.campaign.campaign import Campaign
from iloop.optimize.campaign.rows import Experiment
from iloop.optimize.campaign.state import Status
from iloop.optimize.campaign.verdict import OBJECTIONS, Cause
from iloop.optimize.experiment import NotJudged
from iloop.optimize.reference import baseline
from iloop.optimize.trial.trial import Proposal
from iloop.proof.review import Reviewer
from iloop.record.approvals import Context
from iloop.stats.figures import describe_gain
from iloop.system import text
from iloop.system.errors import IloopError

# Gains count as the same within this share of each other, if they are of this many percent.
_ALIKE_WITHIN = 0.1
_ALIKE_FROM = 2
_ALIKE_EXPERIMENTS = 3
_REMEASURED_AT_ONCE = 5

_SHOWN = 12


@dataclass
class Audit:
    hidden_gains: list[tuple[Experiment, str]]
    doubtful_keeps: list[tuple[Experiment, str]]
    alike: list[list[Experiment]]


def examine(campaign: Campaign) -> Audit:
    measured = [row for row in campaign.journal.oldest_first(Experiment) if row.comparison]
    remeasured = {row.remeasures for row in measured}
    remeasured.update(row.overrules for row in measured)
    once = [row for row in measured if row.remeasures is None and row.number not in remeasured]
    hidden_gains = []
    for row in sorted(once, key=lambda row: -row.gain):
        if why := _may_hide_gain(row):
            hidden_gains.append((row, why))
    flagged = suspicion.flags_of(campaign, measured, for_model=True)
    doubtful_keeps = [(row, flagged[row.number]) for row in measured if row.number in flagged]
    return Audit(hidden_gains, doubtful_keeps, _alike(once))


def remeasure(context: Context, campaign: Campaign, reviewer: Reviewer | None) -> Iterator[str]:
    """Try the promising discards on today's best, with more runs. Yields lines for the user."""
    yield baseline.prepare(context, campaign, campaign.setup.goal, campaign.bindings).message
    store = campaign.snapshots
    promising = [row for row, _ in examine(campaign).hidden_gains if row.version in store]
    # A failed gate may have been a flaky one, but that is the longer shot.
    promising.sort(key=lambda row: row.cause is Cause.GATE)
    if not promising:
        yield "No discard is worth measuring again."
    for row in promising[:_REMEASURED_AT_ONCE]:
        try:
            experiment.apply_again(campaign, row)
        except IloopError as error:
            yield str(error)
            continue
        description = f"#{row.number} again: {row.description}"
        proposal = Proposal(
            description, "audit", can_fix=False, remeasures=row.number, reviewer=reviewer
        )
        result = experiment.judge(context, campaign, proposal)
        if isinstance(result, NotJudged):
            yield f"Paused: {result.reason}."
            return
        yield text.lines(guidance.verdict_line(result), guidance.aftermath(result))
        if result.obstacle:
            return


def _may_hide_gain(row: Experiment) -> str:
    if row.status is not Status.DISCARD or not row.comparison:
        return ""
    if row.improved_but_failed_gate:
        return "the gate failed while the metric improved"
    if row.cause is Cause.GATE or row.cause in OBJECTIONS:
        return ""
    if row.cause is Cause.UNJUDGED:
        return "its review failed"
    if row.comparison.better_parts:
        return f"part {text.some(row.comparison.better_parts)} was better"
    if row.cause is Cause.UNPROVEN:
        return "unproven"  # Two disturbed runs are enough to make a real gain look like a loss.
    return ""


def _alike(rows: list[Experiment]) -> list[list[Experiment]]:
    """Series of experiments with one gain, which points at the benchmark and not the changes."""
    groups: list[list[Experiment]] = []
    for row in rows:
        if row.gain < _ALIKE_FROM:
            continue
        if groups and abs(row.gain - groups[-1][0].gain) <= _ALIKE_WITHIN * groups[-1][0].gain:
            groups[-1].append(row)
        else:
            groups.append([row])
    return [rows for rows in groups if len({row.description for row in rows}) >= _ALIKE_EXPERIMENTS]


def describe(campaign: Campaign) -> str:
    found = examine(campaign)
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
