"""What a campaign has come to, in a few lines for the user."""

from __future__ import annotations

from iloop.optimize import suspicion
from iloop.optimize.campaign.campaign import Campaign
from iloop.optimize.campaign.rows import Experiment, HeldOutSideBySide, Reference, SideBySide
from iloop.optimize.campaign.state import CampaignState, Status
from iloop.stats.figures import describe_factor, describe_gain, describe_interval, figure
from iloop.system import launcher, text

_KEEPS_SHOWN = 8


def describe(campaign: Campaign) -> str:
    state = campaign.require_state()
    dropped = campaign.dropped()
    held = [keep for keep in campaign.keeps() if keep.number not in dropped][::-1]
    keeps = held[-_KEEPS_SHOWN:]
    lines = [f"{campaign.name}: {headline(campaign, state)}.", held_out_gain(campaign, state)]
    lines.append(f"{state.counts.describe()}.")
    if keeps:
        lines.append(_trajectory(campaign, keeps, len(held)))
    for keep in keeps:
        line = f"  #{keep.number} {keep.description}"
        if keep.why_uncommitted:
            line += f" (not on {campaign.branch}: {keep.why_uncommitted})"
        lines.append(line)
    lines += suspicion.describe_flags(campaign, held)
    if keeps and campaign.project.git_dir:
        lines.append(f"Land it: {landing_command(campaign)}")
    return text.lines(*lines)


def headline(campaign: Campaign, state: CampaignState) -> str:
    row = campaign.side_by_side(state)
    if not row:
        return state.describe()
    old = state.reference_value
    new = state.best_value
    gain = _gain(row)
    if factor := describe_factor(old, new, state.maximize):
        gain += f", {factor}"
    start = "baseline"
    if state.reference_at:
        start = f"the baseline after #{state.reference_at}"
    return (
        f"{state.metric} {figure(old)} → {state.with_unit(new)}, "
        f"{start} against the best, side by side: {gain}"
    )


def held_out_gain(campaign: Campaign, state: CampaignState) -> str:
    held_out = campaign.side_by_side(state, HeldOutSideBySide)
    visible = campaign.side_by_side(state)
    if not (held_out and visible):
        return ""
    beside = describe_gain(visible.comparison.gain)
    return f"On held-out data: {_gain(held_out)}, against {beside} on the visible data."


def _gain(row: SideBySide) -> str:
    gain = describe_gain(row.comparison.gain)
    if row.comparison.interval:
        gain += f" (95%: {describe_interval(row.comparison.interval)})"
    return gain


def landing_command(campaign: Campaign) -> str:
    return f"{launcher.for_terminal()} land {campaign.name}"


def missing_from_branch(campaign: Campaign) -> str:
    numbers = [f"#{keep.number}" for keep in campaign.keeps() if keep.why_uncommitted]
    if not numbers:
        return ""
    listed = text.some(reversed(numbers))
    return f"Kept on disk but not on {campaign.branch}: {listed}. `iloop show N` says why."


def unjudged_edit(campaign: Campaign) -> str:
    if campaign.project.paths.swap_note.exists():
        return ""
    paths = campaign.unjudged()
    if not paths:
        return ""
    return (
        f"An unjudged edit is on disk: {text.some(paths)}. `iloop step {campaign.name}` judges it, "
        f"and `iloop restore best {campaign.name}` sets it aside."
    )


def _trajectory(campaign: Campaign, keeps: list[Experiment], total: int) -> str:
    """Each figure that the best has had since just before the first of these keeps."""
    steps: list[str] = []
    best = ""
    for row in campaign.journal.oldest_first(Reference, Experiment, SideBySide):
        before = best
        if isinstance(row, SideBySide):
            best = figure(row.comparison.candidate)
        elif isinstance(row, (Reference, Experiment)):
            best = figure(row.state.best_value)
        if isinstance(row, Experiment):
            if row.status is Status.KEEP and row.number >= keeps[0].number:
                steps = [*(steps or [before]), best]
        elif steps and best != before:
            why = "side by side" if isinstance(row, SideBySide) else "new baseline"
            steps.append(f"{best} ({why})")
    if total > len(keeps):
        steps.insert(0, "…")
    return f"Trajectory: {' → '.join(steps)}"
