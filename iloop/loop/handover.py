"""Passing control of the files between the model and the user, anywhere but in a step.

A resume counts the files as the user's work. So whenever the model loses control, its changes are
settled first, by the table in `tree/tracker`. The callers hold the tree lock.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace

from iloop.loop import changes
from iloop.loop.decision import Begun
from iloop.loop.state import history, lifecycle
from iloop.loop.state.loop import Loop
from iloop.loop.task.items import Items
from iloop.loop.work import work_of
from iloop.record.project import Project
from iloop.system import files, stored, text
from iloop.system.errors import IloopError
from iloop.tree import aside
from iloop.tree.tracker import Checkpoint, Control, Fate, Kind, Tracker, fate


@dataclass
class _Note:
    """What has happened during this pause."""

    is_open: bool = stored.key("is_open", False)
    """Whether the model is calling tools just now."""
    has_background_work: bool = stored.key("background", False)
    before_calls: Checkpoint | None = stored.key("before_calls", None, of=Checkpoint)
    items_gone_before_calls: list[str] = stored.key("items_gone", factory=list)

    doubtful: list[str] = stored.key("doubtful", factory=list)
    """Files that the user must be shown before they can count as the user's."""
    users_files: list[str] = stored.key("users_files", factory=list)
    items_lost_by_model: list[str] = stored.key("items_lost", factory=list)


def cut_short(project: Project, loop: Loop, control: Control, why: str = "") -> None:
    """Settle a round that no step will judge. What the user should know waits in the notices."""
    work = work_of(project, loop)
    context = lifecycle.context(project, loop)
    if context and fate(control, Kind.EDITABLE) is Fate.WITHDRAW:
        work.withdraw(context, why)

    note = _load(project)
    if tracker := work.tracker():
        settled = _settle(project, tracker, control, None)
        note.doubtful += settled.get(Fate.ASK, [])
        if left := settled.get(Fate.LEAVE):
            aside.notify(project, _about_unfinished(loop, control, left))
    if control is not Control.CANCELLED:
        _credit_model(project, loop, note)


def _settle(
    project: Project, tracker: Tracker, control: Control, since: Checkpoint | None
) -> dict[Fate, list[str]]:
    # After a kill in mid-measurement the files may be another version's, until they are recovered.
    if project.paths.swap_note.exists() or not tracker.checkpoint():
        return {}
    return tracker.settle(control, since)


def _about_unfinished(loop: Loop, control: Control, paths: list[str]) -> str:
    said = f"The unfinished changes to {text.some(paths)} are still on disk."
    if not loop.campaign:  # A task's other files are its work, and are listed as that.
        said = f"iloop has not undone the changes to the protected {text.some(paths)}."
    if control is not Control.CANCELLED:
        said += " If you resume, they count as your own."
    if control in (Control.INTERRUPTED, Control.UNSEEN):
        said += f" `iloop restore best {loop.campaign}` undoes the edit."
    return said


def describe_unfinished(project: Project, loop: Loop, *, edit_too: bool) -> str:
    """What a running loop would leave on disk if it ended now. Nothing is changed."""
    tracker = loop.is_in_round and work_of(project, loop).tracker()
    if not tracker:
        return ""
    left = _settle(project, tracker, Control.CANCELLED, None).get(Fate.LEAVE, [])
    left = [path for path in left if edit_too or not tracker.scope.is_editable(path)]
    return _about_unfinished(loop, Control.CANCELLED, left) if left else ""


def begin_tool_calls(project: Project, loop: Loop, *, in_background: bool) -> None:
    """The model is about to call a tool during a pause of iloop's own making."""
    note = _load(project)
    if not note.is_open:
        tracker = work_of(project, loop).tracker()
        last = tracker and tracker.checkpoint()
        note.before_calls = tracker.look(last) if tracker and last else None
        note.is_open = True
        if not loop.bindings:
            note.users_files += changes.since_last_call(project).files
            note.items_gone_before_calls = _vanished_items(project, loop)
    note.has_background_work |= in_background
    files.save(project.paths.pause_note, note)


def end_tool_calls(project: Project, loop: Loop, control: Control) -> None:
    note = _load(project)
    if not note.is_open:
        return

    if note.before_calls and (tracker := work_of(project, loop).tracker()):
        note.doubtful += _settle(project, tracker, control, note.before_calls).get(Fate.ASK, [])
    _credit_model(project, loop, note)


def is_calling_tools(project: Project, *, in_foreground_only: bool = False) -> bool:
    note = _load(project)
    return note.is_open and not (in_foreground_only and note.has_background_work)


def _credit_model(project: Project, loop: Loop, note: _Note) -> None:
    """Whatever has changed in a task's files since the last checkpoint is the model's work."""
    users_files = set(note.users_files)
    lost = set(note.items_lost_by_model)
    if not loop.bindings:
        users_files -= set(changes.since_last_call(project).files)
        lost |= set(_vanished_items(project, loop)).difference(note.items_gone_before_calls)
    closed = _Note(
        doubtful=note.doubtful, users_files=sorted(users_files), items_lost_by_model=sorted(lost)
    )
    files.save(project.paths.pause_note, closed)


def _vanished_items(project: Project, loop: Loop) -> list[str]:
    if not loop.options.task_file:
        return []
    return Items(project, loop, history.rows_of(project, loop.progress.id)).vanished


def take_doubt(project: Project) -> str:
    """What the user must hear before the loop goes on. They are told once."""
    note = _load(project)
    if not note.doubtful:
        return ""

    names = text.some(sorted(set(note.doubtful)), 3)
    files.save(project.paths.pause_note, replace(note, doubtful=[]))
    return (
        f"{names} changed, and that may have been Claude. Undo what is not yours: if you resume, "
        "the current files count as your own changes"
    )


def users_changes(project: Project, begun: Begun) -> tuple[list[str], list[str]]:
    """The files that the user has changed during this pause, and the items that they removed."""
    note = _load(project)
    items = [item for item in begun.vanished_items if item not in note.items_lost_by_model]
    return sorted({*note.users_files, *begun.changed_files}), items


def _load(project: Project) -> _Note:
    with suppress(OSError, IloopError):
        return files.load(_Note, project.paths.pause_note)
    return _Note()
