"""Running a campaign's commands on unchanged files, to learn how they behave."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from iloop.evaluate.commands import FIXED_SEED, SEED_VARIABLE, CommandFailed, Stage
from iloop.evaluate.footprint import Footprint
from iloop.optimize import builds, evaluation, held_out_runs, summary, swap
from iloop.optimize.campaign import answers, ledger, limits, modes, named
from iloop.optimize.campaign.answers import Expected
from iloop.optimize.campaign.campaign import Campaign
from iloop.optimize.campaign.rows import Reference
from iloop.optimize.campaign.state import CampaignState, Status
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


class DryRun:
    """`earlier` is the campaign's state so far, if its figures compare with the new ones."""

    def __init__(
        self, context: Context, campaign: Campaign, found: Checkpoint, earlier: CampaignState | None
    ) -> None:
        self.checkpoint = found
        """After the run, it leaves out the files that the commands generate."""
        self.warning = ""
        self.commands = evaluation.commands(context, campaign, earlier, "baseline")
        self.commands.test_total = 0  # The user may have added tests, or removed some.
        self.commands.footprint = Footprint()
        self.commands.expected_runs = probe.USUAL_RUNS
        self.commands.announce("starting")
        self._campaign = campaign
        self._earlier = earlier
        self._version = found.snapshot
        self._tracing = Tracing(campaign, self.commands, found)
        self._times = self._file_times(found.snapshot)
        self._evaluator = evaluation.evaluator(campaign, self.commands, found.snapshot)
        self._expected: Expected = {}
        self._runs: list[Reading] = []

    def run(self, description: str) -> Reference:
        """Returns the row for the journal. Raises CommandFailed or NoReading."""
        campaign, earlier = self._campaign, self._earlier
        gate_tests = self._build_and_gate()
        profile = self._calibrate()
        first = self._runs[0]
        holdout_tests = self._run_held_out(self._version)
        self.warning = builds.take_profile(campaign, self.commands, first)
        earlier_limits = earlier.limited if earlier else []
        limited = limits.at_reference(campaign.bindings.limits, self._runs, earlier_limits)

        self._learn_what_commands_write()
        choice = self._choose_pairing(profile)
        profile.spread_together = round(choice.spread_together, 3)
        state = CampaignState(
            counts=campaign.counts(),
            metric=first.name,
            unit=first.unit,
            maximize=self._is_higher_better(first),
            reader=earlier.reader if earlier else first.reader,
            test_total=first.test_total,
            profile=profile,
            reference_value=profile.value,
            best_value=profile.value,
            reference_version=self.checkpoint.snapshot,
            best_version=self.checkpoint.snapshot,
            expected=self._expected,
            others_at_reference={it.name: it.counts().experiments for it in campaign.neighbours()},
            pairing=choice.pairing,
            gate_tests=gate_tests,
            holdout_tests=holdout_tests,
            limited=limited,
        )
        return Reference(
            number=state.counts.experiments,
            status=Status.BASELINE,
            description=description,
            reason=summary.describe_noise(profile),
            value=state.best_value,
            columns=ledger.columns(first, None),
            version=state.best_version,
            state=state,
            source=summary.describe_source(first, state.maximize),
            method=choice.describe(),
            figures=limits.other_figures(self._runs, limited),
        )

    def _is_higher_better(self, first: Reading) -> bool:
        bindings = self._campaign.bindings
        if self._earlier:
            return self._earlier.maximize
        return bindings.maximize or bool(first.higher_is_better and not bindings.minimize)

    def _build_and_gate(self) -> TestCounts | None:
        bindings, evaluator, version = self._campaign.bindings, self._evaluator, self._version
        gated = None
        if bindings.build:
            self._tracing.follow("build", partial(evaluator.prepare, version))
        if bindings.gate:
            gated = self._tracing.follow("gate", partial(evaluator.gate, version))
        if bindings.checksum:
            self._expected[answers.CHECKSUM] = evaluator.checksum(version)
            if evaluator.checksum(version) != self._expected[answers.CHECKSUM]:
                raise CommandFailed(Stage.GATE, "--checksum prints something else on every run")
        return gated and checks.record(gated).counts

    def _measure(self) -> Reading:
        reading = self._evaluator.measure(self._version, evaluation.fresh_seed())
        if why := answers.why_wrong(reading, self._expected):
            raise CommandFailed(Stage.GATE, f"with nothing changed, {why}")
        self._runs.append(reading)
        return reading

    def _calibrate(self) -> NoiseProfile:
        """Learn how much the metric varies, and which answers every later run must repeat."""
        first = self._tracing.follow("first run", self._measure)
        self._expected.update(answers.of_query(first))
        profile = self._tracing.follow("later runs", partial(self._noise, first))
        self.commands.footprint = self._tracing.footprint(has_run_again=len(self._runs) > 1)
        profile.uses_seed = not profile.is_deterministic and self._mentions_seed()
        if first.correct:
            self._expected[answers.CORRECTNESS] = True
        return profile

    def _mentions_seed(self) -> bool:
        campaign = self._campaign
        scripts = named.metric_scripts(campaign.bindings, campaign.project)
        if any(SEED_VARIABLE in each for each in (campaign.bindings.metric, *scripts.values())):
            return True
        paths = campaign.snapshots.files(self._version)
        return named.any_mentions(campaign.project, paths, SEED_VARIABLE)

    def _run_held_out(self, version: str) -> TestCounts | None:
        measure = partial(self.commands.measure, version, FIXED_SEED)
        held_out_runs.try_metric(measure, self.commands, self._campaign)
        return held_out_runs.gate(self.commands.run_other, self._campaign, None)

    def _noise(self, first: Reading) -> NoiseProfile:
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
        return noise.calibrate(first, self._measure, allowed, tie_breakers)

    def _learn_what_commands_write(self) -> None:
        """Note those files in the setup, and take the generated ones out of the checkpoint."""
        campaign, snapshots = self._campaign, self._campaign.snapshots
        after = campaign.tracker.look(self.checkpoint)
        made = snapshots.files(after.snapshot).keys() - self._times.keys()
        beyond_scope = set(campaign.tracker.changed_out_of_scope(self.checkpoint, after))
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
            for path in sorted((written - rewritten - outputs).intersection(campaign.setup.named)):
                is_open = path not in campaign.scope.protect
                if is_open and self._is_made_again(path, after.snapshot):
                    outputs.add(path)
            campaign.amend(
                rewritten=sorted(rewritten),
                derived=sorted(rewritten - altered),
                generated=sorted(outputs),
            )
        kept = snapshots.files(after.snapshot).keys() - campaign.setup.generated
        self.checkpoint = Checkpoint(snapshots.take(kept), after.survey)

    def _choose_pairing(self, profile: NoiseProfile) -> probe.Choice:
        campaign, after = self._campaign, self.checkpoint
        watched = campaign.snapshots.files(after.snapshot)
        entries = {*after.survey.dirty, *after.survey.ignored}
        written = map(campaign.project.from_root, self._tracing.written)
        holding = {each for path in written for each in survey.entries_above(path)} & entries
        campaign.setup.outputs = sorted({*holding, *campaign.setup.generated} - watched.keys())
        self.commands.outputs = set(campaign.setup.outputs)
        job = evaluation.job(campaign, self.commands, after.snapshot, after.snapshot)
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
        self.commands.build(version, gate_follows=True)
        self.commands.gate(version)
        self.commands.measure(version, FIXED_SEED)
        self._run_held_out(version)
        if profile := self._campaign.bindings.profile:
            self.commands.run_other("profile", profile)

    def _touch_for_the_build(self, version: str) -> None:
        """A build with nothing to do would not show what it writes."""
        if self.commands.builds:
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
