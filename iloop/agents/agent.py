"""What `iloop run` needs from whatever proposes its changes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple, Protocol

from iloop.system.settings import COUNT, TEXT, setting


@dataclass
class AgentOptions:
    max_turns: int = setting("max_turns", COUNT, 100, "--max-turns N", "Turns in each round")
    effort: str = setting("effort", TEXT, "high", "--effort LEVEL", "Claude's effort")
    model: str = setting("model", TEXT, "", "--model MODEL", "Claude's model")
    flags: list[str] = field(default_factory=list)
    """The user's own flags for the agent's program."""


@dataclass
class Request:
    prompt: str
    folder: Path
    """Where to work: the project, or a copy of it."""
    project: Path
    """The root of the project that has the loop."""
    commands: list[str]
    """What the user has allowed to be run."""
    timeout: float
    max_cost_usd: float | None
    log: Path
    cancelled: Callable[[], bool]
    death_marker: Path | None = None
    """To be created at the moment that iloop is killed, if it is."""


class TroubleKind(Enum):
    BUSY = auto()
    """A rate limit or an overload, which is waited out."""
    FAILED = auto()
    """The round is tried again, a few times."""
    FATAL = auto()
    """The run pauses."""
    CLASH = auto()
    """A patch no longer applies, and the run moves on."""


class Trouble(NamedTuple):
    kind: TroubleKind
    why: str


class Denial(NamedTuple):
    """A tool call that was refused."""

    tool: str
    command: str
    file: str


@dataclass
class Answer:
    reply: list[str] = field(default_factory=list)
    used_tools: bool | None = None
    """None when the agent cannot tell."""
    tokens: int = 0
    cost_usd: float = 0.0
    denials: list[Denial] = field(default_factory=list)
    trouble: Trouble | None = None


class Agent(Protocol):
    name: str

    def ask(self, request: Request) -> Answer:
        """Work on the files in a fresh context. Several threads may call this at once."""

    def describe_denials(self, denials: list[Denial]) -> str:
        """Tell the user what was refused, and how to allow it."""
