"""Starting a loop."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress

from iloop.loop import briefing, control, first_runs, history, statefile, stopping
from iloop.loop.driver import DriverKind, HostLimits
from iloop.loop.kinds import work_of
from iloop.loop.results import Continue
from iloop.loop.rows import EndReason, StartRow
from iloop.loop.state import Loop, ResumesOn
from iloop.loop.work import Begun, End, Pause
from iloop.record import approvals, locks
from iloop.record.approvals import Permit
from iloop.record.layout import STATE_FILE
from iloop.record.locks import StateLock
from iloop.record.project import Project
from iloop.system import clock, text
from iloop.system.errors import IloopError

# A running check notices a cancel or a pause well within this many seconds.
WAIT_FOR_CHECK = 15


def start(project: Project, loop: Loop, host: HostLimits, *, replace: bool = False) -> Continue:
    """Start a loop. The user's typing or allowing the command is what approves its terms."""
    permit = Permit(loop.terms)
    project.hide_from_git()
    # The old loop is only paused until the new one is sure to start.
    old_project = project.with_latest_loop()
    replaces_old = _pause_old(old_project, loop, replace)
    with locks.tree(project, WAIT_FOR_CHECK) as lock:
        loop.status = "started"
        tried = first_runs.at_start(lock, permit, loop)
        begun = work_of(project, loop).begin(lock, permit)
        about_old = ""
        if replaces_old:
            with locks.state(old_project) as state_lock:
                about_old = _end_old(state_lock)
        loop.progress.id = os.urandom(3).hex()
        row = row_for(StartRow, loop, begun)
        row.checks = tried.runs
        row.holdout_tests = tried.holdout_tests
        row.version = tried.version or begun.version
        with locks.state(project) as state_lock:
            require_no_loop(project, loop.session_id)
            prompt = activate(state_lock, loop, host, row, tried.feedback)
    parts = [about_old, summary("Loop started", loop), tried.notice, begun.notice, handles(project)]
    return Continue(prompt, text.lines(*parts))


def handles(project: Project) -> str:
    state_file = project.for_shell(STATE_FILE)
    return f"Cancel: rm {state_file}\nMonitor: head -8 {state_file}"


def _pause_old(project: Project, new: Loop, replace: bool) -> bool:
    """Returns whether there is a loop that the new one may replace."""
    with locks.state(project) as lock:
        stopping.end_if_removed(lock)
        if replace:
            with suppress(statefile.Damaged):
                old = statefile.load(project)
                if old and old.is_underway:
                    stopping.pause(lock, old, Pause("a new loop was to replace it", by_user=True))
            return statefile.exists(project)
        old = statefile.load(project)
        # A campaign's history is in the record, so nothing is lost when another driver takes over.
        if old and not old.active and new.campaign and old.campaign == new.campaign:
            return True
        require_no_loop(project, new.session_id)
    return False


def _end_old(lock: StateLock) -> str:
    try:
        old = statefile.load(lock.project)
    except statefile.Damaged:
        return control.put_damaged_aside(lock)
    if not old:
        return ""
    return stopping.end(lock, old, End(EndReason.REPLACED, "a new loop took its place")).message


def row_for(kind: type[StartRow], loop: Loop, begun: Begun) -> StartRow:
    row = kind(
        loop.progress.id, loop.iteration, text.one_line(loop.task), loop.campaign, loop.terms
    )
    row.version = begun.version
    row.new_items = begun.new_items
    return row


def activate(
    lock: StateLock,
    loop: Loop,
    host: HostLimits,
    row: StartRow,
    feedback: str = "",
    *,
    create: bool = True,
) -> str:
    """Journal and save the loop as running. Returns its prompt."""
    project = lock.project
    progress = loop.progress
    loop.started_at = loop.started_at or clock.stamp()
    project.mark_as_latest()
    history.journal(project).append(row)
    stopping.approval(project).grant(loop.terms)
    statefile.forget_pause(lock)
    project.paths.untold_end.unlink(missing_ok=True)
    if loop.has_holdout:
        project.paths.held_out_marker.touch()
    loop.active = True
    progress.counted_at = round(clock.now(), 3)
    progress.resumes_on = ResumesOn.COMMAND
    progress.asked_at = 0
    progress.paused_by_user = False
    progress.is_guarded = False
    progress.is_untold = False
    progress.is_unbegun = False
    progress.paused_at = 0
    progress.retry_at = 0
    progress.idle_rounds = 0
    progress.same_rounds = 0
    progress.take_back_hints()
    prompt = briefing.prompt(project, loop, host, full=True, feedback=feedback)
    progress.mark_hints_as_sent()
    statefile.save(lock, loop, create=create)
    return prompt


def require_no_loop(project: Project, session_id: str = "") -> None:
    if loop := statefile.load(project.with_latest_loop()):
        raise IloopError(
            f"A loop is already {loop.condition} {where(loop, session_id)}, at "
            f'{loop.position}: "{text.one_line(loop.task, 60)}". Add --replace to end it and '
            "start this one, or use another git worktree."
        )


def where(loop: Loop, own_session_id: str) -> str:
    if loop.driver.kind is DriverKind.RUN and loop.is_underway:
        return f"under `iloop run` (process {loop.driver.pid})"
    if loop.belongs_to(own_session_id):
        return "in this conversation"
    if loop.session_id and loop.driver.kind is not DriverKind.RUN:
        return f"in another conversation (claude --resume {text.one_line(loop.session_id)})"
    return "in this folder"


def summary(opening: str, loop: Loop) -> str:
    return text.lines(
        f"{opening}: {text.one_line(loop.task, 120)}",
        f"  {', '.join(_limits(loop))}",
        approvals.describe(loop.terms),
    )


def _limits(loop: Loop) -> Iterator[str]:
    options = loop.options
    bindings = loop.bindings
    cap = options.max_iterations or "no limit"
    if bindings:
        yield f"campaign: {bindings.campaign}"
        yield f"budget: {cap}"
        yield f"patience: {bindings.patience or 'no limit'}"
        if bindings.target is not None:
            yield f"target: {bindings.target:g}"
    else:
        yield f"max iterations: {cap}"
    if options.promise:
        yield f"promise: {text.one_line(options.promise)}"
    elif not bindings:
        yield "no promise"
    if options.max_time:
        yield f"max time: {clock.span(options.max_time)}"
    if options.max_tokens:
        yield f"max tokens: {options.max_tokens:,}"
    if loop.terms and options.timeout:
        yield f"timeout: {clock.span(options.timeout)}"
    yield f"max stalls: {options.max_stalls}"
