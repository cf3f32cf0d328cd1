"""`iloop keep` and `iloop drop`: the user has the last word on a verdict."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from iloop.evaluate.commands import CommandFailed
from iloop.evaluate.evaluator import Interference
from iloop.optimize import (
    baseline,
    builds,
    evaluation,
    experiment,
    final_check,
    flags,
    guidance,
    holdout,
    keeps,
    swap,
)
from iloop.optimize.campaign import Campaign
from iloop.optimize.experiment import NotJudged
from iloop.optimize.git import branch
from iloop.optimize.keeps import Keep, KeepConflict
from iloop.optimize.rows import Accepted, Dropped, Experiment, StateRow
from iloop.optimize.state import Status
from iloop.optimize.tree import CampaignTree
from iloop.optimize.trial import Proposal
from iloop.optimize.verdict import Cause
from iloop.readers.quantity import NoReading
from iloop.record.approvals import Permit
from iloop.record.locks import TreeLock
from iloop.stats.figures import describe_gain
from iloop.system import text
from iloop.system.errors import IloopError


def keep(lock: TreeLock, permit: Permit, campaign: Campaign, number: int) -> str:
    row = _experiment(campaign, number)
    if row.status is Status.KEEP and number not in campaign.dropped():
        if not flags.of(campaign, [row]):
            return f"#{number} is kept already, and has no flag."
        with campaign.lock():
            campaign.journal.append(Accepted(number))
        return f"#{number} stays, and is no longer flagged."
    if row.cause in (Cause.PROTECTED, Cause.EMPTY):
        raise IloopError(
            f"#{number} cannot be kept ({row.reason}). `iloop restore {number}` puts its files on "
            "disk, where they count as your own work."
        )
    events = _prepare(lock, permit, campaign)
    experiment.apply_again(lock, campaign, row)
    proposal = Proposal(row.description, "user", can_fix=False, overrules=number)
    result = experiment.judge(lock, permit, campaign, proposal)
    if isinstance(result, NotJudged):
        raise IloopError(f"#{number} is on disk, but {result.reason}.")
    said = text.lines(events, guidance.verdict_line(result), guidance.aftermath(result))
    if result.status is not Status.KEEP:
        raise IloopError(text.lines(f"#{number} was not kept.", said, result.output))
    said = text.lines(said, _warn_of_holdout(lock, permit, campaign, result.number))
    is_gain = result.comparison and result.comparison.keeps
    if is_gain and row.cause not in (Cause.TESTS, Cause.LIMIT):
        return said
    # Later experiments must be held to this version's figures and tests.
    try:
        return text.lines(said, _prepare(lock, permit, campaign, f"you kept #{number}"))
    except IloopError as error:
        return text.lines(said, f"Warning: {error}")


def _warn_of_holdout(lock: TreeLock, permit: Permit, campaign: Campaign, number: int) -> str:
    if not campaign.bindings.holdout:
        return ""
    tree = CampaignTree(campaign)
    state = campaign.require_state()
    best = tree.require_checkpoint()
    try:
        commands = evaluation.commands(permit, tree, state, "overruling")
        holdout.gate(partial(commands.run_other, lock), campaign, state.holdout_tests)
    except holdout.Failed:
        return (
            "Warning: the best version now fails the holdout, so only a change that mends that "
            f"can be kept. Otherwise, use `iloop drop {number}`, or `iloop optimize --name "
            f"{campaign.name} --unset holdout`."
        )
    finally:
        builds.disown_writes(lock, tree, best, "the holdout")
    return ""


def drop(lock: TreeLock, permit: Permit, campaign: Campaign, number: int) -> str:
    row = _experiment(campaign, number)
    if row.status is not Status.KEEP:
        raise IloopError(f"#{number} is a {row.status}, so there is nothing to take out.")
    events = _prepare(lock, permit, campaign)
    store = campaign.snapshots
    best = campaign.require_state().best_version
    held = keeps.of_best(lock, campaign)
    unwanted = [each for each in held if each.row.number == number]
    if not unwanted:
        raise IloopError(f"The best version no longer holds #{number}.")
    try:
        without = keeps.take_out(store, unwanted, best)
    except KeepConflict as conflict:
        raise _built_upon(number, conflict.path, held) from None
    swap.write_all_or_none(lock, campaign, without)
    try:
        _prepare(lock, permit, campaign, f"you dropped #{number}")
    except IloopError as error:
        swap.write_all_or_none(lock, campaign, store.entries(best, without))
        _prepare(lock, permit, campaign)
        why = str(error).removeprefix("On the files as they stand, ").partition(" Mend that,")[0]
        raise IloopError(f"#{number} stays, since without it {why}") from None
    rest = keeps.of_best(lock, campaign)
    with campaign.lock():
        commits = branch.commit_again(campaign, rest)
        campaign.journal.append(Dropped(number, commits))
        if commits:
            branch.follow(campaign, commits[-1])
        about_rest = _measure_the_rest(lock, permit, campaign, rest)
    return text.lines(events, f"Dropped #{number} ({row.description}).", about_rest)


def _experiment(campaign: Campaign, number: int) -> Experiment:
    row = campaign.numbered(number)
    if not isinstance(row, Experiment):
        raise IloopError(f"#{number} is no experiment that iloop has the files of.")
    return row


def _prepare(lock: TreeLock, permit: Permit, campaign: Campaign, why_new: str = "") -> str:
    if not why_new and (edited := CampaignTree(campaign).unjudged()):
        raise IloopError(
            f"An unjudged edit is on disk: {text.some(edited)}. `iloop step` judges it, `iloop "
            f"restore best` sets it aside, and `iloop optimize --name {campaign.name}` takes it "
            "for your own work."
        )
    goal = campaign.setup.goal
    return baseline.prepare(lock, permit, campaign, goal, campaign.bindings, why_new).events


def _built_upon(number: int, path: str, held: list[Keep]) -> IloopError:
    later = [f"#{k.row.number}" for k in held if k.row.number > number and path in k.changes]
    remedy = f"Take it out by hand: `iloop show {number}` prints it."
    if later:
        remedy = f"Drop the keep that builds on it first: one of {text.some(later[::-1])}."
    return IloopError(f"Nothing was changed: {path} has changed where #{number} is. {remedy}")


def _measure_the_rest(lock: TreeLock, permit: Permit, campaign: Campaign, rest: list[Keep]) -> str:
    """Beside the same files without any keep: a gain may have leant on the one that is gone."""
    store = campaign.snapshots
    state = campaign.require_state()
    ratio = 1.0
    said = "No keep is left."
    if rest:
        try:
            entries = keeps.take_out(store, rest, state.best_version)
            bare = store.compose(lock, entries, base=state.best_version)
            comparison = final_check.measure_beside(lock, permit, campaign, bare)
        except (KeepConflict, CommandFailed, Interference, NoReading) as why:
            said = f"The other keeps could not be measured apart from your own work: {why}."
        else:
            change = comparison.gain / 100
            ratio = 1 + change if state.maximize else 1 - change
            numbers = text.some((f"#{each.row.number}" for each in rest), 10)
            said = f"The rest ({numbers}), measured again: {describe_gain(comparison.gain)}."
    campaign.journal.append(StateRow(replace(state, earlier_ratio=ratio)))
    return f"{said} Now: {state.metric} {state.with_unit(state.best_value)}."
