"""A candidate in the user's tree: what was proposed, what the commands add, and what it needs."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from iloop.concerns import Concern
from iloop.evaluate.commands import FIXED_SEED, CommandFailed, Commands
from iloop.evaluate.evaluator import Evaluator, Interference, Pairing, SavedMeanwhile
from iloop.evaluate.leftovers import Leftovers
from iloop.evaluate.local import LocalEvaluator
from iloop.optimize import evaluation, swap
from iloop.optimize.campaign import answers
from iloop.optimize.campaign.campaign import Campaign
from iloop.optimize.campaign.rows import Challenge, Experiment
from iloop.optimize.campaign.state import CampaignState, Status
from iloop.optimize.campaign.verdict import Verdict
from iloop.optimize.swap import SwapNote
from iloop.optimize.trial.candidate import Candidate
from iloop.stats import noise
from iloop.stats.figures import equal
from iloop.stats.samples import Comparison
from iloop.system import files, text
from iloop.system.errors import Problem
from iloop.tree import aside, merge, objects, restore, survey
from iloop.tree.tracker import Control

# More new files than this are no helpers of an experiment, and are not tried one by one.
_MOST_FILES_PROBED = 10
MOST_FILES_NOTED = 50

# Code refers to a file of such a name by its folder.
_NAMED_BY_FOLDER = ("__init__", "index", "mod")
_WORD = re.compile(rb"[\w\x80-\xff-]+")


class CandidateOnDisk(Candidate):
    """Starts as the files on disk. It keeps the swap note and the campaign's state up to date."""

    def __init__(
        self,
        campaign: Campaign,
        commands: Commands,
        state: CampaignState,
        *,
        holds_test_counts: bool,
    ) -> None:
        self._holds_test_counts = holds_test_counts
        self._project = campaign.project
        self._best = campaign.require_checkpoint()
        with ThreadPoolExecutor(1) as pool:  # Each of the two looks through the whole tree.
            listing = pool.submit(
                Leftovers,
                self._project,
                self._best.survey,
                campaign.setup.outputs,
                state.leftovers,
                self._could_write,
            )
            self._found = campaign.tracker.look(self._best)
        self.leftovers = listing.result()
        self._proposed = self._found.snapshot
        super().__init__(campaign, commands, state, self._best.snapshot, self._proposed)
        # Files that it may rely on, and that no commit of it would hold.
        self.missing: list[str] = []
        self.note = SwapNote(self.campaign.name, self.version, self.version, self.changed)
        # Editable files that the user saved while the versions ran in workspaces.
        self.saved: list[str] = []
        self._is_tree_at_rest = False
        self._without_edit: tuple[str, str] | None = None
        now = self._found.survey
        scope = campaign.scope
        new = now.untracked.keys() - self._best.survey.untracked.keys()
        new = {path for path in new if not (scope.includes(path) or scope.is_ignored(path))}
        new.update(path for path in state.new_files if path in now.untracked)
        state.new_files = sorted(new)[:MOST_FILES_NOTED]

    def require_no_interference(self) -> None:
        if why := self.campaign.tracker.interference(self._best, self._found):
            # Even when nothing is judged, or a resume would make a cheat part of the baseline.
            theirs = self.campaign.kept_by_neighbours()
            self.campaign.tracker.settle(Control.MODEL, spared=theirs)
            raise Interference(Problem.REPORTED, why=why)

    def record(self, experiment: Experiment, challenges: list[Challenge]) -> None:
        """The point of no return: from here on, even a recovery carries the verdict out."""
        self.note.survey = self.note.survey or self._found.survey
        self.note.row_id = experiment.id
        self.note.save(self._project)
        self.campaign.journal.append(*challenges, experiment)

    def hold_back_new_tests(self) -> None:
        """A change is judged by the tests that were there. More of them must not void it."""
        store = self._snapshots
        changes = store.changes(self.incumbent, self.version, self.changed)
        tests = self.campaign.new_tests(changes)
        if not tests or tests != self.protected or tests == self.changed:
            return
        without = store.compose(store.entries(self.incumbent, tests), base=self.version)
        self.note.new_tests = store.compose(store.entries(self.version, tests))
        proposed = self.version
        self._switch_to(without)
        if saved := restore.switch(store, proposed, without, tests):
            raise SavedMeanwhile(saved)

    def take_back_new_tests(self, result: Verdict) -> None:
        """They go with a keep if they pass, and are undone along with a discard."""
        if not self.note.new_tests:
            return
        store, without = self._snapshots, self.version
        tests = store.files(self.note.new_tests)
        swap.bring_back_tests(self.campaign, self.note)
        self.note.new_tests = ""
        self._switch_to(store.compose(dict(tests), base=without))
        if result.status is not Status.KEEP:
            return
        failure = self._run_build_and_gate(self._evaluator(self.version, without), self.version)
        if failure:
            aside.save_and_notify(
                self._project, list(tests), Concern.TESTS_FAIL, failure=failure.why
            )
            restore.switch(store, self.version, without, tests)
        else:
            result.reason += f"; the new tests in {text.some(tests)} pass, and are kept too"
        self._switch_to(without if failure else self.version)

    def build_and_gate(self) -> CommandFailed | None:
        evaluator = self._evaluator(self.version, self.incumbent)
        failure = self._run_build_and_gate(evaluator, self.version)
        self._switch_to(self._with_what_commands_derive())
        before, now = self._best.survey, self._found.survey
        new = {*now.untracked, *now.ignored}.difference(before.untracked, before.ignored)
        new -= self._snapshots.files(self.version).keys()
        self.leftovers.suspect(entry for entry in new if self.edit().names(entry))
        return failure

    def evaluator(self, pairing: Pairing) -> Evaluator:
        self.pairing = pairing
        return self._evaluator(self.version, self.incumbent, pairing)

    @contextmanager
    def beside_baseline(self) -> Iterator[Evaluator]:
        evaluator = self._evaluator(self.version, self.state.reference_version, self.pairing)
        try:
            yield evaluator
        except CommandFailed as failure:
            raise Interference(Problem.FAILS_BESIDE_BASELINE, why=failure.why) from None
        finally:
            evaluator.finish()
        self._switch_to(self.version)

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
        if is_worse and noise.has_moved_far(replace(profile, parts={}), [reading]):
            return False
        return not answers.why_wrong(reading, self.state.expected)

    def _could_write(self, path: str) -> bool:
        return self.edit().could_write(path)

    def _evaluator(
        self, on_disk: str, other: str, pairing: Pairing = Pairing.IN_PLACE
    ) -> Evaluator:
        """One for these two versions, with the swap note brought up to date for it."""
        self._is_tree_at_rest = pairing is not Pairing.IN_PLACE
        job = evaluation.job(self.campaign, self.commands, on_disk, other)
        self.note.update(self._project, on_disk, on_disk, job.paths)

        def before_swap() -> None:
            self._is_tree_at_rest = False
            self.note.update(self._project, on_disk, other, job.paths)

        job.leftovers = self.leftovers
        job.before_swap = before_swap
        return LocalEvaluator(job, pairing)

    def _switch_to(self, candidate: str) -> None:
        """Take the version on disk for the candidate from here on."""
        self.version = candidate
        self._found.snapshot = candidate
        self.changed = self.campaign.tracker.changed(self.incumbent, candidate)
        self.note.update(self._project, candidate, candidate, self.changed)

    def _run_build_and_gate(self, evaluator: Evaluator, version: str) -> CommandFailed | None:
        state = self.state
        if not self._holds_test_counts:
            state = replace(state, gate_tests=None)
        return self._build_and_gate(evaluator, version, state)

    def _with_what_commands_derive(self) -> str:
        """The candidate with what its build and gate made of it, such as a new lock file."""
        setup = self.campaign.setup
        store = self._snapshots
        proposed = self.version
        if not (self.commands.build_line or self.commands.gate_line):
            return proposed
        found = store.take({*store.files(proposed), *self.changed})
        written = self.campaign.tracker.changed(proposed, found)
        unexplained = [path for path in written if path not in setup.rewritten]
        if unexplained:
            # It may be a save of the user's. If it is the commands' work, they will do it again.
            without = store.compose(store.entries(proposed, unexplained), base=found)
            self._run_build_and_gate(self._evaluator(found, without), without)
            again = objects.entries_on_disk(self._project, unexplained)
            if again != store.entries(found, unexplained):
                raise SavedMeanwhile(unexplained)
            learnt = list(filter(self.campaign.scope.is_editable, unexplained))
            setup.rewritten += learnt
            setup.derived += learnt
            self.campaign.save_setup()
        derived = [path for path in written if path in setup.derived or path in unexplained]
        return store.compose(store.entries(found, derived), base=proposed) if derived else proposed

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
        mentioned = self._mentioned_among(untracked) if untracked else []
        suspects = [path for path in mentioned if path in new_files]
        needed = []
        if 0 < len(suspects) <= _MOST_FILES_PROBED:
            whole = store.compose(store.save_files(suspects), base=self.version)
            needed = [path for path in suspects if self._is_needed(path, whole, comparison)]
            self.campaign.amend(adopted=[*self.campaign.setup.adopted, *needed])
            self.campaign.save_setup()
            self._switch_to(store.compose(store.entries(whole, needed), base=self.version))
        if needed:
            result.reason += f"; what it needs is kept too, and now editable: {text.some(needed)}"
        self.missing = sorted({*new_files, *mentioned}.difference(needed))
        self.state.new_files = []

    def _mentioned_among(self, untracked: Iterable[str]) -> list[str]:
        """The untracked files that the new code names, and those that these name in turn."""
        before, after = self.edit().sources
        words: set[bytes] = set()
        for path, new in after.items():
            added = set((new or "").splitlines()) - set((before.get(path) or "").splitlines())
            words.update(_WORD.findall("\n".join(added).encode()))
        by_name: dict[bytes, list[str]] = {}
        for path in untracked:
            by_name.setdefault(_name_in_code(path), []).append(path)
        found = []
        while names := words & by_name.keys():
            paths = [path for name in names for path in by_name.pop(name)]
            found += paths
            words = {word for path in paths for word in _words_in(self._project.root / path)}
        return sorted(found)

    def _is_needed(self, path: str, whole: str, comparison: Comparison) -> bool:
        without = self._snapshots.compose({path: None}, base=whole)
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

    def account_for_writes(self, result: Verdict) -> None:
        """Sort out the files that changed while the commands ran."""
        tracker, scope = self.campaign.tracker, self.campaign.scope
        after = tracker.look(self._found, quick=True)
        if why := tracker.moved_head(self._found, after):
            raise Interference(Problem.REPORTED, why=why)
        after.snapshot = self._without_saves(result, after.snapshot)

        written = tracker.changed(self.version, after.snapshot)
        outputs = list(filter(self._is_new, written))
        if result.status.undoes_the_edit:
            # It takes its own new files along, or a second try would find them.
            its_own = set(filter(self._could_write, filter(scope.is_editable, outputs)))
            outputs = [path for path in outputs if path not in its_own]
        rewritten = set(written).difference(outputs)
        if outputs:
            self._add_to_every_version(outputs, after.snapshot)
        self.note.survey = after.survey
        self.note.on_disk = after.snapshot if written else self.note.on_disk
        self.note.paths = sorted({*self.changed, *rewritten})

        if result.status is Status.KEEP:
            derived = rewritten.intersection(self.campaign.setup.derived)
            self.changed = sorted({*self.changed, *derived})
            self.missing += filter(scope.is_editable, outputs)
            self.missing += tracker.changed_out_of_scope(self._found, after)
        elif result.status.undoes_the_edit:
            since_proposed = tracker.changed(self._proposed, after.snapshot)
            undone = [path for path in since_proposed if path not in (*outputs, *self.saved)]
            is_routine = set(undone).issubset(self.campaign.setup.rewritten)
            if way_back := aside.save(self.campaign.project, undone, routine=is_routine):
                notice = f"Also undid what was written meanwhile: {text.some(undone)}. {way_back}"
                result.output = text.lines(result.output, notice)
                aside.notify(self.campaign.project, "" if is_routine else notice)

    def _is_new(self, path: str) -> bool:
        return path not in self._snapshots.files(self.version) and path not in self.changed

    def _without_saves(self, result: Verdict, found: str) -> str:
        """If the versions ran in copies, an unexpected change is a save, and the verdict stands."""
        store = self._snapshots

        def is_expected(path: str) -> bool:
            if self._is_new(path):
                return not self.campaign.scope.is_runner_configuration(path)
            return path in self.campaign.setup.rewritten

        written = self.campaign.tracker.changed(self.version, found)
        paths = [path for path in written if not is_expected(path)]
        if not paths:
            return found

        is_users = self._is_tree_at_rest and all(map(self.campaign.scope.is_editable, paths))
        if not is_users or result.status is Status.REWORK:
            raise SavedMeanwhile(paths)
        if result.status.undoes_the_edit:
            undoing = store.changes(self.version, self.incumbent, paths)
            try:
                merged = merge.merge_all(store, undoing, store.entries(found, paths))
            except merge.Conflict:
                raise SavedMeanwhile(paths) from None
            self._without_edit = (found, store.compose(merged, base=found))
        self.saved = paths
        return store.compose(store.entries(self.version, paths), base=found)

    def undo_edit_in_saved_files(self) -> None:
        if self._without_edit:
            restore.switch(self._snapshots, *self._without_edit, self.saved)

    def _add_to_every_version(self, made: list[str], snapshot: str) -> None:
        """Files that appeared while the commands ran are no part of the experiment."""
        setup = self.campaign.setup
        state = self.state
        store = self._snapshots
        editable = list(filter(self.campaign.scope.is_editable, made))
        generated = [path for path in made if path not in editable]
        self.campaign.amend(
            rewritten=[*setup.rewritten, *editable], generated=[*setup.generated, *generated]
        )
        self.campaign.save_setup()
        entries = store.entries(snapshot, editable)
        state.best_version = store.compose(entries, base=self.incumbent)
        state.reference_version = store.compose(entries, base=state.reference_version)


def _name_in_code(path: str) -> bytes:
    """`helper` for `lib/helper.py`, and `env` for `.env`."""
    folder, _, name = path.rpartition("/")
    stem = name.lstrip(".").partition(".")[0]
    if stem in _NAMED_BY_FOLDER and folder:
        stem = folder.rpartition("/")[2]
    return os.fsencode(stem)


def _words_in(file: Path) -> list[bytes]:
    if not (file.is_file() and os.access(file, os.R_OK)):
        return []
    with file.open("rb") as content:
        return _WORD.findall(content.read(files.MEGABYTE // 10))
