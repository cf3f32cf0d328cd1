"""Starting a loop."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress

from iloop.loop import (
    briefing,
    control,
    first_runs,
    handover,
    history,
    lifecycle,
    statefile,
    stopping,
)
from iloop.loop.driver import DriverKind, HostLimits
from iloop.loop.kinds import work_of
from iloop.loop.lifecycle import Begin, End, Pause
from iloop.loop.results import Continue
from iloop.loop.rows import EndReason, StartRow
from iloop.loop.state import DEFAULT_PROMISE, Loop, LoopOptions, Phase
from iloop.loop.work import Begun
from iloop.record import approvals, locks, mailbox
from iloop.record.approvals import Context, Permit
from iloop.record.layout import STATE_FILE
from iloop.record.locks import WAIT_FOR_CHECK
from iloop.record.mailbox import Hook
from iloop.record.project import Project
from iloop.system import clock, text
from iloop.system.errors import IloopError
from iloop.tree.fates import Control


def start(project: Project, loop: Loop, host: HostLimits, *, replace: bool = False) -> Continue:
    """Start a loop. The user's typing or allowing the command is what approves its terms."""
    context = Context(project, Permit(loop.terms))
    project.hide_from_git()
    # The old loop is only paused until the new one is sure to start.
    old_project = project.with_latest_loop()
    replaces_old = _pause_old(old_project, loop, replace)

    with locks.tree(project, WAIT_FOR_CHECK):
        loop.status = "started"
        tried = first_runs.at_start(context, loop)
        begun = work_of(project, loop).begin(context)
        about_old = _end_old(old_project) if replaces_old else ""

        loop.progress.id = os.urandom(3).hex()
        row = row_for(StartRow, loop, begun)
        row.name = "" if loop.bindings else history.new_name(project, loop.task)
        row.checks = tried.runs
        row.holdout_tests = tried.holdout_tests
        row.version = tried.version or begun.version
        with locks.state(project):
            require_no_loop(project, loop.session_id)
            prompt = activate(project, loop, host, row, tried.feedback)

    parts = [about_old, summary("Loop started", loop), tried.notice, begun.notice, handles(project)]
    return Continue(prompt, text.lines(*parts))


def handles(project: Project) -> str:
    state_file = project.for_shell(STATE_FILE)
    return f"Cancel: rm {state_file}\nMonitor: head -8 {state_file}"


def _pause_old(project: Project, new: Loop, replace: bool) -> bool:
    """Returns whether there is a loop that the new one may replace."""
    with locks.state(project):
        stopping.end_if_removed(project)
    if replace:
        with suppress(statefile.Damaged):
            if old := statefile.load(project):
                cause = Pause("a new loop was to replace it", Phase.INTERRUPTED)
                control.interrupt(project, old, cause, Control.CANCELLED)
        return statefile.exists(project)

    old = statefile.load(project)
    # A campaign's history is in the record, so nothing is lost when another driver takes over.
    if old and not old.active and new.campaign and old.campaign == new.campaign:
        if doubt := handover.take_doubt(project):
            raise IloopError(text.sentence(doubt))
        return True
    require_no_loop(project, new.session_id)
    return False


def _end_old(project: Project) -> str:
    with locks.state(project):
        try:
            old = statefile.load(project)
        except statefile.Damaged:
            return control.put_damaged_aside(project)
        if not old:
            return ""
        cause = End(EndReason.REPLACED, "a new loop took its place")
        return stopping.end(project, old, cause).message


def row_for(kind: type[StartRow], loop: Loop, begun: Begun) -> StartRow:
    row = kind(
        loop.progress.id, loop.iteration, text.one_line(loop.task), loop.campaign, loop.terms
    )
    row.version = begun.version
    row.new_items = begun.new_items
    row.held_out = begun.held_out
    return row


def activate(
    project: Project, before: Loop, host: HostLimits, row: StartRow, feedback: str = ""
) -> str:
    """Journal and save the loop as running. Returns its prompt."""
    loop = lifecycle.transition(before, Begin(), clock.now())
    assert loop
    loop.started_at = loop.started_at or clock.stamp()

    project.mark_as_latest()
    project.work_on(loop.campaign or "")
    history.journal(project).append(row)
    stopping.approval(project).grant(loop.terms)
    project.paths.pause_note.unlink(missing_ok=True)
    mailbox.take(project, Hook.SESSION_START)

    prompt = briefing.prompt(project, loop, host, full=True, feedback=feedback)
    loop.progress.mark_hints_as_sent()
    lifecycle.store(project, loop, is_new=type(row) is StartRow)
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
    heading = f"{opening}: {text.one_line(loop.task, 120)} ({', '.join(_limits(loop))})"
    return text.lines(heading, approvals.describe(loop.terms))


def _limits(loop: Loop) -> Iterator[str]:
    """Those that end it, and any other setting that is not the usual one."""
    options, usual = loop.options, LoopOptions()
    noun = "experiment" if loop.bindings else "iteration"
    if bindings := loop.bindings:
        yield f"campaign {bindings.campaign}"
    if options.max_iterations:
        yield f"up to {text.counted(options.max_iterations, noun)}"
    else:
        yield f"no limit on {noun}s"

    if bindings and bindings.patience:
        yield f"patience {bindings.patience}"
    if bindings and bindings.target is not None:
        yield f"target {bindings.target:g}"
    if options.max_time:
        yield f"up to {clock.span(options.max_time)}"
    if options.max_tokens:
        yield f"up to {options.max_tokens:,} tokens"
    if options.promise and options.promise != DEFAULT_PROMISE:
        yield f"promise {text.one_line(options.promise)}"
    if not (options.promise or bindings):
        yield "no promise"
    if options.timeout != usual.timeout:
        yield f"timeout {clock.span(options.timeout) if options.timeout else 'off'}"
    if options.max_stalls != usual.max_stalls:
        yield f"max stalls {options.max_stalls}"
