"""Asking an agent for a loop's next change."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

from iloop.agents.agent import Agent, Answer, Request, Trouble, TroubleKind
from iloop.evaluate import mirror
from iloop.loop import kinds
from iloop.loop.state import Loop, LoopOptions
from iloop.optimize.trial import Tried
from iloop.record import activity
from iloop.record.project import Project
from iloop.run.spending import Spending
from iloop.system.errors import IloopError
from iloop.system.settings import AMOUNT, COUNT, DURATION, TEXT, setting


@dataclass
class RunOptions:
    round_timeout: float = setting(
        "round_timeout", DURATION, 1800, "--round-timeout TIME", "Limit for each round"
    )
    parallel: int = setting(
        "parallel", COUNT, 0, "--parallel K", "Proposers, each in a git worktree"
    )
    ray: str = setting("ray", TEXT, "", "--ray ADDRESS", "Judge on this Ray cluster, or on local")
    gpus: float | None = setting(
        "gpus", AMOUNT, None, "--gpus N", "For each comparison (1, if Ray has any)"
    )
    cpus: float | None = setting(
        "cpus", AMOUNT, None, "--cpus N", "For each comparison (as the baseline used)"
    )


class Proposed(NamedTuple):
    answer: Answer
    changed_files: bool
    obstacle: Trouble | None = None
    """Why its change could not be put in the project's tree."""
    tried: Tried | None = None


class Proposers(Protocol):
    """One agent at a time in the project's own tree, or several in worktrees."""

    can_fix: bool
    """Whether the author of a change sees its verdict."""

    def propose(
        self, loop: Loop, prompt: str, cancelled: Callable[[], bool]
    ) -> Generator[Proposed, None, None]:
        """Yields each answer while its change is in the project's tree, unless it has lost."""

    def made_the_edit_on_disk(self, loop: Loop) -> bool: ...

    def close(self) -> None: ...


@dataclass
class Proposer:
    project: Project
    agent: Agent
    options: RunOptions
    spending: Spending = field(default_factory=Spending)

    def require_measurable(self, options: LoopOptions) -> None:
        limits = {"--max-budget-usd": options.max_budget_usd, "--max-tokens": options.max_tokens}
        for flag, limit in limits.items():
            if limit and not self.agent.reports_usage:
                raise IloopError(
                    f"{flag} cannot be kept, since iloop cannot see what this agent uses.",
                    f"Give {flag} 0, and limit the run with --max or --max-time.",
                )

    def announce(self, loop: Loop) -> None:
        activity.announce(self.project, f"{loop.position}: {self.agent.name} is working")

    def ask(
        self,
        loop: Loop,
        prompt: str,
        cancelled: Callable[[], bool],
        *,
        folder: Path,
        max_cost_usd: float | None,
        death_marker: Path | None = None,
    ) -> Answer:
        self.require_measurable(loop.options)
        log_name = f"{loop.progress.id}-{loop.iteration}-{os.urandom(2).hex()}.jsonl"
        commands = loop.commands
        if not loop.bindings:
            commands = [*commands, *kinds.WAYS_BACK]
        request = Request(
            prompt=prompt,
            folder=folder,
            project=self.project.root,
            commands=commands,
            timeout=self.options.round_timeout,
            max_cost_usd=max_cost_usd,
            log=self.project.paths.loop_output / log_name,
            cancelled=cancelled,
            death_marker=death_marker,
            has_held_out_files=loop.has_holdout,
            on_cancel=self.spending.write_off,
        )
        if folder != self.project.root:
            request.variables = mirror.variables(self.project.top, Project(folder).top)
        answer = self.agent.ask(request)
        self.spending.learn_price(answer)
        if answer.trouble and answer.tokens and not answer.cost_usd:
            self._estimate_cost(loop, answer, answer.trouble)
        # An edit that iloop itself denied is the model's mistake, not a missing permission.
        for denial in list(answer.denials):
            if denial.file and kinds.denial(
                self.project, loop, Project(folder), folder / denial.file
            ):
                answer.denials.remove(denial)
        return answer

    def _estimate_cost(self, loop: Loop, answer: Answer, trouble: Trouble) -> None:
        """A round that is cut off reports no cost, and must not slip past the limit on money."""
        answer.cost_usd = self.spending.estimate(loop, answer.tokens)
        is_limited = bool(loop.options.max_budget_usd)
        if is_limited and not answer.cost_usd and trouble.kind is TroubleKind.FAILED:
            why = f"{trouble.why}. What it cost is unknown, so --max-budget-usd cannot be kept"
            answer.trouble = Trouble(TroubleKind.FATAL, why)


def allowance(loop: Loop, sharing: int = 1, promised: float = 0.0) -> float | None:
    """What each of several proposers may spend, when some money is promised to others."""
    if not loop.options.max_budget_usd:
        return None
    return (loop.options.max_budget_usd - loop.progress.cost_usd - promised) / sharing
