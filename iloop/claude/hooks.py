"""The way in for every hook. Whatever goes wrong, the turn ends and the user is told.

Handlers are imported on demand, so that each hook pays only for what it uses.
"""

from __future__ import annotations

import json
import sys
from importlib import import_module

from iloop.claude import bash
from iloop.claude.event import Event, Reply
from iloop.system import dependencies, failures
from iloop.system.errors import IloopError, Problem
from iloop.system.stored import Json

_HANDLERS = {
    "after-tool": ("tool_calls", "after_tool"),
    "batch": ("turns", "after_tool_calls"),
    "edit": ("tool_calls", "on_edit"),
    "failure": ("turns", "on_api_error"),
    "interrupt": ("turns", "on_interrupt"),
    "job-created": ("scheduling", "on_job_created"),
    "permission": ("tool_calls", "on_permission_request"),
    "prompt": ("session", "on_prompt"),
    "read": ("tool_calls", "on_edit"),
    "retry": ("turns", "wake_after_error"),
    "session-end": ("session", "on_end"),
    "session-start": ("session", "on_start"),
    "started": ("tool_calls", "show_start"),
    "stop": ("stop", "on_stop"),
    "tool": ("tool_calls", "on_any_tool"),
    "unanswered": ("tool_calls", "on_unanswered"),
    "wake": ("turns", "wake_after_stop"),
}
_RUN_COMMANDS = ("command", "prompt", "stop")
_NEEDS_HISTORY = ("status", "pause", "cancel", "hint", "land", "accept", "verify")


def handle(name: str, launched: float) -> int:
    failures.treat_as_interrupt()
    fields: Json = {}
    try:
        fields = json.loads(sys.stdin.buffer.read())
        event = Event(fields, launched)
        if name in _RUN_COMMANDS:
            bash.adopt_environment(event.session_id)
        reply = _on_command(event) if name == "command" else _on_event(event, name)
    except KeyboardInterrupt:
        return 0
    except Exception as error:
        cause = failures.explain(error)
        if name == "command":
            return Reply(answer=f"iloop: {cause}").send(fields)
        if name in ("wake", "retry"):  # The hook beside it reports the same error.
            return Reply().send(fields)
        return Reply(user=" ".join(cause.split())).send(fields)
    return reply.with_notice(" ".join(dependencies.fetched)).send(fields)


def _on_event(event: Event, name: str) -> Reply:
    dependencies.require("core")
    module, function = _HANDLERS[name]
    return getattr(import_module(f"iloop.claude.{module}"), function)(event) or Reply()


def _on_command(event: Event) -> Reply:
    name = event.text("command_name").rpartition(":")[2]
    try:
        reply = _run_command(event, name)
    except IloopError as error:
        if name in ("iloop", "optimize"):
            has_old_loop = "--replace" in event.text("command_args") and event.project.may_have_loop
            details = "The earlier loop was not replaced." if has_old_loop else ""
            raise IloopError(Problem.NOT_STARTED, details, why=error) from None
        raise
    # Without hooks/mod.js, the host puts "Operation stopped by hook:" in front of an answer.
    if reply.answer is not None and event.text("hook_event_name") == "UserPromptExpansion":
        return reply.with_notice("iloop answered this itself, with no call to Claude.")
    return reply


def _run_command(event: Event, name: str) -> Reply:
    """Somebody who only looks around, or mistypes an option, is answered with no library."""
    from iloop.loop.start import arguments, request
    from iloop.report import manual

    if name == "help":
        return Reply(answer=manual.slash_help(event.project))
    if name in _NEEDS_HISTORY and not event.project.has_history:
        return Reply(answer=manual.NEVER_USED)
    if name == "iloop":
        typed = arguments.parse(event.text("command_args"), request.TASK_OPTIONS)
        given = request.with_rooted_globs(typed.values, event.here)
        loop = request.task_loop(typed.text, given, event.here, event.here.root)

    dependencies.require("core")
    from iloop.claude import commands, liveness

    recovered = liveness.reconcile(event.project)
    if name == "iloop":
        return commands.start(event, event.here, loop, typed).with_notice(recovered)
    if name in commands.HANDLERS:
        return commands.HANDLERS[name](event, event.text("command_args")).with_notice(recovered)
    return Reply()
