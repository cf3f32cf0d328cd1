"""At the end of a run: gating the best version again, and measuring it beside the reference."""

from __future__ import annotations

import random
from dataclasses import replace

from iloop.evaluate.commands import CommandFailed, Commands, Stage
from iloop.evaluate.evaluator import Evaluator, Interference, Pairing
from iloop.optimize import evaluation, swap
from iloop.optimize.campaign import Campaign
from iloop.optimize.evaluation import Measuring, VersionSampler
from iloop.optimize.rows import FinalCheck, SideBySide, StateRow
from iloop.optimize.state import CampaignState
from iloop.optimize.swap import SwapNote
from iloop.optimize.tree import CampaignTree
from iloop.readers.quantity import NoReading
from iloop.record import aside
from iloop.record.approvals import Permit
from iloop.record.journal import Row
from iloop.record.locks import TreeLock
from iloop.record.watch import Checkpoint
from iloop.stats.comparison import side_by_side
from iloop.stats.samples import Comparison
from iloop.system import text


def run(lock: TreeLock, permit: Permit, campaign: Campaign) -> str:
    return text.lines(_check(lock, permit, campaign), aside.take_notices(lock))


def _check(lock: TreeLock, permit: Permit, campaign: Campaign) -> str:
    tree = CampaignTree(campaign)
    state = campaign.require_state()
    best = tree.require_checkpoint()
    now = tree.watch.advance(lock, best)
    if tree.changed(best.snapshot, now.snapshot) or tree.interference(best, now):
        return "The files on disk are not the best version alone, so it was not checked again."
    commands = evaluation.commands(permit, tree, state, "final check")
    commands.build_seconds = state.build_seconds
    with campaign.lock():
        try:
            evaluator = evaluation.evaluator(lock, tree, commands, now)
            evaluator.prepare(state.best_version)
            evaluation.gate(evaluator, state.best_version, state.expected)
            if not campaign.side_by_side(state):
                _measure_beside_reference(lock, tree, commands, state, now)
        except (Interference, NoReading) as why:
            return f"The best version passed its gate, but was not measured again: {why}."
        except CommandFailed as failure:
            campaign.journal.append(FinalCheck(passed=False, reason=failure.why))
            return f"WARNING: on a last check of the best version, {failure}. Do not trust it yet."
        finally:
            best.survey = tree.watch.advance(lock, now).survey
            best.save(campaign.paths.checkpoint)
        campaign.journal.append(FinalCheck(passed=True, reason=""))
    if campaign.bindings.gate:
        return "The best version is on disk and passed the gate once more."
    return "The best version is on disk."


def _measure_beside_reference(
    lock: TreeLock, tree: CampaignTree, commands: Commands, state: CampaignState, now: Checkpoint
) -> None:
    campaign = tree.campaign
    best = state.best_version
    reference = state.reference_version
    paths = tree.changed(reference, best)
    if not paths:
        return
    criteria = replace(evaluation.criteria(tree, state), on_record=state.reference_value)
    note = SwapNote(campaign.name, best, best, paths)

    def evaluator_for(pairing: Pairing) -> Evaluator:
        if pairing is Pairing.IN_PLACE:
            note.swapped_in = reference
            note.save(lock)
        on_disk = Checkpoint(best, now.survey)
        return evaluation.evaluator(lock, tree, commands, on_disk, reference, pairing)

    def rule(sampler: VersionSampler) -> Comparison:
        return side_by_side(state.profile, criteria, sampler, random.Random())

    measuring = Measuring(state, campaign.paths.workspaces, best, reference)
    try:
        with swap.recoverable(lock, campaign, note):
            comparison = measuring.run(evaluator_for, rule)
    except (Interference, NoReading, CommandFailed):
        _build_again(lock, commands, best)
        raise
    _build_again(lock, commands, best)
    if measuring.wrong_answer:
        raise CommandFailed(Stage.GATE, measuring.wrong_answer)
    rows: list[Row] = [SideBySide(reference, best, comparison)]
    if comparison.candidate != state.best_value:
        # Keeps are chosen for looking good, so their chain overstates the gain. This does not.
        rows.append(StateRow(replace(state, best_value=comparison.candidate)))
    campaign.journal.append(*rows)


def _build_again(lock: TreeLock, commands: Commands, best: str) -> None:
    """If the last build in the user's tree was the reference's."""
    if not commands.is_tree_built:
        commands.build(lock, best)
