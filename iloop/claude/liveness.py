"""Noticing a loop that died without any hook being told."""

from __future__ import annotations

from contextlib import suppress

from iloop.claude import permissions, turns
from iloop.claude.transcript import Transcript
from iloop.loop import history, statefile, stopping
from iloop.loop.driver import DriverKind
from iloop.loop.rows import DamageRow
from iloop.loop.state import Loop
from iloop.loop.work import Pause
from iloop.record import aside, locks, relocation
from iloop.record.project import Project
from iloop.system import files, text


def reconcile(project: Project) -> str:
    """Bring files and state up to date after a kill. Returns what was recovered."""
    relocation.follow_git_init(project)
    recovered = recover_files(project)
    project = project.with_latest_loop()
    _remove_state_drafts(project)
    if project.may_have_loop:
        with suppress(statefile.Damaged):
            _pause_if_dead(project)
    return recovered


def recover_files(project: Project) -> str:
    if not (project.paths.all_swap_notes() or aside.has_notices(project)):
        return ""
    from iloop.optimize import recovery

    return recovery.recover_if_idle(project)


def _remove_state_drafts(project: Project) -> None:
    for draft in project.paths.state_file.parent.glob(f".*{files.TEMPORARY}"):
        with suppress(OSError), locks.state(project):
            draft.unlink()


def _pause_if_dead(project: Project) -> None:
    with locks.state(project) as lock:
        stopping.end_if_removed(lock)
        loop = statefile.load(project)
        if not loop or stopping.complete_interrupted_end(lock, loop) or not loop.is_underway:
            return
        if isinstance(history.last_row(project, loop), DamageRow):
            stopping.pause(lock, loop, Pause("its state file was damaged"))
            return
        if loop.driver.is_dead:
            loop.progress.counted_at = 0  # Nobody knows when it died.
            stopping.pause(lock, loop, why_closed(loop))
            return
    if loop.active and Transcript(loop).interrupted:
        turns.pause(project, loop, turns.ESC)
    elif loop.progress.asked_at:
        permissions.look_for_answer(project, loop)


def why_closed(loop: Loop) -> Pause:
    if loop.driver.kind is DriverKind.RUN:
        return Pause("its `iloop run` is gone")
    if error := Transcript(loop).api_error:
        return Pause(f"API error: {text.one_line(error, 160)}")
    return Pause("Claude Code exited", by_user=True)
