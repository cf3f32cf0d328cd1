"""Several proposers at once, each in a git worktree of its own.

Threads ask the agents. Only the caller's thread touches the user's tree and the journal, one
verdict at a time. On this machine, all the proposers finish before the first change is judged, so
that none disturbs a measurement. With Ray, each change goes to a node as soon as it is made.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ALL_COMPLETED, FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import cycle
from typing import Any

from iloop import prompts
from iloop.agents.agent import Agent, Answer, Trouble, TroubleKind
from iloop.evaluate.cluster import client
from iloop.evaluate.cluster.client import ClusterLost, NodeLost, Resources
from iloop.evaluate.cluster.replica import Source
from iloop.loop import control, signals, step
from iloop.loop.state.loop import Loop
from iloop.optimize import worktrees
from iloop.optimize.campaign import strategy
from iloop.optimize.campaign.campaign import Campaign
from iloop.optimize.campaign.state import CampaignState, Status
from iloop.optimize.trial import on_node
from iloop.optimize.trial.on_node import Nodes, Order
from iloop.optimize.trial.trial import Proposal, Tried
from iloop.record import activity, locks
from iloop.record.activity import ProposerActivity
from iloop.run.proposer import UNJUDGED, Proposed, Proposer, RunOptions, allowance
from iloop.system import files, text
from iloop.system.errors import Cancelled, IloopError, Problem
from iloop.tree import aside, merge, restore, survey
from iloop.tree.merge import Conflict
from iloop.tree.objects import Change
from iloop.tree.tracker import Checkpoint

_POLL_SECONDS = 0.2

Changes = dict[str, Change]


@contextmanager
def on_ray(options: RunOptions, campaign: Campaign, say: Callable[[str], None]) -> Iterator[Nodes]:
    state = campaign.require_state()
    on_node.require_portable(campaign, state)
    with client.connect(options.ray, campaign.paths.ray_log, say) as cluster:
        alive = cluster.nodes()
        resources = _resources(options, state, max(alive))
        fitting = sum(map(resources.fit, alive))
        if not fitting:
            raise IloopError(Problem.NO_ROOM, wanted=resources, largest=max(alive))
        say(f"Ray has {text.counted(fitting, 'node')} with room for {resources}.")
        yield Nodes(cluster, resources, say)


def _resources(options: RunOptions, state: CampaignState, most: Resources) -> Resources:
    gpus, cpus = options.gpus, options.cpus
    if gpus is None:
        gpus = min(most.gpus, 1)
    if cpus is None:
        cpus = min(most.cpus, max(round(state.profile.cores), 1))
    if gpus > 1 and gpus % 1:
        raise IloopError(Problem.ODD_GPUS)
    return Resources(gpus=gpus, cpus=cpus)


class _Worktree:
    def __init__(self, campaign: Campaign, name: str) -> None:
        strategy.update(campaign)
        self.project = worktrees.copy_the_tree(campaign, name)
        self._home = campaign.project
        self._campaign = Campaign(self.project, campaign.name)
        with locks.tree(self.project):
            self._start = self._campaign.tracker.begin()
        strategy.update(self._campaign)

    def changes(self) -> Changes:
        strategy.update(self._campaign)
        before = self._start.snapshot
        with locks.tree(self.project):
            after = self._campaign.tracker.look(self._start)
        self._save_other_changes(after)
        store = self._campaign.snapshots
        return store.changes(before, after.snapshot, store.changed(before, after.snapshot))

    def _save_other_changes(self, after: Checkpoint) -> None:
        """They are no part of the experiment, and would go with the worktree."""
        scope, outputs = self._campaign.scope, set(self._campaign.setup.outputs)
        paths = [
            path
            for path in sorted(after.survey.dirty)
            if survey.changed_since(self.project, self._start.survey, path)
            and not (
                scope.includes(path) or scope.is_ignored(path) or survey.is_under(path, outputs)
            )
        ]
        if paths:
            way_back = aside.save(self.project, paths, routine=True, user_in=self._home)
            why = f"Left out an agent's changes to {text.some(paths)}, outside --edit."
            aside.notify(self._home, f"{why} {way_back}".strip())


@dataclass
class _Job:
    """One proposal, on its way from the prompt to a verdict."""

    loop: Loop
    worktree: _Worktree
    activity: ProposerActivity
    allowance: float | None
    answer: Answer = field(default_factory=Answer)
    is_answered: bool = False
    changes: Changes = field(default_factory=dict)

    @property
    def promised_usd(self) -> float:
        return self.answer.cost_usd if self.is_answered else self.allowance or 0.0

    def take(self, answer: Answer) -> None:
        self.answer, self.is_answered = answer, True
        self.activity.experiment = signals.name_of_experiment(answer.reply)
        self.changes = self.worktree.changes()

    def proposed(self, obstacle: Trouble | None, tried: Tried | None = None) -> Proposed:
        return Proposed(self.answer, bool(self.changes), obstacle, tried)


class Pool(Proposer):
    can_fix = False

    def __init__(
        self, campaign: Campaign, agent: Agent, options: RunOptions, nodes: Nodes | None
    ) -> None:
        super().__init__(campaign.project, agent, options)
        worktrees.require_possible(campaign)
        self._campaign = campaign
        self._nodes = nodes
        self._size = max(options.parallel, 1)
        self._threads = ThreadPoolExecutor(self._size)
        self._leaving = threading.Event()
        self._jobs: dict[Future[Any], _Job] = {}
        self._ideas_given: set[str] = set()
        self._angles = cycle(prompts.ANGLES)
        self._source: Source | None = None
        self._shown = ""
        self._worktrees_made: set[str] = set()

    def propose(
        self, loop: Loop, prompt: str, cancelled: Callable[[], bool]
    ) -> Generator[Proposed, None, None]:
        """With Ray it yields only the next to be judged, unless the API is failing."""
        assert loop.bindings
        self._campaign = Campaign(self.project, self._campaign.name)
        self._campaign.bind(loop.bindings)  # The user may have edited its limits.
        if not self._worktrees_made:
            aside.notify(self.project, worktrees.remove_abandoned(self._campaign))
        if self._nodes and (trouble := self._check_nodes(self._nodes, loop)):
            yield Proposed(Answer(), False, trouble)
            return

        self._start_proposers(loop, prompt)
        while self._jobs:
            proposed = self._next(loop, cancelled)
            yield proposed
            if self._nodes and not proposed.answer.is_broken_off:
                return

    def may_undo_edit(self, loop: Loop) -> bool:
        return self.is_own_edit(loop)

    def close(self) -> None:
        self._leaving.set()
        wait(self._jobs)
        for future, job in self._jobs.items():
            if not job.is_answered:
                job.take(Answer() if future.exception() else future.result())
            self.spending.write_off(job.answer)
            aside.notify(self.project, self._return_to_ideas(job, UNJUDGED))
        self._jobs.clear()
        self._source = None
        self._leaving.clear()

        super().close()
        while self._worktrees_made:
            worktrees.remove(self._campaign, self._worktrees_made.pop())

    def _start_proposers(self, loop: Loop, prompt: str) -> None:
        """Start as many as the limits on iterations and on cost allow."""
        jobs = self._jobs.values()
        busy = {job.activity.proposer for job in jobs}
        free = [number for number in range(1, self._size + 1) if number not in busy]
        if cap := loop.options.max_iterations:
            free = free[: max(cap - loop.iteration + 1 - len(busy), 0)]
        money = allowance(loop, len(free) or 1, sum(job.promised_usd for job in jobs))
        if busy and money is not None and money <= 0:
            return

        for number in free:
            name = f"{worktrees.PROPOSER_PREFIX}{number - 1}"
            self._worktrees_made.add(name)
            worktree = _Worktree(self._campaign, name)
            assigned = text.lines(prompt, prompts.ASSIGNMENT.format(idea=self._next_idea()))
            future = self._threads.submit(
                self._ask, loop, assigned, self._cancellation(loop), worktree.project, money
            )
            self._jobs[future] = _Job(loop, worktree, ProposerActivity(number, "proposing"), money)

    def _next_idea(self) -> str:
        """An idea from the strategy that no proposer has been given, or else a general one."""
        fresh = (idea for idea in strategy.ideas(self._campaign) if idea not in self._ideas_given)
        idea = next(fresh, None) or next(self._angles)
        self._ideas_given.add(idea)
        return idea

    def _next(self, loop: Loop, cancelled: Callable[[], bool]) -> Proposed:
        self._shown = ""
        while True:
            self._show(loop)
            until = FIRST_COMPLETED if self._nodes else ALL_COMPLETED
            done, pending = wait(self._jobs, _POLL_SECONDS, until)
            if cancelled():
                raise Cancelled
            if pending and not self._nodes:
                continue

            # Answers first, since nodes may be idle until those are sent on.
            ready = [future for future in self._jobs if future in done]
            for future in sorted(ready, key=lambda each: self._jobs[each].is_answered):
                job = self._jobs[future]
                advance = self._after_trial if job.is_answered else self._after_answer
                proposed = advance(job, future)
                del self._jobs[future]
                if proposed:
                    return proposed

    def _after_answer(self, job: _Job, future: Future[Any]) -> Proposed | None:
        job.take(future.result())
        answer = job.answer
        if answer.is_broken_off:
            aside.notify(self.project, self._return_to_ideas(job, "it was cut short"))
            job.changes = {}
        elif self._nodes and not signals.read(answer.reply, None).leaving:
            self._send_to_node(self._nodes, job)
            return None
        return job.proposed(self._users_edit(job) or self._put_in_tree(job, job.changes))

    def _users_edit(self, job: _Job) -> Trouble | None:
        edited = self._campaign.tracker.unsettled()
        if not edited:
            return None
        self._return_to_ideas(job, "the run paused before it was judged")
        why = f"{text.some(edited)} changed in your tree, and iloop left it alone"
        return Trouble(TroubleKind.FATAL, why)

    def _put_in_tree(self, job: _Job, changes: Changes) -> Trouble | None:
        store = self._campaign.snapshots
        try:
            merged = merge.merge_all(store, changes, store.save_files(changes))
        except Conflict as path:
            return self._clash(job, path)
        restore.write(store, merged)  # The files that it replaces are the best version's.
        self._mark_edit(job.loop)
        return None

    def _clash(self, job: _Job, path: Conflict) -> Trouble:
        returned = self._return_to_ideas(job, f"it no longer applied to {path}")
        return Trouble(TroubleKind.CLASH, returned)

    def _return_to_ideas(self, job: _Job, why: str) -> str:
        if not job.changes:
            return ""

        store = self._campaign.snapshots
        old = store.overlay({path: change.old for path, change in job.changes.items()}, None)
        new = store.overlay({path: change.new for path, change in job.changes.items()}, None)
        patch = self._campaign.paths.unjudged_patch(new)
        files.write(patch, store.patch(old, new, list(job.changes)))
        idea = f"{job.activity.experiment or 'an unfinished edit'} ({why}); its patch is {patch}"
        strategy.add_idea(self._campaign, idea)
        return f"Back to the ideas: {idea}"

    def _check_nodes(self, nodes: Nodes, loop: Loop) -> Trouble | None:
        """Before the first model call, and after a pause in which the files may have changed."""
        if self._source:
            return None
        on_node.require_portable(self._campaign, self._campaign.require_state())
        self._source = on_node.take_source(self._campaign)

        def announce(doing: str, node: str) -> None:
            activity.announce(self.project, f"trying the best version on {node or 'Ray'}", doing)

        try:
            nodes.check(self._order(loop, {}, announce))
        except (ClusterLost, NodeLost) as error:
            return Trouble(TroubleKind.FATAL, str(error))
        return None

    def _send_to_node(self, nodes: Nodes, job: _Job) -> None:
        def announce(doing: str, node: str) -> None:
            job.activity.doing, job.activity.node = doing, node

        proposal = Proposal(
            "", job.loop.driver.kind, can_fix=False, reviewer=self.reviewer(job.loop)
        )
        tests = self._campaign.new_tests(job.changes)  # They join the change if it wins.
        judged = {path: change for path, change in job.changes.items() if path not in tests}
        order = self._order(job.loop, judged or job.changes, announce)
        self._jobs[self._threads.submit(nodes.run_trial, order, proposal)] = job

    def _after_trial(self, job: _Job, future: Future[Any]) -> Proposed | None:
        assert self._nodes
        try:
            tried: Tried = future.result()
        except Conflict as path:
            return job.proposed(self._clash(job, path))
        except (ClusterLost, NodeLost) as error:
            self._return_to_ideas(job, "no node could judge it")
            kind = TroubleKind.FATAL if isinstance(error, ClusterLost) else TroubleKind.FAILED
            return job.proposed(Trouble(kind, str(error)))

        if obstacle := self._users_edit(job):
            return job.proposed(obstacle)
        if tried.verdict.status is not Status.KEEP:
            return job.proposed(None, tried)

        winner = tried.trial.candidate
        if winner.incumbent == self._campaign.require_state().best_version:
            won = self._campaign.snapshots.changes(winner.incumbent, winner.version, winner.changed)
            tests = {path: job.changes[path] for path in self._campaign.new_tests(job.changes)}
            return job.proposed(self._put_in_tree(job, {**won, **tests}), tried)

        self._nodes.say(f"Judging again, on the new best: {job.activity.experiment}")
        if review := tried.trial.vetting.review:
            why = "a review of a winner that was judged again"
            control.charge(self.project, job.loop, review.tokens, review.cost_usd, why)
        self._send_to_node(self._nodes, job)
        return None

    def _order(self, loop: Loop, changes: Changes, announce: on_node.Announce) -> Order:
        assert self._source
        context = self._campaign.context(self._cancellation(loop))
        return Order(self._campaign, context, self._source, changes, announce)

    def _cancellation(self, loop: Loop) -> Callable[[], bool]:
        is_stopped = step.cancellation(self.project, loop)
        return lambda: self._leaving.is_set() or is_stopped()

    def _show(self, loop: Loop) -> None:
        each = sorted((job.activity for job in self._jobs.values()), key=lambda it: it.proposer)
        if repr(each) != self._shown:
            self._shown = repr(each)
            activity.announce(self.project, loop.position, f"{len(each)} under way", each)
