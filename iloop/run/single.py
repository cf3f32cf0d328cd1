"""One proposer, working in the project's own tree."""

from __future__ import annotations

from collections.abc import Callable, Generator

from iloop.agents.headless import Answer
from iloop.loop import changes
from iloop.loop.state import Loop
from iloop.optimize.campaign import Campaign
from iloop.record.project import Project
from iloop.run import authorship, proposer
from iloop.run.proposer import Launch


class Solo:
    can_mend = True

    def __init__(self, project: Project, launch: Launch) -> None:
        self._project, self._launch = project, launch

    def propose(
        self, loop: Loop, prompt: str, cancelled: Callable[[], bool]
    ) -> Generator[tuple[Answer, bool], None, None]:
        """Yields the answer, and whether files changed in spite of a denied tool."""
        project, mark = self._project, authorship.mark_file(self._project)
        mark.unlink(missing_ok=True)
        before = changes.signature(project)
        answer = proposer.propose(project, loop, self._launch, prompt, cancelled, tombstone=mark)
        if loop.campaign:
            authorship.mark(Campaign(project, loop.campaign))
        yield (
            answer,
            bool(answer.denials) and before != changes.signature(project),
        )

    def made_the_edit_on_disk(self) -> bool:
        return True

    def close(self) -> None:
        authorship.mark_file(self._project).unlink(missing_ok=True)
