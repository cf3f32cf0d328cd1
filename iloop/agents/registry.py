"""The agents, by name."""

from __future__ import annotations

from collections.abc import Callable

from iloop.agents.agent import Agent, AgentOptions
from iloop.agents.headless import HeadlessClaude

AGENTS: dict[str, Callable[[AgentOptions], Agent]] = {
    "claude": HeadlessClaude,
}
DEFAULT = "claude"
