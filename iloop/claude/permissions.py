"""Permission prompts: warning of them, and noting when a loop waits at one."""

from __future__ import annotations

import json
import time

from iloop.agents import claude_fields
from iloop.claude import transcript
from iloop.claude.event import Event, Reply, is_headless
from iloop.loop.state import lifecycle, stopping
from iloop.loop.state.lifecycle import Answered, Ask
from iloop.loop.state.loop import Loop, PermissionPrompt, Phase
from iloop.record.project import Project
from iloop.system import places, text
from iloop.system.concerns import Concern
from iloop.system.stored import Json

_UNBOUND_COMMANDS = "commands other than the loop's own and those that your settings allow"
# What each mode does not let through. The other modes never stop to ask.
_HELD_UP = {
    "default": f"edits, and {_UNBOUND_COMMANDS}",
    "manual": f"edits, and {_UNBOUND_COMMANDS}",
    "acceptEdits": _UNBOUND_COMMANDS,
}


def about_mode(event: Event) -> str:
    """A note for the start, if the permission mode can stop a loop that nobody watches."""
    mode = event.text("permission_mode")
    if mode == "dontAsk":
        return Concern.MODE_DENIES.about(what=_HELD_UP["default"])
    if mode not in _HELD_UP:
        return ""
    if is_headless():
        return Concern.MODE_NEEDS_SOMEBODY.about(what=_HELD_UP[mode])
    return Concern.MODE_WAITS.about(what=_HELD_UP[mode])


def on_request(event: Event) -> Reply:
    """PermissionRequest: stop the loop's clock, and say in its status what it waits for."""
    loop = event.own_loop()
    if not loop:
        return Reply()
    tool = event.text("tool_name")
    tool_input = event.fields.get("tool_input") or {}
    subject = text.one_line(tool_input.get("command") or claude_fields.file_of(tool_input), 100)
    status = f"waiting for your permission: {tool} {subject}".strip()
    if tool == "AskUserQuestion":
        status = "waiting for your answer to Claude's question"
    offset = transcript.size(event.transcript)
    prompt = PermissionPrompt(_call(tool, tool_input), event.text("agent_id"), offset)
    lifecycle.apply(event.project, loop, Ask(status, prompt))
    return Reply()


def on_unanswered(event: Event) -> Reply:
    """The host's Notification, which comes once a prompt has been left for some seconds."""
    project = event.project
    loop = event.own_loop()
    if loop and loop.phase is Phase.ASKING:
        stopping.send_permission(project, stopping.approval(project).last_permit(), loop)
    return Reply()


def after_tool(event: Event) -> Reply:
    """No hook tells of the user's answer, so the wait is known to be over only when the call is."""
    loop = event.own_loop()
    if loop and loop.driver.asking.agent == event.text("agent_id"):
        call = _call(event.text("tool_name"), event.fields.get("tool_input") or {})
        if call == loop.driver.asking.call or event.text("hook_event_name") == "PostToolBatch":
            seconds_run = (event.fields.get("duration_ms") or 0) / 1000
            lifecycle.apply(event.project, loop, Answered(seconds_run))
    return Reply()


def look_for_answer(project: Project, loop: Loop) -> None:
    """Newer hosts write to the transcript when an allowed call starts."""
    prompt = loop.driver.asking
    for row, at in transcript.calls_started(loop.driver.cursor.path, prompt.offset):
        if _call(row["name"], row["input"]) == prompt.call:
            lifecycle.apply(project, loop, Answered(time.time() - at))


def _call(tool: str, tool_input: Json) -> str:
    return places.key(json.dumps([tool, tool_input], sort_keys=True))
