"""Noticing a loop that died without any hook being told."""

from __future__ import annotations

from contextlib import suppress

from iloop.claude import turns
from iloop.claude.transcript import Transcript
from iloop.loop import outcome, statefile
from iloop.loop.state import Loop
from iloop.record.project import Project
from iloop.system import files, text


def reconcile(project: Project) -> str:
    """Bring files and state up to date after a kill. Returns what was recovered."""
    recovered = recover(project)
    _remove_state_drafts(project)
    _pause_if_dead(project)
    return recovered


def recover(project: Project) -> str:
    if not project.swap_note.exists():
        return ""
    from iloop.optimize import recovery

    return recovery.recover_if_idle(project)


def _remove_state_drafts(project: Project) -> None:
    for draft in project.state_file.parent.glob(f".*{files.TEMPORARY}"):
        with suppress(OSError), statefile.lock(project):
            draft.unlink()


def _pause_if_dead(project: Project) -> None:
    if not (project.state_file.exists() or project.last_state.exists()):
        return
    with suppress(statefile.Damaged):
        with statefile.lock(project):
            outcome.settle_removal(project)
            loop = statefile.load(project)
            if not loop or outcome.settle_ending(project, loop) or not loop.is_underway:
                return
            seat = loop.seat
            if project.damage_marker.exists():
                outcome.pause(project, loop, "its state file was damaged")
                return
            if seat.is_dead:
                loop.progress.counted_at = 0  # Nobody knows when it died.
                outcome.pause(project, loop, why_closed(loop))
                return
        if loop.active and Transcript(seat, loop.marker).interrupted:
            turns.halt(project, loop, turns.ESC)


def why_closed(loop: Loop) -> str:
    if loop.seat.driver == "run":
        return "its `iloop run` is gone"
    error = Transcript(loop.seat, loop.marker).api_error
    return f"API error: {text.one_line(error, 160)}" if error else "Claude Code exited"
