"""The reviewer for --review, for callers that must start quickly."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from iloop.proof.review import Opinion


def ask(prompt: str, cancelled: Callable[[], bool]) -> Opinion:
    # Imported late, since most loops have no review.
    from iloop.agents import headless

    return headless.opinion(prompt, cancelled)
