"""The agents, by the name that --agent takes. Any other value is a command."""

from __future__ import annotations

from collections.abc import Callable

from iloop.agents.agent import Agent, AgentOptions
from iloop.agents.command import CommandAgent
from iloop.agents.headless import HeadlessClaude

AGENTS: dict[str, Callable[[AgentOptions], Agent]] = {
    "claude": HeadlessClaude,
}


def create(options: AgentOptions) -> Agent:
    return AGENTS.get(options.agent, CommandAgent)(options)
