"""The UserPromptExpansion hook: routing slash commands to the code that carries them out."""

from __future__ import annotations

from iloop.claude.event import EXPANSION, Event, Reply
from iloop.loop.start import arguments, request
from iloop.report import manual
from iloop.system import dependencies
from iloop.system.errors import IloopError

_NEEDS_HISTORY = ("status", "pause", "cancel", "hint", "land", "accept", "verify")


def on_command(event: Event) -> Reply:
    reply = _route(event, event.text("command_name").rpartition(":")[2])
    # Without hooks/mod.js, the host puts "Operation stopped by hook:" in front of an answer.
    if "stopReason" in reply.fields and event.text("hook_event_name") == EXPANSION:
        return reply.with_notice("iloop answered this itself, with no call to Claude.")
    return reply


def _route(event: Event, name: str) -> Reply:
    project = event.project
    # These answers need no library, so somebody who only looks around installs nothing.
    if name == "help":
        return Reply.instead_of_model(manual.slash_help(project))
    if name in _NEEDS_HISTORY and not project.has_history:
        return Reply.instead_of_model(manual.NEVER_USED)
    try:
        return _carry_out(event, name)
    except IloopError as error:
        if name in ("iloop", "optimize"):
            raise IloopError(f"No loop started. {error}") from None
        raise


def _carry_out(event: Event, name: str) -> Reply:
    if name == "iloop":  # A mistyped option is refused before anything is installed.
        typed = arguments.parse(event.text("command_args"), request.TASK_OPTIONS)
        given = request.with_rooted_globs(typed.values, event.here)
        loop = request.task_loop(typed.text, given, event.here, event.here.root)
    dependencies.require("core")
    from iloop.claude import commands, liveness

    recovered = liveness.reconcile(event.project)
    if name == "iloop":
        return commands.start(event, event.here, loop, typed).with_notice(recovered)
    if name in commands.HANDLERS:
        return commands.HANDLERS[name](event).with_notice(recovered)
    return Reply()
