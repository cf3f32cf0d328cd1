"""How a loop goes from phase to phase. `transition` decides, and only `store` saves the state."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import replace
from typing import NamedTuple, Union

from iloop.concerns import Concern
from iloop.loop import desktop
from iloop.loop.state import history, statefile
from iloop.loop.state.history import EndReason, EndRow, LoopRow, PauseRow, Proof
from iloop.loop.state.loop import RUNNING, DriverKind, Loop, PermissionPrompt, Phase
from iloop.record import approvals, mailbox
from iloop.record.approvals import Approval, Context, Permit
from iloop.record.journal import Journal
from iloop.record.mailbox import Hook
from iloop.record.project import Project
from iloop.system import clock, files, secrets, text
from iloop.system.errors import IloopError
from iloop.system.process.result import never
from iloop.system.stored import Json

# A wait that is shorter than this, and is not the first of its series, calls nobody.
_LONG_WAIT = 3600

_LONGEST_MESSAGE = 3000
_REASONS = {Phase.BLOCKED: "blocked", Phase.QUESTION: "question", Phase.RETRYING: "retry"}


class Continue(NamedTuple):
    prompt: str
    message: str = ""
    headline: str = ""
    """The prompt in two lines, for a host that shows prompts to the user."""


class Wait(NamedTuple):
    message: str = ""


class Paused(NamedTuple):
    message: str


class Ended(NamedTuple):
    reason: EndReason
    message: str


StepResult = Union[Continue, Wait, Paused, Ended]


class Begin(NamedTuple):
    """A start or a resume."""


class Ask(NamedTuple):
    status: str
    prompt: PermissionPrompt


class Answered(NamedTuple):
    seconds_run: float = 0
    """How long the allowed call has been running, which was no waiting."""


class EndTurn(NamedTuple):
    held_prompt: str
    signature: str
    """Of the files, if a prompt is held back."""
    last_begun: int
    """The last iteration that the model has been given."""
    pending: str = ""


class Wake(NamedTuple):
    """A background hook is about to start the next turn."""


class BeginTurn(NamedTuple):
    prompt_id: str


class Pause(NamedTuple):
    why: str
    phase: Phase = Phase.BLOCKED
    counts: bool = False
    """Whether the round before it uses up an iteration."""
    retry_at: float = 0
    """The time of day of the next try."""


class End(NamedTuple):
    reason: EndReason
    why: str
    checks_pass: bool = False
    """Of a loop that a limit ends."""
    proof: Proof = Proof.UNVERIFIED


Event = Union[Begin, Ask, Answered, EndTurn, Wake, BeginTurn, Pause, End]

# The phases in which an event can happen, unless it can in any.
_POSSIBLE_IN: dict[type, tuple[Phase, ...]] = {
    Ask: RUNNING,
    Answered: (Phase.ASKING,),
    EndTurn: RUNNING,
    Wake: (Phase.WAITING,),
    BeginTurn: RUNNING,
}
_HOW_TO_RESUME = {
    Phase.QUESTION: "Reply in its conversation, and it resumes.",
    Phase.RETRYING: "It resumes by itself, or sooner with /iloop:resume.",
}
_RUN_AGAIN = "run the same `iloop run` command again."
_HOW_TO_RESUME_A_RUN = {
    Phase.QUESTION: f'Answer with `iloop hint "YOUR ANSWER"`, then {_RUN_AGAIN}',
    Phase.RETRYING: "It resumes by itself.",
}


def transition(before: Loop, event: Event, now: float) -> Loop | None:
    """The loop after an event, or None if that cannot happen in its phase. It does no I/O."""
    if before.phase not in _POSSIBLE_IN.get(type(event), tuple(Phase)):
        return None

    loop = deepcopy(before)
    progress, turn = loop.progress, loop.driver.turn
    if isinstance(event, Begin):
        _begin(loop, now)
    elif isinstance(event, Ask):
        loop.count_time(now)
        status_before = loop.driver.asking.status_before or loop.status
        loop.driver.asking = replace(event.prompt, status_before=status_before)
        progress.phase, loop.status = Phase.ASKING, event.status
    elif isinstance(event, Answered):
        progress.counted_at = round(max(now - max(event.seconds_run, 0), progress.counted_at), 3)
        progress.phase, loop.status = Phase.WORKING, loop.driver.asking.status_before
    elif isinstance(event, EndTurn):
        progress.phase = Phase.WAITING
        progress.is_unbegun |= loop.iteration > event.last_begun
        turn.held_prompt, turn.held_signature = event.held_prompt, event.signature
        turn.pending = event.pending
    elif isinstance(event, Wake):
        progress.phase = Phase.WOKEN
    elif isinstance(event, BeginTurn):
        progress.phase, progress.is_unbegun = Phase.WORKING, False
        turn.prompt_id, turn.held_prompt, turn.pending = event.prompt_id, "", ""
    elif isinstance(event, Pause):
        _pause(loop, event, now)
    else:
        loop.count_time(now)
        progress.phase = Phase.ENDED

    if loop.phase is not Phase.ASKING:
        loop.driver.asking = PermissionPrompt()
    return loop


def _begin(loop: Loop, now: float) -> None:
    loop.progress.take_back_hints()
    loop.progress = replace(
        loop.progress,
        phase=Phase.WORKING,
        counted_at=round(now, 3),
        is_untold=False,
        is_unbegun=False,
        retry_at=0,
        idle_rounds=0,
        same_rounds=0,
    )


def _pause(loop: Loop, event: Pause, now: float) -> None:
    progress = loop.progress
    loop.count_time(now)
    if loop.phase is not Phase.PAUSED:
        progress.phase = event.phase
    if event.counts:
        loop.iteration += 1
        progress.is_unbegun = True
    progress.retry_at = round(event.retry_at, 3)
    progress.retries += event.phase is Phase.RETRYING
    progress.is_untold = True
    loop.driver.turn.held_prompt = ""
    loop.status = f"paused: {explain_pause(loop, event)}"


def explain_pause(loop: Loop, pause: Pause) -> str:
    if loop.driver.kind is DriverKind.RUN:
        how = _HOW_TO_RESUME_A_RUN.get(pause.phase, f"To resume it, {_RUN_AGAIN}")
    else:
        how = _HOW_TO_RESUME.get(pause.phase, "To resume it, type /iloop:resume.")
    return f"{text.sentence(text.one_line(pause.why, 400).rstrip('.'))} {how}"


def hooks_needed(loop: Loop) -> list[Hook]:
    hooks = []
    if loop.has_holdout:
        hooks.append(Hook.READ)
    if loop.is_guarded:
        hooks += [Hook.TOOL, Hook.BATCH]
    elif loop.active and (loop.options.max_time or loop.options.max_tokens):
        hooks.append(Hook.TOOL)
    if loop.phase is Phase.ASKING:
        hooks += [Hook.AFTER_TOOL, Hook.UNANSWERED]
    return hooks


def apply(project: Project, known: Loop, event: Event) -> Loop | None:
    """Apply an event to the loop as it is on disk. None if it is gone, or in another phase."""
    with statefile.latest(project, known) as latest:
        after = latest and transition(latest, event, clock.now())
        if after:
            store(project, after)
    return after


@contextmanager
def amending(project: Project, known: Loop) -> Iterator[Loop | None]:
    """For changes that leave the phase alone. The loop is None if it was cancelled or replaced."""
    with statefile.latest(project, known) as latest:
        before = deepcopy(latest)
        yield latest
        if latest and latest != before:
            store(project, latest)


def store(project: Project, loop: Loop, *, is_new: bool = False) -> None:
    """The caller holds the state lock. A state file that the user has deleted stays deleted."""
    if loop.phase is Phase.ENDED:
        statefile.remove(project)
        mailbox.take(project, Hook.TOOL)
        mailbox.set_needed(project, [])
    else:
        statefile.save(project, loop, create=is_new)
        mailbox.set_needed(project, hooks_needed(loop))


def approval(project: Project) -> Approval:
    return Approval(project, "loop")


def approval_of_ended(project: Project) -> Approval:
    return Approval(project, "ended loop")


def permit(project: Project, loop: Loop) -> Permit | None:
    return approval(project).permit(loop.terms)


def context(project: Project, loop: Loop, cancelled: Callable[[], bool] = never) -> Context | None:
    """None unless the loop's terms are the approved ones."""
    approved = permit(project, loop)
    return Context(project, approved, cancelled) if approved else None


def pause(project: Project, before: Loop, cause: Pause, *rows: LoopRow) -> Paused:
    """The caller holds the state lock. `rows` are journaled along with the pause."""
    loop = transition(before, cause, clock.now())
    assert loop
    store(project, loop)
    why = text.one_line(cause.why, 400).rstrip(".")
    history.journal(project).append(*rows, PauseRow(loop.progress.id, loop.iteration, why))

    spent = clock.span(round(loop.seconds))
    message = f"Paused at {loop.position}, after {spent}: {explain_pause(loop, cause)}"
    is_repeat = cause.phase is Phase.RETRYING and loop.progress.retries > 1
    if not is_repeat or cause.retry_at > time.time() + _LONG_WAIT:
        fields = {"event": "pause", "reason": _REASONS.get(cause.phase, "user"), **_about(loop)}
        if cause.retry_at:
            fields["resumes_at"] = clock.stamp(cause.retry_at)
        _send(project, approval(project).last_permit(), message, fields)
    return Paused(message)


def pause_for_approval(project: Project, loop: Loop) -> Paused:
    why = "its commands or protections are not the ones you approved, so nothing was run"
    message = ""
    with statefile.latest(project, loop) as latest:
        if latest:
            message = pause(project, latest, Pause(why)).message
    terms = approval(project).show(loop.terms)
    return Paused(text.lines(message, "Resuming approves these:", terms))


def end(project: Project, before: Loop, cause: End, *rows: LoopRow) -> Ended:
    """The caller holds the state lock. `rows` are journaled along with the end."""
    loop = transition(before, cause, clock.now())
    assert loop
    if cause.reason.is_a_limit and not loop.bindings:
        _keep_for_resuming(project, loop)

    row = EndRow(
        loop_id=loop.progress.id,
        iteration=loop.iteration - loop.progress.is_unbegun,
        reason=cause.reason,
        why=cause.why,
        task=text.one_line(loop.task),
        seconds=loop.progress.seconds,
        tokens=loop.progress.tokens,
        cost_usd=loop.progress.cost_usd,
        is_task_loop=not loop.bindings,
        campaign=loop.campaign,
        checks_pass=cause.checks_pass,
        proof=None if loop.bindings else cause.proof,
    )
    try:
        history.journal(project).append(*rows, row)
    finally:  # Even a full disk must not keep a loop alive.
        ended = _remove(project, loop, row)
    remember_end(project, loop, ran_in=project)
    return ended


def cancel(project: Project, loop: Loop, why: str) -> Ended:
    approved = approval(project).last_permit()
    ended = end(project, loop, End(EndReason.CANCELLED, why))
    send_end(project, approved, ended.message)
    return ended


def _keep_for_resuming(project: Project, loop: Loop) -> None:
    with suppress(OSError):
        files.write(project.paths.ended_state, statefile.render(loop))
        approval_of_ended(project).withdraw()
        if permit(project, loop):
            approval_of_ended(project).grant(loop.terms)


def _remove(project: Project, loop: Loop, row: EndRow) -> Ended:
    loop.progress.phase = Phase.ENDED
    with suppress(OSError):  # The state file goes first, and that takes no room.
        store(project, loop)
    approval(project).withdraw()
    return Ended(row.reason, history.describe_end(row))


def complete_interrupted_end(project: Project, loop: Loop) -> Ended | None:
    """Remove a loop whose end was journaled by a process that was then killed."""
    row = history.last_row(project, loop)
    # A state file that the user has put back has no copy, and stays.
    if isinstance(row, EndRow) and project.paths.last_state.exists():
        return _remove(project, loop, row)
    return None


def end_if_removed(project: Project) -> tuple[Loop, Ended] | None:
    """Journal the end of a loop whose state file the user has deleted."""
    if statefile.exists(project):
        return None
    try:
        loop = statefile.load(project, project.paths.last_state)
    except statefile.Damaged:
        loop = None
    if not loop:
        project.paths.last_state.unlink(missing_ok=True)
        return None
    ended = complete_interrupted_end(project, loop) or cancel(
        project, loop, "the state file was removed"
    )
    return loop, ended


def send_permission(project: Project, permit: Permit, loop: Loop) -> None:
    message = f"At {loop.position}, {text.sentence(loop.status)}"
    _send(project, permit, message, {"event": "permission", "reason": "permission", **_about(loop)})


def send_end(project: Project, permit: Permit, message: str) -> None:
    """`permit` is from before the end, which withdraws the approval."""
    with suppress(OSError, IloopError):
        if row := history.journal(project).last(EndRow):
            _send(project, permit, message, {"event": "end", "reason": row.reason, **_about(row)})


def remember_end(project: Project, loop: Loop, ran_in: Project) -> None:
    """For the next conversation in a project, whose loop may have run in another work tree."""
    with suppress(OSError):
        mailbox.put(project, Hook.SESSION_START, f"{loop.session_id}\n{ran_in.key}")


def take_untold_end(project: Project, session_id: str) -> str:
    """How the last loop ended, for the first conversation that is not the loop's own."""
    loops_own, _, key = mailbox.peek(project, Hook.SESSION_START).partition("\n")
    if loops_own == session_id or not mailbox.take(project, Hook.SESSION_START):
        return ""
    row = Journal(project.paths.loop_journal_of(key)).last(EndRow)
    if not row:
        return ""

    when = clock.local(clock.epoch(row.at))
    task = text.one_line(row.task, 80)
    ending = f'The last loop here, "{task}", ended at {when}. {history.describe_end(row)}'
    if key != project.key:
        return f"{ending} It ran in a worktree. For its keeps: iloop land {row.campaign}"
    if row.is_task_loop and row.reason.is_a_limit:
        return f"{ending} {history.HOW_TO_GO_ON}"
    return ending


def about_notify_failure(project: Project) -> str:
    """A warning, if the last --notify command failed."""
    if why := approvals.why_notify_failed(project):
        return Concern.NOTIFY_FAILED.about(why=why, log=project.paths.notify_log)
    return ""


def _about(loop: Loop | EndRow) -> Json:
    progress = loop.progress if isinstance(loop, Loop) else loop
    return {
        "task": text.one_line(loop.task),
        "campaign": loop.campaign,
        "iteration": loop.iteration,
        "seconds": round(loop.seconds, 1),
        "tokens": progress.tokens,
        "cost_usd": progress.cost_usd,
    }


def _send(project: Project, permit: Permit, message: str, fields: Json) -> None:
    """What the user has just done is no news to their desktop, but a script may want it."""
    message = secrets.masked(message)
    fields["task"] = secrets.masked(fields["task"])
    if fields["reason"] not in ("user", EndReason.CANCELLED):
        desktop.raise_notice(f"{project.root.name}: {message}")
    message = text.clip(text.plain(message), _LONGEST_MESSAGE)
    fields = {**fields, "message": message, "project": str(project.root), "at": clock.stamp()}
    with suppress(OSError):
        permit.notify(project, f"{json.dumps(fields)}\n")
