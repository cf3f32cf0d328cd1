"""The way in for every hook. Whatever goes wrong, the turn ends and the user is told."""

from __future__ import annotations

import json
import sys
from importlib import import_module

from iloop.claude.event import Event, Reply
from iloop.system import dependencies, errors

# Imported on demand, so that each hook pays only for what it uses.
_HANDLERS = {
    "command": ("slash", "on_command"),
    "edit": ("edits", "on_edit"),
    "failure": ("wakes", "on_failure"),
    "job-created": ("scheduling", "on_job_created"),
    "prompt": ("session", "on_prompt"),
    "session-end": ("session", "on_end"),
    "session-start": ("session", "on_start"),
    "stop": ("stop", "on_stop"),
    "wake": ("wakes", "after_stop"),
}


def handle(name: str, launched: float) -> int:
    errors.interrupt_on_termination()
    try:
        event = Event(json.loads(sys.stdin.buffer.read()), launched)
        if name != "command":
            dependencies.require("core")
        module, function = _HANDLERS[name]
        reply: Reply = getattr(import_module(f"iloop.claude.{module}"), function)(event)
    except KeyboardInterrupt:
        return 0
    except Exception as error:
        cause = errors.explain(error)
        if name == "command":
            reply = Reply.instead_of_model(f"iloop: {cause}")
        else:
            reply = Reply() if name == "wake" else Reply.telling(user=" ".join(cause.split()))
    return reply.send()
