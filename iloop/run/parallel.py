"""Several proposers at once, each in a worktree of its own.

All of them finish before the first patch is judged, so that none disturbs a measurement.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor

from iloop.agents.agent import Answer
from iloop.loop import control
from iloop.loop.state import Loop
from iloop.optimize.campaign import Campaign
from iloop.record.locks import TreeLock
from iloop.run.proposer import Proposed, Proposer, allowance
from iloop.run.team import Team, WorkingCopy


class ParallelProposers:
    can_fix = False

    def __init__(self, proposer: Proposer, campaign: Campaign) -> None:
        self._proposer = proposer
        self._campaign = campaign
        self._team = Team(campaign, proposer.options.parallel)

    def propose(
        self, lock: TreeLock, loop: Loop, prompt: str, cancelled: Callable[[], bool]
    ) -> Generator[Proposed, None, None]:
        self._proposer.announce(lock, loop)
        team = self._team
        waiting = self._ask_all(loop, prompt, cancelled)
        try:
            while waiting:
                copy, answer = waiting.pop(0)
                changes = {} if answer.is_broken_off else copy.changes()
                yield Proposed(answer, bool(changes), team.apply(lock, answer, changes))
        finally:
            for copy, answer in waiting:
                why = "the run ended before it was judged"
                control.charge(self._campaign.project, loop, answer.tokens, answer.cost_usd, why)
                if not answer.trouble:
                    team.return_to_ideas(answer, copy.changes(), why)

    def made_the_edit_on_disk(self) -> bool:
        return self._team.made_the_edit_on_disk()

    def close(self) -> None:
        self._team.close()

    def _ask_all(
        self, loop: Loop, prompt: str, cancelled: Callable[[], bool]
    ) -> list[tuple[WorkingCopy, Answer]]:
        count = self._team.needed(loop)
        prompts = [self._team.assign(prompt) for _ in range(count)]
        copies = [self._team.working_copy(number) for number in range(count)]
        leaving = threading.Event()

        def ask(copy: WorkingCopy, assignment: str) -> Answer:
            return self._proposer.ask(
                loop,
                assignment,
                lambda: leaving.is_set() or cancelled(),
                folder=copy.project.root,
                max_cost_usd=allowance(loop, count),
            )

        with ThreadPoolExecutor(count) as pool:
            try:
                return list(zip(copies, pool.map(ask, copies, prompts)))
            finally:
                leaving.set()
