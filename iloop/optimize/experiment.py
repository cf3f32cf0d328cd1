"""Judging the work tree once: scope, build, gate, measure, verdict, journal, keep or restore."""

from __future__ import annotations

import os
import random
from collections.abc import Callable
from dataclasses import dataclass, replace

from iloop.evaluate.commands import CommandFailed, Stage
from iloop.evaluate.evaluator import Interference
from iloop.optimize import baseline, evaluation, ledger, modes, recovery, swap, verdict
from iloop.optimize.campaign import Campaign, CampaignLock
from iloop.optimize.candidate import MOST_FILES_NOTED, Candidate
from iloop.optimize.evaluation import VersionSampler
from iloop.optimize.git import branch
from iloop.optimize.rows import Attempt, Experiment
from iloop.optimize.state import Status
from iloop.optimize.tree import CampaignTree
from iloop.optimize.verdict import Cause, Verdict
from iloop.readers.quantity import NoReading
from iloop.readers.reading import Reading
from iloop.record.approvals import Permit
from iloop.record.locks import TreeLock
from iloop.stats.comparison import compare
from iloop.system import clock, files, text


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
            return judging.run()
        except Interference as why:
            return NotJudged(f"{why}, so nothing was judged", judging.candidate.note.notice)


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
        commands = evaluation.commands(permit, self._tree, self._state, label, cancelled)
        self.candidate = Candidate(lock, campaign_lock, self._tree, commands, self._state)
        self._last_reading: Reading | None = None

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
        return row

    def _without_measuring(self) -> Verdict | None:
        if self._proposal.withdrawn:
            return verdict.withdrawn(self._proposal.withdrawn)
        candidate = self.candidate
        return verdict.without_measuring(
            candidate.changed, candidate.protected, self._earlier_discard()
        )

    def _earlier_discard(self) -> int | None:
        if self._proposal.remeasures is not None:
            return None
        patch_id = self.candidate.patch_id
        for row in self._campaign.journal.newest_first(Experiment, mentioning=patch_id):
            if row.patch_id != patch_id or row.status is not Status.DISCARD:
                continue
            # A gate may be flaky, so one that failed bars nothing.
            if row.cause not in (Cause.UNJUDGED, Cause.REPEAT, Cause.GATE):
                return row.number
        return None

    def _evaluate(self) -> Verdict:
        state = self._state
        candidate = self.candidate
        build_fixes = verdict.BUILD_FIXES
        gate_fixes = modes.of(self._campaign.bindings).gate_fixes
        if not self._proposal.can_fix:
            build_fixes = gate_fixes = 0

        evaluator, failure = candidate.build_and_gate()
        # The commands may have changed a protected file, or formatted the whole change away.
        if void := verdict.without_measuring(candidate.changed, candidate.protected, None):
            return void
        # A red gate does not end it: the metric decides whether a fix is worth a try.
        if failure and (failure.stage is not Stage.GATE or failure.timed_out):
            return verdict.command_failed(failure, None, state.build_fixes, build_fixes)
        red_gate = failure

        lines_saved = candidate.lines_saved()
        criteria = replace(
            evaluation.criteria(self._tree, state),
            accept_no_worse=lines_saved > 0,
            thorough=self._proposal.remeasures is not None,
        )
        sampler = VersionSampler(evaluator, candidate.version, candidate.incumbent, state.expected)
        try:
            comparison, profile = compare(state.profile, criteria, sampler, random.Random())
        except (NoReading, CommandFailed) as error:
            evaluator.finish()
            if isinstance(error, NoReading):
                error = CommandFailed(Stage.METRIC, str(error))
            return verdict.command_failed(error, red_gate, state.build_fixes, build_fixes)
        evaluator.finish()
        self._last_reading = sampler.last_reading
        if sampler.wrong_answer and not red_gate:
            red_gate = CommandFailed(Stage.GATE, f"the gate failed: {sampler.wrong_answer}")
        if red_gate:
            return verdict.gate_failed(red_gate, comparison, state.gate_fixes, gate_fixes)
        result = verdict.measured(comparison, profile, lines_saved)
        if result.status is Status.KEEP:
            candidate.add_needed_files(result, comparison)
        return result

    def _row(self, result: Verdict) -> Experiment:
        campaign = self._campaign
        proposal = self._proposal
        candidate = self.candidate
        state = verdict.state_after(self._state, result, candidate.note.on_disk)
        state.counts.tokens += proposal.tokens
        state.counts.cost_usd += proposal.cost_usd
        patch = campaign.snapshots.patch(candidate.incumbent, candidate.version, candidate.changed)
        files.write(campaign.paths.patch(self._number, state.fixes), patch)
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
            columns=ledger.columns(self._last_reading, self._state.expected),
            incumbent=candidate.incumbent,
            version=candidate.version,
            files=candidate.changed,
            patch_id=candidate.patch_id,
            missing=candidate.missing[:MOST_FILES_NOTED],
            attempt=state.fixes,
            driver=proposal.driver,
            remeasures=proposal.remeasures,
            tokens=proposal.tokens,
            cost_usd=proposal.cost_usd,
            seconds=round(clock.now() - self._started, 3),
            id=os.urandom(8).hex(),
            state=state,
            comparison=result.comparison,
        )
        if result.status is Status.KEEP:
            branch.commit(self._lock, campaign, row)
        return row
