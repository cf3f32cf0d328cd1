"""Claude Code as an agent: one `claude -p` for each request."""

from __future__ import annotations

import json
import os
import shlex
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from iloop import prompts
from iloop.agents import agent, claude_fields
from iloop.agents.agent import AgentOptions, Answer, Denial, Request
from iloop.agents.stream import Stream
from iloop.proof.review import Opinion
from iloop.system import clock, files, places, text
from iloop.system.concerns import Concern
from iloop.system.errors import Cancelled, IloopError
from iloop.system.process import processes

# With these, the new conversation would act as a part of the one that started iloop.
_PARENT_VARIABLES = (
    "CLAUDECODE",
    "CLAUDE_PID",
    "CLAUDE_PROJECT_DIR",
    "CLAUDE_PLUGIN_",
    "CLAUDE_ENV_FILE",
    "CLAUDE_CODE_SESSION",
    "CLAUDE_CODE_ENTRYPOINT",
    "CLAUDE_CODE_CHILD",
    "CLAUDE_CODE_MESSAGING",
)
_PERMISSION_FLAGS = ("--permission-mode", "--dangerously-skip-permissions")
_HOOKED_TOOLS = "^(Edit|MultiEdit|Write|NotebookEdit|Bash|Read|Grep)$"
_MOST_FLAGS_OFFERED = 5

_SECONDS_BETWEEN_LOOKS = 1
# In a longer gap the machine was frozen, and so was the background work.
_LONGEST_GAP = 2
# The share of one core from which background work counts as busy.
_BUSY = 0.1
SECONDS_IDLE = 30
_SECONDS_IDLE_FOR_A_SERVER = 4


class HeadlessClaude:
    name = "Claude"
    reports_usage = True

    def __init__(self, options: AgentOptions) -> None:
        require_program()  # Fail before a loop is started.
        self._options = options

    def ask(self, request: Request) -> Answer:
        options = self._options
        prompt = request.prompt
        flags = ["--effort", options.effort, "--plugin-dir", str(_guard_plugin())]
        if options.max_turns:
            flags += ["--max-turns", str(options.max_turns)]
        if options.model:
            flags += ["--model", options.model]
        if request.max_cost_usd is not None:
            flags += ["--max-budget-usd", f"{max(request.max_cost_usd, 0.0001):.4f}"]
        if not any(flag.startswith(_PERMISSION_FLAGS) for flag in options.flags):
            flags += ["--permission-mode", "acceptEdits"]
            commands = "; ".join([*request.commands, *options.allowed]) or "nothing else"
            prompt += "\n" + prompts.MAY_RUN.format(commands=commands)
        longest_idle = SECONDS_IDLE if options.max_wait is None else options.max_wait
        prompt += "\n" + prompts.IDLE_WORK.format(time=clock.span(longest_idle))
        variables = {
            claude_fields.ROUND_VARIABLE: str(request.project),
            claude_fields.ALLOWED_VARIABLE: json.dumps(options.allowed),
        }
        stream = Stream(request.log)
        answer = _run(request, prompt, flags + options.flags, variables, stream, options.max_wait)
        if stream.has_started and not stream.has_run_hooks:
            answer.warning = Concern.HOOKS_OFF.about()
        return answer

    def how_to_allow(self, denials: list[Denial]) -> str:
        ours = []
        theirs = []
        allowable = [each for each in denials if not (each.is_by_rule or each.is_sensitive)]
        for denial in allowable[-_MOST_FLAGS_OFFERED:]:
            if denial.tool == "Bash":
                # The host's own rules cannot name a pipeline, a subshell or a redirection.
                ours.append(f"--allow {text.quoted_for_shell(denial.command)}")
                continue
            if os.path.isabs(denial.file):
                folder = denial.file if os.path.isdir(denial.file) else os.path.dirname(denial.file)
                theirs.append(f"--add-dir {text.quoted_for_shell(folder)}")
            else:
                theirs.append(f"--allowedTools {text.quoted_for_shell(denial.tool)}")
        if theirs and not self._options.flags:
            theirs.insert(0, "--")
        lines = []
        if ours or theirs:
            where = " (iloop's flags go before the `--`)" if ours and self._options.flags else ""
            lines.append(f"To allow that, add{where}: {' '.join(dict.fromkeys(ours + theirs))}")
        if forbidden := [str(each) for each in denials if each.is_by_rule]:
            names = text.some(dict.fromkeys(forbidden), 3)
            lines.append(
                f"Your own permission rules forbid {names}. Only changing those allows it."
            )
        if sensitive := [str(each) for each in denials if each.is_sensitive]:
            names = text.some(dict.fromkeys(sensitive), 3)
            lines.append(f"Claude Code always asks before {names}. Make that change yourself.")
        return text.lines(*lines)


def opinion(prompt: str, cancelled: Callable[[], bool] = lambda: False, model: str = "") -> Opinion:
    """One reply, with no tools and no project in sight."""
    flags = ["--tools", "", "--strict-mcp-config", "--no-session-persistence"]
    if model:
        flags += ["--model", model]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        request = Request(prompt, folder, folder, [], 600, None, folder / "log", cancelled)
        try:
            answer = _run(request, prompt, flags, {}, Stream(request.log), None)
        except IloopError as error:
            return Opinion(failure=str(error))
    failure = f"{answer.trouble.why}." if answer.trouble else ""
    return Opinion("\n".join(answer.reply), answer.tokens, answer.cost_usd, failure)


def require_program() -> str:
    if found := shutil.which("claude"):
        return found
    raise IloopError("There is no `claude` on PATH.", "Install Claude Code, or add it to PATH.")


def _guard_plugin() -> Path:
    """iloop's hook for a round, whether or not iloop's own plugin is installed.

    The host merges a plugin's hooks with the user's `--settings`, which would replace ours.
    """
    guard = {"type": "command", "command": shlex.join([*places.own_command(), "hook", "edit"])}
    hooks = {
        "PreToolUse": [{"matcher": _HOOKED_TOOLS, "hooks": [guard]}],
        # The host reports this one as it runs, which shows that hooks are on.
        "SessionStart": [{"hooks": [{"type": "command", "command": "true"}]}],
    }
    manifest = json.dumps({"name": "iloop-round", "hooks": hooks})
    folder = places.state() / "plugins" / f"round-{places.key(manifest)}"
    files.write(folder / ".claude-plugin/plugin.json", manifest, durable=False)
    return folder


def _run(
    request: Request,
    prompt: str,
    flags: list[str],
    variables: dict[str, str],
    stream: Stream,
    longest_idle: float | None,
) -> Answer:
    inherited = processes.user_environment().items()
    env = {name: value for name, value in inherited if not name.startswith(_PARENT_VARIABLES)}
    command = [require_program(), "-p", "--output-format", "stream-json", "--verbose", *flags]
    lingering = Lingering(stream, longest_idle)
    try:
        process = agent.run_program(
            command, request, prompt, {**env, **variables}, lingering.is_over
        )
    except (Cancelled, KeyboardInterrupt):
        with suppress(FileNotFoundError):  # It had not been started yet.
            stream.read()
        request.on_cancel(stream.so_far())
        raise
    if not lingering.given_up:  # As the host stops that work, it may begin a turn about it.
        stream.read()
    answer = stream.answer(process)
    answer.stopped_tasks = lingering.given_up
    return answer


class Lingering:
    """Waits for subagents and for commands that are busy, but not for servers and watchers."""

    def __init__(self, stream: Stream, longest_idle: float | None) -> None:
        self._stream = stream
        self._longest_idle = longest_idle
        self._looked_at = clock.now()
        self._seconds_idle = 0.0
        self._cpu_seconds = 0.0
        self.given_up: list[str] = []

    def is_over(self, pid: int) -> bool:
        now = clock.now()
        elapsed = now - self._looked_at
        if elapsed < _SECONDS_BETWEEN_LOOKS:
            return False
        self._looked_at = now
        elapsed = min(elapsed, _LONGEST_GAP)
        self._seconds_idle += elapsed
        stream = self._stream
        stream.read()
        has_subagent = any(task["task_type"] != "local_bash" for task in stream.tasks)
        if has_subagent or not stream.is_between_turns:
            self._seconds_idle = 0
            return False
        seen = processes.activity_below(pid)
        if abs(seen.cpu_seconds - self._cpu_seconds) >= _BUSY * elapsed:
            self._seconds_idle = 0
        self._cpu_seconds = seen.cpu_seconds
        longest = self._longest_idle
        if longest is None:
            are_servers = 0 < len(stream.tasks) <= seen.servers
            longest = _SECONDS_IDLE_FOR_A_SERVER if are_servers else SECONDS_IDLE
        if self._seconds_idle <= longest:
            return False
        self.given_up = [task["description"] for task in stream.tasks]
        return True
