"""Several proposers at once, each in a worktree of its own.

All of them finish before the first patch is judged, so that none disturbs a measurement.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle

from iloop import prompts
from iloop.agents.agent import Answer, Trouble, TroubleKind
from iloop.loop import control, signals
from iloop.loop.state import Loop
from iloop.optimize import strategy
from iloop.optimize.campaign import Campaign
from iloop.optimize.git import worktrees
from iloop.optimize.tree import CampaignTree
from iloop.record import locks, merge, restore
from iloop.record.locks import TreeLock
from iloop.record.merge import Conflict
from iloop.record.objects import Change
from iloop.record.watch import Watch
from iloop.run import authorship
from iloop.run.proposer import Proposed, Proposer
from iloop.system import text


class ParallelProposers:
    can_fix = False

    def __init__(self, proposer: Proposer, campaign: Campaign) -> None:
        self._proposer = proposer
        self._campaign = campaign
        self._assigned: set[str] = set()
        self._angles = cycle(prompts.ANGLES)

    def propose(
        self, lock: TreeLock, loop: Loop, prompt: str, cancelled: Callable[[], bool]
    ) -> Generator[Proposed, None, None]:
        waiting = self._ask_all(loop, prompt, cancelled)
        try:
            while waiting:
                copy, answer = waiting.pop(0)
                changes = {} if answer.is_broken_off else copy.changes()
                obstacle = self._users_edit(answer) or self._apply(lock, changes, answer)
                yield Proposed(answer, bool(changes), obstacle)
        finally:
            for copy, answer in waiting:
                why = "the run ended before it was judged"
                control.charge(self._campaign.project, loop, answer.tokens, answer.cost_usd, why)
                if not answer.trouble and copy.changes():
                    self._return_to_ideas(answer, why)

    def made_the_edit_on_disk(self) -> bool:
        return authorship.is_proposers(self._campaign)

    def close(self) -> None:
        self._campaign.project.paths.proposed_edit.unlink(missing_ok=True)
        for number in range(self._proposer.options.parallel):
            worktrees.remove(self._campaign, f"proposer-{number}")

    def _ask_all(
        self, loop: Loop, prompt: str, cancelled: Callable[[], bool]
    ) -> list[tuple[_WorkingCopy, Answer]]:
        count = self._proposer.options.parallel
        if cap := loop.options.max_iterations:
            count = min(count, cap - loop.iteration + 1)
        ideas = self._ideas(count)
        strategy.update(self._campaign)
        copies = [_WorkingCopy(self._campaign, f"proposer-{number}") for number in range(count)]
        leaving = threading.Event()

        def ask(copy: _WorkingCopy, idea: str) -> Answer:
            return self._proposer.ask(
                loop,
                text.lines(prompt, prompts.ASSIGNMENT.format(idea=idea)),
                lambda: leaving.is_set() or cancelled(),
                folder=copy.project.root,
                sharing=count,
            )

        with ThreadPoolExecutor(count) as pool:
            try:
                return list(zip(copies, pool.map(ask, copies, ideas)))
            finally:
                leaving.set()

    def _ideas(self, count: int) -> list[str]:
        """Ideas from the strategy that nobody has had yet, then general ones."""
        listed = dict.fromkeys(strategy.ideas(self._campaign))
        ideas = [idea for idea in listed if idea not in self._assigned][:count]
        self._assigned.update(ideas)
        while len(ideas) < count:
            ideas.append(next(self._angles))
        return ideas

    def _users_edit(self, answer: Answer) -> Trouble | None:
        edited = CampaignTree(self._campaign).unjudged(protected_too=True)
        if not edited:
            return None
        if not answer.trouble:
            self._return_to_ideas(answer, "the run paused before it was judged")
        why = f"{text.some(edited)} changed in your tree, and stays as you have it"
        return Trouble(TroubleKind.FATAL, why)

    def _apply(self, lock: TreeLock, changes: dict[str, Change], answer: Answer) -> Trouble | None:
        store = self._campaign.snapshots
        try:
            merged = merge.merge_all(store, changes, store.save_files(lock, changes))
        except Conflict as path:
            notice = self._return_to_ideas(answer, f"it no longer applied to {path}")
            return Trouble(TroubleKind.CLASH, notice)
        restore.write(lock, store, merged)  # The files that it replaces are the best version's.
        authorship.mark(self._campaign)
        return None

    def _return_to_ideas(self, answer: Answer, why: str) -> str:
        idea = f"{signals.name_of_experiment(answer.reply)} ({why})"
        strategy.add_idea(self._campaign, idea)
        return f"Back to the ideas: {idea}"


class _WorkingCopy:
    """One proposer's worktree."""

    def __init__(self, campaign: Campaign, name: str) -> None:
        self.project = worktrees.mirror(campaign, name)
        self._campaign = Campaign(self.project, campaign.name)
        scope = CampaignTree(campaign).scope
        self._watch = Watch(self._campaign.snapshots, scope.includes, scope.names)
        with locks.tree(self.project) as lock:
            self._start = self._watch.begin(lock)
        strategy.update(self._campaign)

    def changes(self) -> dict[str, Change]:
        strategy.update(self._campaign)
        before = self._start.snapshot
        with locks.tree(self.project) as lock:
            after = self._watch.advance(lock, self._start).snapshot
        store = self._campaign.snapshots
        return store.changes(before, after, store.changed(before, after))
