"""Taking a reference: measuring the user's files as they are. The first one is the baseline."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from iloop.evaluate.commands import CommandFailed, Stage
from iloop.optimize import answers, evaluation, ledger, modes, recovery, scope, strategy
from iloop.optimize.answers import Expected
from iloop.optimize.bindings import Bindings
from iloop.optimize.campaign import Campaign, CampaignLock, Setup
from iloop.optimize.rows import Reference, StateRow
from iloop.optimize.state import CampaignState, Status
from iloop.optimize.tree import CampaignTree
from iloop.readers.reading import NoReading, Reading
from iloop.record import restore, survey
from iloop.record.approvals import Permit
from iloop.record.globs import Globs
from iloop.record.locks import TreeLock
from iloop.record.watch import Checkpoint
from iloop.stats import noise
from iloop.stats.figures import better_direction, figure
from iloop.stats.noise import MetricKind, NoiseProfile
from iloop.system import clock, text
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
    lock: TreeLock, permit: Permit, campaign: Campaign, goal: str, bindings: Bindings
) -> Prepared:
    """Make the campaign ready for an experiment. Changes since the last one are the user's own."""
    permit.require(bindings.terms)
    events = [recovery.recover(lock)]
    campaign.project.hide_from_git(*scope.sandbox_patterns(bindings))
    with campaign.lock() as campaign_lock:
        earlier = campaign.setup if campaign.exists else Setup(goal, bindings)
        state = campaign.state()
        why_new = ""
        if state:
            why_new = _why_outdated(lock, campaign, bindings)
        campaign.setup = replace(earlier.with_bindings(bindings), goal=goal)
        if not state or bindings.sandbox_root != earlier.bindings.sandbox_root:
            events.append(ledger.make_room(campaign))
        if not state:
            _take_reference(lock, campaign_lock, permit, campaign, None, "baseline")
        elif why_new:
            comparable = state if bindings.measures_like(earlier.bindings) else None
            description = f"new reference: {why_new}"
            _take_reference(lock, campaign_lock, permit, campaign, comparable, description)
            events.append(f"Took a new reference: {why_new}.")
        elif state.fixes:  # The edit that was to be fixed is gone.
            campaign.journal.append(StateRow(replace(state, build_fixes=0, gate_fixes=0)))
        campaign.save_setup(campaign_lock)
        campaign.approval.grant(bindings.terms)
        ledger.update(campaign)
        strategy.update(campaign)
    return Prepared(text.lines(*events), _describe(campaign))


def _why_outdated(lock: TreeLock, campaign: Campaign, bindings: Bindings) -> str:
    tree = CampaignTree(campaign)
    best = tree.best_checkpoint()
    if not best and campaign.counts().kept:
        return "this work tree had none; if kept work is missing here, `iloop land` brings it"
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
) -> None:
    """`earlier` is the state so far, if its figures can be compared with the new ones."""
    setup = campaign.setup
    setup.project_key = campaign.project.key
    setup.named = scope.named_files(setup.bindings, campaign.project.root)
    setup.generated = []
    setup.rewritten = []
    tree = CampaignTree(campaign)
    before = tree.watch.begin(lock)
    _check_scope(tree, before.snapshot)
    dry_run = _DryRun(lock, permit, tree, before, earlier)
    try:
        first, profile, expected = dry_run.calibrate()
        after = dry_run.learn_what_commands_write()
    except (CommandFailed, NoReading) as failure:
        raise IloopError(_refusal(campaign, failure, earlier)) from None
    state = CampaignState(
        counts=campaign.counts(),
        metric=first.name,
        unit=first.unit,
        maximize=setup.bindings.maximize,
        profile=profile,
        reference_value=profile.value,
        best_value=profile.value,
        reference_version=after.snapshot,
        best_version=after.snapshot,
        expected=expected,
    )
    if earlier:
        state.reference_at = state.counts.experiments
        state.unknown = earlier.unknown
        if _still_has_keeps(tree, earlier, after.snapshot):
            state.earlier_ratio = earlier.ratio
    row = Reference(
        number=state.counts.experiments,
        status=Status.BASELINE,
        description=description,
        reason=_describe_noise(profile),
        value=profile.value,
        columns=ledger.columns(first, None),
        version=after.snapshot,
        state=state,
    )
    # The checkpoint is written last: until it is there, the next command starts over.
    campaign.paths.checkpoint.unlink(missing_ok=True)
    campaign.save_setup(campaign_lock)
    campaign.journal.append(row)
    after.save(campaign.paths.checkpoint)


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
        self._commands = evaluation.commands(permit, tree, earlier, "baseline")
        self._times = self._file_times(before.snapshot)

    def calibrate(self) -> tuple[Reading, NoiseProfile, Expected]:
        """Returns the first reading, the metric's profile, and the answers to expect."""
        bindings = self._campaign.bindings
        version = self._before.snapshot
        evaluator = evaluation.evaluator(self._lock, self._tree, self._commands, version, [])
        build_seconds = evaluator.prepare(version)
        evaluator.gate(version)
        expected: Expected = {}
        if bindings.checksum:
            expected[answers.CHECKSUM] = evaluator.checksum(version)
            if evaluator.checksum(version) != expected[answers.CHECKSUM]:
                raise CommandFailed(Stage.GATE, "--checksum prints something else on every run")

        def measure() -> Reading:
            reading = evaluator.measure(version)
            if why := answers.why_wrong(reading, expected):
                raise CommandFailed(Stage.GATE, f"with nothing changed, {why}")
            return replace(reading, seconds=reading.seconds + build_seconds)

        first = measure()
        expected.update(answers.of_query(first))
        profile = self._profile(first, measure)
        if first.correct:
            expected[answers.CORRECTNESS] = True
        return first, profile, expected

    def _profile(self, first: Reading, measure: Callable[[], Reading]) -> NoiseProfile:
        bindings = self._campaign.bindings
        if self._earlier and self._earlier.profile.kind is MetricKind.EXPENSIVE:
            # Its deviation is measured only once.
            profile = self._earlier.profile
            return replace(
                profile, value=first.value, parts=first.parts, samples=[first.value], age=0
            )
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
        written = made | self._written_since(self._times)
        if written:
            # A file written once may be a save of the user's, so see which are written again.
            first = after
            times = self._file_times(first.snapshot)
            self._run_all(first.snapshot)
            after = tree.watch.advance(self._lock, first)
            written &= self._written_since(times)
            altered = set(snapshots.changed(first.snapshot, after.snapshot))
            # A test that a formatter rewrites to the same bytes stays protected.
            outputs = written & (made | altered | set(setup.named))
            setup.rewritten = sorted(filter(tree.scope.is_editable, written - made))
            setup.generated = sorted(outputs.difference(setup.rewritten))
        setup.generated += tree.changed_out_of_scope(self._before, after)
        kept = snapshots.files(after.snapshot).keys() - setup.generated
        return Checkpoint(snapshots.take(self._lock, kept), after.survey)

    def _run_all(self, version: str) -> None:
        evaluator = evaluation.evaluator(self._lock, self._tree, self._commands, version, [])
        evaluator.prepare(version)
        evaluator.gate(version)
        evaluator.measure(version)

    def _file_times(self, version: str) -> dict[str, str]:
        campaign = self._campaign
        if campaign.bindings.build:  # A build with nothing to do would not show what it writes.
            restore.touch(self._lock, campaign.snapshots, version, self._tree.editable(version))
        root = campaign.project.root
        return {path: survey.by_time(root / path) for path in campaign.snapshots.files(version)}

    def _written_since(self, times: dict[str, str]) -> set[str]:
        root = self._campaign.project.root
        return {path for path, time in times.items() if survey.by_time(root / path) != time}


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
    if unmatched := Globs(tree.campaign.bindings.protect).unmatched(present):
        raise IloopError(f"--protect {text.some(unmatched)} matches no file. Check the spelling.")
    if not tree.editable(version):
        raise IloopError(
            "Every file that --edit matches is protected, as a test or because a command names "
            "it. Give the exact path of each file that may change to --edit."
        )


def _refusal(campaign: Campaign, failure: Exception, earlier: CampaignState | None) -> str:
    message = (
        f"On the files as they stand, {str(failure).rstrip('.')}. Mend that, then start again."
    )
    if earlier:
        message += f" `iloop restore best {campaign.name}` brings back the best version."
    if isinstance(failure, CommandFailed):
        return text.lines(message, failure.output)
    return message


def _describe_noise(profile: NoiseProfile) -> str:
    if profile.is_deterministic:
        return "deterministic, so any gain can be detected"
    return (
        f"{profile.kind} (± {figure(profile.deviation)}, {clock.span(profile.seconds)} a run), so "
        f"gains of about {noise.detectable_gain(profile):.2g}% or more can be detected"
    )


def _describe(campaign: Campaign) -> str:
    state = campaign.require_state()
    tree = CampaignTree(campaign)
    opening = "Baseline"
    if state.best_value != state.reference_value:
        opening = f"Best so far, after {text.counted(state.counts.experiments, 'experiment')}"
    protected = sorted(
        filter(tree.scope.is_protected, campaign.snapshots.files(state.best_version)),
        key=lambda path: (path not in campaign.setup.named, path.count("/")),
    )
    direction = better_direction(campaign.bindings.maximize)
    lines = [
        f"{opening}: {state.metric} {figure(state.best_value)} ({direction} is better); "
        f"{_describe_noise(state.profile)}.",
        f"Editable: {text.some(tree.editable(state.best_version), 8)}",
        f"Protected: {text.some(protected, 12) or 'no file yet'}, and any new "
        "test or runner configuration",
    ]
    if withheld := tree.scope.withheld():
        lines.append(
            f"Note: a command names {text.some(withheld)}, so only its exact "
            "path in --edit lets it change."
        )
    if not (campaign.bindings.gate or state.expected):
        lines.append("Warning: there is no --gate, so a change that breaks the code can be kept.")
    return text.lines(*lines)
