"""What the user sees: a round's prompt is kept off the screen, and a start is put on it.

Claude Code shows all that a Stop hook tells the model, but nothing that a PreToolUse hook does. So
the Stop hook sends the headline, and the whole prompt comes with the round's first tool call.
"""

from __future__ import annotations

from contextlib import suppress

from iloop.claude.event import Event, Reply, has_screen
from iloop.loop.state import statefile
from iloop.loop.state.results import Continue
from iloop.record import mailbox
from iloop.record.mailbox import Hook
from iloop.record.project import Project
from iloop.system import text


def go_on(project: Project, result: Continue) -> Reply:
    if not (has_screen() and result.prompt):
        return Reply.telling("Stop", user=result.message, model=result.prompt)
    mailbox.put(project, Hook.TOOL, result.prompt)
    unsaid = [line for line in result.message.splitlines() if line not in result.headline]
    return Reply.telling("Stop", user=text.lines(*unsaid), model=result.headline)


def show_start(event: Event) -> Reply:
    """The host folds away what `iloop optimize` prints in the Bash tool, baseline and all."""
    from iloop.claude import permissions

    if event.own_loop() and (message := mailbox.take(event.project, Hook.STARTED)):
        return Reply.telling(user=text.lines(message, permissions.about_mode(event)))
    return Reply()


def hand_over_prompt(event: Event) -> Reply:
    project = event.project
    with suppress(statefile.Damaged):
        loop = statefile.load(project)
        is_current = loop and mailbox.peek(project, Hook.TOOL).startswith(f"[{loop.marker} ")
        if not (loop and loop.active and is_current):
            mailbox.take(project, Hook.TOOL)
        elif loop.belongs_to(event.session_id) and not event.text("agent_id"):
            return Reply.telling("PreToolUse", model=mailbox.take(project, Hook.TOOL))
    return Reply()
