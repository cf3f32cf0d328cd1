"""Trials on the nodes of a cluster. They write no record, so several threads may run them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from iloop.evaluate.cluster.client import Cluster, ClusterLost, Lease, NodeLost, Resources
from iloop.evaluate.cluster.node import RayEvaluator
from iloop.evaluate.cluster.replica import Source
from iloop.evaluate.commands import FIXED_SEED, CommandFailed, Stage
from iloop.evaluate.evaluator import Evaluator, Interference, Pairing
from iloop.optimize import evaluation
from iloop.optimize.campaign import answers, named
from iloop.optimize.campaign.campaign import Campaign
from iloop.optimize.campaign.rows import Reference
from iloop.optimize.campaign.state import CampaignState
from iloop.optimize.campaign.verdict import Cause, Verdict
from iloop.optimize.trial.candidate import Candidate
from iloop.optimize.trial.trial import Proposal, Trial, Tried
from iloop.readers.reading import Reading
from iloop.record import approvals
from iloop.record.approvals import Context
from iloop.stats.samples import Comparison
from iloop.system import clock, text
from iloop.system.errors import IloopError, Problem
from iloop.system.git import Git
from iloop.system.process.result import CommandResult
from iloop.tree import merge, survey
from iloop.tree.objects import Change

# An experiment that loses this many nodes may be what brings them down.
_MOST_LOSSES = 3
_FAILED_COMMANDS = (Cause.BUILD, Cause.GATE, Cause.TESTS, Cause.METRIC, Cause.TIMEOUT)

T = TypeVar("T")
# Takes what is being done, and the node's name.
Announce = Callable[[str, str], None]


def require_portable(campaign: Campaign, state: CampaignState) -> None:
    """A node has only a copy, so commands that look elsewhere would judge the wrong files."""
    if state.pairing is Pairing.IN_PLACE:
        reference = campaign.journal.last(Reference)
        raise IloopError(
            Problem.RAY_IN_PLACE, reference.method if reference else "", name=campaign.name
        )
    if why := named.against_gate_in_workspace(campaign.bindings, campaign.project):
        raise IloopError(Problem.RAY_GATE, why=why)


def take_source(campaign: Campaign) -> Source:
    """Describe the user's tree for the nodes. It must hold the best version."""
    project = campaign.project
    store = campaign.snapshots
    setup = campaign.setup
    scope = campaign.scope
    now = survey.take(project)
    outputs = set(setup.outputs)
    unwatched = [
        path
        for path in {*survey.tracked(project), *now.untracked}
        if not (scope.includes(path) or survey.is_under(path, outputs))
    ]
    environments = [name for name in (".venv", "node_modules") if (project.root / name).is_dir()]
    return Source(
        key=campaign.paths.key,
        owner=campaign.paths.folder,
        top=project.top,
        prefix=project.prefix,
        unwatched=store.compose(store.save_files(unwatched)),
        ignored=sorted({*now.ignored, *outputs, *environments}),
        outputs=setup.outputs,
        rewritten=setup.rewritten,
        footprint=campaign.footprint(),
        tag=Git(project.top).maybe("describe", "--tags", "--abbrev=0") or "",
    )


class CandidateOnNode(Candidate):
    """A candidate whose commands run on a node. Call `place_on` before the first of them."""

    is_elsewhere = True
    _node: RayEvaluator

    def place_on(self, lease: Lease, source: Source, announce: Announce) -> None:
        self._node = RayEvaluator(lease, source, self._snapshots, self.commands, announce)
        secrets = map(approvals.reveal, self.campaign.bindings.held_out)
        lease.call("open", source, dict(zip(approvals.HELD_OUT_KEYS, secrets)))
        reference = self.state.reference_version
        self._node.send(self.incumbent, self.version, likely_there=reference)

    def announce(self, doing: str) -> None:
        self._node.announce(doing)

    def build_and_gate(self) -> CommandFailed | None:
        setup = self.campaign.setup
        self._node.begin(self.version, self.incumbent)
        failure = self._build_and_gate(self._node, self.version, self.state)
        varying = set(setup.rewritten).difference(setup.derived)
        derived = {path: file for path, file in self._node.written().items() if path not in varying}
        if derived:
            proposed = self.version
            self.version = self._snapshots.overlay(derived, proposed)
            self.changed = self.campaign.tracker.changed(self.incumbent, self.version)
            self._node.send(self.version, likely_there=proposed)
        return failure

    def evaluator(self, pairing: Pairing) -> Evaluator:
        return self._compare_with(self.incumbent, pairing)

    @contextmanager
    def beside_baseline(self) -> Iterator[Evaluator]:
        baseline = self.state.reference_version
        self._node.send(baseline, likely_there=self.incumbent)
        yield self._compare_with(baseline, self.state.pairing)
        self._node.finish()

    def _compare_with(self, other: str, pairing: Pairing) -> Evaluator:
        sources = evaluation.sources(self.campaign, self.commands, self.version)
        return self._node.start(pairing, (self.version, other), sources, self._could_write())

    def run_on_build(self, name: str, command: str) -> CommandResult:
        return self._node.run_on_build(name, command)

    def add_needed_files(self, result: Verdict, comparison: Comparison) -> None:
        """It has none: a node gets no new file from outside --edit."""

    def require_that_incumbent_passes(self, *, held_out_too: bool) -> None:
        """Otherwise the node lacks something, and no failure there counts against a candidate."""
        for _ in range(2):  # A test may be flaky.
            try:
                return self._run_incumbent(held_out_too)
            except CommandFailed as failure:
                why = text.lines(failure.why, failure.output)
        raise Interference(Problem.BEST_FAILS, why=why)

    def _run_incumbent(self, held_out_too: bool) -> None:
        node = self._node
        state = self.state
        best = self.incumbent

        def measure() -> Reading:
            evaluator = node.start(Pairing.IN_PLACE, (best, best), [], self._could_write())
            return evaluator.measure(best, FIXED_SEED)

        node.begin(best, best)
        if failure := self._build_and_gate(node, best, state):
            raise failure
        if why := answers.why_wrong(measure(), state.expected):
            raise CommandFailed(Stage.METRIC, why)
        if held_out_too:
            evaluation.gate_held_out(node.run_on_build, self.campaign, state.holdout_tests)
            evaluation.try_held_out_metric(measure, self.commands, self.campaign)

    def _could_write(self) -> Callable[[str], bool]:
        """In a form that can be sent to the node."""
        return self.edit().could_write


@dataclass
class Order:
    """A change to be judged."""

    campaign: Campaign
    context: Context
    source: Source
    changes: dict[str, Change]
    announce: Announce

    def candidate(self) -> CandidateOnNode:
        """The change, applied to the version that is the best at this moment."""
        store = self.campaign.snapshots
        state = self.campaign.require_state()
        best = state.best_version
        merged = merge.merge_all(store, self.changes, store.entries(best, self.changes))
        commands = evaluation.commands(self.context, self.campaign, state, "experiment")
        return CandidateOnNode(self.campaign, commands, state, best, store.overlay(merged, best))


@dataclass
class Nodes:
    cluster: Cluster
    resources: Resources
    say: Callable[[str], None]
    _unfit: list[str] = field(default_factory=list)

    def check(self, order: Order) -> None:
        """See that some node can judge the best version."""

        def check_on(lease: Lease) -> None:
            candidate = order.candidate()
            candidate.place_on(lease, order.source, order.announce)
            candidate.require_that_incumbent_passes(held_out_too=True)

        self._on_some_node(order, check_on)

    def run_trial(self, order: Order, proposal: Proposal) -> Tried:
        """Raises merge.Conflict if the change does not apply to the best version."""
        unplaced = Trial(order.candidate(), proposal)
        if void := unplaced.without_measuring():
            return Tried(unplaced, void)

        def try_on(lease: Lease) -> Tried:
            started = clock.now()
            candidate = order.candidate()  # The best may have moved on during the wait.
            trial = Trial(candidate, proposal)
            result = trial.without_measuring()
            if not result:
                candidate.place_on(lease, order.source, order.announce)
                result = trial.evaluate()
            if result.cause in (*_FAILED_COMMANDS, Cause.HOLDOUT):
                candidate.require_that_incumbent_passes(held_out_too=result.cause is Cause.HOLDOUT)
            return Tried(trial, result, lease.node_name, clock.now() - started)

        return self._on_some_node(order, try_on)

    def _on_some_node(self, order: Order, work: Callable[[Lease], T]) -> T:
        losses = 0
        while True:
            order.announce("waiting for a node", "")
            avoid = list(self._unfit)
            try:
                with self.cluster.lease(self.resources, avoid, order.context.cancelled) as lease:
                    return work(lease)
            except Interference as why:
                self._unfit.append(lease.node_id)
                self.say(f"This run will not use {lease.node_name} again. There, {why}")
            except NodeLost as loss:
                losses += 1
                if losses == _MOST_LOSSES:
                    raise
                self.say(f"{loss}. Its work starts again, and uses no budget.")
            except ClusterLost:
                if not self._unfit:
                    raise
                raise ClusterLost(Problem.NO_FIT_NODE) from None
