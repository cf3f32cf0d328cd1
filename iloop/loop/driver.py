"""Who drives a loop: a conversation's Stop hook, `iloop run`, or a schedule."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from iloop.system import stored
from iloop.system.settings import COUNT, TEXT, TEXTS, member_of, setting


class DriverKind(stored.StrEnum):
    SESSION = "session"
    RUN = "run"
    SCHEDULE = "schedule"


class HostLimits(NamedTuple):
    """What the program that hosts the model forces on a loop."""

    prompt_characters: int
    idle_rounds: int
    """How many rounds in a row may use no tool; 0 is no limit."""


@dataclass
class TranscriptCursor:
    """How much of a conversation has been read."""

    path: str = setting("transcript", TEXT, "")
    offset: int = setting("offset", COUNT, 0)
    last_message_id: str = setting("last_message", TEXT, "")
    subagents: list[str] = setting("subagents", TEXTS)
    """The offset and name of each subagent's transcript, with a space between."""


@dataclass
class Turn:
    """Where the loop is within a conversation's turns."""

    prompt_id: str = setting("prompt_id", TEXT, "")
    held_prompt: str = setting("held", TEXT, "")
    """The next prompt, kept back while a slash command runs."""
    held_signature: str = setting("held_tree", TEXT, "")
    """The files' signature when that prompt was kept back."""
    waits: int = setting("waits", COUNT, 0)
    servers: list[str] = setting("outlived", TEXTS)
    """Background tasks that outlasted a wait."""
    jobs: list[str] = setting("jobs", TEXTS)
    """Keys for the prompts of the conversation's cron jobs, which answer no question."""


@dataclass
class PermissionPrompt:
    call: str = setting("call", TEXT, "")
    """A key for the tool call that waits."""
    agent: str = setting("call_agent", TEXT, "")
    offset: int = setting("call_offset", COUNT, 0)
    """Of the transcript, when the prompt came up."""
    status_before: str = setting("status_before", TEXT, "")


@dataclass
class Driver:
    kind: DriverKind = setting("driver", member_of(DriverKind), DriverKind.SESSION)
    pid: int = setting("pid", COUNT, 0)
    machine: str = setting("machine", TEXT, "")
    cursor: TranscriptCursor = field(default_factory=TranscriptCursor)
    turn: Turn = field(default_factory=Turn)
    asking: PermissionPrompt = field(default_factory=PermissionPrompt)

    @property
    def is_dead(self) -> bool:
        """False when it is on another machine, where nothing can be known of it."""
        from iloop.system import processes

        is_local = bool(self.pid) and self.machine == processes.machine()
        return is_local and not processes.alive(self.pid)
