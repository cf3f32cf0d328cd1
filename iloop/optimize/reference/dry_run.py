"""Running a campaign's commands on unchanged files, to learn how they behave."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from iloop.concerns import Concern
from iloop.evaluate import inventory, machine
from iloop.evaluate.commands import FIXED_SEED, SEED_VARIABLE, CommandFailed, Commands, Stage
from iloop.evaluate.footprint import Access, Footprint, Tracer
from iloop.evaluate.inventory import Reads
from iloop.optimize import builds, evaluation, summary, swap
from iloop.optimize.campaign import answers, ledger, limits, named
from iloop.optimize.campaign.answers import Expected
from iloop.optimize.campaign.bindings import mode_of
from iloop.optimize.campaign.campaign import Campaign
from iloop.optimize.campaign.rows import Reference
from iloop.optimize.campaign.state import CampaignState, Status
from iloop.optimize.reference import probe
from iloop.optimize.swap import SwapNote
from iloop.proof import checks
from iloop.readers import direction
from iloop.readers.reading import Reading
from iloop.readers.runners.counts import TestCounts
from iloop.record import layout
from iloop.record.approvals import Context
from iloop.stats import noise
from iloop.stats.noise import MetricKind, NoiseProfile
from iloop.system import clock, text
from iloop.system.errors import IloopError, Problem
from iloop.tree import restore, survey
from iloop.tree.tracker import Checkpoint

# A timeout raised for a slow gate or a cluster's queue must not buy hours of paired runs.
_SECONDS_FOR_A_COMPARISON = 600
T = TypeVar("T")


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
            is_sum=first.is_sum,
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
            method=text.lines(choice.describe(), summary.advice_on_precision(profile, first)),
            measured_on=machine.describe(
                campaign.project.root, named.shell_texts(campaign.bindings, campaign.project)
            ),
            commit=self.checkpoint.survey.head,
            figures=limits.other_figures(self._runs, limited),
        )

    def _is_higher_better(self, first: Reading) -> bool:
        if self._earlier:
            return self._earlier.maximize
        setup = self._campaign.setup
        given = {"maximize": setup.bindings.maximize, "minimize": setup.bindings.minimize}
        return direction.is_higher_better(first, setup.goal, **given)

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
        self._is_higher_better(first)  # If that is in doubt, there is no point in more runs.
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
        evaluation.try_held_out_metric(measure, self.commands, self._campaign)
        return evaluation.gate_held_out(self.commands.run_other, self._campaign, None)

    def _noise(self, first: Reading) -> NoiseProfile:
        bindings = self._campaign.bindings
        if self._earlier and self._earlier.profile.kind is MetricKind.EXPENSIVE:
            # Its deviation is measured only once.
            profile = self._earlier.profile
            profile = replace(profile, value=first.value, parts=first.parts, samples=[first.value])
            profile = replace(profile, seconds=first.seconds, age=0).as_varying()
            if profile.kind is MetricKind.EXPENSIVE:
                return profile
        tie_breakers = mode_of(bindings).tie_breakers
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


class Tracing:
    """The baseline runs each of its commands through `follow`, and then calls `footprint`."""

    def __init__(self, campaign: Campaign, commands: Commands, on_disk: Checkpoint) -> None:
        project = campaign.project
        self._campaign = campaign
        self._commands = commands
        self._version = on_disk.snapshot
        self._editable = campaign.tracker.editable(on_disk.snapshot)
        self._sources = set(map(project.from_top, self._editable))
        self._watched = set(map(project.from_top, campaign.snapshots.files(on_disk.snapshot)))
        self._tracer = Tracer(
            project.top,
            commands.marker,
            self._sources,
            map(project.from_top, on_disk.survey.ignored),
            partial(named.places_outside, campaign.bindings, project),
        )
        self._stages = {name: Access() for name in ("build", "gate", "first run", "later runs")}
        self._sees_reads = inventory.records_reads(project.paths.local)
        self.doubt = ""
        """Why copies of the project cannot be shown to measure the right files."""
        self.warnings: list[Concern] = []
        self._touch_sources()

    @property
    def written(self) -> list[str]:
        """Every file in the work tree that a command has written."""
        return [path for path in self._tracer.written if not os.path.isabs(path)]

    def follow(self, stage: str, run: Callable[[], T]) -> T:
        original = self._campaign.project.original_top
        at_home = Reads(original, self._sources) if original else None
        self._stages[stage], result = self._trace(run)
        if original and at_home and stage != "later runs":
            self._refuse_a_leak(original, at_home.seen() - self._stages[stage].read, run)
        return result

    def footprint(self, *, has_run_again: bool) -> Footprint:
        """It may build and run once more, to tell what is made from the editable files."""
        commands, version = self._commands, self._version
        build, gate, first, later = self._stages.values()
        results = later.written if has_run_again else first.written
        read = first.read | later.read if self._sees_reads else self._tracer.written
        made_once = (build.written | gate.written | first.written) - results
        footprint = Footprint(results=sorted(results), places=sorted(self._tracer.places))
        built = set(results)
        used = made_once & read
        by_metric = set(results)
        if used:
            self._touch_sources()
            began = clock.now()
            rebuild, _ = self._trace(partial(commands.build, version))
            rerun, _ = self._trace(partial(commands.measure, version, FIXED_SEED))
            by_metric |= rerun.written
            built |= rebuild.written | rerun.written
            if from_gate := (used & gate.written) - built:
                regate, _ = self._trace(partial(commands.gate, version))
                footprint.gate_builds = not from_gate.isdisjoint(regate.written)
                built |= regate.written if footprint.gate_builds else set()
            footprint.rebuild_seconds = round(clock.now() - began, 1)
        built &= made_once | results
        products = used & built
        footprint.built = sorted(built)
        footprint.products = sorted(products)
        footprint.installed = sorted(filter(_is_installed, self._tracer.written))
        outside = filter(os.path.isabs, (products | (by_metric & built)) - later.appended)
        footprint.outside = sorted({*outside, *footprint.installed})
        footprint.bulky = self._tracer.bulky_inputs(layout.workspaces())
        self._judge_dependence(footprint, read | first.read)
        return footprint

    def _judge_dependence(self, footprint: Footprint, read_by_metric: set[str]) -> None:
        commands = self._commands
        build, gate = self._stages["build"], self._stages["gate"]
        if not (self._sees_reads and inventory.records_reads(layout.workspaces())):
            self.doubt = "this disk records no access times, which would show what a copy reads"
            return
        footprint.sees_reads = True
        from_sources = self._sources | build.written
        if commands.gate_line and from_sources.isdisjoint(gate.read):
            self.warnings.append(Concern.GATE_READS_NOTHING)
        if footprint.products or not from_sources.isdisjoint(read_by_metric):
            return
        self.doubt = "the metric read no editable file, and nothing built from one"
        # A build that goes by content has nothing to do at the baseline, and so shows nothing.
        if commands.build_line and build.read and not build.written:
            return
        footprint.gate_builds = not (commands.build_line or from_sources.isdisjoint(gate.read))
        self.warnings.append(Concern.METRIC_READS_NOTHING)

    def _trace(self, run: Callable[[], T]) -> tuple[Access, T]:
        with self._tracer.following() as access:
            result = run()
        access.written -= self._watched
        return access, result

    def _refuse_a_leak(self, original: Path, leaked: set[str], run: Callable[[], object]) -> None:
        """In a worktree, a command that reads the user's own files would see no experiment."""
        if not leaked:
            return
        at_home = Reads(original, leaked)  # Once more, since the user may have opened them.
        run()
        if leaked := at_home.seen():
            raise IloopError(Problem.WORKTREE_LEAKS, files=sorted(leaked), folder=original)

    def _touch_sources(self) -> None:
        """A build with nothing to do would not show what it writes."""
        restore.touch(self._campaign.snapshots, self._version, self._editable)


def _is_installed(path: str) -> bool:
    return os.path.isabs(path) and "/site-packages/" in path
