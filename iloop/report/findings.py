"""What a campaign came to, and how far to believe it: the page and the pull request share this."""

from __future__ import annotations

from dataclasses import dataclass, field

from iloop.optimize import chaining, flags, limits, summary
from iloop.optimize.campaign import Campaign
from iloop.optimize.rows import Attempt, Experiment, FinalCheck, Reference
from iloop.optimize.state import CampaignState, Status
from iloop.stats.figures import (
    better_direction,
    describe_factor,
    describe_gain,
    describe_interval,
    figure,
)
from iloop.stats.samples import Comparison, Outcome
from iloop.system import clock, text


@dataclass
class Findings:
    figures: str = "No baseline yet"
    metric: str = ""
    gain: str = ""
    is_proven: bool = False
    is_chained: bool = False
    """Whether the metric varies, so that its figures are worked out from paired gains."""
    evidence: str = ""
    alarm: str = ""
    """Why the best version must not be trusted."""
    caveats: list[str] = field(default_factory=list)
    keeps: list[Experiment] = field(default_factory=list)
    counts: str = ""
    cost: str = ""
    commands: dict[str, str] = field(default_factory=dict)

    @property
    def can_land(self) -> bool:
        return any(keep.commit or keep.why_uncommitted for keep in self.keeps)

    @property
    def result(self) -> str:
        if self.gain:
            return f"{self.figures} ({self.gain})"
        return self.figures


def gather(campaign: Campaign) -> Findings:
    found = Findings()
    seconds = 0.0
    check = None
    is_check_current = False
    dropped = campaign.dropped()
    for row in chaining.chained_rows(campaign.journal, Reference, Experiment, Attempt, FinalCheck):
        if isinstance(row, FinalCheck):
            check = row
            is_check_current = True
        elif isinstance(row, Experiment):
            seconds += row.seconds
            if row.status is Status.KEEP:
                is_check_current = False
                if row.number not in dropped:
                    found.keeps.append(row)
        else:
            is_check_current = False
    _add_method(found, campaign, seconds)
    if state := campaign.state():
        _add_result(found, campaign, state)
        found.caveats += _caveats(campaign, state)
        found.caveats += flags.describe(campaign, found.keeps)
        if bounds := limits.describe(campaign.bindings.limits, state.limited):
            found.commands["limits"] = bounds
    else:
        found.evidence = f"To take one: iloop optimize --name {campaign.name}"
    if check and not check.passed:
        found.alarm = _alarm(campaign, check, is_check_current)
        found.is_proven = False
    elif is_check_current and campaign.bindings.gate:
        found.evidence += " The best version passed the gate once more."
    return found


def describe_spending(tokens: int, cost_usd: float) -> list[str]:
    spent = []
    if tokens:
        spent.append(text.counted(tokens, "token"))
    if cost_usd:
        spent.append(f"${cost_usd:,.2f}")
    return spent


def _add_method(found: Findings, campaign: Campaign, seconds: float) -> None:
    counts = campaign.counts()
    found.counts = counts.describe()
    spent = describe_spending(counts.tokens, counts.cost_usd)[::-1] or ["no tokens recorded"]
    found.cost = ", ".join([*spent, f"{clock.span(seconds)} of checking and measuring"])
    for role, command in campaign.bindings.commands.items():
        found.commands[role] = text.without_passwords(command)  # Reports get passed around.


def _add_result(found: Findings, campaign: Campaign, state: CampaignState) -> None:
    start = "baseline"
    if state.reference_at:
        start = f"reference after #{state.reference_at}"
    found.metric = f"{state.metric}, {better_direction(state.maximize)} is better"
    found.figures = f"{figure(state.reference_value)} → {figure(state.best_value)}"
    found.is_chained = not state.profile.is_deterministic
    if row := campaign.side_by_side(state):
        _add_side_by_side(found, state, row.comparison, start)
        found.evidence = f"{found.evidence} {summary.held_out_gain(campaign, state)}".strip()
    elif any(keep.number > state.reference_at for keep in found.keeps):
        if found.is_chained:
            found.evidence = f"The best is chained from the {start} by the measured gains."
        else:
            found.evidence = f"The {start} and the best, as measured at different times."
        found.caveats.append(
            f"Today's best has not been measured side by side with the {start}. "
            f"To do that: iloop check {campaign.name}"
        )
    else:
        found.figures = figure(state.best_value)
        found.evidence = f"Nothing has been kept since the {start}."
    if state.unit:
        found.figures += f" {state.unit}"


def _add_side_by_side(
    found: Findings, state: CampaignState, comparison: Comparison, start: str
) -> None:
    found.gain = describe_gain(comparison.gain)
    if factor := describe_factor(state.reference_value, state.best_value, state.maximize):
        found.gain += f", {factor}"
    found.is_proven = comparison.outcome is Outcome.BETTER
    found.evidence = f"The {start} against the best, measured side by side"
    pairs = len(comparison.candidate_samples)
    if comparison.interval:
        interval = describe_interval(comparison.interval)
        found.evidence += f" in {pairs} pairs. 95% interval of the gain: {interval}."
    elif state.profile.is_deterministic:
        found.evidence += ". The metric is deterministic, so it needs no interval."
    else:
        found.evidence += f" in {text.counted(pairs, 'run')} of each, which gives no interval."
    if comparison.outcome is Outcome.UNPROVEN:
        found.caveats.append("Side by side, the difference is within the noise.")
    elif comparison.outcome is Outcome.WORSE:
        found.caveats.append(f"Side by side, the best version is worse than the {start}.")


def _caveats(campaign: Campaign, state: CampaignState) -> list[str]:
    caveats = [summary.missing_from_branch(campaign)]
    if dropped := sorted(campaign.dropped()):
        caveats.append(f"Taken out again: {text.some((f'#{n}' for n in dropped), 20)}.")
    if state.earlier_ratio != 1:
        caveats.append(
            f"Keeps before #{state.reference_at + 1} are not in these figures. With them, "
            f"experiments have moved the metric by {state.ratio - 1:+.1%}."
        )
    if not (campaign.bindings.gate or state.expected):
        caveats.append("There is no gate, so a change that breaks the code could have been kept.")
    return [caveat for caveat in caveats if caveat]


def _alarm(campaign: Campaign, check: FinalCheck, is_current: bool) -> str:
    which = "the best version" if is_current else "an earlier best version"
    return (
        f"The last check of {which} failed: {text.sentence(text.one_line(check.reason, 600))} "
        f"Do not trust this result until `iloop check {campaign.name}` passes."
    )
