"""A second opinion on a diff, from a model that has not seen the conversation."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from iloop import prompts
from iloop.record.approvals import Context
from iloop.system import secrets, text

_LONGEST_MATERIAL = 50_000
_LONGEST_DIFF = 200_000
_LONGEST_REASONS = 2400
_SECONDS_TO_REVIEW = 600
_VERDICT = r"(?im)^[\s*_#`]*verdict[\s*_]*:[\s*_]*(approve|refuse)\w*[\s*_.`]*\Z"


class Opinion(NamedTuple):
    """What a model with a fresh context answered."""

    reply: str = ""
    tokens: int = 0
    cost_usd: float = 0.0
    failure: str = ""


# Asks such a model. It is given the prompt, and a test of whether to give up.
Reviewer = Callable[[str, Callable[[], bool]], Opinion]


class Review(NamedTuple):
    is_approved: bool | None = None
    """None if the review failed."""
    reasons: str = ""
    tokens: int = 0
    cost_usd: float = 0.0

    @property
    def objection(self) -> str:
        if self.is_approved is None:
            return f"the review failed ({text.one_line(self.reasons)})"
        if self.is_approved:
            return ""
        return f"the reviewer refused it: {text.one_line(self.reasons, 160).rstrip('.')}"


def prompt(template: str, patch: bytes, files: Iterable[str], **material: str) -> str:
    diff = patch[:_LONGEST_DIFF].decode(errors="replace") or "No file has changed."
    if len(patch) > _LONGEST_DIFF:
        diff += prompts.DIFF_CLIPPED.format(files=text.some(files, 200))
    clipped = {name: text.clip(words, _LONGEST_MATERIAL) for name, words in material.items()}
    return template.format(fence=f"material-{os.urandom(4).hex()}", diff=diff, **clipped)


def ask(context: Context, reviewer: Reviewer, prompt: str) -> Review:
    opinion = reviewer(secrets.masked(prompt), context.cancelled)
    review = Review(tokens=opinion.tokens, cost_usd=opinion.cost_usd)
    reply = opinion.reply.strip()
    found = re.search(_VERDICT, reply[-200:])
    if opinion.failure or not found:
        return review._replace(reasons=opinion.failure.rstrip(".") or "its answer had no verdict")

    reasons = text.clip(text.plain(reply[: -len(found[0])]).strip(), _LONGEST_REASONS)
    return review._replace(is_approved=found[1].lower() == "approve", reasons=reasons)


def by_program(context: Context, command: str) -> Reviewer:
    """The user's --reviewer, which reads the prompt on stdin and prints its reply."""

    def ask_it(prompt: str, _cancelled: Callable[[], bool]) -> Opinion:
        result = context.run(command, _SECONDS_TO_REVIEW, feed=f"{prompt}\n", sandbox=None)
        if not result.passed:
            return Opinion(failure=text.one_line(f"{result.summary} {result.stderr[-200:]}", 300))
        return Opinion(text.plain(result.stdout).replace(text.plain(prompt), ""))

    return ask_it
