"""One headless run of Claude Code, and what its result means."""

from __future__ import annotations

import json
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from iloop.claude import transcript
from iloop.system import clock, processes, shell, text
from iloop.system.errors import IloopError

# These would make the new conversation take itself for a part of the one that started iloop.
_OF_THE_PARENT = (
    *("CLAUDECODE", "CLAUDE_PID", "CLAUDE_PROJECT_DIR", "CLAUDE_PLUGIN_", "CLAUDE_ENV_FILE"),
    *(
        "CLAUDE_CODE_SESSION",
        "CLAUDE_CODE_ENTRYPOINT",
        "CLAUDE_CODE_CHILD",
        "CLAUDE_CODE_MESSAGING",
    ),
)
_CUT_SHORT = ("error_max_turns", "error_max_budget_usd")


class Trouble(NamedTuple):
    kind: str
    """`busy` is waited out, `failed` is tried a few times, `fatal` stops, and `clash` moves on."""
    why: str


@dataclass
class Answer:
    reply: list[str] = field(default_factory=list)
    used_tools: bool = False
    tokens: int = 0
    cost_usd: float = 0.0
    denials: list[dict[str, Any]] = field(default_factory=list)
    trouble: Trouble | None = None


def program() -> str:
    if found := shutil.which("claude"):
        return found
    raise IloopError("There is no `claude` on PATH. Install Claude Code, or add it to PATH.")


def ask(
    prompt: str,
    flags: list[str],
    folder: Path,
    *,
    timeout: float,
    log: Path,
    variables: dict[str, str],
    cancelled: Callable[[], bool] = lambda: False,
    tombstone: Path | None = None,
) -> Answer:
    inherited = processes.user_environment().items()
    env = {name: value for name, value in inherited if not name.startswith(_OF_THE_PARENT)}
    command = [program(), "-p", "--output-format", "stream-json", "--verbose", *flags]
    # A file, not a pipe or an argument: it has an end, no size limit, and stays out of `ps`.
    with tempfile.TemporaryFile() as stdin:
        stdin.write(prompt.encode(errors="replace"))
        stdin.seek(0)
        result = shell.run(
            command,
            folder,
            timeout,
            log=log,
            cancelled=cancelled,
            env={**env, **variables},
            stdin=stdin,
            tombstone=tombstone,
        )
    return _interpret(_events(log), result)


def opinion(prompt: str, model: str | None) -> str:
    """One reply, with no tools and no project in sight."""
    flags = ["--tools", "", "--strict-mcp-config", "--no-session-persistence"]
    flags += ["--model", model] if model else []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        answer = ask(prompt, flags, folder, timeout=600, log=folder / "log", variables={})
    if answer.trouble:
        raise IloopError(f"{answer.trouble.why}.")
    return "\n".join(answer.reply)


def _events(log: Path) -> Iterator[dict[str, Any]]:
    with log.open("rb") as lines:
        for line in lines:
            with suppress(ValueError):
                if line.startswith(b"{"):
                    yield json.loads(line)


def _interpret(events: Iterator[dict[str, Any]], run: shell.Result) -> Answer:
    """Only the host's own fields classify a run. What the model or a tool printed never does."""
    answer, result, error, usage = Answer(), None, None, {}
    for event in events:
        if event.get("type") == "result":
            result = event
        elif event.get("type") == "assistant":
            message = event["message"]
            usage[message.get("id")] = transcript.tokens(message.get("usage") or {})
            if not event.get("parent_tool_use_id"):
                error = event.get("error")
                answer.reply += [
                    each["text"] for each in message["content"] if each["type"] == "text"
                ]
                answer.used_tools |= any(each["type"] == "tool_use" for each in message["content"])
    answer.tokens = sum(usage.values())
    if not result:
        cause = f"gave no result within {clock.span(run.seconds)}"
        if run.exit_code is not None:
            cause = (
                f"exited {run.exit_code} with no result: {text.one_line(run.stderr[-300:], 300)}"
            )
        answer.trouble = Trouble("failed", f"claude {cause} (log: {run.log})")
        return answer
    answer.tokens = max(answer.tokens, transcript.tokens(result.get("usage") or {}))
    answer.cost_usd = result.get("total_cost_usd") or 0.0
    answer.denials = result.get("permission_denials") or []
    if result.get("is_error") and result.get("subtype") not in _CUT_SHORT:
        answer.trouble = _trouble(result, error)
    return answer


def _trouble(result: dict[str, Any], error: str | None) -> Trouble:
    status = result.get("api_error_status") or 0
    said = text.one_line(str(result.get("result") or result.get("errors") or result.get("subtype")))
    if status == 402 or error == "billing_error":
        return Trouble("fatal", f"claude cannot be paid for ({said}). Check the account's billing")
    if status in (401, 403) or error == "authentication_failed":
        return Trouble("fatal", f"claude cannot log in ({said}). Run `claude` and /login")
    if status == 429 or status >= 500 or error == "rate_limit":
        return Trouble("busy", said)
    return Trouble("failed", f"claude failed: {said}")
