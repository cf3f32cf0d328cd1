"""Following the events that a headless Claude prints.

Only the host's own fields classify a run. What the model or a tool printed never does.
"""

from __future__ import annotations

import json
from contextlib import suppress
from pathlib import Path

from iloop.agents import claude_fields
from iloop.agents.agent import Answer, Denial, Trouble, TroubleKind
from iloop.system import clock, text
from iloop.system.process.result import CommandResult
from iloop.system.stored import Json

# The round's work is whole, as far as it goes, after these errors.
_CUT_SHORT = ("error_max_turns", "error_max_budget_usd")
_PASSING_STATUSES = (408, 409, 429)


class Stream:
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
        self.has_started = False
        self.has_run_hooks = False
        self.is_between_turns = False
        self.tasks: list[Json] = []
        """The background work that is running."""

    def read(self) -> None:
        """Take in the lines that have been completed since the last call."""
        with self._log.open("rb") as lines:
            lines.seek(self._offset)
            for line in lines:
                if not line.endswith(b"\n"):
                    break
                self._offset += len(line)
                with suppress(ValueError):
                    if line.startswith(b"{"):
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
            self.has_started = True
            self.is_between_turns = False
        elif subtype == "hook_started":
            self.has_run_hooks = True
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
        self._tokens_by_message[message.get("id")] = claude_fields.tokens(
            message.get("usage") or {}
        )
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
            return Trouble(
                TroubleKind.FAILED, f"claude reached --round-timeout after {limit} {log}"
            )
        last_words = text.one_line(process.stderr[-300:], 300) or "it printed no error"
        if process.exit_code == 1 and not self.has_started:  # A bad flag or setting.
            return Trouble(TroubleKind.FATAL, f"claude did not start: {last_words} {log}")
        why = f"claude exited {process.exit_code} with no result: {last_words} {log}"
        return Trouble(TroubleKind.FAILED, why)

    def _trouble(self, result: Json) -> Trouble:
        error = self._error
        status = result.get("api_error_status") or 0
        said = text.one_line(str(result.get("result") or result.get("errors") or result["subtype"]))
        if status == 402 or error == "billing_error":
            why = f"claude cannot be paid for ({said}). Check the account's billing"
            return Trouble(TroubleKind.FATAL, why)
        if status in (401, 403) or error == "authentication_failed":
            why = f"claude cannot log in ({said}). Run `claude` and /login"
            return Trouble(TroubleKind.FATAL, why)
        if status in _PASSING_STATUSES or status >= 500 or error == "rate_limit":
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
