"""Accounting for rounds that report no cost, or that never get a verdict."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from iloop.agents.agent import Answer
from iloop.loop import control, history
from iloop.loop.rows import IterationRow
from iloop.loop.state import Loop
from iloop.optimize.campaign import Campaign
from iloop.record.project import Project
from iloop.report.findings import describe_spending
from iloop.system import failures, text
from iloop.system.errors import IloopError

UNJUDGED = "the run stopped before it was judged"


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
        campaign_tokens = _campaign_tokens(project, loop)
        try:
            yield
        except BaseException:
            if history.journal(project).last(IterationRow) == last_round:
                if _campaign_tokens(project, loop) == campaign_tokens:
                    self.write_off(answer)
                else:
                    why = "the run stopped after its verdict"
                    control.charge_loop(project, loop, answer.tokens, answer.cost_usd, why)
            raise

    def settle(self, project: Project, loop: Loop) -> str:
        """Journal what was written off, once no agent is running. Returns a line for the user."""
        answers = self._unjudged
        self._unjudged = []
        if not answers:
            return ""
        tokens = sum(each.tokens for each in answers)
        cost_usd = sum(each.cost_usd or self.estimate(loop, each.tokens) for each in answers)
        spent = ", ".join(describe_spending(tokens, cost_usd))
        if not cost_usd:
            spent += ", at an unknown cost"
        message = f"Also spent, on {text.counted(len(answers), 'round')} with no verdict: {spent}."
        try:
            control.charge(project, loop, tokens, cost_usd, UNJUDGED)
        except (IloopError, OSError) as error:  # It must not hide why the run stopped.
            return f"{message} Recording that failed: {failures.explain(error)}"
        return message


def _campaign_tokens(project: Project, loop: Loop) -> int:
    if not loop.campaign:
        return 0
    return Campaign(project, loop.campaign).counts().tokens
