"""The work of an optimize loop: one experiment an iteration."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path

from iloop import prompts
from iloop.loop import driving
from iloop.loop.checks import Checks
from iloop.loop.decision import Assessment, Begun, Round
from iloop.loop.signals import Signals, name_of_experiment
from iloop.loop.state.history import EndReason
from iloop.loop.state.lifecycle import End, Pause
from iloop.loop.state.loop import Loop
from iloop.optimize import builds, experiment, final_check, guidance, summary, swap
from iloop.optimize.campaign import strategy
from iloop.optimize.campaign.bindings import Bindings
from iloop.optimize.campaign.campaign import Campaign
from iloop.optimize.campaign.state import CRASH_LIMIT, CampaignState, Status
from iloop.optimize.campaign.verdict import Cause
from iloop.optimize.experiment import NotJudged
from iloop.optimize.reference import baseline
from iloop.optimize.trial.trial import Proposal
from iloop.record.approvals import Context
from iloop.record.project import Project
from iloop.stats.figures import figure
from iloop.system import text
from iloop.tree.tracker import Tracker


class CampaignWork:
    def __init__(self, project: Project, loop: Loop, bindings: Bindings) -> None:
        self._project = project
        self._loop = loop
        self._bindings = bindings

    @cached_property
    def _campaign(self) -> Campaign:
        """The campaign with the state file's options, whose limits the user may have edited."""
        campaign = Campaign(self._project, self._bindings.campaign)
        if campaign.exists:
            campaign.bind(self._bindings)
        return campaign

    def tracker(self) -> Tracker | None:
        if self._campaign.exists and self._campaign.tracker.checkpoint():
            return self._campaign.tracker
        return None

    def begin(self, context: Context) -> Begun:
        campaign = Campaign(self._project, self._bindings.campaign)
        driving.require_not_driven_elsewhere(campaign)
        about_start = baseline.prepare(
            context, campaign, self._loop.task, self._bindings, is_for_loop=True
        )
        self._loop.status = campaign.require_state().describe()
        return Begun(about_start)

    def assess(self, checks: Checks, round: Round, signals: Signals) -> Assessment:
        if signals.leaving:
            self.withdraw(checks.context, "the model stopped the loop")
            return Assessment()
        assessment = self._judge_experiment(checks.context, round)
        claims_done = (signals.promised or assessment.claims_done) and not assessment.objection
        if assessment.counts and not assessment.pause and (claims_done or self._loop.options.until):
            checks.changed_files = assessment.files
            checks.run_all()
        if checks.runs:
            assessment.tell_user(self._accept_changes(checks.context))
        return assessment

    def _judge_experiment(self, context: Context, round: Round) -> Assessment:
        if not round.counts:
            self.withdraw(context, "it was cut short")
            self._campaign.charge(round.tokens, round.cost_usd, round.trouble)
            return Assessment(status=self._loop.status)
        proposal = Proposal(
            description=name_of_experiment(round.reply),
            driver=self._loop.driver.kind,
            tokens=round.tokens,
            cost_usd=round.cost_usd,
            can_fix=round.can_fix,
            reviewer=round.reviewer,
        )
        row = experiment.judge(context, self._campaign, proposal, round.tried)
        if isinstance(row, NotJudged):
            why = f"{row.reason}. If you resume, the current files count as your own changes"
            return Assessment(pause=Pause(why), notice=row.notice)
        assessment = Assessment(
            status=f"{row.state.describe()}; #{row.number} {row.status}",
            feedback=guidance.feedback(row),
            notice=text.lines(
                guidance.verdict_line(row),
                guidance.benchmarks_line(row),
                guidance.way_back(self._campaign, row),
                row.notice,
            ),
            counts=row.status is not Status.REWORK,
            files=row.files,
            signature=row.version,
            review=row.review,
        )
        if row.obstacle:
            assessment.pause = Pause(f"{row.obstacle}. Fix that first")
        elif assessment.counts:
            assessment.end = self._end(row.state)
        if not assessment.counts or row.cause is Cause.PROTECTED:
            assessment.objection = "the experiment changed a protected file, or is unfinished"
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
            return End(EndReason.PATIENCE, f"--patience ran out, with {patience} in a row not kept")
        return None

    def _accept_changes(self, context: Context) -> str:
        """A watched file that changed while a check ran is the user's work, not an experiment."""
        campaign = self._campaign
        before = campaign.require_checkpoint()
        after = campaign.tracker.look(before)
        builds.accept_outputs(campaign, before, after)
        if not campaign.tracker.changed(before.snapshot, after.snapshot):
            return ""
        return baseline.adopt_changes(context, campaign)

    def withdraw(self, context: Context, why: str) -> None:
        experiment.withdraw(context, self._campaign, why, self._loop.driver.kind)

    def on_finish(self, context: Context) -> str:
        self.withdraw(context, "the run ended first")
        return summary.describe(self._campaign, final_check.run(context, self._campaign))

    def on_cancel(self) -> str:
        campaign = self._campaign
        if not (campaign.exists and campaign.state()):
            return ""
        swap.finish_interrupted(campaign.project)
        return text.lines(summary.unjudged_edit(campaign), summary.describe(campaign))

    def instructions(self, *, full: bool, advise: bool) -> str:
        return guidance.in_a_loop(self._campaign, full=full)

    def notes(self) -> str:
        notes = text.lines(self._campaign.setup.notes, strategy.notes(self._campaign))
        return prompts.NOTES.format(notes=notes) if notes else ""

    def held_out_files(self) -> list[str]:
        return self._campaign.setup.held_out_paths

    def held_out_records(self) -> list[Path]:
        paths = self._campaign.paths
        return [paths.workspaces.parent, paths.journal, paths.page]

    def own_notes(self) -> Path:
        return self._campaign.paths.strategy

    def denial(self, path: str) -> str | None:
        scope = self._campaign.scope
        if scope.is_editable(path) or path == strategy.relative_path(self._campaign):
            return None
        if scope.may_gain_tests(path):
            return None
        if scope.is_protected(path):
            return prompts.DENIED_PROTECTED.format(path=path)
        return prompts.DENIED_OUTSIDE.format(path=path, patterns=", ".join(scope.edit.patterns))
