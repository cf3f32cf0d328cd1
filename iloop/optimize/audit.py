"""A second look at a campaign's verdicts."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import starmap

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


def describe(campaign: Campaign) -> str:
    measured = _measured(campaign)
    flagged = suspicion.flags_of(campaign, measured, for_model=True)
    doubtful = [(row, flagged[row.number]) for row in measured if row.number in flagged]
    sections = text.lines(
        _section("Discards that may hide a gain", list(starmap(_line, _hidden_gains(measured)))),
        _section("Flagged keeps; read their patches", list(starmap(_line, doubtful))),
        _section("The same gain from unrelated changes; suspect the benchmark", _alike(measured)),
    )
    experiments = text.counted(campaign.counts().experiments, "experiment")
    opening = f"Audit of {campaign.name}: {experiments}."
    return text.lines(opening, sections) if sections else f"{opening} Nothing stands out."


def _line(row: Experiment, why: str) -> str:
    return f"#{row.number} {text.one_line(row.description, 80)}: {why} ({describe_gain(row.gain)})"


def _section(title: str, lines: list[str]) -> str:
    if len(lines) > _SHOWN:
        lines = [*lines[:_SHOWN], f"and {len(lines) - _SHOWN} more"]
    return "\n  ".join([f"{title}:", *lines]) if lines else ""


def remeasure(context: Context, campaign: Campaign, reviewer: Reviewer | None) -> Iterator[str]:
    """Try the promising discards on today's best, with more runs. Yields lines for the user."""
    yield baseline.prepare(context, campaign, campaign.setup.goal, campaign.bindings).message
    store = campaign.snapshots
    promising = [row for row, _ in _hidden_gains(_measured(campaign)) if row.version in store]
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


def _measured(campaign: Campaign) -> list[Experiment]:
    return [row for row in campaign.journal.oldest_first(Experiment) if row.comparison]


def _measured_once(rows: list[Experiment]) -> list[Experiment]:
    again = {number for row in rows for number in (row.remeasures, row.overrules)}
    return [row for row in rows if row.remeasures is None and row.number not in again]


def _hidden_gains(rows: list[Experiment]) -> list[tuple[Experiment, str]]:
    """The discards that may hide a gain, best first, each with the reason to think so."""
    best_first = sorted(_measured_once(rows), key=lambda row: -row.gain)
    return [(row, why) for row in best_first if (why := _may_hide_gain(row))]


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


def _alike(rows: list[Experiment]) -> list[str]:
    """Series of experiments with one gain, which points at the benchmark and not the changes."""
    groups: list[list[Experiment]] = []
    for row in _measured_once(rows):
        if row.gain < _ALIKE_FROM:
            continue
        if groups and abs(row.gain - groups[-1][0].gain) <= _ALIKE_WITHIN * groups[-1][0].gain:
            groups[-1].append(row)
        else:
            groups.append([row])
    return [
        f"about {group[0].gain:.1f}% each: {text.some((f'#{row.number}' for row in group), 10)}"
        for group in groups
        if len({row.description for row in group}) >= _ALIKE_EXPERIMENTS
    ]
