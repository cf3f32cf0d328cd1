"""The PreToolUse hook: denying what would be undone or is held out, and allowing what is bound."""

from __future__ import annotations

import json
import os
import re
from contextlib import suppress
from pathlib import Path

from iloop.agents import claude_fields
from iloop.claude import screen
from iloop.claude.event import Event, Reply
from iloop.loop import allowed, kinds
from iloop.loop.state import statefile, stopping
from iloop.loop.state.loop import Loop
from iloop.record import locks
from iloop.record.project import Project
from iloop.tree import globs

_READING_TOOLS = ("Read", "Grep")
# A subagent's own calls reach the hook one by one.
_CHANGING_NO_FILE = (*_READING_TOOLS, "Glob", "WebFetch", "WebSearch", "AskUserQuestion", "Agent")


def on_tool_call(event: Event) -> Reply:
    """Any tool, while a prompt waits to be handed over or iloop has paused the loop."""
    project = event.project
    with suppress(statefile.Damaged):
        loop = event.own_loop()
        may_write = event.text("tool_name") not in _CHANGING_NO_FILE
        if loop and loop.is_guarded and may_write:
            from iloop.loop import handover

            in_background = (event.fields.get("tool_input") or {}).get("run_in_background")
            with locks.tree(project, locks.FOREVER):
                handover.begin_tool_calls(project, loop, in_background=bool(in_background))
    return screen.hand_over_prompt(event)


def on_edit(event: Event) -> Reply:
    run_root = os.environ.get(claude_fields.ROUND_VARIABLE)
    project = Project(Path(run_root)) if run_root else event.project
    try:
        loop = statefile.load(project)
    except statefile.Damaged:
        return Reply()  # The user may well be asking the model to correct it.
    if not loop:
        return Reply()
    is_loops_model = bool(run_root) or loop.belongs_to(event.session_id)
    may_allow = is_loops_model and loop.active and not event.is_in_plan_mode
    tool_input = event.fields.get("tool_input") or {}
    if event.text("tool_name") == "Bash":
        if may_allow and _is_bound(event, project, loop, is_run=bool(run_root)):
            return Reply.permission("allow", "bound by the user")
        return Reply()
    name = claude_fields.file_of(tool_input)
    file = Path(event.text("cwd"), os.path.expanduser(name))
    if event.text("tool_name") in _READING_TOOLS:
        return _on_read(event, project, loop, file) if is_loops_model else Reply()
    if not name:
        return Reply()
    if reason := _denial(event, project, loop, file, is_run=bool(run_root)):
        return Reply.permission("deny", reason)
    if may_allow and kinds.is_own_notes(project, loop, file):
        return Reply.permission("allow", "iloop asks for these notes")
    return Reply()


def _is_bound(event: Event, project: Project, loop: Loop, *, is_run: bool) -> bool:
    """The host's own rules cannot name a command that has quotes, globs or subshells in it."""
    tool_input = event.fields["tool_input"]
    command = tool_input.get("command", "").strip()
    is_in_tree = Path(event.text("cwd")).resolve().is_relative_to(event.here.top)
    if tool_input.get("dangerouslyDisableSandbox") or not is_in_tree:
        return False
    if is_run:
        by_user = json.loads(os.environ.get(claude_fields.ALLOWED_VARIABLE, "[]"))
        if command in by_user or allowed.is_way_back(loop, command):
            return True
    if allowed.is_read_only(command):
        return True
    is_bound = command in loop.commands or allowed.is_part_of_a_suite(loop, command)
    return is_bound and bool(stopping.permit(project, loop))


def _denial(event: Event, project: Project, loop: Loop, file: Path, *, is_run: bool) -> str | None:
    if is_run and loop.active:
        return kinds.denial(project, loop, event.here, file)
    if loop.belongs_to(event.session_id):
        if loop.is_guarded:
            return kinds.denial_in_pause(project, loop, file)
        # A turn that was paused from outside goes on, and is still the loop's.
        is_loops_turn = event.prompt_id and loop.driver.turn.prompt_id == event.prompt_id
        if loop.active or is_loops_turn:
            return kinds.denial(project, loop, project, file)
    elif loop.active and loop.session_id and not loop.driver.is_dead:
        return kinds.denial_to_others(project, loop, file)
    return None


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
