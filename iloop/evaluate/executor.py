"""Everything that a measurement takes from the machine, or from chance, comes through here."""

from __future__ import annotations

import random
from typing import Any

from iloop.record.approvals import Context
from iloop.system.process import cores
from iloop.system.process.result import CommandResult


class Executor:
    rng: random.Random = random.SystemRandom()
    """Picks the seeds and the order of runs. The code under test must not be able to guess them."""

    def run(self, context: Context, command: str | list[str], **options: Any) -> CommandResult:
        """Run one of a campaign's commands, and time it."""
        return context.run(command, **options)

    def available_share(self) -> float:
        return cores.available_share()


# Tests put one with scripted timings in its place.
current = Executor()
