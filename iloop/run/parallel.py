"""Several proposers at once, each in a worktree of its own.

All of them finish before the first patch is judged, so that none disturbs a measurement.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

from iloop.agents.agent import Answer
from iloop.loop.state import Loop
from iloop.optimize.campaign import Campaign
from iloop.record.locks import TreeLock
from iloop.run.proposer import Proposed, Proposer, allowance
from iloop.run.spending import UNJUDGED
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
        leaving = threading.Event()
        waiting = []
        with ThreadPoolExecutor(self._team.size) as pool:
            try:
                waiting = self._ask_all(pool, loop, prompt, lambda: leaving.is_set() or cancelled())
                for _, future in waiting:
                    future.result()
                while waiting:
                    copy, future = waiting.pop(0)
                    answer = future.result()
                    changes = {} if answer.is_broken_off else copy.changes()
                    yield Proposed(answer, bool(changes), self._team.apply(lock, answer, changes))
            finally:
                leaving.set()
                for copy, future in waiting:
                    if not future.exception():
                        self._leave_unjudged(copy, future.result())

    def made_the_edit_on_disk(self) -> bool:
        return self._team.made_the_edit_on_disk()

    def close(self) -> None:
        self._team.close()

    def _ask_all(
        self, pool: ThreadPoolExecutor, loop: Loop, prompt: str, cancelled: Callable[[], bool]
    ) -> list[tuple[WorkingCopy, Future[Answer]]]:
        count = self._team.needed(loop)
        prompts = [self._team.assign(prompt) for _ in range(count)]
        copies = [self._team.working_copy(number) for number in range(count)]
        ask = partial(self._proposer.ask, loop, max_cost_usd=allowance(loop, count))
        return [
            (copy, pool.submit(ask, assignment, cancelled, folder=copy.project.root))
            for copy, assignment in zip(copies, prompts)
        ]

    def _leave_unjudged(self, copy: WorkingCopy, answer: Answer) -> None:
        self._proposer.spending.write_off(answer)
        if not answer.trouble:
            self._team.return_to_ideas(answer, copy.changes(), UNJUDGED)
