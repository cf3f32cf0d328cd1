"""Asking a fresh Claude for the next change."""

from __future__ import annotations

import json
import os
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from iloop import prompts
from iloop.agents import headless
from iloop.agents.headless import Answer, Trouble
from iloop.claude import edits
from iloop.loop.state import Loop
from iloop.record.project import Project
from iloop.system import places, text
from iloop.system.settings import COUNT, DURATION, TEXT, setting

_OWN_PERMISSIONS = ("--permission-mode", "--dangerously-skip-permissions")


@dataclass
class Launch:
    max_turns: int = setting(COUNT, 100, "--max-turns N", "Turns in each round")
    effort: str = setting(TEXT, "high", "--effort LEVEL", "Claude's effort")
    model: str = setting(TEXT, "", "--model MODEL", "Claude's model")
    round_timeout: float = setting(DURATION, 1800, "--round-timeout TIME", "Limit for each round")
    parallel: int = setting(COUNT, 0, "--parallel K", "Proposers, each in a git worktree")
    extra: list[str] = field(default_factory=list)
    """The user's own flags for claude."""


def propose(
    project: Project,
    loop: Loop,
    launch: Launch,
    prompt: str,
    cancelled: Callable[[], bool],
    *,
    folder: Path | None = None,
    share: int = 1,
    tombstone: Path | None = None,
) -> Answer:
    """`share` is how many proposers divide what is left of the money."""
    folder = folder or project.root
    commands = loop.commands
    flags = ["--effort", launch.effort, "--settings", _edit_hook()]
    flags += ["--max-turns", str(launch.max_turns)] if launch.max_turns else []
    flags += ["--model", launch.model] if launch.model else []
    if loop.rules.max_budget_usd:
        left = (loop.rules.max_budget_usd - loop.progress.cost_usd) / share
        flags += ["--max-budget-usd", f"{max(left, 0.0001):.4f}"]
    if not any(flag.startswith(_OWN_PERMISSIONS) for flag in launch.extra):
        flags += ["--permission-mode", "acceptEdits"]
        prompt += "\n" + prompts.MAY_RUN.format(commands="; ".join(commands) or "nothing else")
    log = (
        project.loops
        / "output"
        / f"{loop.progress.id}-{loop.iteration}-{os.urandom(2).hex()}.jsonl"
    )
    answer = headless.ask(
        prompt,
        [*flags, *launch.extra],
        folder,
        timeout=launch.round_timeout,
        log=log,
        variables={edits.ROUND: str(project.root)},
        cancelled=cancelled,
        tombstone=tombstone,
    )
    if answer.trouble and answer.tokens and not answer.cost_usd:
        _estimate_cost(loop, answer)
    # An edit that iloop itself denied is the model's mistake, not a missing permission.
    answer.denials = [
        denial
        for denial in answer.denials
        if not edits.denial(project, loop, folder, folder, denial.get("tool_input") or {})
    ]
    return answer


def _estimate_cost(loop: Loop, answer: Answer) -> None:
    """A round that is cut off reports no cost, and must not slip past the limit on money."""
    progress = loop.progress
    if progress.cost_usd and progress.tokens:
        answer.cost_usd = answer.tokens * progress.cost_usd / progress.tokens
    elif loop.rules.max_budget_usd and answer.trouble and answer.trouble.kind == "failed":
        unknown = "What it cost is unknown, so --max-budget-usd cannot be kept"
        answer.trouble = Trouble("fatal", f"{answer.trouble.why}. {unknown}")


def describe_denials(answer: Answer) -> str:
    def name(denial: dict[str, dict[str, str]]) -> str:
        command = (denial.get("tool_input") or {}).get("command")
        return (
            f"{denial['tool_name']}({text.one_line(command, 60)})"
            if command
            else str(denial["tool_name"])
        )

    denied = text.some(dict.fromkeys(map(name, answer.denials)), 3)
    return f"claude was denied {denied}. To allow it, add: -- --allowedTools 'TOOL'"


def _edit_hook() -> str:
    """Given with each run, so that it holds whether or not the plugin is installed."""
    hook = {"type": "command", "command": shlex.join([*places.own_command(), "hook", "edit"])}
    return json.dumps(
        {"hooks": {"PreToolUse": [{"matcher": edits.TOOLS_OF_A_ROUND, "hooks": [hook]}]}}
    )
