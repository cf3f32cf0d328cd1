"""`iloop audit`, `iloop keep` and `iloop drop`: the user has the last word on a verdict."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import starmap

from iloop.concerns import Concern
from iloop.evaluate.commands import CommandFailed
from iloop.evaluate.evaluator import Interference
from iloop.optimize import builds, evaluation, experiment, final_check, guidance, suspicion, swap
from iloop.optimize.campaign.campaign import Campaign
from iloop.optimize.campaign.rows import Accepted, Dropped, Experiment, StateRow
from iloop.optimize.campaign.state import Status
from iloop.optimize.campaign.verdict import OBJECTIONS, Cause
from iloop.optimize.experiment import NotJudged
from iloop.optimize.landing import branch, keeps
from iloop.optimize.landing.keeps import Keep, KeepConflict
from iloop.optimize.reference import baseline
from iloop.optimize.trial.trial import Proposal
from iloop.proof.review import Reviewer
from iloop.readers.quantity import NoReading
from iloop.record.approvals import Context
from iloop.stats.figures import describe_gain
from iloop.system import text
from iloop.system.errors import IloopError, Problem

# Gains count as the same within this share of each other, if they are of this many percent.
_ALIKE_WITHIN = 0.1
_ALIKE_FROM = 2
_ALIKE_EXPERIMENTS = 3
_REMEASURED_AT_ONCE = 5

_SHOWN = 12


def keep(context: Context, campaign: Campaign, number: int) -> str:
    row = _experiment(campaign, number)
    if row.status is Status.KEEP and number not in campaign.dropped():
        if not suspicion.flags_of(campaign, [row]):
            return f"#{number} is kept already, and has no flag."
        with campaign.lock():
            campaign.journal.append(Accepted(number))
        return f"#{number} stays, and is no longer flagged."
    if row.cause is Cause.EMPTY:
        raise IloopError(Problem.NOTHING_TO_KEEP, number=number)
    if row.cause is Cause.PROTECTED:
        raise IloopError(Problem.CANNOT_KEEP, number=number, why=row.reason, name=campaign.name)
    events = _prepare(context, campaign)
    experiment.apply_again(campaign, row)
    proposal = Proposal(row.description, "user", can_fix=False, overrules=number)
    result = experiment.judge(context, campaign, proposal)
    if isinstance(result, NotJudged):
        raise IloopError(Problem.KEEP_NOT_JUDGED, number=number, why=result.reason)
    said = text.lines(events, guidance.verdict_line(result), guidance.aftermath(campaign, result))
    if result.status is not Status.KEEP:
        raise IloopError(Problem.NOT_KEPT, text.lines(said, result.output), number=number)
    said = text.lines(said, _warn_of_holdout(context, campaign, result.number))
    is_gain = result.comparison and result.comparison.keeps
    if is_gain and not (row.differences or row.cause in (Cause.TESTS, Cause.LIMIT)):
        return said
    # Later experiments must be held to this version's figures, tests and behaviour.
    try:
        return text.lines(said, baseline.measure_again(context, campaign, f"you kept #{number}"))
    except IloopError as error:
        return text.lines(said, Concern.OBSTACLE.about(why=error))


def _warn_of_holdout(context: Context, campaign: Campaign, number: int) -> str:
    if not campaign.bindings.holdout:
        return ""
    state = campaign.require_state()
    commands = evaluation.commands(context, campaign, state, "overruling")
    try:
        with builds.undoing_writes(campaign):
            evaluation.gate_held_out(commands.run_other, campaign, state.holdout_tests)
    except evaluation.HoldoutFailed:
        return Concern.FAILS_HOLDOUT.about(number=number, name=campaign.name)
    return ""


def drop(context: Context, campaign: Campaign, number: int) -> str:
    row = _experiment(campaign, number)
    if row.status is not Status.KEEP:
        raise IloopError(Problem.NOT_IN_BEST, number=number)
    events = _prepare(context, campaign)
    store = campaign.snapshots
    best = campaign.require_state().best_version
    held = keeps.of_best(campaign)
    unwanted = [each for each in held if each.row.number == number]
    if not unwanted:
        raise IloopError(Problem.NOT_IN_BEST, number=number)
    try:
        without = keeps.take_out(store, unwanted, best)
    except KeepConflict as conflict:
        raise _built_upon(campaign, number, conflict.path, held) from None
    swap.write_all_or_none(campaign, without)
    try:
        baseline.measure_again(context, campaign, f"you dropped #{number}")
    except IloopError as error:
        swap.write_all_or_none(campaign, store.entries(best, without))
        _prepare(context, campaign)
        why = error.facts["why"] if error.kind is Problem.BASELINE_FAILS else error.cause
        raise IloopError(Problem.NEEDED_KEEP, number=number, why=why) from None
    rest = keeps.of_best(campaign)
    with campaign.lock():
        commits = branch.commit_again(campaign, rest)
        campaign.journal.append(Dropped(number, commits))
        if commits:
            branch.follow(campaign, commits[-1])
        about_rest = _measure_the_rest(context, campaign, rest)
    command = campaign.project.command(f"keep {number} {campaign.name}")
    undone = f"Undid its changes to {text.some(without)}. To get them back: {command}"
    return text.lines(events, f"Dropped #{number} ({row.description}).", about_rest, undone)


def _experiment(campaign: Campaign, number: int) -> Experiment:
    row = campaign.numbered(number)
    if not isinstance(row, Experiment):
        raise IloopError(Problem.IMPORTED if number else Problem.IS_BASELINE, number=number)
    return row


def _prepare(context: Context, campaign: Campaign) -> str:
    if edited := campaign.unjudged():
        raise IloopError(Problem.UNJUDGED_EDIT, files=edited, name=campaign.name)
    return baseline.adopt_changes(context, campaign)


def _built_upon(campaign: Campaign, number: int, path: str, held: list[Keep]) -> IloopError:
    later = [f"#{k.row.number}" for k in held if k.row.number > number and path in k.changes]
    if later:
        return IloopError(Problem.BUILT_UPON, number=number, file=path, later=later[::-1])
    return IloopError(Problem.EDITED_SINCE, number=number, file=path, name=campaign.name)


def _measure_the_rest(context: Context, campaign: Campaign, rest: list[Keep]) -> str:
    """Beside the same files without any keep: a gain may have leant on the one that is gone."""
    store = campaign.snapshots
    state = campaign.require_state()
    ratio = 1.0
    said = "No keep is left."
    if rest:
        try:
            entries = keeps.take_out(store, rest, state.best_version)
            bare = store.compose(entries, base=state.best_version)
            comparison = final_check.measure_beside(context, campaign, bare)
        except (KeepConflict, CommandFailed, Interference, NoReading) as why:
            said = f"The other keeps could not be measured apart from your own work: {why}."
        else:
            change = comparison.gain / 100
            ratio = 1 + change if state.maximize else 1 - change
            numbers = text.some((f"#{each.row.number}" for each in rest), 10)
            said = f"The rest ({numbers}), measured again: {describe_gain(comparison.gain)}."
    campaign.journal.append(StateRow(replace(state, earlier_ratio=ratio)))
    return f"{said} Now: {state.metric} {state.with_unit(state.best_value)}."


def audit(campaign: Campaign) -> str:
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
    yield baseline.prepare(context, campaign, campaign.setup.goal, campaign.bindings)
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
        yield text.lines(guidance.verdict_line(result), guidance.aftermath(campaign, result))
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
        return f"it was better in {text.some(row.comparison.better_parts)}"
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
