"""One proposer, working in the project's own tree."""

from __future__ import annotations

from collections.abc import Callable, Generator
from contextlib import nullcontext

from iloop.loop import changes
from iloop.loop.state import Loop
from iloop.record import locks
from iloop.run import authorship
from iloop.run.proposer import Proposed, Proposer, allowance


class SingleProposer:
    can_fix = True

    def __init__(self, proposer: Proposer) -> None:
        self._proposer = proposer

    def propose(
        self, loop: Loop, prompt: str, cancelled: Callable[[], bool]
    ) -> Generator[Proposed, None, None]:
        self._proposer.announce(loop)
        project = self._proposer.project
        mark = project.paths.proposed_edit
        mark.unlink(missing_ok=True)
        before = changes.signature(project)
        # In a task, the model may call `iloop diff` or `iloop restore`, which need the lock.
        with nullcontext() if loop.campaign else locks.tree_released(project):
            answer = self._proposer.ask(
                loop,
                prompt,
                cancelled,
                folder=project.root,
                max_cost_usd=allowance(loop),
                death_marker=mark,
            )
        authorship.mark(project, loop)
        yield Proposed(answer, changes.signature(project) != before)

    def made_the_edit_on_disk(self, loop: Loop) -> bool:
        return True

    def close(self) -> None:
        self._proposer.project.paths.proposed_edit.unlink(missing_ok=True)
