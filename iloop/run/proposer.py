"""Asking an agent for a loop's next change, and accounting for what that costs."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from iloop.agents import headless
from iloop.agents.agent import (
    Agent,
    AgentOptions,
    Answer,
    Request,
    Trouble,
    TroubleKind,
)
from iloop.agents.headless import HeadlessClaude
from iloop.evaluate import mirror
from iloop.loop import allowed, changes, control, work
from iloop.loop.state import history
from iloop.loop.state.history import IterationRow
from iloop.loop.state.loop import Loop, LoopOptions
from iloop.optimize.campaign.campaign import Campaign
from iloop.optimize.trial.trial import Tried
from iloop.proof.review import Reviewer
from iloop.record import activity, locks
from iloop.record.project import Project
from iloop.report.campaign_history import describe_spending
from iloop.system import failures, files
from iloop.system.errors import IloopError, Problem
from iloop.system.settings import AMOUNT, COUNT, DURATION, TEXT, setting
from iloop.tree import objects

# By the name that --agent takes. Any other value is a command, which is run as an agent.
AGENTS: dict[str, Callable[[AgentOptions], Agent]] = {
    "claude": HeadlessClaude,
}
UNJUDGED = "the run stopped before it was judged"


@dataclass
class RunOptions:
    round_timeout: float = setting(
        "round_timeout", DURATION, 1800, "--round-timeout TIME", "Limit for each call of the agent"
    )
    parallel: int = setting(
        "parallel", COUNT, 0, "--parallel K", "Agents at once, each in a git worktree"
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


class Spending:
    def __init__(self) -> None:
        self._usd_per_token = 0.0
        self._unjudged: list[Answer] = []

    def learn_price(self, answer: Answer) -> None:
        if answer.cost_usd and answer.tokens:
            self._usd_per_token = answer.cost_usd / answer.tokens

    def estimate(self, loop: Loop, tokens: int) -> float:
        """At the last answer's price, or else at the loop's so far. 0 if there is neither."""
        progress = loop.progress
        if self._usd_per_token or not progress.tokens:
            return tokens * self._usd_per_token
        return tokens * progress.cost_usd / progress.tokens

    def write_off(self, answer: Answer) -> None:
        """Note a round that will not be judged. Any thread may call this."""
        if answer.tokens or answer.cost_usd:
            self._unjudged.append(answer)

    @contextmanager
    def judging(self, project: Project, loop: Loop, answer: Answer) -> Iterator[None]:
        """A step charges the campaign and then the loop. If it is stopped, do what it has not."""
        last_round = history.journal(project).last(IterationRow)
        tokens_before, cost_before = _campaign_spending(project, loop)
        try:
            yield
        except BaseException:
            if history.journal(project).last(IterationRow) == last_round:
                tokens, cost_usd = _campaign_spending(project, loop)
                if tokens == tokens_before:
                    self.write_off(answer)
                else:
                    why = "the run stopped after its verdict"
                    spent = (tokens - tokens_before, cost_usd - cost_before)
                    control.charge_loop(project, loop, *spent, why)
            raise

    def settle(self, project: Project, loop: Loop) -> str:
        """Journal what was written off, once no agent is running. Returns a line for the user."""
        answers, self._unjudged = self._unjudged, []
        if not answers:
            return ""
        tokens = sum(each.tokens for each in answers)
        cost_usd = sum(each.cost_usd or self.estimate(loop, each.tokens) for each in answers)
        spent = ", ".join(describe_spending(tokens, cost_usd))
        if not cost_usd:
            spent += ", at an unknown cost"
        message = f"Also spent, on work that was never judged: {spent}."
        try:
            control.charge(project, loop, tokens, cost_usd, UNJUDGED)
        except (IloopError, OSError) as error:  # It must not hide why the run stopped.
            return f"{message} Recording that failed: {failures.explain(error)}"
        return message


class Proposer:
    """One agent at a time, in the project's own tree."""

    can_fix = True
    """Whether the author of a change sees its verdict."""

    def __init__(self, project: Project, agent: Agent, options: RunOptions) -> None:
        self.project = project
        self.agent = agent
        self.options = options
        self.spending = Spending()

    def propose(
        self, loop: Loop, prompt: str, cancelled: Callable[[], bool]
    ) -> Generator[Proposed, None, None]:
        """Yields each answer while its change is in the project's tree, unless it has lost."""
        project = self.project
        activity.announce(project, f"{loop.position}: {self.agent.name} is working")
        project.paths.proposed_edit.unlink(missing_ok=True)
        before = changes.signature(project)
        # In a task, the model may call `iloop diff` or `iloop restore`, which need the lock.
        with nullcontext() if loop.campaign else locks.tree_released(project):
            answer = self._ask(loop, prompt, cancelled, project, allowance(loop))
        self._mark_edit(loop)
        yield Proposed(answer, changes.signature(project) != before)

    def may_undo_edit(self, loop: Loop) -> bool:
        """Whether what an unfinished round has left on disk is the agent's work."""
        return True

    def close(self) -> None:
        self.project.paths.proposed_edit.unlink(missing_ok=True)

    def is_own_edit(self, loop: Loop) -> bool:
        """Whether the edit on disk is an agent's alone, with nothing of the user's added since.

        A file lists the agent's edit. If iloop is killed before it can write that, the file is
        created empty at the moment of the kill, and whatever changed later is the user's.
        """
        mark = self.project.paths.proposed_edit
        edit = mark.exists() and self._edit_on_disk(loop)
        if not edit:
            return False
        if mark.stat().st_size:
            return bool(json.loads(mark.read_bytes()) == edit)
        changed_at = max(_changed_at(self.project.root / path) for path in edit)
        return changed_at <= mark.stat().st_mtime_ns

    def _mark_edit(self, loop: Loop) -> None:
        files.write(self.project.paths.proposed_edit, json.dumps(self._edit_on_disk(loop)))

    def _edit_on_disk(self, loop: Loop) -> dict[str, str]:
        tracker = work.work_of(self.project, loop).tracker()
        entries = objects.entries_on_disk(self.project, tracker.unsettled() if tracker else [])
        return {path: str(entry) for path, entry in entries.items()}

    def require_measurable(self, options: LoopOptions) -> None:
        limits = {"--max-budget-usd": options.max_budget_usd, "--max-tokens": options.max_tokens}
        for flag, limit in limits.items():
            if limit and not self.agent.reports_usage:
                raise IloopError(Problem.USAGE_UNKNOWN, flag=flag)

    def reviewer(self, loop: Loop) -> Reviewer | None:
        """Whoever chose another agent may not want their code sent to Claude."""
        is_wanted = isinstance(self.agent, HeadlessClaude) or loop.needs_claude_to_review
        return headless.opinion if is_wanted else None

    def _ask(
        self,
        loop: Loop,
        prompt: str,
        cancelled: Callable[[], bool],
        tree: Project,
        max_cost_usd: float | None,
    ) -> Answer:
        """`tree` is the project, or a worktree of it."""
        self.require_measurable(loop.options)
        log_name = f"{loop.progress.id}-{loop.iteration}-{os.urandom(2).hex()}.jsonl"
        request = Request(
            prompt=prompt,
            folder=tree.root,
            project=self.project.root,
            commands=loop.commands if loop.bindings else [*loop.commands, *allowed.WAYS_BACK],
            timeout=self.options.round_timeout,
            max_cost_usd=max_cost_usd,
            log=self.project.paths.loop_output / log_name,
            cancelled=cancelled,
            has_held_out_files=loop.has_holdout,
            on_cancel=self.spending.write_off,
        )
        if tree.root == self.project.root:
            request.death_marker = self.project.paths.proposed_edit
        else:
            request.variables = mirror.variables(self.project.top, tree.top)

        answer = self.agent.ask(request)
        self.spending.learn_price(answer)
        if answer.trouble and answer.tokens and not answer.cost_usd:
            self._estimate_cost(loop, answer, answer.trouble)
        # An edit that iloop itself denied is the model's mistake, not a missing permission.
        for denial in list(answer.denials):
            if denial.file and allowed.denial(self.project, loop, tree, tree.root / denial.file):
                answer.denials.remove(denial)
        return answer

    def _estimate_cost(self, loop: Loop, answer: Answer, trouble: Trouble) -> None:
        """A round that is cut off reports no cost, and must not slip past the limit on money."""
        answer.cost_usd = self.spending.estimate(loop, answer.tokens)
        is_limited = bool(loop.options.max_budget_usd)
        if is_limited and not answer.cost_usd and trouble.kind is TroubleKind.FAILED:
            why = f"{trouble.why}. What it cost is unknown, so --max-budget-usd cannot be enforced"
            answer.trouble = Trouble(TroubleKind.FATAL, why)


def allowance(loop: Loop, sharing: int = 1, promised: float = 0.0) -> float | None:
    """What each of several proposers may spend, when some money is promised to others."""
    if not loop.options.max_budget_usd:
        return None
    return (loop.options.max_budget_usd - loop.progress.cost_usd - promised) / sharing


def _campaign_spending(project: Project, loop: Loop) -> tuple[int, float]:
    """In tokens and dollars, reviews included."""
    if not loop.campaign:
        return 0, 0.0
    counts = Campaign(project, loop.campaign).counts()
    return counts.tokens, counts.cost_usd


def _changed_at(path: Path) -> int:
    """A deletion shows in the time of the folder."""
    while not path.exists():
        path = path.parent
    return path.lstat().st_ctime_ns
