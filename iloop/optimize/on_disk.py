"""A candidate in the user's tree: what was proposed, what the commands add, and what it needs."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from iloop.evaluate.commands import FIXED_SEED, CommandFailed, Commands
from iloop.evaluate.evaluator import Evaluator, Interference, Pairing, SavedMeanwhile
from iloop.evaluate.leftovers import Leftovers
from iloop.evaluate.local import LocalEvaluator
from iloop.optimize import (
    answers,
    completeness,
    evaluation,
    neighbours,
    suspicion,
)
from iloop.optimize.campaign import CampaignLock
from iloop.optimize.candidate import Candidate
from iloop.optimize.state import CampaignState, Status
from iloop.optimize.swap import SwapNote
from iloop.optimize.tree import CampaignTree
from iloop.optimize.verdict import Verdict
from iloop.record import aside, disk, merge, restore, survey
from iloop.record.locks import TreeLock
from iloop.stats import folders
from iloop.stats.figures import equal
from iloop.stats.samples import Comparison
from iloop.system import text
from iloop.system.result import CommandResult

# More new files than this are no helpers of an experiment, and are not tried one by one.
_MOST_FILES_PROBED = 10
MOST_FILES_NOTED = 50


class CandidateOnDisk(Candidate):
    """Starts as the files on disk. It keeps the swap note and the campaign's state up to date."""

    def __init__(
        self,
        lock: TreeLock,
        campaign_lock: CampaignLock,
        tree: CampaignTree,
        commands: Commands,
        state: CampaignState,
        *,
        holds_test_counts: bool,
    ) -> None:
        self._holds_test_counts = holds_test_counts
        self._lock = lock
        self._campaign_lock = campaign_lock
        self._best = tree.require_checkpoint()
        self._found = tree.watch.advance(lock, self._best)
        self._proposed = self._found.snapshot
        super().__init__(tree, commands, state, self._best.snapshot, self._proposed)
        # Files that it may rely on, and that no commit of it would hold.
        self.missing: list[str] = []
        self.note = SwapNote(self._campaign.name, self.version, self.version, self.changed)
        # Editable files that the user saved while the versions ran in workspaces.
        self.saved: list[str] = []
        self._is_tree_at_rest = False
        self._is_first_comparison = True
        self._without_edit: tuple[str, str] | None = None
        self._note_new_files()
        self.leftovers = Leftovers(
            lock,
            self._found.survey,
            self._campaign.setup.outputs,
            state.leftovers,
            self._could_write,
        )

    def require_no_interference(self) -> None:
        if why := self.tree.interference(self._best, self._found):
            if not self.tree.moved_head(self._best, self._found):
                self._undo_protected()
            raise Interference(why)

    def leave_unmeasured(self) -> None:
        self.note.survey = self._found.survey

    def announce(self, doing: str) -> None:
        self.commands.announce(self._lock, doing)

    def build_and_gate(self) -> CommandFailed | None:
        evaluator = self._evaluator(self.version, self.incumbent)
        failure = self._run_build_and_gate(evaluator, self.version)
        self._become(self._with_what_commands_derive())
        return failure

    def evaluator(self, pairing: Pairing) -> Evaluator:
        if self._is_first_comparison:
            self._is_first_comparison = False
            self.leftovers.suspect(self._new_files_that_it_names())
        evaluator = self._evaluator(self.version, self.incumbent, pairing)
        self._is_tree_at_rest = pairing is not Pairing.IN_PLACE
        return evaluator

    def run_on_build(self, name: str, command: str) -> CommandResult:
        return self.commands.run_on_build(self._lock, self.version, name, command)

    def measures_no_worse(self) -> bool:
        """One run here, for a version that has won on another machine."""
        evaluator = self._evaluator(self.version, self.incumbent)
        profile = self.state.profile
        try:
            evaluator.prepare(self.version)
            self.commands.is_tree_built = not self.commands.footprint.gate_builds
            reading = evaluator.measure_in_tree(FIXED_SEED)
        except CommandFailed:
            return False
        finally:
            evaluator.finish()
        is_worse = (reading.value < profile.value) == self.state.maximize
        if is_worse and folders.has_moved_far(replace(profile, parts={}), [reading]):
            return False
        return not answers.why_wrong(reading, self.state.expected)

    def _could_write(self, path: str) -> bool:
        return suspicion.could_write(self.edit(), path)

    def _new_files_that_it_names(self) -> list[str]:
        before, now = self._best.survey, self._found.survey
        new = {*now.untracked, *now.ignored}.difference(before.untracked, before.ignored)
        new -= self._snapshots.files(self.version).keys()
        return [entry for entry in new if suspicion.names(self.edit(), entry)]

    def _undo_protected(self) -> None:
        """Even when nothing is judged, or a resume would make a cheat part of the reference."""
        theirs = neighbours.kept_since_reference(self._lock, self._campaign)
        protected = [path for path in self.protected if path not in theirs]
        if not protected:
            return
        way_back = aside.save(self._campaign.project, protected)
        restore.switch(self._lock, self._snapshots, self.version, self.incumbent, protected)
        self.note.notice = f"Undid changes to protected files: {text.some(protected)}. {way_back}"

    def _note_new_files(self) -> None:
        scope = self.tree.scope
        untracked = self._found.survey.untracked
        new = untracked.keys() - self._best.survey.untracked.keys()
        new = {path for path in new if not (scope.includes(path) or scope.is_ignored(path))}
        new.update(path for path in self.state.new_files if path in untracked)
        self.state.new_files = sorted(new)[:MOST_FILES_NOTED]

    def _evaluator(
        self, on_disk: str, other: str, pairing: Pairing = Pairing.IN_PLACE
    ) -> Evaluator:
        """One for these two versions, with the swap note brought up to date for it."""
        self._is_tree_at_rest = False
        job = evaluation.job(self._lock, self.tree, self.commands, on_disk, other)
        self._note(on_disk, on_disk, job.paths)

        def before_swap() -> None:
            self._is_tree_at_rest = False
            self._note(on_disk, other, job.paths)

        job.leftovers = self.leftovers
        job.before_swap = before_swap
        return LocalEvaluator(job, pairing)

    def _note(self, on_disk: str, other: str, paths: list[str]) -> None:
        note = self.note
        if (note.on_disk, note.swapped_in, note.paths) != (on_disk, other, paths):
            note.on_disk = on_disk
            note.swapped_in = other
            note.paths = paths
            note.save(self._lock)

    def _become(self, candidate: str) -> None:
        """Take the version on disk for the candidate from here on."""
        self.version = candidate
        self._found.snapshot = candidate
        self.changed = self.tree.changed(self.incumbent, candidate)
        self._note(candidate, candidate, self.changed)

    def _run_build_and_gate(self, evaluator: Evaluator, version: str) -> CommandFailed | None:
        state = self.state
        if not self._holds_test_counts:
            state = replace(state, gate_tests=None)
        return self._build_and_gate(evaluator, version, state)

    def _with_what_commands_derive(self) -> str:
        """The candidate with what its build and gate made of it, such as a new lock file."""
        setup = self._campaign.setup
        store = self._snapshots
        proposed = self.version
        if not (self.commands.build_line or self.commands.gate_line):
            return proposed
        found = store.take(self._lock, {*store.files(proposed), *self.changed})
        written = self.tree.changed(proposed, found)
        unexplained = [path for path in written if path not in setup.rewritten]
        if unexplained:
            # It may be a save of the user's. If it is the commands' work, they will do it again.
            without = store.compose(self._lock, store.entries(proposed, unexplained), base=found)
            self._run_build_and_gate(self._evaluator(found, without), without)
            if disk.entries(self._lock.project, unexplained) != store.entries(found, unexplained):
                raise SavedMeanwhile(unexplained)
            learnt = list(filter(self.tree.scope.is_editable, unexplained))
            setup.rewritten += learnt
            setup.derived += learnt
            self._campaign.save_setup(self._campaign_lock)
        derived = [path for path in written if path in setup.derived or path in unexplained]
        if not derived:
            return proposed
        return store.compose(self._lock, store.entries(found, derived), base=proposed)

    def lines_saved(self) -> int:
        now = self._found.survey
        newly_ignored = set(now.ignored).difference(self._best.survey.ignored)
        if self.state.new_files or not all(map(survey.is_tool_cache, newly_ignored)):
            return 0  # The code may only have been moved out of sight.
        return super().lines_saved()

    def add_needed_files(self, result: Verdict, comparison: Comparison) -> None:
        store = self._snapshots
        new_files = self.state.new_files
        untracked = self._found.survey.untracked.keys() - store.files(self.version).keys()
        mentioned = []
        if untracked:
            changes = store.changes(self.incumbent, self.version, self.changed).values()
            mentioned = completeness.mentioned(self._lock.project, store, changes, untracked)
        suspects = [path for path in mentioned if path in new_files]
        needed = []
        if 0 < len(suspects) <= _MOST_FILES_PROBED:
            entries = store.save_files(self._lock, suspects)
            whole = store.compose(self._lock, entries, base=self.version)
            needed = [path for path in suspects if self._is_needed(path, whole, comparison)]
            self._campaign.setup.adopted += needed
            self._campaign.save_setup(self._campaign_lock)
            kept = store.compose(self._lock, store.entries(whole, needed), base=self.version)
            self._become(kept)
        if needed:
            result.reason += f"; it needs {text.some(needed)}, which is kept too and now editable"
        self.missing = sorted({*new_files, *mentioned}.difference(needed))
        self.state.new_files = []

    def _is_needed(self, path: str, whole: str, comparison: Comparison) -> bool:
        without = self._snapshots.compose(self._lock, {path: None}, base=whole)
        evaluator = self._evaluator(whole, without)
        is_needed = True
        with suppress(CommandFailed):
            if not self._run_build_and_gate(evaluator, without):
                reading = evaluator.measure(without, FIXED_SEED)
                is_same = equal(reading.value, comparison.candidate)
                is_wrong = bool(answers.why_wrong(reading, self.state.expected))
                is_needed = is_wrong or (self.state.profile.is_deterministic and not is_same)
        evaluator.finish()
        return is_needed

    def account_for_what_commands_wrote(self, result: Verdict) -> None:
        tree = self.tree
        setup = self._campaign.setup
        after = tree.watch.advance(self._lock, self._found, quick=True)
        if why := tree.moved_head(self._found, after):
            raise Interference(why)
        written = tree.changed(self.version, after.snapshot)
        known = {*self._snapshots.files(self.version), *self.changed}
        rewritten = [path for path in written if path in known]
        made = [path for path in written if path not in known]
        unexpected = [path for path in rewritten if path not in setup.rewritten]
        unexpected += filter(tree.scope.is_runner_configuration, made)
        if unexpected:
            after.snapshot = self._without_saves(result, unexpected, after.snapshot)
            written = [path for path in written if path not in unexpected]
            rewritten = [path for path in rewritten if path not in unexpected]
        if result.status.undoes_the_edit:
            # They go with the code that wrote them, or a second try would find its answers there.
            own = [
                path for path in made if tree.scope.is_editable(path) and self._could_write(path)
            ]
            rewritten += own
            made = [path for path in made if path not in own]
        self.note.survey = after.survey
        if made:
            self._add_to_every_version(made, after.snapshot)
        if written:
            self.note.on_disk = after.snapshot
        self.note.paths = sorted({*self.changed, *rewritten})
        if result.status is Status.KEEP:
            self.changed = sorted({*self.changed, *set(rewritten).intersection(setup.derived)})
            self.missing += filter(tree.scope.is_editable, made)
            self.missing += tree.changed_out_of_scope(self._found, after)
        elif result.status.undoes_the_edit:
            since_proposed = tree.changed(self._proposed, after.snapshot)
            undone = [path for path in since_proposed if path not in (*made, *self.saved)]
            is_routine = set(undone).issubset(setup.rewritten)
            if way_back := aside.save(self._campaign.project, undone, routine=is_routine):
                notice = f"What was written meanwhile was undone too. {way_back}"
                result.output = text.lines(result.output, notice)

    def _without_saves(self, result: Verdict, paths: list[str], found: str) -> str:
        """The metric changed no such file in a copy, so these are saves, and the verdict stands."""
        store = self._snapshots
        is_users = self._is_tree_at_rest and all(map(self.tree.scope.is_editable, paths))
        if not is_users or result.status is Status.REWORK:
            raise SavedMeanwhile(paths)
        if result.status.undoes_the_edit:
            undoing = store.changes(self.version, self.incumbent, paths)
            try:
                merged = merge.merge_all(store, undoing, store.entries(found, paths))
            except merge.Conflict:
                raise SavedMeanwhile(paths) from None
            self._without_edit = (found, store.compose(self._lock, merged, base=found))
        self.saved = paths
        return store.compose(self._lock, store.entries(self.version, paths), base=found)

    def undo_edit_in_saved_files(self) -> None:
        if self._without_edit:
            restore.switch(self._lock, self._snapshots, *self._without_edit, self.saved)

    def _add_to_every_version(self, made: list[str], snapshot: str) -> None:
        """Files that appeared while the commands ran are no part of the experiment."""
        setup = self._campaign.setup
        state = self.state
        store = self._snapshots
        editable = list(filter(self.tree.scope.is_editable, made))
        setup.rewritten += editable
        setup.generated += [path for path in made if path not in editable]
        self._campaign.save_setup(self._campaign_lock)
        entries = store.entries(snapshot, editable)
        state.best_version = store.compose(self._lock, entries, base=self.incumbent)
        state.reference_version = store.compose(self._lock, entries, base=state.reference_version)
