"""Which hooks have work, and the messages that wait for them.

The file's first line names those hooks, so that `hooks/guard` starts no Python for the others.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from iloop.record import locks
from iloop.record.project import Project
from iloop.system import files, stored
from iloop.system.quick import dataclass


class Hook(stored.StrEnum):
    """The hooks that are idle most of the time, even while there is a loop."""

    EDIT = "edit"
    """Any loop needs it. Without one, it has work only while a campaign is being set up."""
    READ = "read"
    TOOL = "tool"
    BATCH = "batch"
    AFTER_TOOL = "after-tool"
    UNANSWERED = "unanswered"
    STARTED = "started"
    JOB_CREATED = "job-created"
    SESSION_START = "session-start"


@dataclass
class _Mailbox:
    needed: list[str] = stored.key("needed", factory=list)
    """The hooks that the loop needs in its present phase."""
    messages: dict[str, str] = stored.key("messages", factory=dict)


def set_needed(project: Project, hooks: Iterable[Hook]) -> None:
    with _editing(project) as box:
        box.needed = list(hooks)


def put(project: Project, hook: Hook, message: str) -> None:
    with _editing(project) as box:
        box.messages[hook] = message


def peek(project: Project, hook: Hook) -> str:
    return _load(project).messages.get(hook, "")


def take(project: Project, hook: Hook) -> str:
    """Of several hooks that ask at once, only one gets the message."""
    if not peek(project, hook):
        return ""
    with _editing(project) as box:
        return box.messages.pop(hook, "")


@contextmanager
def _editing(project: Project) -> Iterator[_Mailbox]:
    with locks.state(project):
        box = _load(project)
        yield box
        if box != _load(project) or not project.paths.mailbox.exists():
            content = f"{' '.join([*box.needed, *box.messages])}\n{json.dumps(stored.dump(box))}\n"
            files.write(project.paths.mailbox, content, durable=False)


def _load(project: Project) -> _Mailbox:
    with suppress(OSError, ValueError):
        _, _, content = project.paths.mailbox.read_bytes().partition(b"\n")
        return stored.load(_Mailbox, json.loads(content))
    return _Mailbox()
