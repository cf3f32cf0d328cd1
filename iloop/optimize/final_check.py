"""At the end of a run: gating the best version again, and measuring it beside the reference."""

from __future__ import annotations

import random

from iloop.evaluate.commands import CommandFailed, Commands, Stage
from iloop.evaluate.evaluator import Interference
from iloop.optimize import evaluation, swap
from iloop.optimize.campaign import Campaign
from iloop.optimize.evaluation import VersionSampler
from iloop.optimize.rows import FinalCheck, SideBySide
from iloop.optimize.state import CampaignState
from iloop.optimize.swap import SwapNote
from iloop.optimize.tree import CampaignTree
from iloop.readers.quantity import NoReading
from iloop.record import aside
from iloop.record.approvals import Permit
from iloop.record.locks import TreeLock
from iloop.stats.comparison import side_by_side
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
    with campaign.lock():
        try:
            evaluator = evaluation.evaluator(lock, tree, commands, state.best_version, [])
            evaluator.prepare(state.best_version)
            evaluation.gate(evaluator, state.best_version, state.expected)
            if not campaign.side_by_side(state):
                _measure_beside_reference(lock, tree, commands, state)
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
    lock: TreeLock, tree: CampaignTree, commands: Commands, state: CampaignState
) -> None:
    campaign = tree.campaign
    best = state.best_version
    reference = state.reference_version
    paths = tree.changed(reference, best)
    if not paths:
        return
    evaluator = evaluation.evaluator(lock, tree, commands, best, paths)
    sampler = VersionSampler(evaluator, best, reference, state.expected)
    criteria = evaluation.criteria(tree, state)
    with swap.recoverable(lock, campaign, SwapNote(campaign.name, best, reference, paths)):
        comparison = side_by_side(state.profile, criteria, sampler, random.Random())
        evaluator.finish()
    commands.build(lock, best)  # The last build may have been the reference's.
    if sampler.wrong_answer:
        raise CommandFailed(Stage.GATE, sampler.wrong_answer)
    campaign.journal.append(SideBySide(reference, best, comparison))
