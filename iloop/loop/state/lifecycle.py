"""How a loop goes from phase to phase. `transition` decides, and only `store` saves the state."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from typing import NamedTuple, Union

from iloop.loop.state import statefile
from iloop.loop.state.history import EndReason, Proof
from iloop.loop.state.loop import RUNNING, DriverKind, Loop, PermissionPrompt, Phase
from iloop.record import mailbox
from iloop.record.mailbox import Hook
from iloop.record.project import Project
from iloop.system import clock, text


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
