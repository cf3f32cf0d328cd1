"""Taking a reference: measuring the user's files as they are. The first one is the baseline."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from iloop.evaluate import mirror
from iloop.evaluate.commands import FIXED_SEED, SEED_VARIABLE, CommandFailed, Stage
from iloop.evaluate.evaluator import SavedMeanwhile
from iloop.optimize import (
    answers,
    builds,
    evaluation,
    holdout,
    keeps,
    ledger,
    limits,
    modes,
    named,
    neighbours,
    opening,
    other_figures,
    probe,
    profiling,
    recovery,
    scope,
    strategy,
    swap,
)
from iloop.optimize.answers import Expected
from iloop.optimize.bindings import Bindings
from iloop.optimize.campaign import Campaign, CampaignLock, Setup
from iloop.optimize.rows import Reference, StateRow
from iloop.optimize.state import CampaignState, Status
from iloop.optimize.swap import SwapNote
from iloop.optimize.tree import CampaignTree
from iloop.readers.quantity import NoReading
from iloop.readers.reading import Reading
from iloop.readers.runners.counts import TestCounts
from iloop.record import aside, held_out_files, links, phase, restore, survey
from iloop.record.approvals import Permit
from iloop.record.globs import Globs
from iloop.record.locks import TreeLock
from iloop.record.repository import unfinished_operation
from iloop.record.watch import Checkpoint
from iloop.stats import noise
from iloop.stats.figures import figure
from iloop.stats.noise import MetricKind, NoiseProfile
from iloop.system import text
from iloop.system.errors import IloopError

# A timeout raised for a slow gate or a cluster's queue must not buy hours of paired runs.
_SECONDS_FOR_A_COMPARISON = 600


class Prepared(NamedTuple):
    events: str
    """What had to be done first: a recovery, a new reference and so on."""
    description: str

    @property
    def message(self) -> str:
        return text.lines(self.events, self.description)


def prepare(
    lock: TreeLock,
    permit: Permit,
    campaign: Campaign,
    goal: str,
    bindings: Bindings,
    why_new: str = "",
) -> Prepared:
    """Make the campaign ready for an experiment. Changes since the last one are the user's own.

    With `why_new`, the user has overruled a verdict, and a new reference is taken in any case.
    """
    permit.require(bindings.terms)
    events = [recovery.recover(lock)]
    campaign.project.hide_from_git(*scope.sandbox_patterns(bindings))
    with campaign.lock() as campaign_lock:
        earlier = campaign.setup if campaign.exists else Setup(goal, bindings)
        state = campaign.state()
        is_overruled = bool(why_new)
        if state and not is_overruled:
            events.append(_bring_keeps(lock, campaign))
            why_new = _why_outdated(lock, campaign, bindings)
        campaign.setup = replace(
            earlier.with_bindings(bindings), goal=goal, prefix=campaign.prefix_here
        )
        if not state or bindings.sandbox_root != earlier.bindings.sandbox_root:
            events.append(ledger.make_room(campaign))
        if not state:
            events.append(_take_reference(lock, campaign_lock, permit, campaign, None, "baseline"))
        elif why_new:
            comparable = state if bindings.measures_like(earlier.bindings) else None
            description = f"new reference: {why_new}"
            warning = _take_reference(
                lock, campaign_lock, permit, campaign, comparable, description
            )
            events += [f"Took a new reference: {why_new}.", warning]
            if comparable and not is_overruled:
                events.append(_warn_of_lost_keeps(lock, campaign, comparable))
        else:
            _build_again(lock, permit, campaign, state)
            if state.fixes:  # The edit that was to be fixed is gone.
                campaign.journal.append(StateRow(replace(state, build_fixes=0, gate_fixes=0)))
        campaign.save_setup(campaign_lock)
        campaign.approval.grant(bindings.terms)
        ledger.update(campaign)
        strategy.update(campaign)
    return Prepared(text.lines(*events), opening.describe(campaign))


def build_on_other_campaigns(
    lock: TreeLock, campaign_lock: CampaignLock, permit: Permit, campaign: Campaign
) -> None:
    """If others have kept changes in this tree, measure those without the edit that is on disk."""
    theirs = neighbours.kept_since_reference(lock, campaign)
    if not theirs:
        return
    store = campaign.snapshots
    tree = CampaignTree(campaign)
    best = tree.require_checkpoint()
    found = tree.watch.advance(lock, best)
    if unfinished_operation(campaign.project):
        return
    committed = survey.committed_between(campaign.project, best.survey, found.survey)
    moved = committed if tree.moved_head(best, found) else []
    if not theirs.keys() >= {*tree.changed_out_of_scope(best, found), *moved}:
        return  # The user has been at work too, so nothing will be judged.
    watched = {path: file for path, file in theirs.items() if tree.scope.includes(path)}
    base = store.compose(lock, neighbours.copy(campaign, watched), base=best.snapshot)
    paths = tree.changed(found.snapshot, base)
    names = text.some(sorted({file.campaign.name for file in theirs.values()}))
    with swap.recoverable(lock, campaign, SwapNote(campaign.name, found.snapshot, base, paths)):
        if saved := restore.switch(lock, store, found.snapshot, base, paths):
            raise SavedMeanwhile(saved)
        description = f"new reference: {names} kept a change"
        _take_reference(lock, campaign_lock, permit, campaign, campaign.state(), description)


def _build_again(lock: TreeLock, permit: Permit, campaign: Campaign, state: CampaignState) -> None:
    """A kill, or `iloop restore`, may have left the build of another version."""
    tree = CampaignTree(campaign)
    try:
        builds.build_best(lock, tree, evaluation.commands(permit, tree, state, "resuming"))
    except CommandFailed as failure:
        raise IloopError(_refusal(campaign, failure, None)) from None


def _bring_keeps(lock: TreeLock, campaign: Campaign) -> str:
    """A campaign that moves to another work tree goes on from its best, not from what is there."""
    if campaign.setup.project_key == campaign.project.key:
        return ""
    try:
        due = keeps.missing_on_disk(lock, campaign)
    except keeps.SnapshotsGone as error:
        return f"Warning: kept work may be missing here. {error}"
    if not due:
        return ""
    way_back = aside.save(campaign.project, due)
    swap.write_all_or_none(lock, campaign, due)
    return f"Brought the keeps from another work tree into {text.some(due)}. {way_back}"


def _warn_of_lost_keeps(lock: TreeLock, campaign: Campaign, earlier: CampaignState) -> str:
    value = campaign.require_state().best_value
    is_worse = value < earlier.best_value if earlier.maximize else value > earlier.best_value
    last = next(campaign.keeps(), None)
    if not (is_worse and last and last.number > earlier.reference_at):
        return ""
    with suppress(keeps.SnapshotsGone):
        held = {keep.row.number for keep in keeps.of_best(lock, campaign)}
        recent = [row.number for row in campaign.keeps() if row.number > earlier.reference_at]
        if lost := [f"#{number}" for number in reversed(recent) if number not in held]:
            return (
                f"Warning: these files lack {text.some(lost)}, and measure {figure(value)} where "
                f"the best was {figure(earlier.best_value)}. If you did not mean to undo that: "
                f"iloop restore {last.number} {campaign.name}"
            )
    return ""


def _why_outdated(lock: TreeLock, campaign: Campaign, bindings: Bindings) -> str:
    tree = CampaignTree(campaign)
    best = tree.best_checkpoint()
    if not best:
        return "this work tree had none"
    if bindings.terms != campaign.bindings.terms:
        return "the bindings changed"
    now = tree.watch.advance(lock, best)
    changed = tree.changed(best.snapshot, now.snapshot) + tree.changed_out_of_scope(best, now)
    if changed:
        return f"{text.some(changed, 3)} changed, and counts as your work"
    return tree.moved_head(best, now)


def _take_reference(
    lock: TreeLock,
    campaign_lock: CampaignLock,
    permit: Permit,
    campaign: Campaign,
    earlier: CampaignState | None,
    description: str,
) -> str:
    """`earlier` is the state so far, if its figures can be compared. Returns any warning."""
    setup = campaign.setup
    setup.project_key = campaign.project.key
    setup.named = named.find(setup.bindings, campaign.project).inside
    setup.held_out = held_out_files.patterns(campaign.project, campaign.held_out_files())
    setup.generated = []
    setup.rewritten = []
    setup.derived = []
    tree = CampaignTree(campaign)
    before = tree.watch.begin(lock)
    protected = tree.protected(before.snapshot)
    if behind_links := links.follow(campaign.project, protected).inside:
        setup.named = sorted({*setup.named, *behind_links})
        tree = CampaignTree(campaign)
        before = tree.watch.begin(lock)
    _check_scope(tree, before.snapshot)
    dry_run = _DryRun(lock, permit, tree, before, earlier)
    try:
        first, profile, expected = dry_run.calibrate()
        limited = limits.at_reference(
            setup.bindings.limits, dry_run.runs, earlier.limited if earlier else []
        )
        after = dry_run.learn_what_commands_write()
        choice = dry_run.choose_pairing(after, profile)
    except (CommandFailed, NoReading) as failure:
        raise IloopError(_refusal(campaign, failure, earlier)) from None
    profile.spread_together = round(choice.spread_together, 3)
    state = CampaignState(
        counts=campaign.counts(),
        metric=first.name,
        unit=first.unit,
        maximize=_is_higher_better(setup.bindings, first),
        reader=first.reader,
        test_total=first.test_total,
        profile=profile,
        reference_value=profile.value,
        best_value=profile.value,
        reference_version=after.snapshot,
        best_version=after.snapshot,
        expected=expected,
        others_at_reference=neighbours.progress(campaign),
        pairing=choice.pairing,
        is_chained=True,
        gate_tests=dry_run.gate_tests,
        holdout_tests=dry_run.holdout_tests,
        limited=limited,
    )
    if earlier:
        state.reference_at = state.counts.experiments
        state.unknown = earlier.unknown
        state.reader = earlier.reader
        state.maximize = earlier.maximize
        if _still_has_keeps(tree, earlier, after.snapshot):
            state.earlier_ratio = earlier.ratio
    row = Reference(
        number=state.counts.experiments,
        status=Status.BASELINE,
        description=description,
        reason=opening.describe_noise(profile),
        value=profile.value,
        columns=ledger.columns(first, None),
        version=after.snapshot,
        state=state,
        source=opening.describe_source(first, state.maximize),
        method=choice.describe(),
        figures=other_figures.of(dry_run.runs, limited),
    )
    # The checkpoint is written last: until it is there, the next command starts over.
    campaign.paths.checkpoint.unlink(missing_ok=True)
    campaign.save_setup(campaign_lock)
    campaign.journal.append(row)
    after.save(campaign.paths.checkpoint)
    return dry_run.warning


def _is_higher_better(bindings: Bindings, first: Reading) -> bool:
    if bindings.maximize or bindings.minimize:
        return bindings.maximize
    return bool(first.higher_is_better)


class _DryRun:
    """Runs the commands on unchanged files, to learn how they behave."""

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
        self.commands = evaluation.commands(permit, tree, earlier, "baseline")
        self.commands.test_total = 0  # The user may have added tests, or removed some.
        self._times = self._file_times(before.snapshot)
        self._started_at = _disk_time(lock)
        self.runs: list[Reading] = []
        self.warning = ""
        self.gate_tests: TestCounts | None = None
        self.holdout_tests: TestCounts | None = None

    def calibrate(self) -> tuple[Reading, NoiseProfile, Expected]:
        """Returns the first reading, the metric's profile, and the answers to expect."""
        bindings = self._campaign.bindings
        version = self._before.snapshot
        evaluator = evaluation.evaluator(self._lock, self._tree, self.commands, self._before)
        evaluator.prepare(version)
        self.gate_tests = evaluation.test_counts(evaluator.gate(version))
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

        first = measure()
        expected.update(answers.of_query(first))
        profile = self._profile(first, measure)
        profile.uses_seed = not profile.is_deterministic and self._mentions_seed()
        self.holdout_tests = self._run_held_out(version)
        self.warning = profiling.take(self._lock, self._campaign, self.commands, first)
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
        holdout.try_metric(self._lock, self.commands, self._campaign, version)
        return holdout.gate(self._lock, self.commands, self._campaign, None)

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

        def choose() -> probe.Choice:
            campaign.setup.outputs = self._outputs(after)
            original = evaluation.original(tree, after)
            return probe.choose(self._lock, tree, self.commands, original, profile)

        choice = choose()
        if set(self._outputs(after)).difference(campaign.setup.outputs):
            # An output that was up to date passed for an input, so the workspaces shared yours.
            restore.touch(
                self._lock, campaign.snapshots, after.snapshot, tree.editable(after.snapshot)
            )
            self._run_all(after.snapshot)
            choice = choose()
        return choice

    def _outputs(self, after: Checkpoint) -> list[str]:
        campaign = self._campaign
        written = mirror.outputs(campaign.project, after.survey, self._started_at)
        watched = campaign.snapshots.files(after.snapshot)
        return sorted({*written, *campaign.setup.generated} - watched.keys())

    def _is_made_again(self, path: str, version: str) -> bool:
        """Whether the commands bring a file back when it is taken away."""
        campaign = self._campaign
        without = campaign.snapshots.compose(self._lock, {path: None}, base=version)
        note = SwapNote(campaign.name, version, without, [path])
        with swap.recoverable(self._lock, campaign, note):
            restore.switch(self._lock, campaign.snapshots, version, without, [path])
            self._file_times(without)
            with suppress(CommandFailed):
                self._run_all(without)
            found = campaign.snapshots.save_files(self._lock, [path])
            # Whatever is there now is the commands' work, and gives way to the user's version.
            note.swapped_in = campaign.snapshots.compose(self._lock, found, base=version)
        return note.swapped_in == version

    def _run_all(self, version: str) -> None:
        self.commands.build(self._lock, version)
        self.commands.gate(self._lock, version)
        self.commands.measure(self._lock, version, FIXED_SEED)
        self._run_held_out(version)
        if profile := self._campaign.bindings.profile:
            self.commands.run_other(self._lock, "profile", profile)

    def _file_times(self, version: str, more: Iterable[str] = ()) -> dict[str, str]:
        campaign = self._campaign
        if campaign.bindings.build:  # A build with nothing to do would not show what it writes.
            restore.touch(self._lock, campaign.snapshots, version, self._tree.editable(version))
        root = campaign.project.root
        paths = [*campaign.snapshots.files(version), *more]
        return {path: survey.by_time(root / path) for path in paths}

    def _written_since(self, times: dict[str, str]) -> set[str]:
        root = self._campaign.project.root
        return {path for path, time in times.items() if survey.by_time(root / path) != time}


def _disk_time(lock: TreeLock) -> int:
    """Now, by the clock of the project's disk, which may be coarse or another machine's."""
    phase.announce(lock, "baseline: starting")
    return mirror.changed_at(lock.project.paths.phase)


def _still_has_keeps(tree: CampaignTree, earlier: CampaignState, version: str) -> bool:
    """Earlier gains count only while no file that they changed is back as it was."""
    snapshots = tree.campaign.snapshots
    for start in (tree.campaign.baseline().version, earlier.reference_version):
        if start not in snapshots or earlier.best_version not in snapshots:
            continue
        changed_by_keeps = set(tree.changed(start, earlier.best_version))
        if not changed_by_keeps.issubset(tree.changed(start, version)):
            return False
    return True


def _check_scope(tree: CampaignTree, version: str) -> None:
    present = tree.campaign.snapshots.files(version)
    if unmatched := tree.scope.edit.unmatched(present):
        raise IloopError(
            f"{text.some(unmatched)} matches no file in {tree.campaign.project.root}. Check the "
            "spelling: globs are written as in .gitignore, and skip the files that git ignores."
        )
    if unmatched := Globs(
        tree.campaign.bindings.protect, tree.campaign.project.ignores_case
    ).unmatched(present):
        raise IloopError(f"--protect {text.some(unmatched)} matches no file. Check the spelling.")
    if not tree.editable(version):
        raise IloopError(
            "Every file that --edit matches is protected, as a test or because a command names "
            "it. Give the exact path of each file that may change to --edit."
        )


def _refusal(campaign: Campaign, failure: Exception, earlier: CampaignState | None) -> str:
    message = (
        f"On the files as they stand, {text.sentence(str(failure))} Mend that, then start again."
    )
    if earlier:
        message += f" `iloop restore best {campaign.name}` brings back the best version."
    if isinstance(failure, CommandFailed):
        return text.lines(message, failure.output)
    return message
