"""Claude Code as an agent: one `claude -p` for each request, and the events that it prints."""

from __future__ import annotations

import json
import os
import shlex
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from iloop import prompts
from iloop.agents import agent, claude_fields
from iloop.agents.agent import AgentOptions, Answer, Denial, Request, Trouble, TroubleKind
from iloop.concerns import Concern
from iloop.proof.review import Opinion
from iloop.system import clock, files, places, text
from iloop.system.errors import Cancelled, IloopError, Problem
from iloop.system.process import processes, shell
from iloop.system.process.result import CommandResult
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
_MOST_FLAGS_OFFERED = 5
_SECONDS_TO_ASK = 30

# The round's work is whole, as far as it goes, after these errors.
_CUT_SHORT = ("error_max_turns", "error_max_budget_usd")
_TRANSIENT_STATUSES = (408, 409, 429)

_SECONDS_BETWEEN_LOOKS = 1
# In a longer gap the machine was frozen, and so was the background work.
_LONGEST_GAP = 2
# The share of one core from which background work counts as busy.
_BUSY = 0.1
_SECONDS_IDLE = 30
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
        longest_idle = _SECONDS_IDLE if options.max_wait is None else options.max_wait
        prompt += "\n" + prompts.IDLE_WORK.format(time=clock.span(longest_idle))
        variables = {
            claude_fields.ROUND_VARIABLE: str(request.project),
            claude_fields.ALLOWED_VARIABLE: json.dumps(options.allowed),
        }
        request = replace(request, prompt=prompt, variables={**variables, **request.variables})
        return _run(request, flags + options.flags, options.max_wait)

    def how_to_allow(self, denials: list[Denial]) -> str:
        ours = []
        theirs = []
        allowable = [each for each in denials if not (each.is_by_rule or each.is_sensitive)]
        for denial in allowable[-_MOST_FLAGS_OFFERED:]:
            if denial.tool == "Bash":
                # The host's own rules cannot name a pipeline, a subshell or a redirection.
                ours.append(f"--allow {text.quoted_for_shell(denial.command)}")
            elif os.path.isabs(denial.file):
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
            answer = _run(request, flags)
        except IloopError as error:
            return Opinion(failure=str(error))
    failure = f"{answer.trouble.why}." if answer.trouble else ""
    return Opinion("\n".join(answer.reply), answer.tokens, answer.cost_usd, failure)


def require_program() -> str:
    if found := shutil.which("claude"):
        return found
    raise IloopError(Problem.NO_CLAUDE)


def describe_billing() -> str:
    """Headless, a key in the environment is used even by somebody who has a subscription."""
    status: Json = {"apiKeySource": "ANTHROPIC_API_KEY"}
    if not os.environ.get("ANTHROPIC_API_KEY"):
        asked = shell.Command(
            [require_program(), "auth", "status"], Path.cwd(), _SECONDS_TO_ASK
        ).run()
        status = json.loads(asked.stdout) if asked.stdout.startswith("{") else {}
    if status.get("apiProvider", "firstParty") != "firstParty":
        return f"Your {status['apiProvider']} account pays for this run."
    if source := status.get("apiKeySource"):
        return f"An API key ({source}) pays for this run, not a subscription."
    if status.get("loggedIn"):
        return "Your Claude subscription pays for this run."
    return ""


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


def _run(request: Request, flags: list[str], longest_idle: float | None = None) -> Answer:
    inherited = processes.user_environment().items()
    env = {name: value for name, value in inherited if not name.startswith(_PARENT_VARIABLES)}
    command = [require_program(), "-p", "--output-format", "stream-json", "--verbose", *flags]
    stream = Stream(request.log)
    background = BackgroundWatch(stream, longest_idle)
    try:
        process = agent.run_program(command, request, env, background.is_over)
    except (Cancelled, KeyboardInterrupt):
        stream.read()
        request.on_cancel(stream.so_far())
        raise
    if not background.given_up:  # As the host stops that work, it may begin a turn about it.
        stream.read()
    answer = stream.answer(process)
    answer.stopped_tasks = background.given_up
    return answer


class Stream:
    """Only the host's own fields classify a run. What the model or a tool printed never does."""

    def __init__(self, log: Path) -> None:
        self._log = log
        self._offset = 0
        self._answer = Answer(used_tools=False)
        self._tokens_by_message: dict[str, int] = {}
        self._calls: dict[str, Json] = {}
        self._denials: dict[str, Denial] = {}
        self._result: Json | None = None
        self._error: str | None = None
        self._resets_at = 0.0
        self._has_answered = False
        self._has_started = False
        self._has_run_hooks = False
        self.is_between_turns = False
        self.tasks: list[Json] = []
        """The background work that is running."""

    def read(self) -> None:
        """Take in the lines that have been completed since the last call."""
        for line in claude_fields.whole_lines(self._log, self._offset):
            self._offset += len(line)
            if line.startswith(b"{"):
                with suppress(ValueError):
                    self._take(json.loads(line))

    def so_far(self) -> Answer:
        answer = self._answer
        answer.tokens = sum(self._tokens_by_message.values())
        answer.denials = list(self._denials.values())
        if result := self._result:
            answer.tokens = max(answer.tokens, claude_fields.tokens(result.get("usage") or {}))
            answer.cost_usd = result.get("total_cost_usd") or 0.0
        return answer

    def answer(self, process: CommandResult) -> Answer:
        answer = self.so_far()
        if self._has_started and not self._has_run_hooks:
            answer.warning = Concern.HOOKS_OFF.about()
        result = self._result
        if not (result and self.is_between_turns):
            answer.trouble = self._without_result(process)
        elif result.get("is_error") and result.get("subtype") not in _CUT_SHORT:
            answer.trouble = self._trouble(result)
        return answer

    def _take(self, event: Json) -> None:
        kind = event.get("type")
        if kind == "result":
            self._result = event
            self.is_between_turns = True
            for call in event.get("permission_denials") or []:
                denial = _denial(call["tool_name"], call.get("tool_input") or {})
                self._denials.setdefault(call["tool_use_id"], denial)
        elif kind == "assistant":
            self._take_message(event)
        elif kind == "system":
            self._take_notice(event)
        elif kind == "rate_limit_event":
            self._resets_at = claude_fields.resets_at(event.get("rate_limit_info") or {})

    def _take_notice(self, event: Json) -> None:
        subtype = event.get("subtype")
        if subtype == "init":  # Each turn begins with one.
            self._has_started = True
            self.is_between_turns = False
        elif subtype == "hook_started":
            self._has_run_hooks = True
        elif subtype == "background_tasks_changed":
            self.tasks = event["tasks"]
        elif subtype == "permission_denied":  # The result lists these too, if there is one.
            call = event["tool_use_id"]
            denial = _denial(event["tool_name"], self._calls.get(call, {}))
            # For a shell command, the type of reason is the same with a rule as without.
            is_by_rule = event.get("decision_reason_type") == "rule"
            is_by_rule |= event.get("message", "").endswith(" has been denied.")
            is_sensitive = event.get("decision_reason_type") == "safetyCheck" and bool(denial.file)
            self._denials[call] = denial._replace(is_by_rule=is_by_rule, is_sensitive=is_sensitive)

    def _take_message(self, event: Json) -> None:
        message = event["message"]
        usage = message.get("usage") or {}
        self._tokens_by_message[message.get("id")] = claude_fields.tokens(usage)
        calls = [block for block in message["content"] if block["type"] == "tool_use"]
        self._calls.update((call["id"], call["input"]) for call in calls)
        if event.get("parent_tool_use_id"):  # A subagent's.
            return
        self._error = event.get("error")
        if self._error:
            return
        self._has_answered = True
        self._answer.reply += [each["text"] for each in message["content"] if "text" in each]
        if calls:
            self._answer.used_tools = True

    def _without_result(self, process: CommandResult) -> Trouble:
        log = f"(log: {process.log})"
        if process.exit_code is None:
            limit = clock.span(round(process.seconds))
            why = f"claude reached --round-timeout after {limit} {log}"
            return Trouble(TroubleKind.FAILED, why)
        last_words = text.one_line(process.stderr[-300:], 300) or "it printed no error"
        if process.exit_code == 1 and not self._has_started:  # A bad flag or setting.
            return Trouble(TroubleKind.FATAL, f"claude did not start: {last_words} {log}")
        why = f"claude exited {process.exit_code} with no result: {last_words} {log}"
        return Trouble(TroubleKind.FAILED, why)

    def _trouble(self, result: Json) -> Trouble:
        error = self._error
        status = result.get("api_error_status") or 0
        said = text.one_line(str(result.get("result") or result.get("errors") or result["subtype"]))
        if status == 402 or error == "billing_error":
            why = f"claude has a billing problem ({said}). Check the account's billing"
            return Trouble(TroubleKind.FATAL, why)
        if status in (401, 403) or error == "authentication_failed":
            why = f"claude cannot log in ({said}). Run `claude` and /login"
            return Trouble(TroubleKind.FATAL, why)
        if status in _TRANSIENT_STATUSES or status >= 500 or error == "rate_limit":
            return Trouble(TroubleKind.BUSY, said, self._resets_at)
        if not status and error in ("unknown", "server_error"):  # No connection.
            return Trouble(TroubleKind.BUSY, said)
        # A request that is refused before the model has done anything would be refused again.
        if error == "model_not_found" or (status and not self._has_answered):
            return Trouble(TroubleKind.FATAL, f"claude's request was refused: {said}")
        return Trouble(TroubleKind.FAILED, f"claude failed: {said}")


def _denial(tool: str, tool_input: Json) -> Denial:
    command = str(tool_input.get("command") or "").strip()
    return Denial(tool, command, claude_fields.file_of(tool_input))


class BackgroundWatch:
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
        earlier_tasks = stream.tasks
        stream.read()
        has_subagent = any(task["task_type"] != "local_bash" for task in stream.tasks)
        # The host reports that a task has ended a moment before it begins the turn about it.
        if has_subagent or stream.tasks != earlier_tasks or not stream.is_between_turns:
            self._seconds_idle = 0
            return False
        seen = processes.activity_below(pid)
        if abs(seen.cpu_seconds - self._cpu_seconds) >= _BUSY * elapsed:
            self._seconds_idle = 0
        self._cpu_seconds = seen.cpu_seconds
        longest = self._longest_idle
        if longest is None:
            are_servers = 0 < len(stream.tasks) <= seen.servers
            longest = _SECONDS_IDLE_FOR_A_SERVER if are_servers else _SECONDS_IDLE
        if self._seconds_idle <= longest:
            return False
        self.given_up = [task["description"] for task in stream.tasks]
        return True
