"""Connecting a campaign to an evaluator, and the evaluator to the statistics."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from iloop.evaluate import executor
from iloop.evaluate.commands import FIXED_SEED, CommandFailed, Commands, Stage
from iloop.evaluate.evaluator import (
    Evaluator,
    Interference,
    Job,
    Measurer,
    Pairing,
    SavedMeanwhile,
    Unreliable,
)
from iloop.evaluate.local import LocalEvaluator
from iloop.optimize.campaign import answers, limits, named
from iloop.optimize.campaign.answers import Expected
from iloop.optimize.campaign.bindings import mode_of
from iloop.optimize.campaign.campaign import Campaign
from iloop.optimize.campaign.state import CampaignState
from iloop.proof import checks, holdout
from iloop.readers.quantity import NoReading
from iloop.readers.reading import Pair, Reading, Wanted
from iloop.readers.runners.counts import TestCounts
from iloop.record import approvals
from iloop.record.approvals import Context
from iloop.stats import noise
from iloop.stats.comparison import side_by_side
from iloop.stats.figures import describe_change, figure
from iloop.stats.noise import NoiseProfile
from iloop.stats.samples import Comparison, Criteria, Side
from iloop.stats.together import Unsuitable
from iloop.system import text
from iloop.system.errors import Problem
from iloop.system.process.result import CommandResult

T = TypeVar("T")
# Every common generator takes a seed below this.
_SEEDS = 2**31 - 1


class TestsLost(CommandFailed):
    """The gate exited 0 without running the reference's tests."""


def fresh_seed() -> int:
    return executor.current.rng.randrange(1, _SEEDS)


def commands(
    context: Context,
    campaign: Campaign,
    state: CampaignState | None,
    label: str,
) -> Commands:
    """With a `state`, readings are of its figure and in its unit."""
    bindings = campaign.bindings
    context.permit.require(bindings.terms)

    def metric_for(version: str) -> str | list[str]:
        return bindings.metric or mode_of(bindings).measure_arguments(
            campaign.tracker.editable(version)
        )

    wanted = Wanted(bindings.metric_name, bindings.metric_regex)
    test_total = 0
    if state:
        wanted = wanted.settled(state.reader, state.metric, state.unit)
        test_total = state.test_total
    return Commands(
        context=context,
        build_line=bindings.build,
        gate_line=bindings.gate,
        checksum_line=bindings.checksum,
        metric_for=metric_for,
        wanted=wanted,
        test_total=test_total,
        timeout=bindings.timeout,
        label=label,
        log_folder=campaign.paths.output,
        limited=limits.names(bindings.limits),
        footprint=campaign.footprint(),
        outputs=set(campaign.setup.outputs),
    )


def job(campaign: Campaign, commands: Commands, on_disk: str, other: str) -> Job:
    return Job(
        commands=commands,
        snapshots=campaign.snapshots,
        version=on_disk,
        other=other,
        paths=campaign.tracker.changed(other, on_disk),
        sources=sources(campaign, commands, on_disk),
        rewritten=campaign.setup.rewritten,
        workspaces=campaign.paths.workspaces,
        owner=campaign.paths.folder,
    )


def sources(campaign: Campaign, commands: Commands, version: str) -> list[str]:
    return campaign.tracker.editable(version) if commands.footprint.built else []


def evaluator(campaign: Campaign, commands: Commands, on_disk: str) -> Evaluator:
    """For the version on disk alone."""
    return LocalEvaluator(job(campaign, commands, on_disk, on_disk), Pairing.IN_PLACE)


def criteria(campaign: Campaign, state: CampaignState) -> Criteria:
    bindings = campaign.bindings
    mode = mode_of(bindings)
    return Criteria(
        maximize=state.maximize,
        min_gain=mode.min_gain,
        tie_breakers=mode.tie_breakers if state.profile.ties else (),
        on_record=state.best_value,
    )


def gate(evaluator: Evaluator, version: str, state: CampaignState, *, allow_fewer: bool) -> None:
    """Run the gate, hold it to its test counts, and compare the checksum if there is one."""
    result = evaluator.gate(version)
    if result and state.gate_tests:
        run = checks.record(result)
        lost = checks.objection(run, state.gate_tests, allow_fewer=allow_fewer)
        if lost and run.counts != state.gate_tests:
            raise TestsLost(Stage.GATE, f"the gate exited 0, but {lost}", result, version)
    expected = state.expected
    if answers.CHECKSUM in expected and evaluator.checksum(version) != expected[answers.CHECKSUM]:
        raise CommandFailed(Stage.GATE, "the output of --checksum differs from the baseline's")


class VersionSampler:
    """Measures two versions for a comparison, and checks the candidate's answers as it goes.

    Each pair has a seed of its own. Single runs are paired too, in the order of each side's.
    """

    def __init__(
        self, measurer: Measurer, candidate: str, incumbent: str, expected: Expected
    ) -> None:
        self._incumbents_solo_runs: list[Reading] = []
        self._last_solo_seed = FIXED_SEED
        self._measurer = measurer
        self._candidate = candidate
        self._incumbent = incumbent
        self._expected = expected
        self._unpaired: dict[Side, list[tuple[int, Reading]]] = {side: [] for side in Side}
        self.is_together = measurer.is_together
        self.swap_seconds = measurer.swap_seconds
        self.pairs: list[Pair] = []
        self.solo_runs: list[Reading] = []
        """The candidate's runs that had the machine to themselves."""
        self.wrong_answer = ""

    def measure(self, side: Side) -> Reading:
        waiting = self._unpaired[next(each for each in Side if each is not side)]
        seed, partner = waiting.pop(0) if waiting else (fresh_seed(), None)
        if side is Side.INCUMBENT:
            reading = self._with_retry(lambda: self._measurer.measure(self._incumbent, seed))
            self._incumbents_solo_runs.append(reading)
        else:
            reading = self._checked(self._measurer.measure(self._candidate, seed))
            self.solo_runs.append(reading)
            self._last_solo_seed = seed
        if not partner:
            self._unpaired[side].append((seed, reading))
        elif side is Side.CANDIDATE:
            self.pairs.append((reading, partner))
        else:
            self.pairs.append((partner, reading))
        return reading

    def measure_pair(self, first: Side) -> Pair:
        seed = fresh_seed()
        self._unpaired = {side: [] for side in Side}

        def pair(one: str, other: str) -> Pair:
            return self._with_retry(lambda: self._measurer.measure_pair(one, other, seed))

        if first is Side.CANDIDATE:
            candidate, incumbent = pair(self._candidate, self._incumbent)
        else:
            incumbent, candidate = pair(self._incumbent, self._candidate)
        self.pairs.append((candidate, incumbent))
        if not self.is_together:
            self.solo_runs.append(candidate)
            self._last_solo_seed = seed
            self._incumbents_solo_runs.append(incumbent)
        return self._checked(candidate), incumbent

    def _checked(self, reading: Reading) -> Reading:
        self.wrong_answer = self.wrong_answer or answers.why_wrong(reading, self._expected)
        return reading

    def _with_retry(self, measure: Callable[[], T]) -> T:
        """A failure of the incumbent is the benchmark's or the machine's, not the experiment's."""
        for _ in range(2):
            try:
                return measure()
            except CommandFailed as failure:
                if failure.version != self._incumbent:
                    raise
                why = failure.why
        raise Interference(Problem.OTHER_VERSION_FAILS, why=why)


class CampaignSampler(VersionSampler):
    """A sampler that also holds the runs to what the campaign remembers, and to the user's tree."""

    def __init__(
        self,
        evaluator: Evaluator,
        versions: tuple[str, str],
        expected: Expected,
        *,
        is_in_place: bool,
        is_afresh: bool,
    ) -> None:
        super().__init__(evaluator, *versions, expected)
        self._evaluator = evaluator
        self._is_in_place = is_in_place
        self._is_afresh = is_afresh

    def require_steady_incumbent(self, remembered: NoiseProfile) -> None:
        """If its figure has moved far, it may have run on files that are not its own."""
        runs = self._incumbents_solo_runs or [incumbent for _, incumbent in self.pairs]
        if not self._is_afresh and noise.has_moved_far(remembered, runs):
            change = describe_change(remembered.value, runs[-1].value)
            raise Unreliable(Problem.FIGURE_MOVED, change=change)

    def confirm_in_tree(self, profile: NoiseProfile) -> None:
        """The user's tree has the last word on the candidate, and keeps what its run writes."""
        evaluator = self._evaluator
        if self._is_in_place:
            if evaluator.tree_may_be_stale():
                self._checked(evaluator.measure_in_tree(self._last_solo_seed))
            return

        def both() -> Pair:
            seed = fresh_seed()
            in_copy = evaluator.measure(self._candidate, seed)
            return self._checked(evaluator.measure_in_tree(seed)), in_copy

        first = self._checked(evaluator.measure_in_tree(self._last_solo_seed)), self.solo_runs[-1]
        if pair := noise.disagreement(profile, first, both):
            here, there = (figure(run.value) for run in pair)
            raise Unreliable(Problem.TREE_DISAGREES, here=here, there=there)


class Measuring:
    """Compares two versions by the campaign's pairing, or by a plainer one where that fails."""

    def __init__(self, state: CampaignState, candidate: str, other: str) -> None:
        self._expected = state.expected
        self._versions = (candidate, other)
        self._is_afresh = False
        self.pairing = state.pairing
        self.remark = ""
        """Why the pairing is not the campaign's, to be added to a reason."""
        self.has_changed_nature = False
        """Whether the candidate is no longer the kind of work that can run together."""
        self.solo_runs: list[Reading] = []
        self.pairs: list[Pair] = []
        self.wrong_answer = ""

    def run(
        self, evaluator_for: Callable[[Pairing], Evaluator], rule: Callable[[CampaignSampler], T]
    ) -> T:
        evaluator = evaluator_for(self.pairing)
        try:
            return self._try(evaluator, rule)
        except Unsuitable as why:
            self.pairing = Pairing.IN_TURN
            self.remark = f"; measured in turn, since {why}"
            self.has_changed_nature = why.is_its_nature
        except Interference as why:
            is_void = isinstance(why, Unreliable)
            if self.pairing is Pairing.IN_PLACE and not is_void:
                raise
            if isinstance(why, SavedMeanwhile):
                raise
            if is_void:
                evaluator.start_afresh()
                self._is_afresh = True
            self.pairing = Pairing.IN_PLACE
            self.remark = f"; measured again in place, since {text.one_line(str(why), 300)}"
        return self.run(evaluator_for, rule)

    def _try(self, evaluator: Evaluator, rule: Callable[[CampaignSampler], T]) -> T:
        sampler = CampaignSampler(
            evaluator,
            self._versions,
            self._expected,
            is_in_place=self.pairing is Pairing.IN_PLACE,
            is_afresh=self._is_afresh,
        )
        try:
            result = rule(sampler)
        except (NoReading, CommandFailed, Unsuitable, Interference):
            evaluator.finish()
            raise
        evaluator.finish()
        self.solo_runs = sampler.solo_runs
        self.pairs = sampler.pairs
        self.wrong_answer = sampler.wrong_answer
        return result


class HoldoutFailed(CommandFailed):
    def __init__(self, token: str) -> None:
        super().__init__(Stage.GATE, "the holdout failed")
        self.output = (
            f"For you, and not for the model: its output is in {approvals.held_out_log(token)}"
        )


def gate_held_out(
    run: Callable[[str, str], CommandResult], campaign: Campaign, known: TestCounts | None
) -> TestCounts | None:
    """`run` takes a command's name and the command. Returns the test counts, or raises Failed."""
    bindings = campaign.bindings
    if not bindings.holdout:
        return None
    result = run("holdout", bindings.holdout)
    if not holdout.passes(result, known, allow_fewer=bindings.allow_fewer_tests):
        raise HoldoutFailed(bindings.holdout)
    return checks.record(result).counts


def try_held_out_metric(
    measure: Callable[[], object], commands: Commands, campaign: Campaign
) -> None:
    """See that --holdout-metric prints the campaign's figure."""
    token = campaign.bindings.holdout_metric
    if not token:
        return
    try:
        with commands.measuring(token):
            measure()
    except CommandFailed:
        raise HoldoutFailed(token) from None


def compare_held_out(
    commands: Commands,
    campaign: Campaign,
    state: CampaignState,
    evaluator_for: Callable[[Pairing], Evaluator],
    versions: tuple[str, str],
) -> Comparison:
    """Measure the first version beside the second by --holdout-metric. May raise Failed."""
    token = campaign.bindings.holdout_metric
    profile = replace(state.profile, parts={})
    as_held_out = replace(state, expected={}, pairing=_pairing(campaign, state))
    measuring = Measuring(as_held_out, *versions)

    def rule(sampler: CampaignSampler) -> Comparison:
        return side_by_side(profile, Criteria(state.maximize), sampler, executor.current.rng)

    try:
        with commands.measuring(token):
            comparison = measuring.run(evaluator_for, rule)
    except SavedMeanwhile:
        raise
    except Interference:
        log = approvals.held_out_log(token)
        raise Interference(Problem.HOLDOUT_FAILS_ON_OTHER, log=log) from None
    except (CommandFailed, NoReading):
        raise HoldoutFailed(token) from None
    if measuring.wrong_answer:
        raise HoldoutFailed(token)
    return comparison


def _pairing(campaign: Campaign, state: CampaignState) -> Pairing:
    bindings = replace(campaign.bindings, metric=approvals.reveal(campaign.bindings.holdout_metric))
    if named.against_workspaces(bindings, campaign.project, campaign.footprint()):
        return Pairing.IN_PLACE
    if state.pairing is Pairing.TOGETHER and named.against_together(bindings, campaign.project):
        return Pairing.IN_TURN
    return state.pairing
