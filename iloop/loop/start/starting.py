"""Starting a loop, and going on with one that is paused or that a limit has ended."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from contextlib import suppress

from iloop.loop import briefing, control, decision, handover
from iloop.loop.decision import Begun, Limit
from iloop.loop.start import first_runs
from iloop.loop.state import history, lifecycle, statefile
from iloop.loop.state.history import EndReason, EndRow, IterationRow, PauseRow, ResumeRow, StartRow
from iloop.loop.state.lifecycle import Begin, Continue, End, Pause, Paused
from iloop.loop.state.loop import (
    DEFAULT_PROMISE,
    Driver,
    DriverKind,
    HostLimits,
    Loop,
    LoopOptions,
    Phase,
)
from iloop.loop.task import checklist, consent
from iloop.loop.work import work_of
from iloop.record import approvals, locks, mailbox
from iloop.record.approvals import Context, Permit
from iloop.record.layout import STATE_FILE
from iloop.record.locks import WAIT_FOR_CHECK
from iloop.record.mailbox import Hook
from iloop.record.project import Project
from iloop.system import clock, settings, stored, text
from iloop.system.errors import IloopError, Problem
from iloop.system.settings import Values
from iloop.tree.tracker import Control

# The options that a resume may change.
ADJUSTABLE = (
    "max_iterations",
    "max_time",
    "max_tokens",
    "max_budget_usd",
    "max_stalls",
    "max_wait",
    "timeout",
    "notify_cmd",
)
_LONGEST_ANSWER = 500
_SECONDS_FOR_A_STEP = 3


def start(project: Project, loop: Loop, host: HostLimits, *, replace: bool = False) -> Continue:
    """Start a loop. The user's typing or allowing the command is what approves its terms.

    A loop that it replaces is ended only once the new one is sure to start.
    """
    context = Context(project, Permit(loop.terms))
    if sandbox := context.sandbox():
        sandbox.require_runtime()
    project.hide_from_git()
    old_project = project.with_latest_loop()
    replaces_old = _may_replace(old_project, loop, replace)
    unfinished = _make_room(old_project) if replace else ""

    with locks.tree(project, WAIT_FOR_CHECK):
        loop.status = "started"
        row = StartRow.of(loop)
        about_checks, feedback = first_runs.at_start(context, loop, row)
        begun = work_of(project, loop).begin(context)
        about_old = _end_old(old_project) if replaces_old else ""

        row.name = "" if loop.bindings else history.new_name(project, loop.task)
        red = {run.command for run in row.checks if not run.passed}
        row.done_items = [item for item, check in begun.ticked_items.items() if check not in red]
        with locks.state(project):
            require_no_loop(project, loop.session_id)
            prompt = _activate(project, loop, host, row, begun, feedback)

    opening = text.lines(about_old, unfinished, _summary("Loop started", loop))
    if sandbox:
        opening += "\nIts commands run under the limits of Claude Code's sandbox."
    return Continue(
        prompt, text.lines(opening, about_checks, begun.notice, _handles(project, loop))
    )


def _handles(project: Project, loop: Loop) -> str:
    if loop.driver.kind is DriverKind.RUN:
        return f"Ctrl-C pauses it. To follow it from elsewhere: {project.command('watch')}"
    state_file = project.for_shell(STATE_FILE)
    return f"Cancel: rm {state_file}\nMonitor: head -8 {state_file}"


def _may_replace(project: Project, new: Loop, replace: bool) -> bool:
    """Whether there is a loop for the new one to replace. Raises if one is in its way."""
    with locks.state(project):
        lifecycle.end_if_removed(project)
    if replace:
        return statefile.exists(project)

    old = statefile.load(project)
    # A campaign's history is in the record, so nothing is lost when another driver takes over.
    if old and not old.active and new.campaign and old.campaign == new.campaign:
        if doubt := handover.take_doubt(project):
            raise IloopError(Problem.REPORTED, why=text.sentence(doubt))
        return True
    require_no_loop(project, new.session_id)
    return False


def _make_room(project: Project) -> str:
    """Get ready to replace a loop. Returns what to say of its unfinished round, once it has ended.

    It is left running, unless it is running commands or an agent in the tree that the start needs.
    A run then only gives way, and goes on if its loop is still there when the tree is free again.
    """
    with suppress(IloopError, OSError):  # A damaged loop can be replaced too.
        old = statefile.load(project)
        if not (old and old.active):
            return ""
        is_live_run = old.driver.kind is DriverKind.RUN and not old.driver.is_dead
        if not is_live_run:
            with suppress(locks.Busy), locks.tree(project, _SECONDS_FOR_A_STEP):
                return handover.describe_unfinished(project, old, edit_too=True)
        phase = Phase.RETRYING if is_live_run else Phase.INTERRUPTED
        cause = Pause("a new loop was to replace it", phase)
        control.interrupt(project, old, cause, Control.CANCELLED)
    return ""


def _end_old(project: Project) -> str:
    with locks.state(project):
        try:
            old = statefile.load(project)
        except statefile.Damaged:
            return control.put_damaged_aside(project)
        if not old:
            return ""
        cause = End(EndReason.REPLACED, "a new loop took its place")
        return lifecycle.end(project, old, cause).message


def _activate(
    project: Project, before: Loop, host: HostLimits, row: StartRow, begun: Begun, feedback: str
) -> str:
    """Journal and save the loop as running. Returns its prompt."""
    row.loop_id = before.progress.id = before.progress.id or os.urandom(3).hex()
    row.version = row.version or begun.version
    row.new_items, row.held_out = begun.new_items, begun.held_out
    loop = lifecycle.transition(before, Begin(), clock.now())
    assert loop
    loop.started_at = loop.started_at or clock.stamp()

    project.mark_as_latest()
    project.work_on(loop.campaign or "")
    history.journal(project).append(row)
    lifecycle.approval(project).grant(loop.terms)
    project.paths.pause_note.unlink(missing_ok=True)
    mailbox.take(project, Hook.SESSION_START)
    mailbox.take(project, Hook.EDIT)

    prompt = briefing.prompt(project, loop, host, full=True, feedback=feedback)
    loop.progress.mark_hints_as_sent()
    lifecycle.store(project, loop, is_new=type(row) is StartRow)
    return prompt


def require_no_loop(project: Project, session_id: str = "") -> None:
    if loop := statefile.load(project.with_latest_loop()):
        raise IloopError(
            Problem.LOOP_EXISTS,
            condition=loop.condition,
            where=_where(loop, session_id),
            position=loop.position,
            task=text.one_line(loop.task, 60),
        )


def _where(loop: Loop, own_session_id: str) -> str:
    if loop.driver.kind is DriverKind.RUN and loop.is_underway:
        return f"under `iloop run` (process {loop.driver.pid})"
    if loop.belongs_to(own_session_id):
        return "in this conversation"
    if loop.session_id and loop.driver.kind is not DriverKind.RUN:
        return f"in another conversation (claude --resume {text.one_line(loop.session_id)})"
    return "in this folder"


def _summary(opening: str, loop: Loop) -> str:
    heading = f"{opening}: {text.one_line(loop.task, 120)} ({', '.join(_notable_settings(loop))})"
    return text.lines(heading, approvals.describe(loop.terms))


def _notable_settings(loop: Loop) -> Iterator[str]:
    """The limits that end the loop, and any other setting that is not the default."""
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


def adjustable(options: LoopOptions) -> Values:
    return {key: value for key, value in stored.dump(options).items() if key in ADJUSTABLE}


def revive(project: Project, options: Values) -> str:
    """Make a task that a limit has ended a paused loop again. Returns what to tell the user."""
    if statefile.exists(project) or not project.paths.ended_state.exists():
        return ""
    with locks.state(project):
        loop = statefile.load(project, project.paths.ended_state)
        if not loop:
            return ""
        end = history.last_row(project, loop)
        if not (isinstance(end, EndRow) and end.reason.is_a_limit):
            return ""
        last_round = history.journal(project).last(IterationRow)
        if last_round and last_round.iteration == loop.iteration:
            loop.iteration += 1
        cause = Pause("it reached a limit", Phase.INTERRUPTED)
        loop = lifecycle.transition(loop, cause, clock.now()) or loop
        spent = [each for each in _limits(loop) if each.is_spent and each.reason not in options]
        more = {each.reason.value: math.ceil(each.used + each.allowed) for each in spent}
        limits = {key: value for key, value in options.items() if key != "notify_cmd"}
        loop.options = settings.updated(loop.options, {**limits, **more})
        _refuse_spent(_limits(loop))
        if lifecycle.approval_of_ended(project).permit(loop.terms):
            lifecycle.approval(project).grant(loop.terms)
        history.journal(project).append(PauseRow(loop.progress.id, loop.iteration, "a limit"))
        lifecycle.store(project, loop, is_new=True)
    raised = (f"{it.flag} was spent, so it is now {it.show(more[it.reason])}." for it in spent)
    return text.lines(*raised)


def resume(
    project: Project,
    session_id: str,
    driver: Driver,
    host: HostLimits,
    *,
    approve: bool,
    answer: str = "",
    options: Values | None = None,
) -> Continue | Paused:
    """Go on with a loop under this driver. Only the user's own command may `approve` new terms.

    `options` are adjustable ones that the user has just typed.
    """
    loop = control.require_loop(project)
    if loop.active and loop.driver.pid and not loop.belongs_to(session_id):
        raise IloopError(Problem.LOOP_ELSEWHERE, where=_where(loop, session_id))
    permit = lifecycle.permit(project, loop)
    if approve and lifecycle.approval(project).was_shown(loop.terms):
        permit = Permit(loop.terms)
    if not permit:
        return lifecycle.pause_for_approval(project, loop)
    approved = loop.terms
    _adjust(loop, options or {})
    project.hide_from_git()
    with locks.tree(project, WAIT_FOR_CHECK):
        handover.end_tool_calls(project, loop, Control.UNSEEN_DURING_PAUSE)
        if doubt := control.pause_if_in_doubt(project, loop):
            return Paused(doubt)
        loop.status = "resumed"
        begun = work_of(project, loop).begin(Context(project, permit))
        with statefile.latest(project, loop) as latest:
            if not latest or latest.terms != approved:
                raise IloopError(Problem.LOOP_CHANGED)
            _adjust(latest, options or {})
            latest.session_id = session_id
            latest.driver = driver
            latest.status = loop.status
            latest.progress.accepted = loop.progress.accepted
            row = (ResumeRow if loop.progress.id else StartRow).of(latest)
            about_losses = ""
            if isinstance(row, ResumeRow):
                about_losses = _take_users_word(project, latest, row, begun, answer)
            prompt = _activate(project, latest, host, row, begun, about_losses)
    opening = text.lines(_summary("Loop resumed", latest), about_losses)
    notices = text.lines(control.take_notices(project), begun.notice)
    return Continue(prompt, text.lines(opening, notices, _handles(project, latest)))


def _limits(loop: Loop) -> list[Limit]:
    return decision.limits(loop, iterations_used=loop.iteration - 1)


def _adjust(loop: Loop, options: Values) -> None:
    before = _limits(loop)
    loop.options = settings.updated(loop.options, options)
    _refuse_spent([new for old, new in zip(before, _limits(loop)) if new.allowed != old.allowed])


def _refuse_spent(limits: list[Limit]) -> None:
    for limit in limits:
        if limit.is_spent:
            raise IloopError(Problem.LIMIT_SPENT, flag=limit.flag, used=limit.show(limit.used))


def _take_users_word(
    project: Project, loop: Loop, row: ResumeRow, begun: Begun, answer: str
) -> str:
    """Note what the user said and did during the pause. Returns what follows from it."""
    if loop.bindings:
        return ""

    row.users_files, removed_items = handover.users_changes(project, begun)
    if not checklist.path_of(project, loop).is_file():
        removed_items = []
    # Where no conversation takes a message, as under `iloop run`, a hint is the answer.
    row.answer = text.one_line(answer or " ".join(loop.progress.hints), _LONGEST_ANSWER)
    return consent.take_answer(project, loop, row, removed_items)
