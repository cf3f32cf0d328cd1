"""What a proposer is told about a campaign."""

from __future__ import annotations

from iloop import prompts
from iloop.optimize import builds, suspicion
from iloop.optimize.campaign import limits, modes, strategy
from iloop.optimize.campaign.campaign import Campaign
from iloop.optimize.campaign.rows import Experiment, LedgerRow
from iloop.optimize.campaign.state import CampaignState, Counts, Status
from iloop.optimize.campaign.verdict import Cause
from iloop.stats.figures import better_direction
from iloop.system import text
from iloop.system.concerns import Concern

_REVISE_EVERY = 10
_STUCK_AFTER = 5
_CONSEQUENCES = {
    Status.KEEP: prompts.KEPT,
    Status.DISCARD: prompts.REVERTED,
    Status.CRASH: prompts.REVERTED,
    Status.REWORK: prompts.LEFT_TO_FIX,
}


def verdict_line(row: LedgerRow) -> str:
    line = f"#{row.number} {row.status.upper()} ({row.description}): {text.sentence(row.reason)}"
    if isinstance(row, Experiment) and row.status is Status.KEEP:
        line += f" {suspicion.describe_scrutiny(row)}"
    if isinstance(row, Experiment) and row.flags:
        line += f" Flagged for the user: {'; '.join(row.flags)}."
    if isinstance(row, Experiment) and row.why_uncommitted:
        line += f" It is not on the branch: {row.why_uncommitted}."
    if isinstance(row, Experiment) and row.missing:
        line += f" No commit holds {text.some(row.missing)}, so a fresh clone would lack that."
    return line


def way_back(row: Experiment) -> str:
    """What was undone may hold a save of the user's, so they are always told."""
    if not (row.files and row.status.undoes_the_edit):
        return ""
    return (
        f"Undid the changes to {text.some(row.files)}. To get them back: iloop restore {row.number}"
    )


def aftermath(row: Experiment) -> str:
    """For whoever is not driven by a loop, which would pause at an obstacle."""
    warning = row.obstacle and Concern.OBSTACLE.about(why=text.sentence(row.obstacle))
    return text.lines(way_back(row), warning, row.notice)


def feedback(row: Experiment) -> str:
    opening = verdict_line(row)
    if row.files:
        opening += f" {_CONSEQUENCES[row.status]}"
    figures = ""
    if row.figures:
        figures = text.one_line(f"Other figures: {limits.describe_figures(row.figures)}", 300)
    return text.lines(opening, _lesson(row), figures, row.output)


def _lesson(row: Experiment) -> str:
    """Keeps a proposer from filing a good idea under dead ends."""
    if row.status is not Status.DISCARD:
        return ""
    if row.cause is Cause.UNPROVEN:
        return prompts.NOT_REFUTED
    if row.cause is Cause.HOLDOUT:
        return prompts.GENERALIZE
    if row.improved_but_failed_gate:
        return prompts.WORTH_FIXING
    return ""


def in_a_loop(campaign: Campaign, *, full: bool) -> str:
    if campaign.require_state().fixes:
        opening = prompts.FIX
    elif full:
        opening = prompts.OPTIMIZE_PROTOCOL
    else:
        opening = prompts.OPTIMIZE_BRIEF
    return _compose(campaign, text.lines(opening, prompts.EXPERIMENT_TAG), full)


def _compose(campaign: Campaign, opening: str, full: bool) -> str:
    state = campaign.require_state()
    bindings = campaign.bindings
    strategy_file = strategy.relative_path(campaign)
    protected = prompts.TESTS_PROTECTED
    if campaign.scope.edits_tests:
        protected = prompts.TESTS_EDITABLE
    better = better_direction(state.maximize)
    lines = [
        opening.format(strategy=strategy_file, name=campaign.name, protected=protected),
        prompts.STATE.format(state=state.describe(), better=better),
        _editable(campaign),
    ]
    if full:
        commands = [f"{role}: {command}" for role, command in bindings.commands.items()]
        lines.append(text.clip(text.lines(*commands), 600))
    lines += _conditions(campaign, state, full)
    lines += _advice(state.counts, strategy_file)
    is_fresh = full or not state.counts.misses_in_a_row
    if is_fresh and (profile := builds.profile_lines(campaign)):
        lines.append(prompts.PROFILE.format(lines=profile))
    lines.append(modes.ideas(bindings, state.metric))
    if recent := campaign.recent(12 if full else 5):
        lines.append(prompts.TRIED)
        lines += [strategy.tried_line(row, 70) for row in reversed(recent)]
    return text.lines(*lines)


def _conditions(campaign: Campaign, state: CampaignState, full: bool) -> list[str]:
    bindings = campaign.bindings
    lines = []
    if bounds := limits.describe(bindings.limits, state.limited):
        lines.append(text.clip(prompts.LIMITS.format(limits=bounds), 400))
    if full and bindings.held_out:
        lines.append(prompts.HELD_OUT_KEEPS)
    if full and (dropped := campaign.dropped().keys()):
        kept_again = {row.overrules for row in campaign.keeps() if row.number not in dropped}
        if gone := [f"#{number}" for number in dropped if number not in kept_again]:
            lines.append(prompts.DROPPED.format(numbers=text.some(gone)))
    return lines


def _editable(campaign: Campaign) -> str:
    bindings = campaign.bindings
    patterns = ", ".join(bindings.edit + bindings.sql_files)
    line = text.clip(prompts.EDITABLE.format(patterns=patterns), 300)
    scope = campaign.scope
    if withheld := scope.withheld() + bindings.protect:
        line += prompts.WITHHELD.format(paths=text.some(withheld))
    return line


def _advice(counts: Counts, strategy_file: str) -> list[str]:
    reached = [stage for first, stage in prompts.STAGES if counts.experiments + 1 >= first]
    advice = [reached[-1]]
    if counts.misses_in_a_row > _STUCK_AFTER:
        advice.append(prompts.STUCK)
    if counts.experiments and counts.experiments % _REVISE_EVERY == 0:
        advice.append(prompts.REVISE.format(strategy=strategy_file))
    return advice
