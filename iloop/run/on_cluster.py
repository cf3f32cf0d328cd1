"""Proposers whose experiments are judged on a Ray cluster, so that none waits for another.

Threads ask the agents and hold the trials. Only the caller's thread touches the user's tree and
the journal, one verdict at a time.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from iloop.agents import headless
from iloop.agents.agent import Answer, Trouble, TroubleKind
from iloop.evaluate.cluster import client
from iloop.evaluate.cluster.client import ClusterLost, NodeLost, Resources
from iloop.evaluate.cluster.replica import Source
from iloop.loop import control, in_flight, signals, step
from iloop.loop.in_flight import Activity
from iloop.loop.state import Loop
from iloop.optimize import on_node
from iloop.optimize.campaign import Campaign
from iloop.optimize.on_node import Nodes, Order
from iloop.optimize.state import CampaignState, Status
from iloop.optimize.trial import Proposal, Tried
from iloop.record import phase
from iloop.record.locks import TreeLock
from iloop.record.merge import Conflict
from iloop.record.objects import Change
from iloop.run.proposer import Proposed, Proposer, RunOptions, allowance
from iloop.run.spending import UNJUDGED
from iloop.run.team import Team, WorkingCopy
from iloop.system import text
from iloop.system.errors import Cancelled, IloopError

_POLL_SECONDS = 0.2


@contextmanager
def connect(
    proposer: Proposer, campaign: Campaign, say: Callable[[str], None]
) -> Iterator[ClusterProposers]:
    options = proposer.options
    state = campaign.require_state()
    on_node.require_portable(campaign, state)
    with client.connect(options.ray, campaign.paths.ray_log, say) as cluster:
        alive = cluster.nodes()
        resources = _resources(options, state, max(alive))
        fitting = sum(map(resources.fit, alive))
        if not fitting:
            raise IloopError(f"No node has room for {resources}. The largest has {max(alive)}.")
        say(f"Ray has {text.counted(fitting, 'node')} with room for {resources}.")
        yield ClusterProposers(proposer, campaign, Nodes(cluster, resources, say))


def _resources(options: RunOptions, state: CampaignState, most: Resources) -> Resources:
    gpus = options.gpus
    if gpus is None:
        gpus = min(most.gpus, 1)
    cpus = options.cpus
    if cpus is None:
        cpus = min(most.cpus, max(round(state.profile.cores), 1))
    if gpus > 1 and gpus % 1:
        raise IloopError("Ray takes a fraction of one GPU, or whole ones. Change --gpus.")
    return Resources(gpus=gpus, cpus=cpus)


@dataclass
class _Job:
    """One proposal, on its way from the prompt to a verdict."""

    loop: Loop
    copy: WorkingCopy
    activity: Activity
    allowance: float | None
    answer: Answer | None = None
    changes: dict[str, Change] = field(default_factory=dict)

    @property
    def promised_usd(self) -> float:
        if self.answer:
            return self.answer.cost_usd
        return self.allowance or 0.0


class ClusterProposers:
    can_fix = False

    def __init__(self, proposer: Proposer, campaign: Campaign, nodes: Nodes) -> None:
        self._proposer = proposer
        self._campaign = campaign
        self._project = campaign.project
        self._nodes = nodes
        self._team = Team(campaign, proposer.options.parallel)
        self._pool = ThreadPoolExecutor(self._team.size)
        self._leaving = threading.Event()
        self._jobs: dict[Future[Any], _Job] = {}
        self._source: Source | None = None
        self._shown = ""

    def propose(
        self, lock: TreeLock, loop: Loop, prompt: str, cancelled: Callable[[], bool]
    ) -> Generator[Proposed, None, None]:
        """Yields the next to be judged. If the model is out of reach, the rest follow it."""
        self._campaign = Campaign(self._project, self._campaign.name)
        if loop.bindings:  # The user may have edited its limits.
            self._campaign.setup = self._campaign.setup.with_bindings(loop.bindings)
        if trouble := self._check_nodes(lock, loop):
            yield Proposed(Answer(), False, trouble)
            return
        self._start_proposers(loop, prompt)
        proposed = self._next(lock, loop, cancelled)
        yield proposed
        while proposed.answer.is_broken_off and self._jobs:
            yield self._next(lock, loop, cancelled)

    def made_the_edit_on_disk(self) -> bool:
        return self._team.made_the_edit_on_disk()

    def close(self) -> None:
        self._leaving.set()
        wait(self._jobs)
        for future, job in self._jobs.items():
            if not (job.answer or future.exception()):
                self._take_answer(job, future.result())
            if answer := job.answer:
                self._proposer.spending.write_off(answer)
                self._team.return_to_ideas(answer, job.changes, UNJUDGED)
        self._jobs.clear()
        self._source = None
        self._leaving.clear()
        self._project.paths.in_flight.unlink(missing_ok=True)
        self._team.close()

    def _check_nodes(self, lock: TreeLock, loop: Loop) -> Trouble | None:
        """Before the first model call, and after a pause in which the files may have changed."""
        if self._source:
            return None
        on_node.require_portable(self._campaign, self._campaign.require_state())
        self._source = on_node.take_source(lock, self._campaign)

        def announce(doing: str, node: str) -> None:
            phase.announce(lock, f"trying the best version on {node or 'Ray'}, {doing}")

        try:
            self._nodes.check(self._order(loop, {}, announce))
        except (ClusterLost, NodeLost) as error:
            return Trouble(TroubleKind.FATAL, str(error))
        return None

    def _start_proposers(self, loop: Loop, prompt: str) -> None:
        jobs = self._jobs.values()
        busy = {job.activity.proposer for job in jobs}
        free = [number for number in range(1, self._team.size + 1) if number not in busy]
        free = free[: max(self._team.needed(loop) - len(busy), 0)]
        if not free:
            return
        money = allowance(loop, len(free), sum(job.promised_usd for job in jobs))
        if busy and money is not None and money <= 0:
            return
        for number in free:
            assignment = self._team.assign(prompt)
            copy = self._team.working_copy(number - 1)
            future = self._pool.submit(
                self._proposer.ask,
                loop,
                assignment,
                self._cancellation(loop),
                folder=copy.project.root,
                max_cost_usd=money,
            )
            self._jobs[future] = _Job(loop, copy, Activity(number, "proposing"), money)

    def _next(self, lock: TreeLock, loop: Loop, cancelled: Callable[[], bool]) -> Proposed:
        self._shown = ""
        while True:
            self._show(lock, loop)
            done, _ = wait(self._jobs, _POLL_SECONDS, FIRST_COMPLETED)
            if cancelled():
                raise Cancelled
            # Answers first, since nodes may be idle until those are sent on.
            for future in sorted(done, key=lambda each: bool(self._jobs[each].answer)):
                job = self._jobs[future]
                if job.answer:
                    proposed = self._after_trial(lock, job, job.answer, future)
                else:
                    proposed = self._after_answer(lock, job, future.result())
                del self._jobs[future]
                if proposed:
                    return proposed

    def _take_answer(self, job: _Job, answer: Answer) -> None:
        job.answer = answer
        job.activity.experiment = signals.name_of_experiment(answer.reply)
        if not answer.is_broken_off:
            job.changes = job.copy.changes()

    def _after_answer(self, lock: TreeLock, job: _Job, answer: Answer) -> Proposed | None:
        self._take_answer(job, answer)
        if not (answer.is_broken_off or signals.read(answer.reply, None).leaving):
            self._send_to_trial(job)
            return None
        return Proposed(answer, bool(job.changes), self._team.apply(lock, answer, job.changes))

    def _send_to_trial(self, job: _Job) -> None:
        def announce(doing: str, node: str) -> None:
            job.activity.doing = doing
            job.activity.node = node

        driver = job.loop.driver.kind
        proposal = Proposal("", driver, can_fix=False, reviewer=headless.opinion)
        order = self._order(job.loop, job.changes, announce)
        self._jobs[self._pool.submit(self._nodes.hold_trial, order, proposal)] = job

    def _after_trial(
        self, lock: TreeLock, job: _Job, answer: Answer, future: Future[Tried]
    ) -> Proposed | None:
        try:
            tried = future.result()
        except Conflict as conflict:
            return Proposed(answer, True, self._team.clash(answer, job.changes, conflict))
        except (ClusterLost, NodeLost) as error:
            self._team.return_to_ideas(answer, job.changes, "no node could judge it")
            kind = TroubleKind.FATAL if isinstance(error, ClusterLost) else TroubleKind.FAILED
            return Proposed(answer, True, Trouble(kind, str(error)))
        if obstacle := self._team.users_edit(answer, job.changes):
            return Proposed(answer, bool(job.changes), obstacle)
        candidate = tried.trial.candidate
        if tried.verdict.status is Status.KEEP:
            if candidate.incumbent != self._campaign.require_state().best_version:
                self._nodes.say(f"Judging again, on the new best: {job.activity.experiment}")
                self._charge_review(job, tried)
                self._send_to_trial(job)
                return None
            versions = (candidate.incumbent, candidate.version)
            won = self._campaign.snapshots.changes(*versions, candidate.changed)
            obstacle = self._team.apply(lock, answer, won)
        return Proposed(answer, bool(job.changes), obstacle, tried)

    def _charge_review(self, job: _Job, tried: Tried) -> None:
        if review := tried.trial.vetting.opinion:
            why = "a review of a winner that was judged again"
            control.charge(self._project, job.loop, review.tokens, review.cost_usd, why)

    def _order(self, loop: Loop, changes: dict[str, Change], announce: on_node.Announce) -> Order:
        assert self._source
        campaign = self._campaign
        permit = campaign.require_permit()
        return Order(campaign, permit, self._source, changes, announce, self._cancellation(loop))

    def _cancellation(self, loop: Loop) -> Callable[[], bool]:
        is_stopped = step.cancellation(self._project, loop)
        return lambda: self._leaving.is_set() or is_stopped()

    def _show(self, lock: TreeLock, loop: Loop) -> None:
        activities = sorted((job.activity for job in self._jobs.values()), key=lambda a: a.proposer)
        if repr(activities) == self._shown:
            return
        self._shown = repr(activities)
        in_flight.save(self._project, loop, activities)
        on_nodes = sum(bool(each.node) for each in activities)
        phase.announce(lock, f"{loop.position}, {len(activities)} under way, {on_nodes} on nodes")
