"""The PreToolUse hook: denying an edit that would be undone, and allowing a bound command."""

from __future__ import annotations

import os
from pathlib import Path

from iloop.agents import claude_fields
from iloop.claude.event import Event, Reply
from iloop.loop import kinds, statefile, stopping
from iloop.record.project import Project


def on_edit(event: Event) -> Reply:
    run_root = os.environ.get(claude_fields.ROUND_VARIABLE)
    project = Project(Path(run_root)) if run_root else event.project
    try:
        loop = statefile.load(project)
    except statefile.Damaged:
        return Reply()  # The user may well be asking the model to correct it.
    if not loop:
        return Reply()
    tool_input = event.fields.get("tool_input") or {}
    # The host's own rules cannot name a command that has quotes, globs or subshells in it.
    command = tool_input.get("command", "").strip()
    is_bound = command in loop.commands or kinds.is_way_back(loop, command)
    if run_root and is_bound and loop.active and stopping.permit(project, loop):
        return Reply.permission("allow", "bound by the user")
    name = claude_fields.edited_file(tool_input)
    if not name:
        return Reply()
    file = Path(event.text("cwd"), name)
    reason = None
    # A turn that was paused from outside goes on, and is still the loop's.
    is_loops_turn = event.prompt_id and loop.driver.turn.prompt_id == event.prompt_id
    if run_root and loop.active:
        reason = kinds.denial(project, loop, event.here, file)
    elif loop.belongs_to(event.session_id) and (loop.active or is_loops_turn):
        reason = kinds.denial(project, loop, project, file)
    elif loop.active and loop.session_id and not loop.driver.is_dead:
        reason = kinds.denial_to_others(project, loop, file)
    if reason:
        return Reply.permission("deny", reason)
    return Reply()
