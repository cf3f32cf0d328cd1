"""Noticing a loop that died without any hook being told."""

from __future__ import annotations

from contextlib import suppress

from iloop.claude import tool_calls, turns
from iloop.claude.transcript import Transcript
from iloop.loop import control
from iloop.loop.state import history, lifecycle, statefile
from iloop.loop.state.history import DamageRow
from iloop.loop.state.lifecycle import Pause
from iloop.loop.state.loop import DriverKind, Loop, Phase
from iloop.record import locks, upgrade
from iloop.record.project import Project
from iloop.system import files, text
from iloop.tree.tracker import Control


def reconcile(project: Project, *, is_user: bool = True) -> str:
    """Bring files and state up to date after a kill. Returns what the user should be told.

    Notices are kept for later if only the model would see them, or a step is sure to show them.
    """
    upgrade.follow_git_init(project)
    recovered = recover_files(project)
    project = project.with_latest_loop()
    for draft in project.paths.state_file.parent.glob(f".*{files.TEMPORARY}"):
        with suppress(OSError), locks.state(project):
            draft.unlink()
    if project.may_have_loop:
        with suppress(statefile.Damaged):
            _pause_if_dead(project)
            loop = statefile.load(project)
            is_user &= not (loop and loop.active)
    return text.lines(recovered, control.take_notices(project) if is_user else "")


def recover_files(project: Project) -> str:
    if project.paths.all_swap_notes():
        from iloop.optimize import swap

        with suppress(locks.Busy), locks.tree(project):
            return swap.finish_interrupted(project)
    return ""


def _pause_if_dead(project: Project) -> None:
    with locks.state(project):
        lifecycle.end_if_removed(project)
        loop = statefile.load(project)
        if not loop or lifecycle.complete_interrupted_end(project, loop) or not loop.is_underway:
            return

    if isinstance(history.last_row(project, loop), DamageRow):
        control.interrupt(project, loop, Pause("its state file was damaged"), Control.UNSEEN)
    elif loop.driver.is_dead:
        control.interrupt(project, loop, why_closed(loop), Control.UNSEEN, _forget_time)
    elif loop.active and Transcript(loop).interrupted:
        turns.pause(project, loop, turns.ESC, Control.UNSEEN)
    elif loop.phase is Phase.ASKING:
        tool_calls.look_for_answer(project, loop)


def _forget_time(loop: Loop) -> None:
    loop.progress.counted_at = 0  # Nobody knows when it died.


def why_closed(loop: Loop) -> Pause:
    if loop.driver.kind is DriverKind.RUN:
        return Pause("its `iloop run` is gone")
    if error := Transcript(loop).api_error:
        return Pause(f"API error: {text.one_line(error, 160)}")
    return Pause("Claude Code exited", phase=Phase.INTERRUPTED)
