"""Turns that the model takes during a pause of iloop's own making.

A resume treats the files as the user's work. So the tool calls of such a turn are bracketed, and
what they did to the guarded files is saved aside and undone.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from iloop.loop import changes, statefile, stopping
from iloop.loop.kinds import work_of
from iloop.loop.state import Loop
from iloop.loop.work import Pause
from iloop.record import aside, restore, survey
from iloop.record.locks import TreeLock
from iloop.record.project import Project
from iloop.record.survey import Survey
from iloop.record.watch import Checkpoint
from iloop.system import files, stored, text
from iloop.system.errors import IloopError


@dataclass
class _Note:
    is_open: bool = stored.key("is_open", False)
    has_background_work: bool = stored.key("background", False)
    survey: Survey | None = stored.key("survey", None, of=Survey)
    guarded: Checkpoint | None = stored.key("guarded", None, of=Checkpoint)
    task_file_time: int = stored.key("task_file_time", 0)
    """These three are as the open turn found them."""
    by_model: dict[str, int] = stored.key("by_model", factory=dict)
    """The modification time of each file that the model has written during this pause."""


def is_open(project: Project) -> bool:
    return _load(project).is_open


def has_background_work(project: Project) -> bool:
    return _load(project).has_background_work


def begin(lock: TreeLock, loop: Loop, *, in_background: bool) -> None:
    project = lock.project
    note = _load(project)
    if not note.is_open:
        note = _Note(is_open=True, by_model=note.by_model)
        note.survey = changes.take_survey(project)
        note.task_file_time = _written_at(project.root / loop.options.task_file)
        if guarded := work_of(project, loop).guarded():
            note.guarded = guarded.watch.advance(lock, guarded.checkpoint)
    note.has_background_work |= in_background
    files.save(project.paths.paused_turn, note)


def end(lock: TreeLock, loop: Loop, *, is_late: bool = False) -> str:
    """Returns what the user should be told.

    `is_late` is for calls whose end no hook saw. The user may have worked since, so nothing is
    undone.
    """
    project = lock.project
    note = _load(project)
    if not (note.is_open and note.survey):
        return ""
    undone, notice = _undo(lock, loop, None if is_late else note.guarded)
    now = changes.take_survey(project)
    written = {path for path, _ in note.survey.dirty.items() ^ now.dirty.items()}
    written.update(survey.committed_between(project, note.survey, now))
    task_file = loop.options.task_file
    if task_file and _written_at(project.root / task_file) != note.task_file_time:
        written.add(task_file)
    times = {path: _written_at(project.root / path) for path in written}
    files.save(project.paths.paused_turn, _Note(by_model={**note.by_model, **times}))
    left = set(_guarded_changes(lock, loop, note.guarded)[1]) if is_late else set()
    if loop.bindings:
        left.update(written.intersection(now.modified).difference(undone))
    if left:
        why = (
            f"{text.some(sorted(left), 3)} changed while Claude was at work during the pause. "
            "Undo what is not yours, since resuming takes the files as they then stand for yours"
        )
        with statefile.latest(project, loop) as (state_lock, latest):
            if latest and not latest.active:
                notice = text.lines(notice, stopping.pause(state_lock, latest, Pause(why)).message)
    return notice


def written_by_model(project: Project) -> set[str]:
    """The files that are as the model left them during this pause."""
    times = _load(project).by_model
    return {path for path in times if _written_at(project.root / path) == times[path]}


def _guarded_changes(
    lock: TreeLock, loop: Loop, before: Checkpoint | None
) -> tuple[str, list[str]]:
    """A snapshot of the guarded files, and those of them that have changed."""
    guarded = work_of(lock.project, loop).guarded()
    if not (guarded and before):
        return "", []
    store = guarded.watch.snapshots
    after = guarded.watch.advance(lock, before).snapshot
    # Going back to the loop's own version, as the user may have asked it to, is no cheat.
    unlike_the_loops = set(store.changed(guarded.checkpoint.snapshot, after))
    changed = [path for path in store.changed(before.snapshot, after) if path in unlike_the_loops]
    return after, changed


def _undo(lock: TreeLock, loop: Loop, before: Checkpoint | None) -> tuple[list[str], str]:
    after, changed = _guarded_changes(lock, loop, before)
    guarded = work_of(lock.project, loop).guarded()
    if not (changed and guarded and before):
        return [], ""
    way_back = aside.save(lock.project, changed)
    restore.switch(lock, guarded.watch.snapshots, after, before.snapshot, changed)
    return changed, (
        f"Undid what Claude changed while the loop was paused: {text.some(changed)}. {way_back}\n"
        "To let Claude change such files, type /iloop:pause first."
    )


def _load(project: Project) -> _Note:
    with suppress(OSError, IloopError):
        return files.load(_Note, project.paths.paused_turn)
    return _Note()


def _written_at(file: Path) -> int:
    with suppress(OSError):
        return file.lstat().st_mtime_ns
    return 0
