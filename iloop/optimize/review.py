"""--review: a model that has not seen the conversation reads each would-be keep."""

from __future__ import annotations

import os

from iloop import prompts
from iloop.optimize.campaign import Campaign
from iloop.system import text

_LONGEST_GOAL = 5_000
_LONGEST_BENCHMARK = 40_000
_LONGEST_DIFF = 200_000


def prompt(
    campaign: Campaign, patch: bytes, files: list[str], benchmark: dict[str, str], result: list[str]
) -> str:
    diff = patch[:_LONGEST_DIFF].decode(errors="replace")
    if len(patch) > _LONGEST_DIFF:
        diff += prompts.DIFF_CLIPPED.format(files=text.some(files, 200))
    commands = [f"{role}: {command}" for role, command in campaign.bindings.commands.items()]
    scripts = [f"{path}:\n{code}" for path, code in benchmark.items()]
    return prompts.REVIEW_KEEP.format(
        fence=f"material-{os.urandom(4).hex()}",
        goal=text.clip(campaign.setup.goal, _LONGEST_GOAL),
        benchmark=text.clip(text.lines(*commands, *scripts), _LONGEST_BENCHMARK),
        result=text.lines(*result),
        diff=diff,
    )
