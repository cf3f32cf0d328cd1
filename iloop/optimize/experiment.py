"""Judging the work tree once: scope, build, gate, measure, verdict, journal, keep or restore."""

from __future__ import annotations

import os
from contextlib import nullcontext

from iloop.evaluate.commands import CommandFailed
from iloop.evaluate.evaluator import Interference, Pairing, SavedMeanwhile
from iloop.optimize import builds, evaluation, guidance, swap
from iloop.optimize.campaign import ledger, limits, verdict
from iloop.optimize.campaign.campaign import Campaign
from iloop.optimize.campaign.rows import Attempt, Experiment, Reference
from iloop.optimize.campaign.state import Status
from iloop.optimize.campaign.verdict import Cause, Verdict
from iloop.optimize.landing import branch
from iloop.optimize.reference import baseline
from iloop.optimize.trial.on_disk import MOST_FILES_NOTED, CandidateOnDisk
from iloop.optimize.trial.trial import Proposal, Trial, Tried
from iloop.proof.review import Review
from iloop.record.approvals import Context
from iloop.system import clock, files, text
from iloop.system.errors import IloopError, Problem
from iloop.system.quick import dataclass
from iloop.tree import aside, merge, restore
from iloop.tree.tracker import Control

_MOST_DIFFERENCES = 10


@dataclass
class NotJudged:
    """Something in the tree may be the user's work. Nothing was journaled."""

    reason: str
    notice: str


def judge(
    context: Context, campaign: Campaign, proposal: Proposal, tried: Tried | None = None
) -> Experiment | NotJudged:
    """With `tried`, a node has given the verdict, and the tree holds the edit only if it won."""
    swap.finish_interrupted(campaign.project)
    campaign.project.work_on(campaign.name)
    with campaign.lock():
        baseline.renew_beneath_edit(context, campaign)
        judging = _Judging(context, campaign, proposal)
        try:
            row = judging.run(tried)
        except Interference as why:
            return NotJudged(f"{why}, so nothing was judged", judging.candidate.note.notice)
        campaign.snapshots.large_files.thin_out(campaign.needed_blobs)

    if saved := judging.candidate.saved:
        try:
            row.notice = baseline.adopt_changes(context, campaign)
        except IloopError as error:
            row.obstacle = str(SavedMeanwhile(saved))
            row.notice = str(error)
    return row


def withdraw(context: Context, campaign: Campaign, why: str, driver: str) -> None:
    """Record and undo an edit that will never be finished, if there is one."""
    swap.finish_interrupted(campaign.project)
    with campaign.lock():
        baseline.renew_beneath_edit(context, campaign)

    if campaign.tracker.unsettled():
        row = judge(context, campaign, Proposal("an unfinished edit", driver, withdrawn=why))
        if isinstance(row, Experiment):
            aside.notify(campaign.project, guidance.way_back(campaign, row))
        else:
            campaign.tracker.settle(Control.BROKEN_OFF, spared=campaign.kept_by_neighbours())


def apply_again(campaign: Campaign, row: Experiment) -> None:
    """Put an earlier experiment's change on the best version, which is on disk."""
    store = campaign.snapshots
    patch = campaign.paths.patch(row.number, row.attempt)
    if row.version not in store:
        raise IloopError(Problem.CLEANED_EXPERIMENT, number=row.number, patch=patch)
    for version in (row.incumbent, row.version):
        store.require_contents(store.entries(version, row.files))
    changes = store.changes(row.incumbent, row.version, row.files)
    try:
        merged = merge.merge_all(store, changes, store.save_files(changes))
    except merge.Conflict as path:
        raise IloopError(
            Problem.NO_LONGER_APPLIES, number=row.number, file=path, patch=patch
        ) from None
    restore.write(store, merged)


class _Judging:
    def __init__(self, context: Context, campaign: Campaign, proposal: Proposal) -> None:
        self._started = clock.now()
        self._campaign = campaign
        self._proposal = proposal
        self._state = campaign.require_state()
        self._number = self._state.counts.experiments + 1
        label = f"experiment {self._number}"
        self._commands = evaluation.commands(context, self._campaign, self._state, label)
        self.candidate = CandidateOnDisk(
            campaign, self._commands, self._state, holds_test_counts=proposal.overrules is None
        )
        self._trial = Trial(self.candidate, proposal)
        self._node = ""

    def run(self, tried: Tried | None) -> Experiment:
        candidate = self.candidate
        candidate.require_no_interference()
        with swap.recoverable(self._campaign, candidate.note):
            candidate.hold_back_new_tests()
            if tried and self._stands_in_tree(tried):
                result = self._take_over(tried)
            elif void := self._trial.without_measuring():
                result = void
                candidate.take_back_new_tests(result)
            else:
                result = self._trial.evaluate()
                candidate.take_back_new_tests(result)
                candidate.account_for_writes(result)
            row = self._row(result)
            candidate.record(row, self._trial.vetting.challenges)
        if candidate.saved:
            candidate.undo_edit_in_saved_files()  # A new baseline, with its build, comes next.
        elif not tried or tried.verdict.status is Status.KEEP:
            self._build_what_is_on_disk(row)
        if row.status is Status.KEEP and not (row.obstacle or candidate.saved):
            campaign = self._campaign
            profiles = campaign.bindings.profile
            with builds.undoing_writes(campaign) if profiles else nullcontext():
                row.notice = builds.take_profile(campaign, self._commands, self._trial.runs[-1])
        if row.review and row.cause is Cause.UNJUDGED:
            row.obstacle = f"the review failed, so #{row.number} was undone"
            row.notice = f"`iloop audit {self._campaign.name} --remeasure` judges it again."
        return row

    def _stands_in_tree(self, tried: Tried) -> bool:
        """Whether a node's verdict stands. If not, the version is judged again here."""
        on_disk = self.candidate
        theirs = tried.trial.candidate
        is_keep = tried.verdict.status is Status.KEEP
        if is_keep and theirs.incumbent != on_disk.incumbent:
            raise Interference(Problem.BEST_CHANGED)
        expected = theirs.version if is_keep else on_disk.incumbent
        if saved := self._campaign.tracker.changed(expected, on_disk.version):
            raise SavedMeanwhile(saved)
        if not is_keep or on_disk.measures_no_worse():
            return True
        on_disk.pairing = Pairing.IN_PLACE
        return False

    def _take_over(self, tried: Tried) -> Verdict:
        on_disk = self.candidate
        theirs = tried.trial.candidate
        result = tried.verdict
        is_keep = result.status is Status.KEEP
        is_current = theirs.incumbent == on_disk.incumbent
        self._trial = tried.trial
        self._node = tried.node
        self._started -= tried.seconds
        if result.comparison and not is_current:
            result.reason += "; measured against an earlier best"
        if result.comparison and is_keep:
            self._state.pairing = theirs.state.pairing
            self._state.new_files = []  # It has won without them.
            on_disk.add_needed_files(result, result.comparison)
            on_disk.take_back_new_tests(result)
            theirs.version, theirs.changed = on_disk.version, on_disk.changed
            on_disk.account_for_writes(result)
        else:
            result.profile = None
        return result

    def _build_what_is_on_disk(self, row: Experiment) -> None:
        """Or a check, or the user, would run the build of a version that is gone."""
        commands = self._commands
        if row.status.undoes_the_edit:
            commands.is_tree_built = False
        elif commands.last_measured == row.version:
            commands.last_measured = row.state.best_version  # It may have gained files since.
        try:
            if row.status is not Status.REWORK:
                builds.build_best(self._campaign, commands)
            elif row.cause is Cause.GATE and not commands.is_tree_built:
                commands.build(row.version)
        except CommandFailed as failure:
            row.obstacle = f"after the verdict, on the files as they are, {failure.why}"
            row.notice = failure.output

    def _row(self, result: Verdict) -> Experiment:
        campaign = self._campaign
        proposal = self._proposal
        on_disk = self.candidate
        trial = self._trial
        candidate = trial.candidate
        state = verdict.state_after(self._state, result, on_disk.note.on_disk)
        state.leftovers = sorted(on_disk.leftovers.found)[:MOST_FILES_NOTED]
        review = trial.vetting.review or Review()
        tokens = proposal.tokens + review.tokens
        cost_usd = proposal.cost_usd + review.cost_usd
        state.counts.tokens += tokens
        state.counts.cost_usd += cost_usd
        files.write(campaign.paths.patch(self._number, state.fixes), candidate.patch())
        ledger.keep_copies(self._campaign, self._number, candidate.incumbent)
        kind = Attempt if result.status is Status.REWORK else Experiment
        row = kind(
            number=self._number,
            status=result.status,
            cause=result.cause,
            reason=text.one_line(result.reason, 600),
            description=text.one_line(proposal.description) or "no description",
            value=result.comparison.candidate if result.comparison else None,
            output=result.output,
            columns=ledger.columns(next(reversed(trial.runs), None), self._state.expected),
            incumbent=candidate.incumbent,
            version=candidate.version,
            files=candidate.changed,
            patch_id=candidate.patch_id,
            missing=on_disk.missing[:MOST_FILES_NOTED],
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
            figures=self._other_figures(),
            flags=result.flags,
            differences=result.differences[:_MOST_DIFFERENCES],
            scrutiny=result.scrutiny,
            held_out=result.held_out,
            review=trial.vetting.review,
            node=self._node,
        )
        if result.status is Status.KEEP:
            branch.commit(campaign, row)
        return row

    def _other_figures(self) -> limits.Figures:
        trial = self._trial
        found = limits.other_figures(trial.runs, trial.findings.limited)
        if found:
            journal = self._campaign.journal
            rows = [journal.last(Reference), next(self._campaign.keeps(), None)]
            best = max(filter(None, rows), key=lambda row: (row.number, isinstance(row, Reference)))
            found = limits.chained_figures(found, best.figures, trial.pairs)
        return {**found, **limits.other_figures([], trial.findings.limited)}
