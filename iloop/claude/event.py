"""What Claude Code sends a hook, what a hook can answer, and what that forces on a loop."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from iloop.loop import desktop
from iloop.loop.state.loop import HostLimits, Loop
from iloop.record import upgrade
from iloop.record.project import Project
from iloop.system import secrets, text
from iloop.system.stored import Json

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
        self.tool = self.text("tool_name")
        self.tool_input: Json = fields.get("tool_input") or {}
        self.is_in_plan_mode = self.text("permission_mode") == "plan"
        # The event's cwd follows the model's `cd`; the variable does not.
        self.here = Project(Path(os.environ.get("CLAUDE_PROJECT_DIR") or self.text("cwd")))
        upgrade.follow_git_init(self.here)
        # The work tree's loop may have been started in another of its folders.
        self.project = self.here.with_latest_loop()

    def own_loop(self) -> Loop | None:
        """The live loop, if it is this conversation's."""
        # Imported late, since some commands are answered before YAML is installed.
        from iloop.loop.state import statefile

        loop = statefile.load(self.project)
        return loop if loop and loop.belongs_to(self.session_id) else None

    def text(self, name: str) -> str:
        return str(self.fields.get(name) or "")


def has_screen() -> bool:
    """Whether somebody sees what a Stop hook tells the model."""
    return bool(os.environ.get("CLAUDE_CODE_ENTRYPOINT")) and not is_headless()


def is_headless() -> bool:
    return os.environ.get("CLAUDE_CODE_ENTRYPOINT", "").startswith("sdk-")


def is_in_a_panel() -> bool:
    """In an editor or the desktop app, which do not show what a hook tells the user."""
    return os.environ.get("CLAUDE_CODE_ENTRYPOINT") in ("claude-vscode", "claude-desktop")


class Reply(NamedTuple):
    """A hook's reply. The empty one lets the host go on as it would have."""

    user: str = ""
    """Shown to the user, and never to the model."""
    model: str = ""
    """Added to the model's context. It makes a Stop go on, without the error that `block` shows."""
    notice: str = ""
    """Shown in front of `user` or `answer`."""
    answer: str | None = None
    """Shown in place of a call to the model."""
    drop_prompt: str = ""
    """Why a prompt that nobody typed is dropped. A turn that is under way goes on."""
    allow: str = ""
    """Why the tool call needs no permission."""
    deny: str = ""
    """Why the tool call is refused."""
    tool_input: Json | None = None
    """Replaces the tool call's input."""
    wake: str = ""
    """From a background hook: the prompt that starts a new turn."""

    def with_notice(self, notice: str) -> Reply:
        return self._replace(notice=text.lines(text.plain(notice), self.notice))

    def send(self, event: Json) -> int:
        """Write the reply to an event, and return the hook's exit code."""
        if self.wake:
            os.write(2, secrets.masked(self.wake).encode())
            return 2

        fields: Json = {}
        if self.answer is not None:
            fields["continue"] = False
            answer = text.lines(self.notice, text.plain(self.answer))
            if event.get("shows_markdown") and not is_headless():  # From `hooks/mod.js`.
                answer = "\n" + text.fenced(answer.removeprefix("iloop: "))
            fields["stopReason"] = answer
        elif shown := text.lines(self.notice, self.user and text.plain(f"iloop: {self.user}")):
            fields["systemMessage"] = shown
        if self.drop_prompt:
            fields.update(decision="block", reason=text.plain(f"iloop: {self.drop_prompt}"))
        if specific := self._specific_output():
            name = event.get("hook_event_name", "")
            fields["hookSpecificOutput"] = {"hookEventName": name, **specific}
        if sequence := desktop.take_sequence():
            fields["terminalSequence"] = sequence
        if fields:
            print(json.dumps(fields), flush=True)
        return 0

    def _specific_output(self) -> Json:
        if reason := self.deny or self.allow:
            decision = "deny" if self.deny else "allow"
            return {"permissionDecision": decision, "permissionDecisionReason": reason}
        if self.tool_input:
            return {"updatedInput": self.tool_input}
        return {"additionalContext": secrets.masked(self.model)} if self.model else {}


def with_own_loop(handler: Callable[[Event, Loop], Reply | None]) -> Callable[[Event], Reply]:
    """For a hook that has nothing to do unless this conversation has a loop."""

    def handle(event: Event) -> Reply:
        loop = event.own_loop()
        return (loop and handler(event, loop)) or Reply()

    return handle
