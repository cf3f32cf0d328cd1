"""Claude Code as an agent: one `claude -p` for each request."""

from __future__ import annotations

import json
import os
import shlex
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from iloop import prompts
from iloop.agents import claude_fields
from iloop.agents.agent import AgentOptions, Answer, Denial, Request, Trouble, TroubleKind
from iloop.readers.opinion import Opinion
from iloop.system import clock, launcher, places, processes, shell, text
from iloop.system.errors import IloopError
from iloop.system.result import CommandResult
from iloop.system.stored import Json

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
# The work so far still counts after these errors.
_CUT_SHORT = ("error_max_turns", "error_max_budget_usd")


class HeadlessClaude:
    name = "Claude"

    def __init__(self, options: AgentOptions) -> None:
        _program()  # Fail before a loop is started.
        self._options = options

    def ask(self, request: Request) -> Answer:
        options = self._options
        prompt = request.prompt
        flags = ["--effort", options.effort, "--settings", _edit_hook()]
        if options.max_turns:
            flags += ["--max-turns", str(options.max_turns)]
        if options.model:
            flags += ["--model", options.model]
        if request.max_cost_usd is not None:
            flags += ["--max-budget-usd", f"{max(request.max_cost_usd, 0.0001):.4f}"]
        if not any(flag.startswith(_PERMISSION_FLAGS) for flag in options.flags):
            flags += ["--permission-mode", "acceptEdits"]
            commands = "; ".join(request.commands) or "nothing else"
            prompt += "\n" + prompts.MAY_RUN.format(commands=commands)
        path = os.pathsep.join([str(launcher.stable().parent), os.environ.get("PATH", "")])
        return _run(
            prompt,
            flags + options.flags,
            request.folder,
            timeout=request.timeout,
            log=request.log,
            variables={claude_fields.ROUND_VARIABLE: str(request.project), "PATH": path},
            cancelled=request.cancelled,
            death_marker=request.death_marker,
        )

    def describe_denials(self, denials: list[Denial]) -> str:
        denied = text.some(dict.fromkeys(map(_describe_denial, denials)), 3)
        return f"claude was denied {denied}. To allow it, add: -- --allowedTools 'TOOL'"


def opinion(prompt: str, cancelled: Callable[[], bool] = lambda: False, model: str = "") -> Opinion:
    """One reply, with no tools and no project in sight."""
    flags = ["--tools", "", "--strict-mcp-config", "--no-session-persistence"]
    if model:
        flags += ["--model", model]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        log = folder / "log"
        try:
            answer = _run(
                prompt, flags, folder, timeout=600, log=log, variables={}, cancelled=cancelled
            )
        except IloopError as error:
            return Opinion(failure=str(error))
    failure = f"{answer.trouble.why}." if answer.trouble else ""
    return Opinion("\n".join(answer.reply), answer.tokens, answer.cost_usd, failure)


def _program() -> str:
    if found := shutil.which("claude"):
        return found
    raise IloopError("There is no `claude` on PATH. Install Claude Code, or add it to PATH.")


def _edit_hook() -> str:
    """Given with each run, so that it holds whether or not the plugin is installed."""
    hook = {"type": "command", "command": shlex.join([*places.own_command(), "hook", "edit"])}
    return json.dumps({"hooks": {"PreToolUse": [{"matcher": _HOOKED_TOOLS, "hooks": [hook]}]}})


def _describe_denial(denial: Denial) -> str:
    if denial.command:
        return f"{denial.tool}({text.one_line(denial.command, 60)})"
    return denial.tool


def _run(
    prompt: str,
    flags: list[str],
    folder: Path,
    *,
    timeout: float,
    log: Path,
    variables: dict[str, str],
    cancelled: Callable[[], bool] = lambda: False,
    death_marker: Path | None = None,
) -> Answer:
    inherited = processes.user_environment().items()
    env = {name: value for name, value in inherited if not name.startswith(_PARENT_VARIABLES)}
    command = [_program(), "-p", "--output-format", "stream-json", "--verbose", *flags]
    # A file, not a pipe or an argument: it has an end, no size limit, and stays out of `ps`.
    with tempfile.TemporaryFile() as stdin:
        stdin.write(prompt.encode(errors="replace"))
        stdin.seek(0)
        process = shell.run(
            command,
            folder,
            timeout,
            log=log,
            cancelled=cancelled,
            env={**env, **variables},
            stdin=stdin,
            death_marker=death_marker,
        )
    return _interpret(_events(log), process)


def _events(log: Path) -> Iterator[Json]:
    with log.open("rb") as lines:
        for line in lines:
            with suppress(ValueError):
                if line.startswith(b"{"):
                    yield json.loads(line)


def _interpret(events: Iterator[Json], process: CommandResult) -> Answer:
    """Only the host's own fields classify a run. What the model or a tool printed never does."""
    answer = Answer(used_tools=False)
    result = None
    error = None
    tokens_by_message = {}
    for event in events:
        if event.get("type") == "result":
            result = event
        elif event.get("type") == "assistant":
            message = event["message"]
            tokens_by_message[message.get("id")] = claude_fields.tokens(message.get("usage") or {})
            if not event.get("parent_tool_use_id"):  # That would be a subagent's.
                error = event.get("error")
                _add_message(answer, message)
    answer.tokens = sum(tokens_by_message.values())
    if not result:
        answer.trouble = _no_result(process)
        return answer
    answer.tokens = max(answer.tokens, claude_fields.tokens(result.get("usage") or {}))
    answer.cost_usd = result.get("total_cost_usd") or 0.0
    answer.denials = [_denial(each) for each in result.get("permission_denials") or []]
    if result.get("is_error") and result.get("subtype") not in _CUT_SHORT:
        answer.trouble = _trouble(result, error)
    return answer


def _add_message(answer: Answer, message: Json) -> None:
    for block in message["content"]:
        if block["type"] == "text":
            answer.reply.append(block["text"])
        elif block["type"] == "tool_use":
            answer.used_tools = True


def _denial(fields: Json) -> Denial:
    tool_input = fields.get("tool_input") or {}
    command = tool_input.get("command") or ""
    return Denial(fields["tool_name"], command, claude_fields.file_of(tool_input))


def _no_result(process: CommandResult) -> Trouble:
    if process.timed_out:
        cause = f"gave no result within {clock.span(process.seconds)}"
    else:
        last_words = text.one_line(process.stderr[-300:], 300)
        cause = f"exited {process.exit_code} with no result: {last_words}"
    return Trouble(TroubleKind.FAILED, f"claude {cause} (log: {process.log})")


def _trouble(result: Json, error: str | None) -> Trouble:
    status = result.get("api_error_status") or 0
    said = text.one_line(str(result.get("result") or result.get("errors") or result.get("subtype")))
    if status == 402 or error == "billing_error":
        why = f"claude cannot be paid for ({said}). Check the account's billing"
        return Trouble(TroubleKind.FATAL, why)
    if status in (401, 403) or error == "authentication_failed":
        return Trouble(TroubleKind.FATAL, f"claude cannot log in ({said}). Run `claude` and /login")
    if status == 429 or status >= 500 or error == "rate_limit":
        return Trouble(TroubleKind.BUSY, said)
    return Trouble(TroubleKind.FAILED, f"claude failed: {said}")
