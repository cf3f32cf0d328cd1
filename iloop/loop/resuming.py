"""Going on with a loop that is paused, or with a task that a limit has ended."""

from __future__ import annotations

import math
import os
from collections.abc import Callable
from typing import NamedTuple

from iloop.loop import control, handover, history, lifecycle, starting, statefile, stopping
from iloop.loop.driver import Driver, HostLimits
from iloop.loop.kinds import work_of
from iloop.loop.results import Continue, Paused
from iloop.loop.rows import EndRow, IterationRow, PauseRow, ResumeRow, StartRow
from iloop.loop.state import Loop, LoopOptions, Phase
from iloop.loop.task import losses, taskfile
from iloop.loop.task.past import Past
from iloop.loop.work import Begun
from iloop.record import locks
from iloop.record.approvals import Context, Permit
from iloop.record.project import Project
from iloop.system import clock, settings, stored, text
from iloop.system.errors import IloopError
from iloop.system.settings import Values
from iloop.tree.fates import Control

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


class _Limit(NamedTuple):
    key: str
    allowed: float
    used: float
    show: Callable[[float], str]

    @property
    def flag(self) -> str:
        return f"--{self.key.replace('_', '-')}"

    @property
    def is_spent(self) -> bool:
        return 0 < self.allowed <= self.used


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
        loop.progress.phase = Phase.INTERRUPTED
        loop.status = "paused: it reached a limit"
        spent = [each for each in _limits(loop) if each.is_spent and each.key not in options]
        more = {each.key: math.ceil(each.used + each.allowed) for each in spent}
        limits = {key: value for key, value in options.items() if key != "notify_cmd"}
        loop.options = settings.updated(loop.options, {**limits, **more})
        _refuse_spent(_limits(loop))
        if stopping.approval_of_ended(project).permit(loop.terms):
            stopping.approval(project).grant(loop.terms)
        history.journal(project).append(PauseRow(loop.progress.id, loop.iteration, "a limit"))
        lifecycle.store(project, loop, is_new=True)
    raised = (f"{each.flag} was spent, so it is now {each.show(more[each.key])}." for each in spent)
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
        place = starting.where(loop, session_id)
        raise IloopError(f"The loop is running {place}.", "To take it over, /iloop:pause it first.")
    permit = stopping.permit(project, loop)
    if approve and stopping.approval(project).was_shown(loop.terms):
        permit = Permit(loop.terms)
    if not permit:
        return stopping.pause_for_approval(project, loop)
    approved = loop.terms
    _adjust(loop, options or {})
    project.hide_from_git()
    with locks.tree(project, locks.WAIT_FOR_CHECK):
        handover.end_tool_calls(project, loop, Control.UNSEEN_DURING_PAUSE)
        if doubt := control.pause_if_in_doubt(project, loop):
            return Paused(doubt)
        loop.status = "resumed"
        begun = work_of(project, loop).begin(Context(project, permit))
        with statefile.latest(project, loop) as latest:
            if not latest or latest.terms != approved:
                raise IloopError(
                    "The state file changed just now.", "Look at it, then resume again."
                )
            _adjust(latest, options or {})
            latest.session_id = session_id
            latest.driver = driver
            latest.status = loop.status
            latest.progress.accepted = loop.progress.accepted
            latest.progress.id = latest.progress.id or os.urandom(3).hex()
            row = starting.row_for(ResumeRow if loop.progress.id else StartRow, latest, begun)
            about_losses = ""
            if isinstance(row, ResumeRow):
                about_losses = _take_users_word(project, latest, row, begun, answer)
            prompt = starting.activate(project, latest, host, row)
    opening = starting.summary("Loop resumed", latest)
    commands = starting.handles(project)
    return Continue(
        prompt,
        text.lines(opening, about_losses, control.take_notices(project), begun.notice, commands),
    )


def _limits(loop: Loop) -> list[_Limit]:
    options = loop.options
    progress = loop.progress
    return [
        _Limit("max_iterations", options.max_iterations, loop.iteration - 1, "{:,.0f}".format),
        _Limit("max_time", options.max_time, loop.seconds, clock.span),
        _Limit("max_tokens", options.max_tokens, progress.tokens, "{:,.0f}".format),
        _Limit("max_budget_usd", options.max_budget_usd, progress.cost_usd, "{:.2f}".format),
    ]


def _adjust(loop: Loop, options: Values) -> None:
    before = _limits(loop)
    loop.options = settings.updated(loop.options, options)
    _refuse_spent([new for old, new in zip(before, _limits(loop)) if new.allowed != old.allowed])


def _refuse_spent(limits: list[_Limit]) -> None:
    for limit in limits:
        if limit.is_spent:
            raise IloopError(
                f"{limit.flag} counts from the loop's start, and the loop has used "
                f"{limit.show(limit.used)} already.",
                "Give more than that, or 0 for no limit.",
            )


def _take_users_word(
    project: Project, loop: Loop, row: ResumeRow, begun: Begun, answer: str
) -> str:
    """Note what the user said and did during the pause. Returns what follows from it."""
    if loop.bindings:
        return ""

    row.users_files, removed_items = handover.users_changes(project, begun)
    if not taskfile.path_of(project, loop).is_file():
        removed_items = []
    # Where no conversation takes a message, as under `iloop run`, a hint is the answer.
    row.answer = text.one_line(answer or " ".join(loop.progress.hints), _LONGEST_ANSWER)
    past = Past(history.rows_of(project, loop.progress.id))
    return losses.take_answer(past, row, begun.vanished_items, removed_items)
