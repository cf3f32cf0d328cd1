"""Starting and resuming a loop."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress

from iloop.loop import briefing, control, first_runs, history, statefile, stopping
from iloop.loop.driver import Driver, DriverKind, HostLimits
from iloop.loop.kinds import work_of
from iloop.loop.results import Continue, Paused
from iloop.loop.rows import EndReason, ResumeRow, StartRow
from iloop.loop.state import Loop, ResumesOn
from iloop.loop.task import losses
from iloop.loop.task.past import Past
from iloop.loop.work import Begun, End, Pause
from iloop.record import approvals, locks
from iloop.record.approvals import Permit
from iloop.record.layout import STATE_FILE
from iloop.record.locks import StateLock
from iloop.record.project import Project
from iloop.system import clock, text
from iloop.system.errors import IloopError

_HANDLES = f"Cancel: rm {STATE_FILE}\nMonitor: head -8 {STATE_FILE}"
# A running check notices a cancel or a pause well within this many seconds.
WAIT_FOR_CHECK = 15
_LONGEST_ANSWER = 500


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
        row = _row(StartRow, loop, begun)
        row.checks = tried.runs
        row.holdout_tests = tried.holdout_tests
        row.version = tried.version or begun.version
        with locks.state(project) as state_lock:
            require_no_loop(project)
            prompt = _activate(state_lock, loop, host, row, tried.feedback)
    summary = _summary("Loop started", loop)
    return Continue(prompt, text.lines(about_old, summary, tried.notice, begun.notice, _HANDLES))


def _pause_old(project: Project, new: Loop, replace: bool) -> bool:
    """Returns whether there is a loop that the new one may replace."""
    with locks.state(project) as lock:
        stopping.end_if_removed(lock)
        if replace:
            with suppress(statefile.Damaged):
                old = statefile.load(project)
                if old and old.is_underway:
                    stopping.pause(lock, old, Pause("a new loop was to replace it"))
            return project.paths.state_file.exists()
        old = statefile.load(project)
        # A campaign's history is in the record, so nothing is lost when another driver takes over.
        if old and not old.active and new.campaign and old.campaign == new.campaign:
            return True
        require_no_loop(project)
    return False


def _end_old(lock: StateLock) -> str:
    try:
        old = statefile.load(lock.project)
    except statefile.Damaged:
        return control.put_damaged_aside(lock)
    if not old:
        return ""
    return stopping.end(lock, old, End(EndReason.REPLACED, "a new loop took its place")).message


def resume(
    project: Project,
    session_id: str,
    driver: Driver,
    host: HostLimits,
    *,
    approve: bool,
    answer: str = "",
) -> Continue | Paused:
    """Go on with a loop under this driver. Only the user's own command may `approve` new terms."""
    loop = control.require_loop(project)
    if loop.active and loop.driver.pid and not loop.belongs_to(session_id):
        raise IloopError(f"The loop is running {_where(loop)}. /iloop:pause it first to take it.")
    permit = stopping.permit(project, loop)
    if approve and stopping.approval(project).was_shown(loop.terms):
        permit = Permit(loop.terms)
    if not permit:
        return stopping.pause_for_approval(project, loop)
    project.hide_from_git()
    with locks.tree(project, WAIT_FOR_CHECK) as lock:
        loop.status = "resumed"
        begun = work_of(project, loop).begin(lock, permit)
        with statefile.latest(project, loop) as (state_lock, latest):
            if not latest or latest.terms != loop.terms:
                raise IloopError("The state file changed just now. Look at it, then resume again.")
            latest.session_id = session_id
            latest.driver = driver
            latest.status = loop.status
            latest.progress.accepted = loop.progress.accepted
            latest.progress.id = latest.progress.id or os.urandom(3).hex()
            row = _row(ResumeRow if loop.progress.id else StartRow, latest, begun)
            about_losses = ""
            if isinstance(row, ResumeRow):
                about_losses = _take_users_word(project, latest, row, begun, answer)
            prompt = _activate(state_lock, latest, host, row, create=False)
    summary = _summary("Loop resumed", latest)
    return Continue(prompt, text.lines(summary, about_losses, begun.notice, _HANDLES))


def _row(kind: type[StartRow], loop: Loop, begun: Begun) -> StartRow:
    row = kind(
        loop.progress.id, loop.iteration, text.one_line(loop.task), loop.campaign, loop.terms
    )
    row.version = begun.version
    row.new_items = begun.new_items
    return row


def _take_users_word(
    project: Project, loop: Loop, row: ResumeRow, begun: Begun, answer: str
) -> str:
    """Note what the user said and did during the pause. Returns what follows from it."""
    if loop.bindings or loop.progress.resumes_on is ResumesOn.RETRY:
        return ""
    paused_at = project.paths.state_file.stat().st_mtime_ns

    def was_written_since(path: str) -> bool:
        file = project.root / path
        return file.is_file() and file.stat().st_mtime_ns >= paused_at

    row.users_files = list(filter(was_written_since, begun.changed_files))
    # Where no conversation takes a message, as under `iloop run`, a hint is the answer.
    row.answer = text.one_line(answer or " ".join(loop.progress.hints), _LONGEST_ANSWER)
    past = Past(history.rows_of(project, loop.progress.id))
    edited_list = was_written_since(loop.options.task_file)
    return losses.take_answer(past, row, begun.vanished_items, edited_list=edited_list)


def _activate(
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
    if loop.options.protect or loop.bindings or loop.has_holdout:
        project.paths.guarded_marker.touch()
    if loop.has_holdout:
        project.paths.held_out_marker.touch()
    loop.active = True
    progress.counted_at = round(clock.now(), 3)
    progress.resumes_on = ResumesOn.COMMAND
    progress.paused_by_user = False
    progress.idle_rounds = 0
    progress.same_rounds = 0
    prompt = briefing.prompt(project, loop, host, full=True, feedback=feedback)
    progress.hints = []
    statefile.save(lock, loop, create=create)
    return prompt


def require_no_loop(project: Project) -> None:
    if loop := statefile.load(project.with_latest_loop()):
        raise IloopError(
            f"A loop is already {loop.condition} {_where(loop)}, at "
            f'{loop.position}: "{text.one_line(loop.task, 60)}". Add --replace to end it and '
            "start this one, or use another git worktree."
        )


def _where(loop: Loop) -> str:
    if loop.driver.kind is DriverKind.RUN:
        return f"under `iloop run` (process {loop.driver.pid})"
    if loop.session_id:
        return f"in conversation {text.one_line(loop.session_id)}"
    return "here"


def _summary(opening: str, loop: Loop) -> str:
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
