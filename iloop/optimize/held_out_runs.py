"""A campaign's held-out commands. Nothing of their text or their output may leave this module."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from iloop.evaluate import executor
from iloop.evaluate.commands import CommandFailed, Commands, Stage
from iloop.evaluate.evaluator import Evaluator, Interference, Pairing, SavedMeanwhile
from iloop.optimize.campaign import named
from iloop.optimize.campaign.campaign import Campaign
from iloop.optimize.campaign.state import CampaignState
from iloop.optimize.evaluation import Measuring, VersionSampler
from iloop.proof import checks, holdout
from iloop.readers.quantity import NoReading
from iloop.readers.runners.counts import TestCounts
from iloop.record import approvals
from iloop.stats.comparison import side_by_side
from iloop.stats.samples import Comparison, Criteria
from iloop.system.process.result import CommandResult


class Failed(CommandFailed):
    def __init__(self, token: str) -> None:
        super().__init__(Stage.GATE, "the holdout failed")
        self.output = (
            f"For you, and not for the model: its output is in {approvals.held_out_log(token)}"
        )


def gate(
    run: Callable[[str, str], CommandResult], campaign: Campaign, known: TestCounts | None
) -> TestCounts | None:
    """`run` takes a command's name and the command. Returns the test counts, or raises Failed."""
    bindings = campaign.bindings
    if not bindings.holdout:
        return None
    result = run("holdout", bindings.holdout)
    if not holdout.passes(result, known, allow_fewer=bindings.allow_fewer_tests):
        raise Failed(bindings.holdout)
    return checks.record(result).counts


def try_metric(measure: Callable[[], object], commands: Commands, campaign: Campaign) -> None:
    """See that --holdout-metric prints the campaign's figure."""
    token = campaign.bindings.holdout_metric
    if not token:
        return
    try:
        with commands.measuring(token):
            measure()
    except CommandFailed:
        raise Failed(token) from None


def compare(
    commands: Commands,
    campaign: Campaign,
    state: CampaignState,
    evaluator_for: Callable[[Pairing], Evaluator],
    versions: tuple[str, str],
) -> Comparison:
    """Measure the first version beside the second by --holdout-metric. May raise Failed."""
    token = campaign.bindings.holdout_metric
    profile = replace(state.profile, parts={})
    as_held_out = replace(state, expected={}, pairing=_pairing(campaign, state))
    measuring = Measuring(as_held_out, *versions)

    def rule(sampler: VersionSampler) -> Comparison:
        return side_by_side(profile, Criteria(state.maximize), sampler, executor.current.rng)

    try:
        with commands.measuring(token):
            comparison = measuring.run(evaluator_for, rule)
    except SavedMeanwhile:
        raise
    except Interference:
        log = approvals.held_out_log(token)
        why = f"the holdout metric fails on the version to compare with (see {log})"
        raise Interference(why) from None
    except (CommandFailed, NoReading):
        raise Failed(token) from None
    if measuring.wrong_answer:
        raise Failed(token)
    return comparison


def _pairing(campaign: Campaign, state: CampaignState) -> Pairing:
    bindings = replace(campaign.bindings, metric=approvals.reveal(campaign.bindings.holdout_metric))
    if named.against_workspaces(bindings, campaign.project, campaign.footprint()):
        return Pairing.IN_PLACE
    if state.pairing is Pairing.TOGETHER and named.against_together(bindings, campaign.project):
        return Pairing.IN_TURN
    return state.pairing
