"""What Claude Code sends a hook, what a hook can answer, and what that forces on a loop."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING

from iloop.loop.state.loop import HostLimits
from iloop.record import upgrade
from iloop.record.project import Project
from iloop.system import desktop, text
from iloop.system.stored import Json

if TYPE_CHECKING:
    from iloop.loop.state.loop import Loop

EXPANSION = "UserPromptExpansion"
SUBMIT = "UserPromptSubmit"

LIMITS = HostLimits(
    # Above 10,000 characters, the model is shown only a preview of a hook's context.
    prompt_characters=9600,
    # The ninth continuation in a row that follows no tool call is overridden without a word.
    idle_rounds=8,
)


class Event:
    def __init__(self, fields: Json, launched: float) -> None:
        self.fields = fields
        self.launched = launched
        self.session_id = self.text("session_id")
        self.prompt_id = self.text("prompt_id")
        self.transcript = self.text("transcript_path")
        # The event's cwd follows the model's `cd`; the variable does not.
        self.here = Project(Path(os.environ.get("CLAUDE_PROJECT_DIR") or self.text("cwd")))
        upgrade.follow_git_init(self.here)
        # The work tree's loop may have been started in another of its folders.
        self.project = self.here.with_latest_loop()

    @property
    def is_in_plan_mode(self) -> bool:
        return self.text("permission_mode") == "plan"

    def own_loop(self) -> Loop | None:
        """The live loop, if it is this conversation's."""
        from iloop.loop.state import (
            statefile,  # Some commands are answered before YAML is installed.
        )

        loop = statefile.load(self.project)
        if loop and loop.belongs_to(self.session_id):
            return loop
        return None

    def text(self, name: str) -> str:
        return str(self.fields.get(name) or "")


def has_screen() -> bool:
    """Whether somebody sees what a Stop hook tells the model."""
    return bool(os.environ.get("CLAUDE_CODE_ENTRYPOINT")) and not is_headless()


def is_headless() -> bool:
    return os.environ.get("CLAUDE_CODE_ENTRYPOINT", "").startswith("sdk-")


class Reply:
    def __init__(self, fields: Json | None = None, *, wake: str = "") -> None:
        self.fields = fields or {}
        self.wake = wake

    @classmethod
    def telling(cls, event: str = "", *, user: str = "", model: str = "") -> Reply:
        """Context for the model makes a Stop go on, without the error that `block` shows."""
        fields: Json = {}
        if user:
            fields["systemMessage"] = text.plain(f"iloop: {user}")
        if model:
            fields["hookSpecificOutput"] = {"hookEventName": event, "additionalContext": model}
        return cls(fields)

    @classmethod
    def instead_of_model(cls, message: str) -> Reply:
        return cls({"continue": False, "stopReason": text.plain(message)})

    @classmethod
    def blocking(cls, why: str) -> Reply:
        """Drop a prompt that nobody typed, without disturbing a turn that is under way."""
        return cls({"decision": "block", "reason": text.plain(f"iloop: {why}")})

    @classmethod
    def permission(cls, verdict: str, reason: str) -> Reply:
        decision = {"permissionDecision": verdict, "permissionDecisionReason": reason}
        return cls({"hookSpecificOutput": {"hookEventName": "PreToolUse", **decision}})

    @classmethod
    def with_tool_input(cls, tool_input: Json) -> Reply:
        changed = {"hookEventName": "PreToolUse", "updatedInput": tool_input}
        return cls({"hookSpecificOutput": changed})

    def with_notice(self, notice: str) -> Reply:
        """The same reply, with a notice for the user in front."""
        if notice:
            key = "stopReason" if "stopReason" in self.fields else "systemMessage"
            self.fields[key] = text.lines(text.plain(notice), self.fields.get(key))
        return self

    def send(self) -> int:
        """Write the reply and return the hook's exit code."""
        if self.wake:
            os.write(2, self.wake.encode())
            return 2
        if sequence := desktop.take_sequence():
            self.fields["terminalSequence"] = sequence
        if self.fields:
            print(json.dumps(self.fields), flush=True)
        return 0
