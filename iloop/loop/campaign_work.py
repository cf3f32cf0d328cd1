"""The work of an optimize loop: one experiment an iteration."""

from __future__ import annotations

from collections.abc import Callable

from iloop import prompts
from iloop.loop import driving
from iloop.loop.signals import Signals, name_of_experiment
from iloop.loop.state import Loop
from iloop.loop.work import Ending, Review, Round
from iloop.optimize import baseline, experiment, guidance, recovery, strategy
from iloop.optimize import final_check as finale
from iloop.optimize.bindings import Bindings
from iloop.optimize.campaign import Campaign
from iloop.optimize.experiment import Proposal
from iloop.optimize.tree import Tree
from iloop.optimize.verdict import CRASHES_IN_A_ROW
from iloop.record.project import Project
from iloop.record.watch import Checkpoint
from iloop.stats.figures import figure
from iloop.system import text
from iloop.system.errors import IloopError


class CampaignWork:
    def __init__(self, project: Project, loop: Loop, bindings: Bindings) -> None:
        self._loop, self._bindings = loop, bindings
        self._campaign = Campaign(project, bindings.campaign)

    def _live(self) -> Campaign:
        """The campaign under the state file's bindings, whose limits the user may have edited."""
        self._campaign.setup.bindings = self._bindings
        return self._campaign

    def begin(self) -> str:
        campaign = self._campaign
        driving.refuse_other_driver(campaign, elsewhere=True)
        notes = baseline.prepare(campaign, self._loop.task, self._bindings)
        standing = campaign.measured()
        if self._bindings.meets_target(standing.best):
            raise IloopError(
                f"{figure(standing.best)} already meets the target. Set another --target."
            )
        driving.claim(campaign)
        self._loop.status = standing.headline
        return notes

    def review(self, round: Round, signals: Signals, cancelled: Callable[[], bool]) -> Review:
        campaign = self._live()
        if signals.leaving:
            return Review(notice=self.shelve("the model stopped the loop"))
        description, driver = name_of_experiment(round.reply), self._loop.seat.driver
        proposal = Proposal(description, driver, round.tokens, round.cost_usd, round.can_mend)
        row = experiment.judge(campaign, proposal, cancelled)
        if row["status"] == "paused":
            return Review(
                pause=f"{row['reason']}. Resuming takes the files as they then stand for yours",
                notice=row["output"],
            )
        is_rework = row["status"] == "rework"
        return Review(
            status=f"{campaign.measured().headline}; #{row['n']} {row['status']}",
            feedback=guidance.feedback(row),
            notice=guidance.verdict_line(row),
            objection="the experiment was void or unfinished"
            if is_rework or row["cause"] == "protected"
            else "",
            ending=None if is_rework else self._ending(),
            counts=not is_rework,
            files=row["files"],
            tree=row["after"],
        )

    def _ending(self) -> Ending | None:
        standing, bindings = self._campaign.measured(), self._bindings
        # The streaks are the campaign's, but they limit only this run.
        this_run = self._loop.iteration
        if bindings.meets_target(standing.best):
            return Ending("done", f"the target was reached, at {figure(standing.best)}")
        if min(standing.tally.crashes_in_a_row, this_run) >= CRASHES_IN_A_ROW:
            return Ending("crashes", f"{CRASHES_IN_A_ROW} experiments in a row crashed")
        if 0 < bindings.patience <= min(standing.tally.misses_in_a_row, this_run):
            return Ending(
                "patience", f"patience ran out: {bindings.patience} in a row were not kept"
            )
        return None

    def after_checks(self) -> str:
        """A watched file that changed while a check blocked is the user's, not an experiment."""
        campaign = self._live()
        tree = Tree(campaign)
        before = tree.reference()
        after = tree.watch.advance(before)
        Checkpoint(before.snapshot, after.survey).save(campaign.reference_file)
        if not tree.changed(before.snapshot, after.snapshot):
            return ""
        return baseline.prepare(campaign, self._loop.task, self._bindings).partition("\n")[0]

    def shelve(self, why: str) -> str:
        row = experiment.withdraw(self._live(), why, self._loop.seat.driver)
        if not row or row["status"] == "paused":
            return ""
        return f"An unjudged edit was undone; `iloop restore {row['n']}` brings it back."

    def conclude(self) -> str:
        campaign = self._live()
        shelved = self.shelve("the run ended first")
        checked = finale.check(campaign)
        return text.lines(shelved, checked, finale.summary(campaign))

    def farewell(self) -> str:
        campaign = self._campaign
        if not (campaign.exists and campaign.standing()):
            return ""
        recovery.recover_if_idle(campaign.project)
        return text.lines(describe_unjudged(campaign), finale.summary(campaign))

    def instructions(self, *, full: bool, advise: bool) -> str:
        return guidance.in_a_loop(self._live(), full=full)

    def background(self) -> str:
        notes = text.lines(self._campaign.setup.notes, strategy.notes(self._campaign))
        return prompts.NOTES.format(notes=notes) if notes else ""

    def denial(self, path: str) -> str | None:
        scope = Tree(self._live()).scope
        if scope.is_editable(path) or path == f".iloop/{self._campaign.name}/STRATEGY.md":
            return None
        if scope.is_protected(path):
            return prompts.DENIED_PROTECTED.format(path=path)
        return prompts.DENIED_OUTSIDE.format(path=path, patterns=", ".join(scope.edit.patterns))


def describe_unjudged(campaign: Campaign) -> str:
    paths = [] if campaign.project.swap_note.exists() else Tree(campaign).unjudged()
    if not paths:
        return ""
    return (
        f"An unjudged edit is on disk: {text.some(paths)}. `iloop step {campaign.name}` judges it, "
        f"and `iloop restore best {campaign.name}` sets it aside."
    )
