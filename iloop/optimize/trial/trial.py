"""From a candidate to its verdict: build, gate, measure and vet. Nothing is recorded here."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from iloop.evaluate import executor
from iloop.evaluate.commands import CommandFailed, Stage
from iloop.evaluate.evaluator import Pairing
from iloop.optimize import evaluation
from iloop.optimize.campaign import verdict
from iloop.optimize.campaign.bindings import mode_of
from iloop.optimize.campaign.rows import Experiment
from iloop.optimize.campaign.state import Status
from iloop.optimize.campaign.verdict import Cause, Verdict
from iloop.optimize.evaluation import CampaignSampler, Measuring, TestsLost
from iloop.optimize.trial import vetting
from iloop.optimize.trial.candidate import Candidate
from iloop.optimize.trial.challenge import Differences
from iloop.optimize.trial.vetting import Findings, Vetting
from iloop.proof.review import Reviewer
from iloop.readers.quantity import NoReading
from iloop.readers.reading import Pair, Reading
from iloop.stats.comparison import compare
from iloop.stats.noise import NoiseProfile
from iloop.stats.samples import Comparison
from iloop.system.quick import dataclass


@dataclass
class Proposal:
    """What is known of an edit."""

    description: str
    driver: str
    tokens: int = 0
    cost_usd: float = 0.0
    can_fix: bool = True
    """Whether its author will see the verdict, and could act on it."""
    withdrawn: str = ""
    """Why the edit is to be saved and undone without being measured."""
    remeasures: int | None = None
    overrules: int | None = None
    """The experiment that the user wants kept. Only a command that fails can prevent that."""
    reviewer: Reviewer | None = None


@dataclass
class Tried:
    """A trial that was held on a node, and that the journal has yet to record."""

    trial: Trial
    verdict: Verdict
    node: str = ""
    seconds: float = 0.0


class Trial:
    def __init__(self, candidate: Candidate, proposal: Proposal) -> None:
        self.candidate = candidate
        self.vetting = Vetting(candidate, proposal.reviewer)
        self.runs: list[Reading] = []
        self.pairs: list[Pair] = []
        self.findings = Findings()
        self._proposal = proposal
        self._campaign = candidate.campaign
        self._is_overruled = proposal.overrules is not None

    def without_measuring(self) -> Verdict | None:
        if self._proposal.withdrawn:
            return verdict.withdrawn(self._proposal.withdrawn)
        candidate = self.candidate
        repeats = self._earlier_discard()
        return verdict.without_measuring(candidate.changed, candidate.protected, repeats)

    def _earlier_discard(self) -> int | None:
        if self._proposal.remeasures is not None or self._is_overruled:
            return None
        patch_id = self.candidate.patch_id
        for row in self._campaign.journal.newest_first(Experiment, mentioning=patch_id):
            if row.patch_id != patch_id or row.status is not Status.DISCARD:
                continue
            # A gate may be flaky, so one that failed bars nothing.
            if row.cause not in (Cause.UNJUDGED, Cause.REPEAT, Cause.GATE, Cause.TESTS):
                return row.number
        return None

    def evaluate(self) -> Verdict:
        candidate, state = self.candidate, self.candidate.state
        failure = candidate.build_and_gate()
        state.build_seconds = round(candidate.commands.build_seconds, 3)
        # The commands may have changed a protected file, or formatted the whole change away.
        if void := verdict.without_measuring(candidate.changed, candidate.protected, None):
            return void
        if isinstance(failure, TestsLost):
            return verdict.tests_lost(failure)
        # A red gate does not end it: the metric decides whether a fix is worth a try.
        if failure and (failure.stage is not Stage.GATE or failure.timed_out):
            fixes = verdict.BUILD_FIXES if self._proposal.can_fix else 0
            return verdict.command_failed(failure, None, state.build_fixes, fixes)
        return self._measure(red_gate=failure)

    def _measure(self, red_gate: CommandFailed | None) -> Verdict:
        candidate, state = self.candidate, self.candidate.state
        candidate.commands.renews_temporary_folder = candidate.edit().uses_temporary_files
        lines_saved = candidate.lines_saved()
        measuring = Measuring(state, candidate.version, candidate.incumbent)
        measuring.pairing = candidate.pairing
        rule = partial(self._compare, is_simpler=lines_saved > 0, may_keep=not red_gate)
        try:
            comparison, profile = measuring.run(candidate.evaluator, rule)
        except (NoReading, CommandFailed) as error:
            if isinstance(error, NoReading):
                error = CommandFailed(Stage.METRIC, str(error))
            return verdict.command_failed(error, red_gate, state.build_fixes, fixes_allowed=0)
        comparison.reason += measuring.remark
        self.runs, self.pairs = measuring.solo_runs, measuring.pairs

        if measuring.wrong_answer and not red_gate:
            red_gate = CommandFailed(Stage.GATE, f"the gate failed: {measuring.wrong_answer}")
        if red_gate:
            return self._gate_failed(red_gate, comparison)
        result = self._decide(comparison, profile, lines_saved)
        if result.status is Status.KEEP:
            result.limited = self.findings.limited
            candidate.add_needed_files(result, comparison)
            if measuring.has_changed_nature:
                state.pairing = Pairing.IN_TURN
                profile.spread_together = 0.0
        return result

    def _compare(
        self, sampler: CampaignSampler, *, is_simpler: bool, may_keep: bool
    ) -> tuple[Comparison, NoiseProfile]:
        candidate, state = self.candidate, self.candidate.state
        criteria = replace(
            evaluation.criteria(self._campaign, state),
            accept_no_worse=is_simpler,
            is_elsewhere=candidate.is_elsewhere,
            thorough=self._proposal.remeasures is not None,
        )
        comparison, profile = compare(state.profile, criteria, sampler, executor.current.rng)
        if not candidate.is_elsewhere:
            sampler.require_steady_incumbent(state.profile)
        if may_keep and (comparison.keeps or self._is_overruled):
            bounds = self._campaign.bindings.limits
            self.findings = vetting.examine_runs(sampler, state, bounds, candidate.edit())
            if self._is_overruled or not (self.findings.objection or sampler.wrong_answer):
                sampler.confirm_in_tree(profile)
        return comparison, profile

    def _gate_failed(self, failure: CommandFailed, comparison: Comparison) -> Verdict:
        fixes = mode_of(self._campaign.bindings).gate_fixes if self._proposal.can_fix else 0
        return verdict.gate_failed(failure, comparison, self.candidate.state.gate_fixes, fixes)

    def _decide(self, comparison: Comparison, profile: NoiseProfile, lines_saved: int) -> Verdict:
        edit = self.candidate.edit()
        if edit.is_only_comments:
            verdict.treat_as_no_change(comparison)
        if self._proposal.overrules is not None:
            return verdict.overruled(self._proposal.overrules, comparison, profile)
        result = verdict.measured(comparison, profile, lines_saved)
        if result.status is not Status.KEEP:
            return result
        if self.findings.objection:
            return verdict.objected(self.findings.objection, comparison)

        result.flags = self.findings.flags
        vetted = self.vetting.run(result, comparison, edit)
        if isinstance(vetted, Differences):
            return replace(
                self._gate_failed(vetted.as_failure(), comparison), differences=vetted.promised
            )
        return vetted
