"""Permission prompts: warning of them, and noting when a loop waits at one."""

from __future__ import annotations

import json
import time
from contextlib import suppress
from dataclasses import dataclass

from iloop.agents import claude_fields
from iloop.claude import transcript
from iloop.claude.event import Event, Reply, is_headless
from iloop.loop import notices, statefile, stopping
from iloop.loop.state import Loop
from iloop.record.project import Project
from iloop.system import clock, files, places, stored, text
from iloop.system.errors import IloopError
from iloop.system.stored import Json

_UNBOUND_COMMANDS = "commands that are neither bound to the loop nor allowed by your settings"
# What each mode does not let through. The other modes never stop to ask.
_HELD_UP = {
    "default": f"edits, and {_UNBOUND_COMMANDS}",
    "manual": f"edits, and {_UNBOUND_COMMANDS}",
    "acceptEdits": _UNBOUND_COMMANDS,
}


@dataclass
class _Prompt:
    call: str = stored.key("call")
    agent: str = stored.key("agent")
    offset: int = stored.key("offset")
    """Of the transcript, when the prompt came up."""
    status_before: str = stored.key("status_before")


def about_mode(event: Event) -> str:
    """A note for the start, if the permission mode can stop a loop that nobody watches."""
    mode = event.text("permission_mode")
    if mode == "dontAsk":
        return f"Note: in this permission mode, Claude Code denies {_HELD_UP['default']}."
    if mode not in _HELD_UP:
        return ""
    if is_headless():
        return f"Note: this permission mode needs somebody to allow {_HELD_UP[mode]}."
    return (
        f"Note: in this permission mode, the loop stops and waits for you to allow "
        f"{_HELD_UP[mode]}. Before you leave it alone, change the mode (Shift+Tab) or allow "
        "what it needs (/permissions)."
    )


def on_request(event: Event) -> Reply:
    """PermissionRequest: stop the loop's clock, and say in its status what it waits for."""
    project = event.project
    end_wait(project)
    loop = event.own_loop()
    if not (loop and loop.active):
        return Reply()
    tool = event.text("tool_name")
    tool_input = event.fields.get("tool_input") or {}
    subject = text.one_line(tool_input.get("command") or claude_fields.file_of(tool_input), 100)
    status = f"waiting for your permission: {tool} {subject}".strip()
    if tool == "AskUserQuestion":
        status = "waiting for your answer to Claude's question"
    with statefile.latest(project, loop) as (lock, latest):
        if latest and latest.active:
            offset = transcript.size(event.transcript)
            prompt = _Prompt(_call(tool, tool_input), event.text("agent_id"), offset, latest.status)
            files.save(project.paths.permission_prompt, prompt, durable=False)
            latest.status = status
            latest.progress.asked_at = round(clock.now(), 3)
            statefile.save(lock, latest)
    return Reply()


def on_unanswered(event: Event) -> Reply:
    """The host's Notification, which comes once a prompt has been left for some seconds."""
    project = event.project
    loop = event.own_loop()
    if loop and loop.active and loop.progress.asked_at:
        notices.of_permission(project, stopping.approval(project).last_permit(), loop)
    return Reply()


def after_tool(event: Event) -> Reply:
    """No hook tells of the user's answer, so the wait is known to be over only when the call is."""
    project = event.project
    prompt = _load(project)
    if prompt and prompt.agent == event.text("agent_id") and event.own_loop():
        call = _call(event.text("tool_name"), event.fields.get("tool_input") or {})
        if call == prompt.call or event.text("hook_event_name") == "PostToolBatch":
            end_wait(project, ran=(event.fields.get("duration_ms") or 0) / 1000)
    return Reply()


def look_for_answer(project: Project, loop: Loop) -> None:
    """Newer hosts write to the transcript when an allowed call starts."""
    if prompt := _load(project):
        for row, at in transcript.calls_started(loop.driver.cursor.path, prompt.offset):
            if _call(row["name"], row["input"]) == prompt.call:
                end_wait(project, ran=time.time() - at)


def end_wait(project: Project, ran: float = 0) -> None:
    """`ran` is how long the call has been running, which was no waiting."""
    prompt = _load(project)
    loop = prompt and statefile.load(project)
    if prompt and loop:
        with statefile.latest(project, loop) as (lock, latest):
            if latest and latest.active and latest.progress.asked_at:
                progress = latest.progress
                waited = max(clock.now() - progress.asked_at - max(ran, 0), 0)
                progress.counted_at = round(progress.counted_at + waited, 3)
                progress.asked_at = 0
                latest.status = prompt.status_before
                statefile.save(lock, latest)
    project.paths.permission_prompt.unlink(missing_ok=True)


def _call(tool: str, tool_input: Json) -> str:
    return places.key(json.dumps([tool, tool_input], sort_keys=True))


def _load(project: Project) -> _Prompt | None:
    with suppress(OSError, IloopError):
        return files.load(_Prompt, project.paths.permission_prompt)
    return None
