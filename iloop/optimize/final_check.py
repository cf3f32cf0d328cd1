"""At the end of a run: gating the best version again, and measuring it beside the baseline."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from iloop.concerns import Concern
from iloop.evaluate import executor
from iloop.evaluate.commands import FIXED_SEED, CommandFailed, Commands, Stage
from iloop.evaluate.evaluator import Evaluator, Interference, Pairing
from iloop.evaluate.local import LocalEvaluator
from iloop.optimize import builds, evaluation, swap
from iloop.optimize.campaign.campaign import Campaign
from iloop.optimize.campaign.rows import FinalCheck, HeldOutSideBySide, SideBySide, StateRow
from iloop.optimize.campaign.state import CampaignState
from iloop.optimize.evaluation import CampaignSampler, Measuring
from iloop.optimize.reference import baseline
from iloop.optimize.swap import SwapNote
from iloop.optimize.trial import challenge
from iloop.readers.quantity import NoReading
from iloop.record import upgrade
from iloop.record.approvals import Context
from iloop.record.journal import Row
from iloop.stats.comparison import side_by_side
from iloop.stats.noise import MetricKind
from iloop.stats.samples import Comparison, Side
from iloop.system import text
from iloop.tree import aside


def run(context: Context, campaign: Campaign) -> str:
    return text.lines(_check(context, campaign), aside.take_notices(campaign.project))


def _check(context: Context, campaign: Campaign) -> str:
    if upgrade.needs_new_baseline(campaign.paths):
        with campaign.lock():
            baseline.renew_beneath_edit(context, campaign)
    state = campaign.require_state()
    best = campaign.require_checkpoint()
    now = campaign.tracker.look(best)
    edited = campaign.tracker.changed(best.snapshot, now.snapshot)
    obstacle = (
        f"{text.some(edited)} changed" if edited else campaign.tracker.interference(best, now)
    )
    if obstacle:
        return f"The best version was not checked again, since {obstacle}."
    commands = evaluation.commands(context, campaign, state, "final check")
    commands.build_seconds = state.build_seconds
    with campaign.lock():
        try:
            other = state.reference_version if not campaign.side_by_side(state) else now.snapshot
            job = evaluation.job(campaign, commands, state.best_version, other)
            evaluator = LocalEvaluator(job, Pairing.IN_PLACE)
            evaluator.prepare(state.best_version)
            allow_fewer = campaign.bindings.allow_fewer_tests
            evaluation.gate(evaluator, state.best_version, state, allow_fewer=allow_fewer)
            _require_same_behaviour(campaign, commands, state)
            _measure_beside_baseline(campaign, commands, state)
            if not commands.last_measured and state.profile.kind is not MetricKind.EXPENSIVE:
                # What it builds there may be another version's.
                evaluator.measure_in_tree(FIXED_SEED)
        except (Interference, NoReading) as why:
            return f"The best version passed its gate, but was not measured again: {why}."
        except CommandFailed as failure:
            campaign.journal.append(FinalCheck(passed=False, reason=failure.why))
            why_failed = text.sentence(failure.why)
            return Concern.FAILED_LAST_CHECK.about(name=campaign.name, why=why_failed)
        finally:
            builds.accept_outputs(campaign, best, campaign.tracker.look(now))
        campaign.journal.append(FinalCheck(passed=True, reason=""))
    if campaign.bindings.gate:
        return "The best version is on disk and passed the gate once more."
    return "The best version is on disk."


def measure_beside(context: Context, campaign: Campaign, other: str) -> Comparison:
    """The best version, which is on disk and built, beside another."""
    state = campaign.require_state()
    commands = evaluation.commands(context, campaign, state, "side by side")
    commands.build_seconds = state.build_seconds
    commands.is_tree_built = True
    with builds.undoing_writes(campaign):
        return _compare(campaign, commands, other, on_record=None)


def _require_same_behaviour(campaign: Campaign, commands: Commands, state: CampaignState) -> None:
    """Run the reviewers' scripts, for which a single keep may not have had the time."""
    start, best = state.reference_version, state.best_version
    scripts = challenge.earlier_scripts(campaign, is_final=True)
    if not scripts or best == start:
        return
    with _evaluators(campaign, commands, start) as evaluator_for:
        evaluator = evaluator_for(state.pairing)
        try:
            found = challenge.compare(evaluator, start, best, scripts)
        finally:
            evaluator.finish()
    if found.promised:
        raise found.as_failure()


def _measure_beside_baseline(campaign: Campaign, commands: Commands, state: CampaignState) -> None:
    start, best = state.reference_version, state.best_version
    if not campaign.tracker.changed(start, best):
        return
    if not campaign.side_by_side(state):
        comparison = _compare(campaign, commands, start, on_record=state.reference_value)
        rows: list[Row] = [SideBySide(start, best, comparison)]
        if comparison.candidate != state.best_value:
            # Keeps are chosen for looking good, so their chain overstates the gain. This does not.
            rows.append(StateRow(replace(state, best_value=comparison.candidate)))
        campaign.journal.append(*rows)
    if campaign.bindings.holdout_metric and not campaign.side_by_side(state, HeldOutSideBySide):
        with _evaluators(campaign, commands, start) as evaluators:
            held_out = evaluation.compare_held_out(
                commands, campaign, state, evaluators, (best, start)
            )
        campaign.journal.append(HeldOutSideBySide(start, best, held_out))


def _compare(
    campaign: Campaign, commands: Commands, other: str, on_record: float | None
) -> Comparison:
    """`on_record` is the other version's figure, if it has been measured before."""
    state = campaign.require_state()
    criteria = replace(
        evaluation.criteria(campaign, state), on_record=on_record, profile_is_of=Side.CANDIDATE
    )

    def rule(sampler: CampaignSampler) -> Comparison:
        comparison = side_by_side(state.profile, criteria, sampler, executor.current.rng)
        if on_record is not None:
            sampler.require_steady_incumbent(replace(state.profile.scaled_to(on_record), parts={}))
        sampler.confirm_in_tree(state.profile)
        return comparison

    measuring = Measuring(state, state.best_version, other)
    with _evaluators(campaign, commands, other) as evaluator_for:
        comparison = measuring.run(evaluator_for, rule)
    if measuring.wrong_answer:
        raise CommandFailed(Stage.GATE, measuring.wrong_answer)
    return comparison


@contextmanager
def _evaluators(
    campaign: Campaign, commands: Commands, other: str
) -> Iterator[Callable[[Pairing], Evaluator]]:
    """For the best version and another. Afterwards the best is on disk, and built again."""
    state = campaign.require_state()
    best = state.best_version
    job = evaluation.job(campaign, commands, best, other)
    note = SwapNote(campaign.name, best, best, job.paths)
    job.before_swap = partial(note.update, campaign.project, best, other, job.paths)

    def build_again() -> None:
        if not commands.is_tree_built:
            commands.build(best)
        builds.renew_results(commands, state)

    try:
        with swap.recoverable(campaign, note):
            yield partial(LocalEvaluator, job)
    except (Interference, NoReading, CommandFailed):
        build_again()
        raise
    build_again()
