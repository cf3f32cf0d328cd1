"""Connecting a campaign to an evaluator, and the evaluator to the statistics."""

from __future__ import annotations

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from iloop.evaluate import registry
from iloop.evaluate.commands import CommandFailed, Commands, Stage
from iloop.evaluate.evaluator import Evaluator, Interference, Job, Pairing
from iloop.evaluate.workspace import Original
from iloop.optimize import answers, modes
from iloop.optimize.answers import Expected
from iloop.optimize.state import CampaignState
from iloop.optimize.tree import CampaignTree
from iloop.readers.quantity import NoReading
from iloop.readers.reading import Reading, Wanted
from iloop.record.approvals import Permit
from iloop.record.locks import TreeLock
from iloop.record.watch import Checkpoint
from iloop.stats.samples import Criteria, Side
from iloop.stats.together import Unsuitable
from iloop.system import text

T = TypeVar("T")


def commands(
    permit: Permit,
    tree: CampaignTree,
    state: CampaignState | None,
    label: str,
    cancelled: Callable[[], bool] = lambda: False,
) -> Commands:
    """With a `state`, readings are of its figure and in its unit."""
    bindings = tree.campaign.bindings
    permit.require(bindings.terms)

    def metric_for(version: str) -> str | list[str]:
        return bindings.metric or modes.of(bindings).measure_arguments(tree.editable(version))

    wanted = Wanted(bindings.metric_name, bindings.metric_regex)
    test_total = 0
    if state:
        wanted = wanted.settled(state.reader, state.metric, state.unit)
        test_total = state.test_total
    return Commands(
        permit=permit,
        build_line=bindings.build,
        gate_line=bindings.gate,
        checksum_line=bindings.checksum,
        metric_for=metric_for,
        wanted=wanted,
        test_total=test_total,
        timeout=bindings.timeout,
        label=label,
        log_folder=tree.campaign.paths.output,
        cancelled=cancelled,
    )


def original(tree: CampaignTree, on_disk: Checkpoint) -> Original:
    campaign = tree.campaign
    return Original(
        snapshots=campaign.snapshots,
        version=on_disk.snapshot,
        survey=on_disk.survey,
        is_watched=tree.scope.includes,
        outputs=campaign.setup.outputs,
        rewritten=campaign.setup.rewritten,
    )


def evaluator(
    lock: TreeLock,
    tree: CampaignTree,
    commands: Commands,
    on_disk: Checkpoint,
    other: str | None = None,
    pairing: Pairing = Pairing.IN_PLACE,
) -> Evaluator:
    """For the version on disk, and perhaps one other."""
    other = other or on_disk.snapshot
    paths = tree.changed(other, on_disk.snapshot)
    job = Job(lock, commands, original(tree, on_disk), other, paths, tree.campaign.paths.workspaces)
    return registry.EVALUATORS[pairing](job)


def criteria(tree: CampaignTree, state: CampaignState) -> Criteria:
    bindings = tree.campaign.bindings
    mode = modes.of(bindings)
    return Criteria(
        maximize=state.maximize,
        min_gain=mode.min_gain,
        tie_breakers=mode.tie_breakers if state.profile.ties else (),
        on_record=state.best_value,
    )


def gate(evaluator: Evaluator, version: str, expected: Expected) -> None:
    """Run the gate, and compare the checksum if the campaign has one."""
    evaluator.gate(version)
    if answers.CHECKSUM in expected and evaluator.checksum(version) != expected[answers.CHECKSUM]:
        raise CommandFailed(Stage.GATE, "the output of --checksum differs from the baseline's")


class VersionSampler:
    """Measures two versions for a comparison, and checks the candidate's answers as it goes."""

    def __init__(
        self, evaluator: Evaluator, candidate: str, incumbent: str, expected: Expected
    ) -> None:
        self._evaluator = evaluator
        self._candidate = candidate
        self._incumbent = incumbent
        self._expected = expected
        self.is_together = evaluator.is_together
        self.swap_seconds = evaluator.swap_seconds
        self.last_reading: Reading | None = None
        self.wrong_answer = ""

    def measure(self, side: Side) -> Reading:
        if side is Side.INCUMBENT:
            return self._with_retry(lambda: self._evaluator.measure(self._incumbent))
        return self._checked(self._evaluator.measure(self._candidate))

    def measure_pair(self, first: Side) -> tuple[Reading, Reading]:
        def pair(one: str, other: str) -> tuple[Reading, Reading]:
            return self._with_retry(lambda: self._evaluator.measure_pair(one, other))

        if first is Side.CANDIDATE:
            candidate, incumbent = pair(self._candidate, self._incumbent)
        else:
            incumbent, candidate = pair(self._incumbent, self._candidate)
        return self._checked(candidate), incumbent

    def _checked(self, reading: Reading) -> Reading:
        self.last_reading = reading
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
        raise Interference(f"on the version to compare with, too, {why}")


class Measuring:
    """Compares two versions by the campaign's pairing, or by a plainer one where that fails."""

    def __init__(self, state: CampaignState, workspaces: Path, candidate: str, other: str) -> None:
        self._expected = state.expected
        self._workspaces = workspaces
        self._versions = (candidate, other)
        self.pairing = state.pairing
        self.remark = ""
        """Why the pairing is not the campaign's, to be added to a reason."""
        self.has_changed_nature = False
        """Whether the candidate is no longer the kind of work that can run together."""
        self.last_reading: Reading | None = None
        self.wrong_answer = ""

    def run(
        self, evaluator_for: Callable[[Pairing], Evaluator], rule: Callable[[VersionSampler], T]
    ) -> T:
        try:
            return self._try(evaluator_for(self.pairing), rule)
        except Unsuitable as why:
            self.pairing = Pairing.IN_TURN
            self.remark = f"; measured in turn, since {why}"
            self.has_changed_nature = why.is_its_nature
        except Interference as why:
            if self.pairing is Pairing.IN_PLACE:
                raise
            shutil.rmtree(self._workspaces, ignore_errors=True)  # The next ones may do better.
            self.pairing = Pairing.IN_PLACE
            self.remark = f"; measured in place, since {text.one_line(str(why), 200)}"
        return self.run(evaluator_for, rule)

    def _try(self, evaluator: Evaluator, rule: Callable[[VersionSampler], T]) -> T:
        sampler = VersionSampler(evaluator, *self._versions, self._expected)
        try:
            result = rule(sampler)
        except (NoReading, CommandFailed):
            evaluator.finish()
            raise
        evaluator.finish()
        self.last_reading = sampler.last_reading
        self.wrong_answer = sampler.wrong_answer
        return result
