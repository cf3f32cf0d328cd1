"""Several proposers at once, each in a worktree of its own.

All of them finish before the first patch is judged, so that none disturbs a measurement.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle

from iloop import prompts
from iloop.agents.headless import Answer, Trouble
from iloop.loop import control, signals
from iloop.loop.state import Loop
from iloop.optimize import strategy
from iloop.optimize.campaign import Campaign
from iloop.optimize.git import worktrees
from iloop.optimize.tree import Tree
from iloop.record import merge, restore, snapshots
from iloop.record.merge import Changes, Conflict
from iloop.record.project import Project
from iloop.record.snapshots import Snapshots
from iloop.record.watch import Watch
from iloop.run import authorship, proposer
from iloop.run.proposer import Launch
from iloop.system import text


class Crew:
    can_mend = False

    def __init__(self, campaign: Campaign, launch: Launch) -> None:
        self._campaign, self._launch = campaign, launch
        self._assigned: set[str] = set()
        self._angles = cycle(prompts.ANGLES)

    def propose(
        self, loop: Loop, prompt: str, cancelled: Callable[[], bool]
    ) -> Generator[tuple[Answer, bool], None, None]:
        """Yields each answer once its patch is in the project's tree."""
        cap, size = loop.rules.max_iterations, self._launch.parallel
        ideas = self._ideas(min(size, cap - loop.iteration + 1) if cap else size)
        strategy.update(self._campaign)
        desks = [_Desk(self._campaign, f"proposer-{number}") for number in range(len(ideas))]
        leaving = threading.Event()

        def work(desk: _Desk, idea: str) -> Answer:
            return proposer.propose(
                self._campaign.project,
                loop,
                self._launch,
                text.lines(prompt, prompts.ASSIGNMENT.format(idea=idea)),
                lambda: leaving.is_set() or cancelled(),
                folder=desk.project.root,
                share=len(desks),
            )

        with ThreadPoolExecutor(len(desks)) as pool:
            try:
                waiting = list(zip(desks, pool.map(work, desks, ideas)))
            finally:
                leaving.set()
        try:
            while waiting:
                desk, answer = waiting.pop(0)
                changes = {} if answer.trouble else desk.collect()
                answer.trouble = (
                    self._users_edit(answer) or answer.trouble or self._apply(changes, answer)
                )
                yield answer, bool(changes)
        finally:
            for desk, answer in waiting:
                why = "the run ended before it was judged"
                control.charge(self._campaign.project, loop, answer.tokens, answer.cost_usd, why)
                if not answer.trouble and desk.collect():
                    self._hand_back(answer, why)

    def made_the_edit_on_disk(self) -> bool:
        return authorship.is_proposers(self._campaign)

    def close(self) -> None:
        authorship.mark_file(self._campaign.project).unlink(missing_ok=True)
        for number in range(self._launch.parallel):
            worktrees.remove(self._campaign, f"proposer-{number}")

    def _ideas(self, count: int) -> list[str]:
        fresh = [
            idea
            for idea in dict.fromkeys(strategy.ideas(self._campaign))
            if idea not in self._assigned
        ][:count]
        self._assigned.update(fresh)
        return fresh + [next(self._angles) for _ in range(count - len(fresh))]

    def _users_edit(self, answer: Answer) -> Trouble | None:
        theirs = Tree(self._campaign).unjudged(protected_too=True)
        if not theirs:
            return None
        if not answer.trouble:
            self._hand_back(answer, "the run paused before it was judged")
        return Trouble(
            "fatal", f"{text.some(theirs)} changed in your tree, and stays as you have it"
        )

    def _apply(self, changes: Changes, answer: Answer) -> Trouble | None:
        project = self._campaign.project
        try:
            merged = merge.merge_all(changes, lambda path: snapshots.read(project, path))
        except Conflict as path:
            return Trouble("clash", self._hand_back(answer, f"it no longer applied to {path}"))
        restore.write(project, merged)  # The files that it replaces are the best version's.
        authorship.mark(self._campaign)
        return None

    def _hand_back(self, answer: Answer, why: str) -> str:
        idea = f"{signals.name_of_experiment(answer.reply)} ({why})"
        strategy.add_idea(self._campaign, idea)
        return f"Back to the ideas: {idea}"


class _Desk:
    """A proposer's copy of the project."""

    def __init__(self, campaign: Campaign, name: str) -> None:
        self.project: Project = worktrees.mirror(campaign, name)
        self._copy = Campaign(self.project, campaign.name)
        self._snapshots, scope = Snapshots(self.project, campaign.folder), Tree(campaign).scope
        self._watch = Watch(self._snapshots, scope.includes, scope.insists_on)
        self._start = self._watch.begin()
        strategy.update(self._copy)

    def collect(self) -> Changes:
        strategy.update(self._copy)
        before, after = self._start.snapshot, self._watch.advance(self._start).snapshot
        return self._snapshots.changes(before, after, self._snapshots.changed(before, after))
