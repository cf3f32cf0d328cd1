"""What a proposer is told about a campaign."""

from __future__ import annotations

from collections.abc import Iterator

from iloop import prompts
from iloop.concerns import Concern
from iloop.optimize import builds, suspicion
from iloop.optimize.campaign import limits, strategy
from iloop.optimize.campaign.bindings import ideas
from iloop.optimize.campaign.campaign import Campaign
from iloop.optimize.campaign.rows import Experiment, LedgerRow
from iloop.optimize.campaign.state import CampaignState, Counts, Status
from iloop.optimize.campaign.verdict import Cause
from iloop.stats.figures import better_direction
from iloop.system import text

_REVISE_EVERY = 10
_STUCK_AFTER = 5
_MOST_BENCHMARKS = 12
_CONSEQUENCES = {
    Status.KEEP: prompts.KEPT,
    Status.DISCARD: prompts.REVERTED,
    Status.CRASH: prompts.REVERTED,
    Status.REWORK: prompts.LEFT_TO_FIX,
}

# These keep a proposer from filing a good idea under dead ends.
_LESSONS = {Cause.UNPROVEN: prompts.NOT_REFUTED, Cause.HOLDOUT: prompts.GENERALIZE}


def verdict_line(row: LedgerRow) -> str:
    line = f"#{row.number} {row.status.upper()} ({row.description}): {text.sentence(row.reason)}"
    if not isinstance(row, Experiment):
        return line
    if row.status is Status.KEEP:
        line += f" {suspicion.describe_scrutiny(row)}"
    if row.flags:
        line += f" Flagged for the user: {'; '.join(row.flags)}."
    if row.why_uncommitted:
        line += f" It is not on the branch: {row.why_uncommitted}."
    if row.missing:
        line += f" It may need {text.some(row.missing)}, which no commit holds."
    return line


def benchmarks_line(row: Experiment) -> str:
    """Those that are clearly worse come first, and are never left out."""
    changes = row.comparison.changes if row.comparison else []
    changes = sorted(changes, key=lambda each: (not each.is_worse, -abs(each.gain)))
    shown = max(_MOST_BENCHMARKS, sum(each.is_worse for each in changes))
    listed = [text.one_line(str(each)) for each in changes[:shown]]
    if len(changes) > shown:
        listed.append(f"and {len(changes) - shown:,} that changed less")
    return f"Benchmarks: {', '.join(listed)}" if listed else ""


def way_back(campaign: Campaign, row: Experiment) -> str:
    """What was undone may hold a save of the user's, so they are always told."""
    if not (row.files and row.status.undoes_the_edit):
        return ""
    command = campaign.project.command(f"restore {row.number} {campaign.name}")
    return f"Undid the changes to {text.some(row.files)}. To get them back: {command}"


def aftermath(campaign: Campaign, row: Experiment) -> str:
    """For whoever is not driven by a loop, which would pause at an obstacle."""
    warning = row.obstacle and Concern.OBSTACLE.about(why=text.sentence(row.obstacle))
    return text.lines(way_back(campaign, row), warning, row.notice)


def feedback(row: Experiment) -> str:
    opening = verdict_line(row)
    if row.files:
        opening += f" {_CONSEQUENCES[row.status]}"
    lesson = ""
    if row.status is Status.DISCARD:
        lesson = _LESSONS.get(row.cause, "")
        lesson = prompts.WORTH_FIXING if row.improved_but_failed_gate else lesson
    figures = limits.figures_line(row.figures, 300)
    return text.lines(opening, benchmarks_line(row), lesson, figures, row.output)


def in_a_loop(campaign: Campaign, *, full: bool) -> str:
    state = campaign.require_state()
    bindings = campaign.bindings
    strategy_file = strategy.relative_path(campaign)
    opening = prompts.OPTIMIZE_PROTOCOL if full else prompts.OPTIMIZE_BRIEF
    opening = text.lines(prompts.FIX if state.fixes else opening, prompts.EXPERIMENT_TAG)
    protected = prompts.TESTS_EDITABLE if campaign.scope.edits_tests else prompts.TESTS_PROTECTED
    lines = [
        opening.format(strategy=strategy_file, name=campaign.name, protected=protected),
        prompts.STATE.format(state=state.describe(), better=better_direction(state.maximize)),
        *_rules(campaign, state, full),
        *_advice(state.counts, strategy_file),
    ]
    is_fresh = full or not state.counts.misses_in_a_row
    if is_fresh and (profile := builds.profile_lines(campaign)):
        lines.append(prompts.PROFILE.format(lines=profile))
    lines.append(ideas(bindings, state.metric))
    if recent := campaign.recent(12 if full else 5):
        lines.append(prompts.TRIED)
        lines += [strategy.tried_line(row, 70) for row in reversed(recent)]
    return text.lines(*lines)


def _rules(campaign: Campaign, state: CampaignState, full: bool) -> Iterator[str]:
    """What may be changed, and what a change has to pass."""
    bindings = campaign.bindings
    patterns = ", ".join(bindings.edit + bindings.sql_files)
    editable = text.clip(prompts.EDITABLE.format(patterns=patterns), 300)
    if withheld := campaign.scope.withheld() + bindings.protect:
        editable += prompts.WITHHELD.format(paths=text.some(withheld))
    yield editable
    if full:
        commands = [f"{role}: {command}" for role, command in bindings.commands.items()]
        yield text.clip(text.lines(*commands), 600)
    if bounds := limits.describe(bindings.limits, state.limited):
        yield text.clip(prompts.LIMITS.format(limits=bounds), 400)
    if full and bindings.held_out:
        yield prompts.HELD_OUT_KEEPS
    if full and (dropped := campaign.dropped()):
        kept_again = {row.overrules for row in campaign.keeps() if row.number not in dropped}
        if gone := [f"#{number}" for number in dropped if number not in kept_again]:
            yield prompts.DROPPED.format(numbers=text.some(gone))


def _advice(counts: Counts, strategy_file: str) -> list[str]:
    reached = [stage for first, stage in prompts.STAGES if counts.experiments + 1 >= first]
    advice = [reached[-1]]
    if counts.misses_in_a_row > _STUCK_AFTER:
        advice.append(prompts.STUCK)
    if counts.experiments and counts.experiments % _REVISE_EVERY == 0:
        advice.append(prompts.REVISE.format(strategy=strategy_file))
    return advice
