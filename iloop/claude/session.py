"""Keeping a loop true to its conversation: prompts, compaction, /clear and exit."""

from __future__ import annotations

from iloop import prompts
from iloop.claude import liveness, stop, transcript, turns
from iloop.claude.event import SUBMIT, Event, Reply
from iloop.claude.transcript import Transcript
from iloop.loop import briefing, control, outcome, starting, statefile
from iloop.loop.outcome import Continue
from iloop.loop.state import Loop
from iloop.system import text
from iloop.system.errors import IloopError


def on_prompt(event: Event) -> Reply:
    prompt = event.text("prompt").lstrip()
    if prompt.startswith("[iloop tick "):
        from iloop.claude import ticks

        return ticks.on_tick(event)
    from_host = prompt.startswith("<task-notification>")
    is_wake = from_host and prompts.WAKE in prompt
    try:
        loop = statefile.load(event.project)
    except statefile.Damaged:
        return Reply()  # The Stop that follows reports it.
    if loop and loop.belongs_to(event.session_id):
        if loop.active:
            return _while_active(event, loop, is_wake, from_host)
        is_reply = not from_host and not prompt.startswith("/")
        if loop.progress.resumes_on == ("retry" if is_wake else "reply" if is_reply else None):
            return resume(event, SUBMIT, approve=False)
    if is_wake:
        return Reply.turning_away("the loop is no longer waiting.")
    removal = "" if loop else stop.report_removal(event)
    return Reply.telling(user=text.lines(removal, liveness.recover(event.project)))


def _while_active(event: Event, loop: Loop, is_wake: bool, from_host: bool) -> Reply:
    seat = loop.seat
    if is_wake and not seat.waiting:
        return Reply.turning_away("the loop has already gone on.")
    if seat.waiting:
        if event.text("prompt").lstrip().startswith("/"):
            return Reply()
        try:
            with event.project.tree_lock(wait=-1):
                released = turns.release(event, loop)
        except IloopError as error:
            return Reply.telling(user=turns.halt(event.project, loop, str(error)))
        return Reply.telling(SUBMIT, user=released.message, model=released.prompt)
    # Esc fires no hook, but only a turn that has ended lets a new prompt begin.
    is_new_turn = not from_host and seat.prompt_id not in ("", event.prompt_id)
    if is_new_turn or Transcript(seat, loop.marker).interrupted:
        recovered = liveness.reconcile(event.project)
        turns.halt(event.project, loop, turns.ESC)
        latest = statefile.load(event.project)
        paused = text.lines(f"Loop {latest.status}" if latest else "", recovered)
        if not event.text("prompt").lstrip().startswith("/iloop"):
            return Reply.telling(SUBMIT, user=paused, model=prompts.PAUSED_BY_ESC)
    return Reply()


def resume(event: Event, hook: str, *, approve: bool) -> Reply:
    seat = transcript.take_seat(event.transcript, event.prompt_id)
    result = starting.resume(event.project, event.session_id, seat, approve=approve)
    if isinstance(result, Continue):
        return Reply.telling(hook, user=result.message, model=result.prompt)
    return Reply.instead_of_model(result.message) if approve else Reply.telling(user=result.message)


def on_start(event: Event) -> Reply:
    project = event.project
    recovered = liveness.reconcile(project)
    loop = statefile.load(project)
    if not loop:
        return Reply.telling(user=recovered)
    own = loop.belongs_to(event.session_id)
    if event.text("source") == "compact":
        reminder = briefing.prompt(project, loop, full=True) if own and loop.active else ""
        return Reply.telling("SessionStart", model=reminder)
    if loop.active and loop.seat.pid and outcome.is_approved(project, loop):
        return Reply()
    status = text.one_line(loop.status, 500) if not loop.active else ""
    notice = f'A loop waits here at {loop.position}: "{text.one_line(loop.task, 80)}". {status}'
    if not (own and loop.progress.resumes_on == "reply"):
        notice += "\n/iloop:resume takes it up in this conversation; /iloop:cancel ends it."
    if not outcome.is_approved(project, loop):
        notice += f"\nResuming approves these:\n{outcome.approval(project).show(loop.terms)}"
    return Reply.telling(user=text.lines(recovered, notice))


def on_end(event: Event) -> Reply:
    loop = statefile.load(event.project)
    if loop and loop.belongs_to(event.session_id):
        cleared = event.text("reason") == "clear"
        why = "the conversation was cleared" if cleared else liveness.why_closed(loop)
        if turns.halt(event.project, loop, why) and loop.active:
            control.undo_protected(event.project, loop)
    return Reply()
