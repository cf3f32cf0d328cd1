"""At the end of a run: gating the best version again, and measuring it beside the reference."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from iloop.evaluate import executor
from iloop.evaluate.commands import FIXED_SEED, CommandFailed, Commands, Stage
from iloop.evaluate.evaluator import Evaluator, Interference, Pairing
from iloop.evaluate.local import LocalEvaluator
from iloop.optimize import builds, evaluation, held_out_runs, swap
from iloop.optimize.campaign.campaign import Campaign
from iloop.optimize.campaign.rows import FinalCheck, HeldOutSideBySide, SideBySide, StateRow
from iloop.optimize.campaign.state import CampaignState
from iloop.optimize.evaluation import Measuring, VersionSampler
from iloop.optimize.reference import baseline
from iloop.optimize.swap import SwapNote
from iloop.optimize.trial import challenge
from iloop.readers.quantity import NoReading
from iloop.record import upgrade
from iloop.record.approvals import Context
from iloop.record.journal import Row
from iloop.stats.comparison import side_by_side
from iloop.stats.noise import MetricKind
from iloop.stats.samples import Comparison
from iloop.system import text
from iloop.system.concerns import Concern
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
    if campaign.tracker.changed(best.snapshot, now.snapshot) or campaign.tracker.interference(
        best, now
    ):
        return "The files on disk are not the best version alone, so it was not checked again."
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
            beside = _Beside(campaign, commands, state)
            beside.require_same_behaviour()
            _measure_beside_reference(beside)
            if not commands.last_measured and state.profile.kind is not MetricKind.EXPENSIVE:
                # What it builds there may be another version's.
                evaluator.measure_in_tree(FIXED_SEED)
        except (Interference, NoReading) as why:
            return f"The best version passed its gate, but was not measured again: {why}."
        except CommandFailed as failure:
            campaign.journal.append(FinalCheck(passed=False, reason=failure.why))
            return Concern.FAILED_LAST_CHECK.about(
                name=campaign.name, why=text.sentence(failure.why)
            )
        finally:
            best.survey = campaign.tracker.look(now).survey
            campaign.tracker.save(best)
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
    best = campaign.require_checkpoint()
    try:
        return _Beside(campaign, commands, state).by_metric(other, None)
    finally:
        builds.undo_writes(campaign, best, "a measurement")


def _measure_beside_reference(beside: _Beside) -> None:
    campaign = beside.campaign
    state = beside.state
    best = state.best_version
    reference = state.reference_version
    if not beside.campaign.tracker.changed(reference, best):
        return
    if not campaign.side_by_side(state):
        comparison = beside.by_metric(reference, state.reference_value)
        rows: list[Row] = [SideBySide(reference, best, comparison)]
        if comparison.candidate != state.best_value:
            # Keeps are chosen for looking good, so their chain overstates the gain. This does not.
            rows.append(StateRow(replace(state, best_value=comparison.candidate)))
        campaign.journal.append(*rows)
    if campaign.bindings.holdout_metric and not campaign.side_by_side(state, HeldOutSideBySide):
        campaign.journal.append(HeldOutSideBySide(reference, best, beside.by_holdout(reference)))


@dataclass
class _Beside:
    """Measures the best version, which is on disk, beside another."""

    campaign: Campaign
    commands: Commands
    state: CampaignState

    def by_metric(self, other: str, on_record: float | None) -> Comparison:
        state = self.state
        criteria = replace(evaluation.criteria(self.campaign, state), on_record=on_record)

        def rule(sampler: VersionSampler) -> Comparison:
            comparison = side_by_side(state.profile, criteria, sampler, executor.current.rng)
            if on_record is not None:
                sampler.require_steady_incumbent(
                    replace(state.profile.scaled_to(on_record), parts={})
                )
            sampler.confirm_in_tree(state.profile)
            return comparison

        measuring = Measuring(state, state.best_version, other)
        with self._evaluators(other) as evaluator_for:
            comparison = measuring.run(evaluator_for, rule)
        if measuring.wrong_answer:
            raise CommandFailed(Stage.GATE, measuring.wrong_answer)
        return comparison

    def by_holdout(self, other: str) -> Comparison:
        state = self.state
        versions = (state.best_version, other)
        with self._evaluators(other) as evaluator_for:
            return held_out_runs.compare(
                self.commands, self.campaign, state, evaluator_for, versions
            )

    def require_same_behaviour(self) -> None:
        """By the reviewers' scripts, for which a single keep may not have had the time."""
        state = self.state
        scripts = challenge.earlier_scripts(self.campaign, is_final=True)
        if not scripts or state.best_version == state.reference_version:
            return
        with self._evaluators(state.reference_version) as evaluator_for:
            evaluator = evaluator_for(state.pairing)
            try:
                versions = (state.reference_version, state.best_version)
                found = challenge.compare(evaluator, *versions, scripts)
            finally:
                evaluator.finish()
        if found.promised:
            raise found.as_failure()

    @contextmanager
    def _evaluators(self, other: str) -> Iterator[Callable[[Pairing], Evaluator]]:
        campaign = self.campaign
        best = self.state.best_version
        note = SwapNote(campaign.name, best, best, self.campaign.tracker.changed(other, best))

        def before_swap() -> None:
            if note.swapped_in != other:
                note.swapped_in = other
                note.save(self.campaign.project)

        def evaluator_for(pairing: Pairing) -> Evaluator:
            job = evaluation.job(self.campaign, self.commands, best, other)
            job.before_swap = before_swap
            return LocalEvaluator(job, pairing)

        try:
            with swap.recoverable(campaign, note):
                yield evaluator_for
        except (Interference, NoReading, CommandFailed):
            self._build_again()
            raise
        self._build_again()

    def _build_again(self) -> None:
        """If the last build or run in the user's tree was the other version's."""
        if not self.commands.is_tree_built:
            self.commands.build(self.state.best_version)
        builds.renew_results(self.campaign.project, self.commands, self.state)
