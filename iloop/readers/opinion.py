"""What a model with a fresh context answered, and the verdict in it."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

from iloop.system import text

_LONGEST_REASONS = 2400
_VERDICT = r"(?im)^[\s*_#`]*verdict[\s*_]*:[\s*_]*(approve|refuse)\w*[\s*_.`]*\Z"


class Opinion(NamedTuple):
    reply: str = ""
    tokens: int = 0
    cost_usd: float = 0.0
    failure: str = ""

    def verdict(self) -> tuple[bool | None, str]:
        """Whether it approves, or None if the review failed; and the reasons."""
        reply = self.reply.strip()
        found = re.search(_VERDICT, reply[-200:])
        if self.failure or not found:
            return None, self.failure.rstrip(".") or "its answer ended in no verdict"
        reasons = text.plain(reply[: -len(found[0])]).strip()
        return found[1].lower() == "approve", text.clip(reasons, _LONGEST_REASONS)


# Asks such a model. It is given the prompt, and a test of whether to give up.
Reviewer = Callable[[str, Callable[[], bool]], Opinion]
