"""Accounting for rounds that report no cost, or that never get a verdict."""

from __future__ import annotations

from iloop.agents.agent import Answer
from iloop.loop import control
from iloop.loop.state import Loop
from iloop.record.project import Project
from iloop.report.findings import describe_spending
from iloop.system import text

UNJUDGED = "the run stopped before it was judged"


class Spending:
    def __init__(self) -> None:
        self._usd_per_token = 0.0
        self._unjudged: list[Answer] = []

    def learn_price(self, answer: Answer) -> None:
        if answer.cost_usd and answer.tokens:
            self._usd_per_token = answer.cost_usd / answer.tokens

    def estimate(self, loop: Loop, tokens: int) -> float:
        """At the loop's price so far, or else at the last answer's. 0 if there is neither."""
        progress = loop.progress
        if progress.cost_usd and progress.tokens:
            return tokens * progress.cost_usd / progress.tokens
        return tokens * self._usd_per_token

    def write_off(self, answer: Answer) -> None:
        """Note a round that will not be judged. Any thread may call this."""
        if answer.tokens or answer.cost_usd:
            self._unjudged.append(answer)

    def settle(self, project: Project, loop: Loop) -> str:
        """Journal what was written off, once no agent is running. Returns a line for the user."""
        answers = self._unjudged
        self._unjudged = []
        if not answers:
            return ""
        tokens = sum(each.tokens for each in answers)
        cost_usd = sum(each.cost_usd or self.estimate(loop, each.tokens) for each in answers)
        control.charge(project, loop, tokens, cost_usd, UNJUDGED)
        spent = ", ".join(describe_spending(tokens, cost_usd))
        return f"Also spent, on {text.counted(len(answers), 'round')} with no verdict: {spent}."
