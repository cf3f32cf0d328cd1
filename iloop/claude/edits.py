"""The PreToolUse hook: denying what would be undone or is held out, and allowing commands."""

from __future__ import annotations

import os
import re
from pathlib import Path

from iloop.agents import claude_fields
from iloop.claude.event import Event, Reply
from iloop.loop import kinds, statefile, stopping
from iloop.loop.state import Loop
from iloop.record import globs
from iloop.record.project import Project

_READING_TOOLS = ("Read", "Grep")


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
    name = claude_fields.file_of(tool_input)
    file = Path(event.text("cwd"), os.path.expanduser(name))
    if event.text("tool_name") in _READING_TOOLS:
        is_loops_model = run_root or loop.belongs_to(event.session_id)
        return _on_read(event, project, loop, file) if is_loops_model else Reply()
    if not name:
        return Reply()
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


def _on_read(event: Event, project: Project, loop: Loop, file: Path) -> Reply:
    """Also during a pause, since the model would remember what it read."""
    if reason := kinds.denial_to_read(project, loop, event.here, file):
        return Reply.permission("deny", reason)
    if event.text("tool_name") != "Grep":
        return Reply()
    searched = file.resolve()
    held_out = kinds.held_out(project, loop, event.here)
    below = [path.relative_to(searched) for path in held_out if path.is_relative_to(searched)]
    if not below:
        return Reply()
    # The host splits its globs at spaces and commas.
    skipped = [re.sub(r"\\?[ ,{}]", "?", f"!**{globs.literal(path.as_posix())}") for path in below]
    tool_input = event.fields["tool_input"]
    glob = " ".join([tool_input.get("glob") or "", *skipped]).strip()
    return Reply.with_tool_input({**tool_input, "glob": glob})
