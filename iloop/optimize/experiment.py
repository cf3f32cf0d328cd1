"""Judging the work tree once: scope, build, gate, measure, verdict, keep or restore, journal."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass, replace

from iloop.evaluate.commands import Bench, Disturbed, Duel, Unjudged
from iloop.optimize import ledger, recovery, verdict
from iloop.optimize.campaign import Campaign
from iloop.optimize.examination import examine
from iloop.optimize.git import branch
from iloop.optimize.tree import Tree
from iloop.optimize.verdict import Verdict
from iloop.record import restore
from iloop.record.journal import Row
from iloop.stats.comparison import Comparison
from iloop.system import clock, files, text


@dataclass
class Proposal:
    description: str
    driver: str
    tokens: int = 0
    cost_usd: float = 0.0
    can_mend: bool = True
    withdrawn: str = ""
    """Why the edit is to be saved and undone without being measured."""
    remeasures: int | None = None


def judge(
    campaign: Campaign, proposal: Proposal, cancelled: Callable[[], bool] = lambda: False
) -> Row:
    """Returns the journal row, or one like it with the status `paused`.

    The caller holds the tree lock.
    """
    recovery.recover(campaign.project)
    with campaign.lock():
        experiment = _Experiment(campaign, proposal, cancelled)
        try:
            return experiment.run()
        except Unjudged as why:
            reason = f"{why}, so nothing was judged"
            return {
                "status": "paused",
                "cause": "interference",
                "reason": reason,
                "output": experiment.note.remark,
            }


def withdraw(campaign: Campaign, why: str, driver: str) -> Row | None:
    """Save and undo an edit that will never be finished, if there is one."""
    recovery.recover(campaign.project)
    tree = Tree(campaign)
    reference = tree.reference()
    if not tree.changed(reference.snapshot, tree.watch.advance(reference).snapshot):
        return None
    return judge(campaign, Proposal("(an unfinished edit)", driver, withdrawn=why))


class _Experiment:
    def __init__(
        self, campaign: Campaign, proposal: Proposal, cancelled: Callable[[], bool]
    ) -> None:
        self._campaign, self._proposal, self._started = campaign, proposal, clock.now()
        self._snapshots, self._tree = campaign.snapshots, Tree(campaign)
        self._standing = campaign.measured()
        self._number = self._standing.tally.runs + 1
        self._bench = Bench(self._tree, f"experiment {self._number}", cancelled)
        self._reference = self._tree.reference()
        self._found = self._tree.watch.advance(self._reference)
        self._incumbent, self._candidate = self._reference.snapshot, self._found.snapshot
        self._changed = self._tree.changed(self._incumbent, self._candidate)
        self._duel = Duel(self._bench, self._standing, self._incumbent, self._candidate)
        self.note = recovery.Note(campaign.name, self._candidate, self._incumbent, self._changed)
        self.note.survey = vars(self._found.survey)

    def run(self) -> Row:
        campaign, note = self._campaign, self.note
        if why := self._tree.interference(self._reference, self._found):
            if not self._tree.moved_head(self._reference, self._found):
                self._undo_protected()
            raise Unjudged(why)
        with recovery.swapping(campaign, note):
            if not (result := self._without_measuring()):
                result = self._measure()
                self._absorb_what_commands_wrote(result)
            row = self._row(result, note.found)
            note.token = row["token"]
            note.write(campaign.project)
            campaign.journal.append("attempt" if result.status == "rework" else "experiment", **row)
        return row

    def _undo_protected(self) -> None:
        """Even when nothing is judged, or a resume would make a cheat part of the reference."""
        if protected := list(filter(self._tree.scope.is_protected, self._changed)):
            way_back = restore.set_aside(self._campaign.project, protected)
            restore.switch(self._snapshots, self._candidate, self._incumbent, protected)
            self.note.remark = (
                f"Undid changes to protected files: {text.some(protected)}. {way_back}"
            )

    def _without_measuring(self) -> Verdict | None:
        if self._proposal.withdrawn:
            return Verdict("discard", "unjudged", f"not judged: {self._proposal.withdrawn}")
        protected = [path for path in self._changed if self._tree.scope.is_protected(path)]
        return verdict.unmeasured(self._changed, protected, self._earlier_discard())

    def _earlier_discard(self) -> int | None:
        if self._proposal.remeasures is not None:
            return None
        for row in self._campaign.journal.newest_first(self._patch_id()):
            if row["status"] == "discard" and row["cause"] not in ("unjudged", "repeat"):
                return int(row["n"])
        return None

    def _patch_id(self) -> str:
        sides = [self._snapshots.files(each) for each in (self._incumbent, self._candidate)]
        entries = [(path, *(side.get(path) for side in sides)) for path in self._changed]
        setting = [self._standing.origin, self._campaign.bindings.terms]
        return hashlib.sha256(ascii([setting, entries]).encode()).hexdigest()[:20]

    def _measure(self) -> Verdict:
        standing, proposal = self._standing, self._proposal
        if not proposal.can_mend:
            reworks = self._campaign.bindings.reworks
            standing = replace(standing, build_fixes=verdict.BUILD_FIXES, gate_fixes=reworks)
        return examine(self._bench, self._duel, standing, thorough=proposal.remeasures is not None)

    def _absorb_what_commands_wrote(self, result: Verdict) -> None:
        tree, setup, note = self._tree, self._campaign.setup, self.note
        after = tree.watch.advance(self._found)
        if why := tree.moved_head(self._found, after):
            raise Unjudged(why)
        touched = tree.changed(self._candidate, after.snapshot)
        known = {*self._snapshots.files(self._candidate), *self._changed}
        if saved := [path for path in touched if path in known and path not in setup.rewritten]:
            raise Disturbed(saved)
        note.survey = vars(after.survey)
        if made := [path for path in touched if path not in known]:
            self._adopt(made, after.snapshot)
        if touched:
            note.found = after.snapshot
        if rewritten := known.intersection(touched):
            note.paths = sorted({*self._changed, *rewritten})
            if result.status in ("discard", "crash"):
                self._duel.saved_aside = restore.set_aside(self._campaign.project, rewritten)
        if self._duel.saved_aside:
            undone = f"What was written meanwhile was undone too. {self._duel.saved_aside}"
            result.output = text.lines(result.output, undone)

    def _adopt(self, made: list[str], snapshot: str) -> None:
        """Files that appeared meanwhile are no part of the experiment: every version has them."""
        setup, editable = self._campaign.setup, list(filter(self._tree.scope.is_editable, made))
        setup.rewritten += editable
        setup.generated += [path for path in made if path not in editable]
        self._campaign.save_setup()
        self._standing.snapshot = self._snapshots.amend(self._incumbent, snapshot, editable)
        self._standing.origin = self._snapshots.amend(self._standing.origin, snapshot, editable)

    def _row(self, result: Verdict, settled: str) -> Row:
        campaign, proposal, comparison = self._campaign, self._proposal, result.comparison
        standing = verdict.standing_after(self._standing, result, settled)
        standing.tally.tokens += proposal.tokens
        standing.tally.cost_usd += proposal.cost_usd
        attempt = standing.build_fixes + standing.gate_fixes
        patch = self._snapshots.patch(self._incumbent, self._candidate, self._changed)
        files.write(campaign.patch_file(self._number, attempt), patch)
        ledger.keep_copies(self._tree, self._number, self._incumbent)
        row = {
            "n": self._number,
            "status": result.status,
            "cause": result.cause,
            "reason": text.one_line(result.reason, 600),
            "description": text.one_line(proposal.description) or "(no description)",
            "value": comparison.candidate if comparison else None,
            "output": result.output,
            "columns": ledger.columns(self._duel.last, self._standing.expected),
            "before": self._incumbent,
            "after": self._candidate,
            "files": self._changed,
            "patch_id": self._patch_id(),
            "attempt": attempt,
            "driver": proposal.driver,
            "remeasures": proposal.remeasures,
            "tokens": proposal.tokens,
            "cost_usd": proposal.cost_usd,
            "seconds": round(clock.now() - self._started, 3),
            "token": os.urandom(8).hex(),
            "standing": standing.stored(),
        }
        if comparison:
            row["comparison"] = comparison_fields(comparison)
        if result.status == "keep":
            row.update(branch.commit(campaign, row, settled))
        return row


def comparison_fields(comparison: Comparison) -> Row:
    return {
        key: value for key, value in vars(comparison).items() if key not in ("profile", "reason")
    }
