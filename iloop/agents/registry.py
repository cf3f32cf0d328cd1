"""The agents by the name that --agent takes. Any other value is a command, run as an agent."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from iloop.agents import agent
from iloop.agents.agent import Agent, AgentOptions, Answer, Denial, Request, Trouble, TroubleKind
from iloop.agents.headless import HeadlessClaude
from iloop.system import text
from iloop.system.concerns import Concern
from iloop.system.process import processes
from iloop.system.process.result import CommandResult

# The shell's exit codes for a program that cannot be run, or is not there.
_CANNOT_RUN = (126, 127)
_LAST_LINES = 3

AGENTS: dict[str, Callable[[AgentOptions], Agent]] = {
    "claude": HeadlessClaude,
}


class CommandAgent:
    name = "the agent"
    reports_usage = False

    def __init__(self, options: AgentOptions) -> None:
        self._command = options.agent

    def ask(self, request: Request) -> Answer:
        request = replace(request, log=request.log.with_suffix(".log"))  # Its output is not JSON.
        result = agent.run_program(
            self._command, request, f"{request.prompt}\n", processes.user_environment()
        )
        answer = Answer(trouble=_trouble(result))
        # Some programs repeat the prompt, whose task or feedback may hold a signal.
        printed = text.plain(result.stdout.replace("\r\n", "\n"))
        if reply := printed.replace(text.plain(request.prompt), "").strip():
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


def create(options: AgentOptions) -> Agent:
    return AGENTS.get(options.agent, CommandAgent)(options)
