"""The work of an optimize loop: one experiment an iteration."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from iloop import prompts
from iloop.loop import driving
from iloop.loop.checks import Checks
from iloop.loop.rows import EndReason, ReviewRow
from iloop.loop.signals import Signals, name_of_experiment
from iloop.loop.state import Loop
from iloop.loop.work import Assessment, Begun, End, Guarded, Pause, Round
from iloop.optimize import baseline, experiment, final_check, guidance, recovery, strategy, summary
from iloop.optimize.bindings import Bindings
from iloop.optimize.campaign import Campaign
from iloop.optimize.experiment import NotJudged
from iloop.optimize.rows import Experiment
from iloop.optimize.state import CRASH_LIMIT, CampaignState, Status
from iloop.optimize.tree import CampaignTree
from iloop.optimize.trial import Proposal
from iloop.optimize.verdict import Cause
from iloop.record.approvals import Permit
from iloop.record.locks import TreeLock
from iloop.record.project import Project
from iloop.record.watch import Checkpoint
from iloop.stats.figures import figure
from iloop.system import text
from iloop.system.errors import IloopError


class CampaignWork:
    def __init__(self, project: Project, loop: Loop, bindings: Bindings) -> None:
        self._loop = loop
        self._bindings = bindings
        self._campaign = Campaign(project, bindings.campaign)

    def _as_bound(self) -> Campaign:
        """The campaign under the state file's bindings, whose limits the user may have edited."""
        self._campaign.setup = self._campaign.setup.with_bindings(self._bindings)
        return self._campaign

    def begin(self, lock: TreeLock, permit: Permit) -> Begun:
        campaign = self._campaign
        driving.require_not_driven_elsewhere(campaign)
        prepared = baseline.prepare(lock, permit, campaign, self._loop.task, self._bindings)
        state = campaign.require_state()
        if state.has_reached(self._bindings.target):
            best = figure(state.best_value)
            raise IloopError(f"{best} already meets the target. Set another --target.")
        self._loop.status = state.describe()
        return Begun(prepared.message)

    def assess(
        self,
        lock: TreeLock,
        permit: Permit,
        round: Round,
        signals: Signals,
        cancelled: Callable[[], bool],
    ) -> Assessment:
        if signals.leaving:
            notice = self.discard_unfinished(lock, permit, "the model stopped the loop")
            return Assessment(notice=notice)
        if not round.counts:
            notice = self.discard_unfinished(lock, permit, "its round was cut short")
            self._campaign.charge(round.tokens, round.cost_usd, round.trouble)
            return Assessment(status=self._loop.status, notice=notice)
        proposal = Proposal(
            description=name_of_experiment(round.reply),
            driver=self._loop.driver.kind,
            tokens=round.tokens,
            cost_usd=round.cost_usd,
            can_fix=round.can_fix,
            reviewer=round.reviewer,
        )
        row = experiment.judge(lock, permit, self._as_bound(), proposal, cancelled, round.tried)
        if isinstance(row, NotJudged):
            why = f"{row.reason}. Resuming takes the files as they then stand for yours"
            return Assessment(pause=Pause(why), notice=row.notice)
        assessment = Assessment(
            status=f"{row.state.describe()}; #{row.number} {row.status}",
            feedback=guidance.feedback(row),
            notice=text.lines(guidance.verdict_line(row), row.notice),
            counts=row.status is not Status.REWORK,
            files=row.files,
            signature=row.version,
        )
        if review := row.review:
            position = (self._loop.progress.id, self._loop.iteration)
            cost = (review.tokens, review.cost_usd)
            assessment.review = ReviewRow(*position, *review.verdict(), *cost)
        if row.obstacle:
            assessment.pause = Pause(f"{row.obstacle}. Mend that, then resume")
        elif assessment.counts:
            assessment.end = self._end(row.state)
        if not assessment.counts or row.cause is Cause.PROTECTED:
            assessment.objection = "the experiment was void or unfinished"
        return assessment

    def _end(self, state: CampaignState) -> End | None:
        patience = self._bindings.patience
        # The streaks are the campaign's, but only this run's share of them ends it.
        this_run = self._loop.iteration
        if state.has_reached(self._bindings.target):
            return End(EndReason.DONE, f"the target was reached, at {figure(state.best_value)}")
        if state.counts.keeps_crashing(among_last=this_run):
            return End(EndReason.CRASHES, f"{CRASH_LIMIT} experiments in a row crashed")
        if 0 < patience <= min(state.counts.misses_in_a_row, this_run):
            return End(EndReason.PATIENCE, f"patience ran out: {patience} in a row were not kept")
        return None

    def check(
        self,
        lock: TreeLock,
        checks: Checks,
        round: Round,
        signals: Signals,
        assessment: Assessment,
    ) -> None:
        claims_done = (signals.promised or assessment.claims_done) and not assessment.objection
        if not signals.leaving and (claims_done or self._loop.options.until):
            checks.run_all()
        if checks.runs:
            events = self._accept_changes(lock, checks.permit)
            assessment.notice = text.lines(assessment.notice, events)

    def _accept_changes(self, lock: TreeLock, permit: Permit) -> str:
        """A watched file that changed while a check ran is the user's work, not an experiment."""
        campaign = self._as_bound()
        tree = CampaignTree(campaign)
        before = tree.require_checkpoint()
        after = tree.watch.advance(lock, before)
        Checkpoint(before.snapshot, after.survey).save(campaign.paths.checkpoint)
        if not tree.changed(before.snapshot, after.snapshot):
            return ""
        return baseline.prepare(lock, permit, campaign, self._loop.task, self._bindings).events

    def discard_unfinished(self, lock: TreeLock, permit: Permit, why: str) -> str:
        row = experiment.withdraw(lock, permit, self._as_bound(), why, self._loop.driver.kind)
        if not isinstance(row, Experiment):
            return ""
        return f"An unjudged edit was undone; `iloop restore {row.number}` brings it back."

    def on_finish(self, lock: TreeLock, permit: Permit) -> str:
        campaign = self._as_bound()
        undone = self.discard_unfinished(lock, permit, "the run ended first")
        checked = final_check.run(lock, permit, campaign)
        return text.lines(undone, checked, summary.describe(campaign))

    def on_cancel(self) -> str:
        campaign = self._campaign
        if not (campaign.exists and campaign.state()):
            return ""
        recovery.recover_if_idle(campaign.project)
        return text.lines(summary.unjudged_edit(campaign), summary.describe(campaign))

    def instructions(self, *, full: bool, advise: bool) -> str:
        return guidance.in_a_loop(self._as_bound(), full=full)

    def notes(self) -> str:
        notes = text.lines(self._campaign.setup.notes, strategy.notes(self._campaign))
        if not notes:
            return ""
        return prompts.NOTES.format(notes=notes)

    def held_out_files(self) -> list[Path]:
        return self._as_bound().held_out_files()

    def held_out_records(self) -> list[Path]:
        paths = self._as_bound().paths
        return [paths.workspaces.parent, paths.journal, paths.page]

    def guarded(self) -> Guarded | None:
        tree = CampaignTree(self._as_bound())
        if checkpoint := tree.stored_checkpoint():
            return Guarded(tree.watch, checkpoint)
        return None

    def own_notes(self) -> Path:
        return self._campaign.paths.strategy

    def protects(self, path: str) -> bool:
        return CampaignTree(self._as_bound()).scope.is_protected(path)

    def denial(self, path: str) -> str | None:
        scope = CampaignTree(self._as_bound()).scope
        if scope.is_editable(path) or path == strategy.relative_path(self._campaign):
            return None
        if scope.is_protected(path):
            return prompts.DENIED_PROTECTED.format(path=path)
        return prompts.DENIED_OUTSIDE.format(path=path, patterns=", ".join(scope.edit.patterns))
