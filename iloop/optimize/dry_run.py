"""Running a campaign's commands on unchanged files, to learn how they behave."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from iloop.evaluate.commands import FIXED_SEED, SEED_VARIABLE, CommandFailed, Stage
from iloop.evaluate.footprint import Footprint
from iloop.optimize import (
    answers,
    evaluation,
    holdout,
    modes,
    named,
    probe,
    profiling,
    swap,
)
from iloop.optimize.answers import Expected
from iloop.optimize.state import CampaignState
from iloop.optimize.swap import SwapNote
from iloop.optimize.tracing import Tracing
from iloop.optimize.tree import CampaignTree
from iloop.readers.reading import Reading
from iloop.readers.runners.counts import TestCounts
from iloop.record import restore, survey
from iloop.record.approvals import Permit
from iloop.record.locks import TreeLock
from iloop.record.watch import Checkpoint
from iloop.stats import noise
from iloop.stats.noise import MetricKind, NoiseProfile

# A timeout raised for a slow gate or a cluster's queue must not buy hours of paired runs.
_SECONDS_FOR_A_COMPARISON = 600


class DryRun:
    def __init__(
        self,
        lock: TreeLock,
        permit: Permit,
        tree: CampaignTree,
        before: Checkpoint,
        earlier: CampaignState | None,
    ) -> None:
        self._lock = lock
        self._tree = tree
        self._campaign = tree.campaign
        self._before = before
        self._earlier = earlier
        self._commands = evaluation.commands(permit, tree, earlier, "baseline")
        self._commands.test_total = 0  # The user may have added tests, or removed some.
        self._commands.footprint = Footprint()
        self._commands.expected_runs = probe.USUAL_RUNS
        self._commands.announce(lock, "starting")
        self._tracing = Tracing(lock, tree, self._commands, before)
        self._times = self._file_times(before.snapshot)
        self.runs: list[Reading] = []
        self.profile_warning = ""
        self.gate_tests: TestCounts | None = None
        self.holdout_tests: TestCounts | None = None

    @property
    def footprint(self) -> Footprint:
        return self._commands.footprint

    def calibrate(self) -> tuple[Reading, NoiseProfile, Expected]:
        """Returns the first reading, the metric's profile, and the answers to expect."""
        bindings = self._campaign.bindings
        version = self._before.snapshot
        evaluator = evaluation.evaluator(self._lock, self._tree, self._commands, version)
        follow = self._tracing.follow
        if bindings.build:
            follow("build", partial(evaluator.prepare, version))
        if bindings.gate:
            gated = follow("gate", partial(evaluator.gate, version))
            self.gate_tests = evaluation.test_counts(gated)
        expected: Expected = {}
        if bindings.checksum:
            expected[answers.CHECKSUM] = evaluator.checksum(version)
            if evaluator.checksum(version) != expected[answers.CHECKSUM]:
                raise CommandFailed(Stage.GATE, "--checksum prints something else on every run")

        def measure() -> Reading:
            reading = evaluator.measure(version, evaluation.fresh_seed())
            if why := answers.why_wrong(reading, expected):
                raise CommandFailed(Stage.GATE, f"with nothing changed, {why}")
            self.runs.append(reading)
            return reading

        first = follow("first run", measure)
        expected.update(answers.of_query(first))
        profile = follow("later runs", partial(self._profile, first, measure))
        self._commands.footprint = self._tracing.footprint(has_run_again=len(self.runs) > 1)
        profile.uses_seed = not profile.is_deterministic and self._mentions_seed()
        self.holdout_tests = self._run_held_out(version)
        self.profile_warning = profiling.take(self._lock, self._campaign, self._commands, first)
        if first.correct:
            expected[answers.CORRECTNESS] = True
        return first, profile, expected

    def _mentions_seed(self) -> bool:
        campaign = self._campaign
        scripts = named.metric_scripts(campaign.bindings, campaign.project)
        if any(SEED_VARIABLE in each for each in (campaign.bindings.metric, *scripts.values())):
            return True
        paths = campaign.snapshots.files(self._before.snapshot)
        return named.any_mentions(campaign.project, paths, SEED_VARIABLE)

    def _run_held_out(self, version: str) -> TestCounts | None:
        measure = partial(self._commands.measure, self._lock, version, FIXED_SEED)
        holdout.try_metric(measure, self._commands, self._campaign)
        return holdout.gate(partial(self._commands.run_other, self._lock), self._campaign, None)

    def _profile(self, first: Reading, measure: Callable[[], Reading]) -> NoiseProfile:
        bindings = self._campaign.bindings
        if self._earlier and self._earlier.profile.kind is MetricKind.EXPENSIVE:
            # Its deviation is measured only once.
            profile = self._earlier.profile
            profile = replace(profile, value=first.value, parts=first.parts, samples=[first.value])
            profile = replace(profile, seconds=first.seconds, age=0).as_varying()
            if profile.kind is MetricKind.EXPENSIVE:
                return profile
        tie_breakers = modes.of(bindings).tie_breakers
        if any(name not in first.fields for name in tie_breakers):
            tie_breakers = ()
        allowed = min(bindings.timeout or _SECONDS_FOR_A_COMPARISON, _SECONDS_FOR_A_COMPARISON)
        return noise.calibrate(first, measure, allowed, tie_breakers)

    def learn_what_commands_write(self) -> Checkpoint:
        """Note those files in the setup, and return the checkpoint without the generated ones."""
        tree = self._tree
        setup = self._campaign.setup
        snapshots = self._campaign.snapshots
        after = tree.watch.advance(self._lock, self._before)
        made = snapshots.files(after.snapshot).keys() - self._times.keys()
        beyond_scope = set(tree.changed_out_of_scope(self._before, after))
        written = made | beyond_scope | self._written_since(self._times)
        if written:
            # A file written once may be a save of the user's, so see which are written again.
            first = after
            self._touch_for_the_build(first.snapshot)
            times = self._file_times(first.snapshot, beyond_scope)
            self._run_all(first.snapshot)
            after = tree.watch.advance(self._lock, first)
            written &= self._written_since(times)
            altered = set(snapshots.changed(first.snapshot, after.snapshot))
            rewritten = set(filter(tree.scope.is_editable, written - made))
            outputs = (written - rewritten) & (made | altered | beyond_scope)
            # These came out the same: they are outputs, or else scripts that a formatter went over.
            for path in sorted((written - rewritten - outputs).intersection(setup.named)):
                is_open = not tree.scope.is_protected_explicitly(path)
                if is_open and self._is_made_again(path, after.snapshot):
                    outputs.add(path)
            setup.rewritten = sorted(rewritten)
            setup.derived = sorted(rewritten - altered)
            setup.generated = sorted(outputs)
        kept = snapshots.files(after.snapshot).keys() - setup.generated
        return Checkpoint(snapshots.take(self._lock, kept), after.survey)

    def choose_pairing(self, after: Checkpoint, profile: NoiseProfile) -> probe.Choice:
        campaign = self._campaign
        tree = CampaignTree(campaign)
        watched = campaign.snapshots.files(after.snapshot)
        entries = {*after.survey.dirty, *after.survey.ignored}
        written = map(campaign.project.from_root, self._tracing.written)
        holding = {each for path in written for each in survey.entries_above(path)} & entries
        campaign.setup.outputs = sorted({*holding, *campaign.setup.generated} - watched.keys())
        self._commands.outputs = set(campaign.setup.outputs)
        job = evaluation.job(self._lock, tree, self._commands, after.snapshot, after.snapshot)
        job.paths = tree.editable(after.snapshot)
        choice = probe.choose(campaign, job, profile, self._tracing.doubt)
        choice.warnings = self._tracing.warnings
        return choice

    def _is_made_again(self, path: str, version: str) -> bool:
        """Whether the commands bring a file back when it is taken away."""
        campaign = self._campaign
        without = campaign.snapshots.compose(self._lock, {path: None}, base=version)
        note = SwapNote(campaign.name, version, without, [path])
        with swap.recoverable(self._lock, campaign, note):
            restore.switch(self._lock, campaign.snapshots, version, without, [path])
            self._touch_for_the_build(without)
            with suppress(CommandFailed):
                self._run_all(without)
            found = campaign.snapshots.save_files(self._lock, [path])
            # Whatever is there now is the commands' work, and gives way to the user's version.
            note.swapped_in = campaign.snapshots.compose(self._lock, found, base=version)
        return note.swapped_in == version

    def _run_all(self, version: str) -> None:
        self._commands.build(self._lock, version, gate_follows=True)
        self._commands.gate(self._lock, version)
        self._commands.measure(self._lock, version, FIXED_SEED)
        self._run_held_out(version)
        if profile := self._campaign.bindings.profile:
            self._commands.run_other(self._lock, "profile", profile)

    def _touch_for_the_build(self, version: str) -> None:
        """A build with nothing to do would not show what it writes."""
        if self._commands.builds:
            editable = self._tree.editable(version)
            restore.touch(self._lock, self._campaign.snapshots, version, editable)

    def _file_times(self, version: str, more: Iterable[str] = ()) -> dict[str, str]:
        campaign = self._campaign
        root = campaign.project.root
        paths = [*campaign.snapshots.files(version), *more]
        return {path: survey.by_time(root / path) for path in paths}

    def _written_since(self, times: dict[str, str]) -> set[str]:
        root = self._campaign.project.root
        return {path for path, time in times.items() if survey.by_time(root / path) != time}
