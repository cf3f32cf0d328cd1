"""Running a campaign's commands on unchanged files, to learn how they behave."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from iloop.evaluate.commands import FIXED_SEED, SEED_VARIABLE, CommandFailed, Stage
from iloop.evaluate.evaluator import Evaluator
from iloop.evaluate.footprint import Footprint
from iloop.optimize import builds, evaluation, held_out_runs, swap
from iloop.optimize.campaign import answers, limits, modes, named
from iloop.optimize.campaign.answers import Expected
from iloop.optimize.campaign.campaign import Campaign
from iloop.optimize.campaign.limits import LimitedFigure
from iloop.optimize.campaign.state import CampaignState
from iloop.optimize.reference import probe
from iloop.optimize.reference.tracing import Tracing
from iloop.optimize.swap import SwapNote
from iloop.proof import checks
from iloop.readers.reading import Reading
from iloop.readers.runners.counts import TestCounts
from iloop.record.approvals import Context
from iloop.stats import noise
from iloop.stats.noise import MetricKind, NoiseProfile
from iloop.tree import restore, survey
from iloop.tree.tracker import Checkpoint

# A timeout raised for a slow gate or a cluster's queue must not buy hours of paired runs.
_SECONDS_FOR_A_COMPARISON = 600


class Learnt(NamedTuple):
    runs: list[Reading]
    profile: NoiseProfile
    expected: Expected
    limited: list[LimitedFigure]
    gate_tests: TestCounts | None
    holdout_tests: TestCounts | None
    footprint: Footprint
    choice: probe.Choice
    checkpoint: Checkpoint
    """It leaves out the files that the commands generate."""
    warning: str


class DryRun:
    def __init__(
        self,
        context: Context,
        campaign: Campaign,
        before: Checkpoint,
        earlier: CampaignState | None,
    ) -> None:
        self._campaign = campaign
        self._before = before
        self._earlier = earlier
        self._commands = evaluation.commands(context, campaign, earlier, "baseline")
        self._commands.test_total = 0  # The user may have added tests, or removed some.
        self._commands.footprint = Footprint()
        self._commands.expected_runs = probe.USUAL_RUNS
        self._commands.announce("starting")
        self._tracing = Tracing(campaign, self._commands, before)
        self._times = self._file_times(before.snapshot)
        self._runs: list[Reading] = []

    def run(self) -> Learnt:
        version = self._before.snapshot
        evaluator = evaluation.evaluator(self._campaign, self._commands, version)
        gate_tests, expected = self._build_and_gate(evaluator)
        profile = self._calibrate(evaluator, expected)

        holdout_tests = self._run_held_out(version)
        warning = builds.take_profile(self._campaign, self._commands, self._runs[0])
        earlier_limits = self._earlier.limited if self._earlier else []
        limited = limits.at_reference(self._campaign.bindings.limits, self._runs, earlier_limits)

        after = self._learn_what_commands_write()
        choice = self._choose_pairing(after, profile)
        profile.spread_together = round(choice.spread_together, 3)
        return Learnt(
            runs=self._runs,
            profile=profile,
            expected=expected,
            limited=limited,
            gate_tests=gate_tests,
            holdout_tests=holdout_tests,
            footprint=self._commands.footprint,
            choice=choice,
            checkpoint=after,
            warning=warning,
        )

    def _build_and_gate(self, evaluator: Evaluator) -> tuple[TestCounts | None, Expected]:
        bindings = self._campaign.bindings
        version = self._before.snapshot
        if bindings.build:
            self._tracing.follow("build", partial(evaluator.prepare, version))
        gated = (
            self._tracing.follow("gate", partial(evaluator.gate, version))
            if bindings.gate
            else None
        )

        expected: Expected = {}
        if bindings.checksum:
            expected[answers.CHECKSUM] = evaluator.checksum(version)
            if evaluator.checksum(version) != expected[answers.CHECKSUM]:
                raise CommandFailed(Stage.GATE, "--checksum prints something else on every run")
        return gated and checks.record(gated).counts, expected

    def _calibrate(self, evaluator: Evaluator, expected: Expected) -> NoiseProfile:
        """It adds the answers that the metric gives to those that are expected."""

        def measure() -> Reading:
            reading = evaluator.measure(self._before.snapshot, evaluation.fresh_seed())
            if why := answers.why_wrong(reading, expected):
                raise CommandFailed(Stage.GATE, f"with nothing changed, {why}")
            self._runs.append(reading)
            return reading

        first = self._tracing.follow("first run", measure)
        expected.update(answers.of_query(first))
        profile = self._tracing.follow("later runs", partial(self._profile, first, measure))
        self._commands.footprint = self._tracing.footprint(has_run_again=len(self._runs) > 1)
        profile.uses_seed = not profile.is_deterministic and self._mentions_seed()
        if first.correct:
            expected[answers.CORRECTNESS] = True
        return profile

    def _mentions_seed(self) -> bool:
        campaign = self._campaign
        scripts = named.metric_scripts(campaign.bindings, campaign.project)
        if any(SEED_VARIABLE in each for each in (campaign.bindings.metric, *scripts.values())):
            return True
        paths = campaign.snapshots.files(self._before.snapshot)
        return named.any_mentions(campaign.project, paths, SEED_VARIABLE)

    def _run_held_out(self, version: str) -> TestCounts | None:
        measure = partial(self._commands.measure, version, FIXED_SEED)
        held_out_runs.try_metric(measure, self._commands, self._campaign)
        return held_out_runs.gate(
            self._commands.run_other,
            self._campaign,
            None,
        )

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

    def _learn_what_commands_write(self) -> Checkpoint:
        """Note those files in the setup, and return the checkpoint without the generated ones."""
        campaign = self._campaign
        setup = self._campaign.setup
        snapshots = self._campaign.snapshots
        after = campaign.tracker.look(self._before)
        made = snapshots.files(after.snapshot).keys() - self._times.keys()
        beyond_scope = set(campaign.tracker.changed_out_of_scope(self._before, after))
        written = made | beyond_scope | self._written_since(self._times)
        if written:
            # A file written once may be a save of the user's, so see which are written again.
            first = after
            self._touch_for_the_build(first.snapshot)
            times = self._file_times(first.snapshot, beyond_scope)
            self._run_all(first.snapshot)
            after = campaign.tracker.look(first)
            written &= self._written_since(times)
            altered = set(snapshots.changed(first.snapshot, after.snapshot))
            rewritten = set(filter(campaign.scope.is_editable, written - made))
            outputs = (written - rewritten) & (made | altered | beyond_scope)
            # These came out the same: they are outputs, or else scripts that a formatter went over.
            for path in sorted((written - rewritten - outputs).intersection(setup.named)):
                is_open = path not in campaign.scope.protect
                if is_open and self._is_made_again(path, after.snapshot):
                    outputs.add(path)
            campaign.amend(
                rewritten=sorted(rewritten),
                derived=sorted(rewritten - altered),
                generated=sorted(outputs),
            )
        kept = snapshots.files(after.snapshot).keys() - campaign.setup.generated
        return Checkpoint(snapshots.take(kept), after.survey)

    def _choose_pairing(self, after: Checkpoint, profile: NoiseProfile) -> probe.Choice:
        campaign = self._campaign
        watched = campaign.snapshots.files(after.snapshot)
        entries = {*after.survey.dirty, *after.survey.ignored}
        written = map(campaign.project.from_root, self._tracing.written)
        holding = {each for path in written for each in survey.entries_above(path)} & entries
        campaign.setup.outputs = sorted({*holding, *campaign.setup.generated} - watched.keys())
        self._commands.outputs = set(campaign.setup.outputs)
        job = evaluation.job(campaign, self._commands, after.snapshot, after.snapshot)
        job.paths = campaign.tracker.editable(after.snapshot)
        choice = probe.choose(campaign, job, profile, self._tracing.doubt)
        choice.warnings = self._tracing.warnings
        return choice

    def _is_made_again(self, path: str, version: str) -> bool:
        """Whether the commands bring a file back when it is taken away."""
        campaign = self._campaign
        without = campaign.snapshots.compose({path: None}, base=version)
        note = SwapNote(campaign.name, version, without, [path])
        with swap.recoverable(campaign, note):
            restore.switch(campaign.snapshots, version, without, [path])
            self._touch_for_the_build(without)
            with suppress(CommandFailed):
                self._run_all(without)
            found = campaign.snapshots.save_files([path])
            # Whatever is there now is the commands' work, and gives way to the user's version.
            note.swapped_in = campaign.snapshots.compose(found, base=version)
        return note.swapped_in == version

    def _run_all(self, version: str) -> None:
        self._commands.build(version, gate_follows=True)
        self._commands.gate(version)
        self._commands.measure(version, FIXED_SEED)
        self._run_held_out(version)
        if profile := self._campaign.bindings.profile:
            self._commands.run_other("profile", profile)

    def _touch_for_the_build(self, version: str) -> None:
        """A build with nothing to do would not show what it writes."""
        if self._commands.builds:
            editable = self._campaign.tracker.editable(version)
            restore.touch(self._campaign.snapshots, version, editable)

    def _file_times(self, version: str, more: Iterable[str] = ()) -> dict[str, str]:
        campaign = self._campaign
        root = campaign.project.root
        paths = [*campaign.snapshots.files(version), *more]
        return {path: survey.by_time(root / path) for path in paths}

    def _written_since(self, times: dict[str, str]) -> set[str]:
        root = self._campaign.project.root
        return {path for path, time in times.items() if survey.by_time(root / path) != time}
