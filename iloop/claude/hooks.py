"""The way in for every hook. Whatever goes wrong, the turn ends and the user is told."""

from __future__ import annotations

import json
import sys
from importlib import import_module

from iloop.claude.event import Event, Reply
from iloop.system import dependencies, failures

# Imported on demand, so that each hook pays only for what it uses.
_HANDLERS = {
    "after-tool": ("permissions", "after_tool"),
    "batch": ("turns", "after_tool_calls"),
    "command": ("slash", "on_command"),
    "edit": ("edits", "on_edit"),
    "failure": ("turns", "on_api_error"),
    "interrupt": ("turns", "on_interrupt"),
    "job-created": ("scheduling", "on_job_created"),
    "permission": ("permissions", "on_request"),
    "prompt": ("session", "on_prompt"),
    "read": ("edits", "on_edit"),
    "retry": ("turns", "wake_after_error"),
    "session-end": ("session", "on_end"),
    "session-start": ("session", "on_start"),
    "started": ("screen", "show_start"),
    "stop": ("stop", "on_stop"),
    "tool": ("edits", "on_tool_call"),
    "unanswered": ("permissions", "on_unanswered"),
    "wake": ("turns", "wake_after_stop"),
}


def handle(name: str, launched: float) -> int:
    failures.treat_as_interrupt()
    try:
        event = Event(json.loads(sys.stdin.buffer.read()), launched)
        if name != "command":
            dependencies.require("core")
        module, function = _HANDLERS[name]
        reply: Reply = getattr(import_module(f"iloop.claude.{module}"), function)(event)
    except KeyboardInterrupt:
        return 0
    except Exception as error:
        cause = failures.explain(error)
        if name == "command":
            reply = Reply.instead_of_model(f"iloop: {cause}")
        elif name in ("wake", "retry"):  # The hook beside it reports the same error.
            reply = Reply()
        else:
            reply = Reply.telling(user=" ".join(cause.split()))
    return reply.send()
