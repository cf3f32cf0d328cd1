"""The PreToolUse hook: denying an edit that would be undone, and allowing a bound command."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from iloop.claude.event import Event, Reply
from iloop.loop import outcome, statefile, work
from iloop.loop.state import Loop
from iloop.record.project import Project

TOOLS_OF_A_ROUND = "^(Edit|MultiEdit|Write|NotebookEdit|Bash)$"
# In a conversation that `iloop run` started, this variable names the project that it drives.
ROUND = "ILOOP_ROUND"


def on_edit(event: Event) -> Reply:
    driven = os.environ.get(ROUND)
    project = Project(Path(driven)) if driven else event.project
    try:
        loop = statefile.load(project)
    except statefile.Damaged:
        return Reply()  # The user may well be asking the model to mend it.
    if not (loop and (driven or loop.belongs_to(event.session_id))):
        return Reply()
    # A turn that was paused from outside goes on, and is still the loop's.
    if not (loop.active or (event.prompt_id and loop.seat.prompt_id == event.prompt_id)):
        return Reply()
    tool_input = event.fields.get("tool_input") or {}
    # The host's own rules cannot name a command that has quotes, globs or subshells in it.
    if driven and tool_input.get("command", "").strip() in loop.commands:
        is_approved = outcome.is_approved(project, loop)
        return Reply.permission("allow", "bound by the user") if is_approved else Reply()
    reason = denial(project, loop, event.project.root, Path(event.text("cwd")), tool_input)
    return Reply.permission("deny", reason) if reason else Reply()


def denial(
    project: Project, loop: Loop, root: Path, cwd: Path, tool_input: dict[str, Any]
) -> str | None:
    """`root` is the work tree that the model sees: the project's, or a proposer's copy of it."""
    named = tool_input.get("file_path") or tool_input.get("notebook_path")
    path = Path(os.path.realpath(cwd / named)) if named else None
    if not (path and path.is_relative_to(root)):
        return None
    return work.of(project, loop).denial(path.relative_to(root).as_posix())
