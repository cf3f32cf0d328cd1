"""What `iloop run` needs from whatever proposes its changes, and any command as an agent."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple, Protocol

from iloop.concerns import Concern
from iloop.system import launcher, secrets, text
from iloop.system.process import processes, shell
from iloop.system.process.result import CommandResult, never
from iloop.system.settings import COUNT, DURATION, TEXT, TEXTS, setting

# The shell's exit codes for a program that cannot be run, or is not there.
_CANNOT_RUN = (126, 127)
_LAST_LINES = 3


@dataclass
class AgentOptions:
    agent: str = setting(
        "agent", TEXT, "claude", "--agent CMD", "Reads the prompt on stdin, and prints its reply"
    )
    max_turns: int = setting(
        "max_turns", COUNT, 100, "--max-turns N", "Turns in each call of Claude"
    )
    effort: str = setting("effort", TEXT, "high", "--effort LEVEL", "Claude's effort")
    model: str = setting("model", TEXT, "", "--model MODEL", "Claude's model")
    allowed: list[str] = setting(
        "allow", TEXTS, None, "--allow CMD", "Claude may run exactly this command too"
    )
    max_wait: float | None = setting("max_wait", DURATION, None)
    """How long background work may be idle once the model has finished. A loop has the flag."""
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
    has_held_out_files: bool = False
    variables: dict[str, str] = field(default_factory=dict)
    """Changes to the environment that make commands use the folder."""
    on_cancel: Callable[[Answer], None] = lambda _: None
    """To be given what the agent has used so far, if it is stopped before it can answer."""


class TroubleKind(Enum):
    BUSY = auto()
    """A usage limit, an overload or a lost connection, which is waited out."""
    FAILED = auto()
    """A timeout or a crash. The run pauses if it keeps happening with no progress."""
    DENIED = auto()
    """A tool was refused. Likewise."""
    FATAL = auto()
    """Trying again cannot help, so the run pauses."""
    CLASH = auto()
    """A patch no longer applies, and the run moves on."""


class Trouble(NamedTuple):
    kind: TroubleKind
    why: str
    ends_at: float = 0
    """The time of day at which a usage limit resets, if that is known."""


class Denial(NamedTuple):
    """A tool call that was refused."""

    tool: str
    command: str
    file: str
    is_by_rule: bool = False
    """Whether the user's own settings forbid it."""
    is_sensitive: bool = False
    """Whether the agent's program guards the file, whatever it is told to allow."""

    def __str__(self) -> str:
        if subject := self.command or self.file:
            return f"{self.tool}({text.one_line(subject, 80)})"
        return self.tool


@dataclass
class Answer:
    reply: list[str] = field(default_factory=list)
    used_tools: bool | None = None
    """None when the agent cannot tell."""
    tokens: int = 0
    cost_usd: float = 0.0
    denials: list[Denial] = field(default_factory=list)
    trouble: Trouble | None = None
    stopped_tasks: list[str] = field(default_factory=list)
    """Background work that was still there when the round ended."""
    warning: str = ""
    """For the user, who is told each one once."""

    @property
    def is_broken_off(self) -> bool:
        """Whether the API failed the model, so that what it left on disk is not to be judged."""
        return bool(self.trouble and self.trouble.kind in (TroubleKind.BUSY, TroubleKind.FATAL))


class Agent(Protocol):
    name: str
    reports_usage: bool
    """Whether its answers have their tokens and cost."""

    def ask(self, request: Request) -> Answer:
        """Work on the files in a fresh context. Several threads may call this at once."""

    def how_to_allow(self, denials: list[Denial]) -> str:
        """For the user: what to change so that these calls go through."""


def run_program(
    command: str | list[str],
    request: Request,
    env: dict[str, str],
    is_over: Callable[[int], bool] = never,
) -> CommandResult:
    """Run it with the prompt on stdin, and with iloop on PATH, since prompts offer its commands."""
    path = request.variables.get("PATH") or os.environ.get("PATH", "")
    path = os.pathsep.join([str(launcher.stable().parent), path])
    return shell.Command(
        command,
        request.folder,
        request.timeout,
        env={**env, **request.variables, "PATH": path},
        feed=secrets.masked(request.prompt),
        log=request.log,
        cancelled=request.cancelled,
        is_over=is_over,
        death_marker=request.death_marker,
    ).run()


class CommandAgent:
    name = "the agent"
    reports_usage = False

    def __init__(self, options: AgentOptions) -> None:
        self._command = options.agent

    def ask(self, request: Request) -> Answer:
        log = request.log.with_suffix(".log")  # Its output is not JSON.
        sent = replace(request, prompt=f"{request.prompt}\n", log=log)
        result = run_program(self._command, sent, processes.user_environment())
        answer = Answer(trouble=_trouble(result))
        # Some programs repeat the prompt, whose task or feedback may hold a signal.
        printed = text.plain(result.stdout.replace("\r\n", "\n"))
        if reply := printed.replace(text.plain(secrets.masked(request.prompt)), "").strip():
            answer.reply = [reply]
        if request.has_held_out_files:
            answer.warning = Concern.AGENT_READS_HOLDOUT.about()
        return answer

    def how_to_allow(self, denials: list[Denial]) -> str:
        return ""


def _trouble(result: CommandResult) -> Trouble | None:
    if result.passed:
        return None
    why = result.summary
    if said := text.plain(result.stderr.strip() or result.stdout.strip()):
        why += f": {text.one_line(' '.join(said.splitlines()[-_LAST_LINES:]), 300).rstrip('.')}"
    if result.exit_code in _CANNOT_RUN:
        return Trouble(TroubleKind.FATAL, f"{why}. Check --agent")
    return Trouble(TroubleKind.FAILED, why)
