"""Judging the work tree once: scope, build, gate, measure, verdict, journal, keep or restore."""

from __future__ import annotations

import os
import random
from collections.abc import Callable
from dataclasses import dataclass, replace

from iloop.evaluate.commands import CommandFailed, Stage
from iloop.evaluate.evaluator import Interference, Pairing
from iloop.optimize import (
    baseline,
    builds,
    evaluation,
    ledger,
    modes,
    other_figures,
    profiling,
    recovery,
    scrutiny,
    suspicion,
    swap,
    verdict,
)
from iloop.optimize.campaign import Campaign, CampaignLock
from iloop.optimize.candidate import MOST_FILES_NOTED, Candidate
from iloop.optimize.edit import Edit
from iloop.optimize.evaluation import Measuring, TestsLost, VersionSampler
from iloop.optimize.git import branch
from iloop.optimize.rows import Attempt, Experiment
from iloop.optimize.scrutiny import Findings
from iloop.optimize.state import Status
from iloop.optimize.tree import CampaignTree
from iloop.optimize.verdict import Cause, Verdict
from iloop.optimize.vetting import Vetting
from iloop.readers.opinion import Opinion, Reviewer
from iloop.readers.quantity import NoReading
from iloop.readers.reading import Reading
from iloop.record import merge, restore
from iloop.record.approvals import Permit
from iloop.record.locks import TreeLock
from iloop.stats.comparison import compare
from iloop.stats.noise import NoiseProfile
from iloop.stats.samples import Comparison
from iloop.system import clock, files, text
from iloop.system.errors import IloopError


@dataclass
class Proposal:
    """What is known of the edit on disk."""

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
class NotJudged:
    """Something in the tree may be the user's work. Nothing was journaled."""

    reason: str
    notice: str


def judge(
    lock: TreeLock,
    permit: Permit,
    campaign: Campaign,
    proposal: Proposal,
    cancelled: Callable[[], bool] = lambda: False,
) -> Experiment | NotJudged:
    recovery.finish_interrupted(lock)
    with campaign.lock() as campaign_lock:
        baseline.build_on_other_campaigns(lock, campaign_lock, permit, campaign)
        judging = _Judging(lock, campaign_lock, permit, campaign, proposal, cancelled)
        try:
            row = judging.run()
        except Interference as why:
            return NotJudged(f"{why}, so nothing was judged", judging.candidate.note.notice)
    if saved := judging.candidate.saved:
        _take_for_users_work(lock, permit, campaign, row, saved)
    return row


def _take_for_users_work(
    lock: TreeLock, permit: Permit, campaign: Campaign, row: Experiment, saved: list[str]
) -> None:
    goal = campaign.setup.goal
    try:
        row.notice = baseline.prepare(lock, permit, campaign, goal, campaign.bindings).events
    except IloopError as error:
        row.obstacle = f"{text.some(saved, 3)} was saved during the measurement"
        row.notice = str(error)


def withdraw(
    lock: TreeLock, permit: Permit, campaign: Campaign, why: str, driver: str
) -> Experiment | NotJudged | None:
    """Save and undo an edit that will never be finished, if there is one."""
    recovery.finish_interrupted(lock)
    with campaign.lock() as campaign_lock:
        baseline.build_on_other_campaigns(lock, campaign_lock, permit, campaign)
    tree = CampaignTree(campaign)
    best = tree.require_checkpoint()
    if not tree.changed(best.snapshot, tree.watch.advance(lock, best).snapshot):
        return None
    return judge(lock, permit, campaign, Proposal("(an unfinished edit)", driver, withdrawn=why))


def apply_again(lock: TreeLock, campaign: Campaign, row: Experiment) -> None:
    """Put an earlier experiment's change on the best version, which is on disk."""
    store = campaign.snapshots
    if row.version not in store:
        patch = campaign.paths.patch(row.number, row.attempt)
        raise IloopError(f"`iloop clean` removed the files of #{row.number}. Its patch is {patch}")
    changes = store.changes(row.incumbent, row.version, row.files)
    try:
        merged = merge.merge_all(store, changes, store.save_files(lock, changes))
    except merge.Conflict as path:
        raise IloopError(f"#{row.number} no longer applies to {path}.") from None
    restore.write(lock, store, merged)


class _Judging:
    def __init__(
        self,
        lock: TreeLock,
        campaign_lock: CampaignLock,
        permit: Permit,
        campaign: Campaign,
        proposal: Proposal,
        cancelled: Callable[[], bool],
    ) -> None:
        self._started = clock.now()
        self._lock = lock
        self._campaign = campaign
        self._proposal = proposal
        self._tree = CampaignTree(campaign)
        self._state = campaign.require_state()
        self._number = self._state.counts.experiments + 1
        label = f"experiment {self._number}"
        self._commands = evaluation.commands(permit, self._tree, self._state, label, cancelled)
        self._is_overruled = proposal.overrules is not None
        self.candidate = Candidate(
            lock,
            campaign_lock,
            self._tree,
            self._commands,
            self._state,
            holds_test_counts=not self._is_overruled,
        )
        self._vetting = Vetting(
            lock, self._tree, self._commands, self._state, self.candidate, proposal.reviewer
        )
        self._runs: list[Reading] = []
        self._findings = Findings()

    def run(self) -> Experiment:
        candidate = self.candidate
        candidate.require_no_interference()
        with swap.recoverable(self._lock, self._campaign, candidate.note):
            if result := self._without_measuring():
                candidate.leave_unmeasured()
            else:
                result = self._evaluate()
                candidate.account_for_what_commands_wrote(result)
            row = self._row(result)
            candidate.note.row_id = row.id
            candidate.note.save(self._lock)
            self._campaign.journal.append(row)
        if candidate.saved:
            candidate.undo_edit_in_saved_files()  # A new reference, with its build, comes next.
        else:
            self._build_what_is_on_disk(row)
        if row.status is Status.KEEP and not (row.obstacle or candidate.saved):
            row.notice = profiling.renew(self._lock, self._tree, self._commands, self._runs[-1])
        if row.review and row.cause is Cause.UNJUDGED:
            row.obstacle = f"the review failed, so #{row.number} was undone"
            row.notice = "`iloop audit --remeasure` judges it again."
        return row

    def _build_what_is_on_disk(self, row: Experiment) -> None:
        """Or a check, or the user, would run the build of a version that is gone."""
        is_current = self._commands.is_tree_built and not row.status.undoes_the_edit
        try:
            if row.status is not Status.REWORK and not is_current:
                builds.build_best(self._lock, self._tree, self._commands)
            elif row.cause is Cause.GATE and not is_current:
                self._commands.build(self._lock, row.version)
        except CommandFailed as failure:
            row.obstacle = f"after the verdict, on the files as they stand, {failure.why}"
            row.notice = failure.output

    def _without_measuring(self) -> Verdict | None:
        if self._proposal.withdrawn:
            return verdict.withdrawn(self._proposal.withdrawn)
        candidate = self.candidate
        repeats = self._earlier_discard()
        if void := verdict.without_measuring(candidate.changed, candidate.protected, repeats):
            return void
        if not self._is_overruled and candidate.edit().is_only_a_seed:
            return verdict.only_a_seed()
        return None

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

    def _evaluate(self) -> Verdict:
        state = self._state
        candidate = self.candidate
        build_fixes = verdict.BUILD_FIXES
        gate_fixes = modes.of(self._campaign.bindings).gate_fixes
        if not self._proposal.can_fix:
            build_fixes = gate_fixes = 0

        failure = candidate.build_and_gate()
        state.build_seconds = round(self._commands.build_seconds, 3)
        # The commands may have changed a protected file, or formatted the whole change away.
        if void := verdict.without_measuring(candidate.changed, candidate.protected, None):
            return void
        if isinstance(failure, TestsLost):
            return verdict.tests_lost(failure)
        # A red gate does not end it: the metric decides whether a fix is worth a try.
        if failure and (failure.stage is not Stage.GATE or failure.timed_out):
            return verdict.command_failed(failure, None, state.build_fixes, build_fixes)
        red_gate = failure

        edit = candidate.edit()
        self._commands.renews_temporary_folder = suspicion.uses_temporary_files(edit)
        lines_saved = candidate.lines_saved()
        criteria = replace(
            evaluation.criteria(self._tree, state),
            accept_no_worse=lines_saved > 0,
            thorough=self._proposal.remeasures is not None,
        )

        def rule(sampler: VersionSampler) -> tuple[Comparison, NoiseProfile]:
            comparison, profile = compare(state.profile, criteria, sampler, random.Random())
            if (comparison.keeps or self._is_overruled) and not red_gate:
                bounds = self._campaign.bindings.limits
                self._findings = scrutiny.examine(sampler, state, bounds, edit)
            return comparison, profile

        workspaces = self._campaign.paths.workspaces
        measuring = Measuring(state, workspaces, candidate.version, candidate.incumbent)
        try:
            comparison, profile = measuring.run(candidate.evaluator, rule)
        except (NoReading, CommandFailed) as error:
            if isinstance(error, NoReading):
                error = CommandFailed(Stage.METRIC, str(error))
            return verdict.command_failed(error, red_gate, state.build_fixes, build_fixes)
        comparison.reason += measuring.remark
        self._runs = measuring.solo_runs
        if measuring.wrong_answer and not red_gate:
            red_gate = CommandFailed(Stage.GATE, f"the gate failed: {measuring.wrong_answer}")
        if red_gate:
            return verdict.gate_failed(red_gate, comparison, state.gate_fixes, gate_fixes)
        if edit.is_only_comments:
            verdict.as_nothing(comparison)
        result = self._decide(comparison, profile, lines_saved, edit)
        if result.status is Status.KEEP:
            result.limited = self._findings.limited
            candidate.add_needed_files(result, comparison)
            if measuring.has_changed_nature:
                state.pairing = Pairing.IN_TURN
                profile.spread_together = 0.0
        return result

    def _decide(
        self, comparison: Comparison, profile: NoiseProfile, lines_saved: int, edit: Edit
    ) -> Verdict:
        if self._proposal.overrules is not None:
            return verdict.overruled(self._proposal.overrules, comparison, profile)
        result = verdict.measured(comparison, profile, lines_saved)
        if result.status is not Status.KEEP:
            return result
        if self._findings.objection:
            return verdict.objected(self._findings.objection, comparison)
        result.flags = self._findings.flags
        return self._vetting.run(result, comparison, edit)

    def _row(self, result: Verdict) -> Experiment:
        campaign = self._campaign
        proposal = self._proposal
        candidate = self.candidate
        state = verdict.state_after(self._state, result, candidate.note.on_disk)
        state.leftovers = sorted(candidate.leftovers.found)[:MOST_FILES_NOTED]
        review = self._vetting.opinion or Opinion()
        tokens = proposal.tokens + review.tokens
        cost_usd = proposal.cost_usd + review.cost_usd
        state.counts.tokens += tokens
        state.counts.cost_usd += cost_usd
        files.write(campaign.paths.patch(self._number, state.fixes), candidate.patch())
        ledger.keep_copies(self._lock, self._tree, self._number, candidate.incumbent)
        kind = Attempt if result.status is Status.REWORK else Experiment
        row = kind(
            number=self._number,
            status=result.status,
            cause=result.cause,
            reason=text.one_line(result.reason, 600),
            description=text.one_line(proposal.description) or "(no description)",
            value=result.comparison.candidate if result.comparison else None,
            output=result.output,
            columns=ledger.columns(next(reversed(self._runs), None), self._state.expected),
            incumbent=candidate.incumbent,
            version=candidate.version,
            files=candidate.changed,
            patch_id=candidate.patch_id,
            missing=candidate.missing[:MOST_FILES_NOTED],
            attempt=state.fixes,
            driver=proposal.driver,
            remeasures=proposal.remeasures,
            overrules=proposal.overrules,
            tokens=tokens,
            cost_usd=cost_usd,
            seconds=round(clock.now() - self._started, 3),
            id=os.urandom(8).hex(),
            state=state,
            comparison=result.comparison,
            figures=other_figures.of(self._runs, self._findings.limited),
            flags=result.flags,
            held_out=result.held_out,
            review=self._vetting.opinion,
        )
        if result.status is Status.KEEP:
            branch.commit(self._lock, campaign, row)
        return row
