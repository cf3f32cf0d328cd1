"""Judging the work tree once: scope, build, gate, measure, verdict, journal, keep or restore."""

from __future__ import annotations

import hashlib
import os
import random
from collections.abc import Callable
from dataclasses import dataclass, replace

from iloop.evaluate.commands import CommandFailed, Stage
from iloop.evaluate.evaluator import Evaluator, Interference, SavedMeanwhile
from iloop.optimize import code_size, evaluation, ledger, modes, recovery, swap, verdict
from iloop.optimize.campaign import Campaign, CampaignLock
from iloop.optimize.evaluation import VersionSampler
from iloop.optimize.git import branch
from iloop.optimize.rows import Attempt, Experiment
from iloop.optimize.state import Status
from iloop.optimize.swap import SwapNote
from iloop.optimize.tree import CampaignTree
from iloop.optimize.verdict import Cause, Verdict
from iloop.readers.reading import NoReading, Reading
from iloop.record import restore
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
    recovery.recover(lock)
    with campaign.lock() as campaign_lock:
        judging = _Judging(lock, campaign_lock, permit, campaign, proposal, cancelled)
        try:
            return judging.run()
        except Interference as why:
            return NotJudged(f"{why}, so nothing was judged", judging.note.notice)


def withdraw(
    lock: TreeLock, permit: Permit, campaign: Campaign, why: str, driver: str
) -> Experiment | NotJudged | None:
    """Save and undo an edit that will never be finished, if there is one."""
    recovery.recover(lock)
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
        self._campaign_lock = campaign_lock
        self._campaign = campaign
        self._proposal = proposal
        self._snapshots = campaign.snapshots
        self._tree = CampaignTree(campaign)
        self._state = campaign.require_state()
        self._number = self._state.counts.experiments + 1
        label = f"experiment {self._number}"
        self._commands = evaluation.commands(permit, self._tree, self._state, label, cancelled)

        self._best = self._tree.require_checkpoint()
        self._found = self._tree.watch.advance(lock, self._best)
        self._incumbent = self._best.snapshot
        self._candidate = self._found.snapshot
        self._changed = self._tree.changed(self._incumbent, self._candidate)
        self._protected = list(filter(self._tree.scope.is_protected, self._changed))

        self._last_reading: Reading | None = None
        self._way_back = ""
        self.note = SwapNote(
            campaign.name, self._candidate, self._incumbent, self._changed, self._found.survey
        )

    def run(self) -> Experiment:
        if why := self._tree.interference(self._best, self._found):
            if not self._tree.moved_head(self._best, self._found):
                self._undo_protected()
            raise Interference(why)
        with swap.recoverable(self._lock, self._campaign, self.note):
            result = self._without_measuring()
            if not result:
                result = self._evaluate()
                self._account_for_what_commands_wrote(result)
            row = self._row(result)
            self.note.row_id = row.id
            self.note.save(self._lock)
            self._campaign.journal.append(row)
        return row

    def _undo_protected(self) -> None:
        """Even when nothing is judged, or a resume would make a cheat part of the reference."""
        if not self._protected:
            return
        way_back = restore.set_aside(self._campaign.project, self._protected)
        restore.switch(
            self._lock, self._snapshots, self._candidate, self._incumbent, self._protected
        )
        names = text.some(self._protected)
        self.note.notice = f"Undid changes to protected files: {names}. {way_back}"

    def _without_measuring(self) -> Verdict | None:
        if self._proposal.withdrawn:
            return verdict.withdrawn(self._proposal.withdrawn)
        return verdict.without_measuring(self._changed, self._protected, self._earlier_discard())

    def _earlier_discard(self) -> int | None:
        if self._proposal.remeasures is not None:
            return None
        patch_id = self._patch_id()
        for row in self._campaign.journal.newest_first(Experiment, mentioning=patch_id):
            if row.patch_id != patch_id or row.status is not Status.DISCARD:
                continue
            if row.cause not in (Cause.UNJUDGED, Cause.REPEAT):
                return row.number
        return None

    def _patch_id(self) -> str:
        """The same for the same change under the same reference and bindings."""
        old = self._snapshots.files(self._incumbent)
        new = self._snapshots.files(self._candidate)
        entries = [(path, old.get(path), new.get(path)) for path in self._changed]
        setting = [self._state.reference_version, self._campaign.bindings.terms]
        return hashlib.sha256(ascii([setting, entries]).encode()).hexdigest()[:20]

    def _evaluate(self) -> Verdict:
        evaluator = evaluation.evaluator(
            self._lock, self._tree, self._commands, self._candidate, self._changed
        )
        sampler = VersionSampler(evaluator, self._candidate, self._incumbent, self._state.expected)
        result = self._gate_and_compare(evaluator, sampler)
        self._last_reading = sampler.last_reading
        self._way_back = evaluator.finish()
        return result

    def _gate_and_compare(self, evaluator: Evaluator, sampler: VersionSampler) -> Verdict:
        state = self._state
        mode = modes.of(self._campaign.bindings)
        build_fixes = verdict.BUILD_FIXES
        gate_fixes = mode.gate_fixes
        if not self._proposal.can_fix:
            build_fixes = gate_fixes = 0
        lines_saved = code_size.lines_saved(
            self._snapshots, self._incumbent, self._candidate, self._changed
        )
        criteria = replace(
            evaluation.criteria(self._tree, state),
            accept_no_worse=mode.keeps_smaller_code and lines_saved > 0,
            thorough=self._proposal.remeasures is not None,
        )
        red_gate = None
        try:
            evaluator.prepare(self._candidate)
            red_gate = self._gate(evaluator)
            comparison, profile = compare(state.profile, criteria, sampler, random.Random())
        except NoReading as error:
            failure = CommandFailed(Stage.METRIC, str(error))
            return verdict.command_failed(failure, red_gate, state.build_fixes, build_fixes)
        except CommandFailed as failure:
            return verdict.command_failed(failure, red_gate, state.build_fixes, build_fixes)
        if sampler.wrong_answer and not red_gate:
            red_gate = CommandFailed(Stage.GATE, f"the gate failed: {sampler.wrong_answer}")
        if red_gate:
            return verdict.gate_failed(red_gate, comparison, state.gate_fixes, gate_fixes)
        return verdict.measured(comparison, profile, lines_saved)

    def _gate(self, evaluator: Evaluator) -> CommandFailed | None:
        """A red gate is returned, not raised: the metric decides whether a fix is worth a try."""
        try:
            evaluation.gate(evaluator, self._candidate, self._state.expected)
        except CommandFailed as failure:
            if failure.timed_out:
                raise
            return failure
        return None

    def _account_for_what_commands_wrote(self, result: Verdict) -> None:
        tree = self._tree
        after = tree.watch.advance(self._lock, self._found)
        if why := tree.moved_head(self._found, after):
            raise Interference(why)
        written = tree.changed(self._candidate, after.snapshot)
        known = {*self._snapshots.files(self._candidate), *self._changed}
        rewritten = [path for path in written if path in known]
        made = [path for path in written if path not in known]
        unexpected = [path for path in rewritten if path not in self._campaign.setup.rewritten]
        if unexpected:
            raise SavedMeanwhile(unexpected)
        self.note.survey = after.survey
        if made:
            self._add_to_every_version(made, after.snapshot)
        if written:
            self.note.on_disk = after.snapshot
        if rewritten:
            self.note.paths = sorted({*self._changed, *rewritten})
            if result.status.undoes_the_edit:
                self._way_back = restore.set_aside(self._campaign.project, rewritten)
        if self._way_back:
            undone = f"What was written meanwhile was undone too. {self._way_back}"
            result.output = text.lines(result.output, undone)

    def _add_to_every_version(self, made: list[str], snapshot: str) -> None:
        """Files that appeared while the commands ran are no part of the experiment."""
        setup = self._campaign.setup
        state = self._state
        editable = list(filter(self._tree.scope.is_editable, made))
        setup.rewritten += editable
        setup.generated += [path for path in made if path not in editable]
        self._campaign.save_setup(self._campaign_lock)
        amend = self._snapshots.amend
        state.best_version = amend(self._lock, self._incumbent, snapshot, editable)
        state.reference_version = amend(self._lock, state.reference_version, snapshot, editable)

    def _row(self, result: Verdict) -> Experiment:
        campaign = self._campaign
        proposal = self._proposal
        state = verdict.state_after(self._state, result, self.note.on_disk)
        state.counts.tokens += proposal.tokens
        state.counts.cost_usd += proposal.cost_usd
        patch = self._snapshots.patch(self._incumbent, self._candidate, self._changed)
        files.write(campaign.paths.patch(self._number, state.fixes), patch)
        ledger.keep_copies(self._tree, self._number, self._incumbent)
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
            incumbent=self._incumbent,
            version=self._candidate,
            files=self._changed,
            patch_id=self._patch_id(),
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
            branch.commit(campaign, row)
        return row
