"""Keeping a loop true to its conversation: prompts, compaction, /clear and exit."""

from __future__ import annotations

from iloop import prompts
from iloop.claude import liveness, stop, transcript, turns
from iloop.claude.event import SUBMIT, Event, Reply
from iloop.claude.limits import LIMITS
from iloop.claude.transcript import Transcript
from iloop.loop import briefing, control, starting, statefile, stopping
from iloop.loop.results import Continue
from iloop.loop.state import Loop, ResumesOn
from iloop.record import locks
from iloop.system import text
from iloop.system.errors import IloopError


class _Prompt:
    def __init__(self, event: Event) -> None:
        self.text = event.text("prompt").lstrip()
        self.is_tick = self.text.startswith("[iloop tick ")
        self.is_command = self.text.startswith("/")
        self.is_from_host = self.text.startswith("<task-notification>")
        self.is_wake = self.is_from_host and prompts.WAKE in self.text

    def resumes(self, loop: Loop) -> bool:
        if self.is_wake:
            return loop.progress.resumes_on is ResumesOn.RETRY
        is_reply = not (self.is_from_host or self.is_command)
        return is_reply and loop.progress.resumes_on is ResumesOn.REPLY


def on_prompt(event: Event) -> Reply:
    prompt = _Prompt(event)
    if prompt.is_tick:
        from iloop.claude import ticks

        return ticks.on_tick(event)
    try:
        loop = statefile.load(event.project)
    except statefile.Damaged:
        return Reply()  # The Stop that follows reports it.
    if loop and loop.belongs_to(event.session_id):
        if loop.active and loop.driver.turn.waiting:
            return _while_waiting(event, loop, prompt)
        if loop.active:
            return _while_working(event, loop, prompt)
        if prompt.resumes(loop):
            return resume(event, SUBMIT, approve=False, answer=prompt.text)
    if prompt.is_wake:
        return Reply.blocking("the loop is no longer waiting.")
    removal = "" if loop else stop.report_removal(event)
    return Reply.telling(user=text.lines(removal, liveness.recover_files(event.project)))


def _while_waiting(event: Event, loop: Loop, prompt: _Prompt) -> Reply:
    if prompt.is_command:
        return Reply()
    try:
        with locks.tree(event.project, locks.FOREVER) as lock:
            result = turns.go_on(lock, event, loop)
    except IloopError as error:
        return Reply.telling(user=turns.pause(event.project, loop, str(error)))
    return Reply.telling(SUBMIT, user=result.message, model=result.prompt)


def _while_working(event: Event, loop: Loop, prompt: _Prompt) -> Reply:
    if prompt.is_wake:
        return Reply.blocking("the loop has already gone on.")
    # Esc fires no hook, but only a turn that has ended lets a new prompt begin.
    is_new_prompt = loop.driver.turn.prompt_id not in ("", event.prompt_id)
    if not ((is_new_prompt and not prompt.is_from_host) or Transcript(loop).interrupted):
        return Reply()
    notice = liveness.reconcile(event.project)
    turns.pause(event.project, loop, turns.ESC)
    if prompt.text.startswith("/iloop"):
        return Reply()
    if latest := statefile.load(event.project):
        notice = text.lines(f"Loop {latest.status}", notice)
    return Reply.telling(SUBMIT, user=notice, model=prompts.PAUSED_BY_ESC)


def resume(event: Event, hook: str, *, approve: bool, answer: str = "") -> Reply:
    driver = transcript.new_driver(event.transcript, event.prompt_id)
    result = starting.resume(
        event.project, event.session_id, driver, LIMITS, approve=approve, answer=answer
    )
    if isinstance(result, Continue):
        return Reply.telling(hook, user=result.message, model=result.prompt)
    if approve:
        return Reply.instead_of_model(result.message)
    return Reply.telling(user=result.message)


def on_start(event: Event) -> Reply:
    project = event.project
    recovered = liveness.reconcile(project)
    loop = statefile.load(project)
    if not loop:
        return Reply.telling(user=recovered)
    is_own = loop.belongs_to(event.session_id)
    if event.text("source") == "compact":
        if not (is_own and loop.active):
            return Reply()
        reminder = briefing.prompt(project, loop, LIMITS, full=True)
        return Reply.telling("SessionStart", model=reminder)
    is_approved = stopping.permit(project, loop) is not None
    if loop.active and loop.driver.pid and is_approved:
        return Reply()
    notice = f'A loop waits here at {loop.position}: "{text.one_line(loop.task, 80)}". '
    if not loop.active:
        notice += text.one_line(loop.status, 500)
    if not (is_own and loop.progress.resumes_on is ResumesOn.REPLY):
        notice += "\n/iloop:resume takes it up in this conversation; /iloop:cancel ends it."
    if not is_approved:
        notice += f"\nResuming approves these:\n{stopping.approval(project).show(loop.terms)}"
    return Reply.telling(user=text.lines(recovered, notice))


def on_end(event: Event) -> Reply:
    loop = statefile.load(event.project)
    if not (loop and loop.belongs_to(event.session_id)):
        return Reply()
    if event.text("reason") == "clear":
        why = "the conversation was cleared"
    else:
        why = liveness.why_closed(loop)
    if turns.pause(event.project, loop, why) and loop.active:
        control.undo_protected(event.project, loop)
    return Reply()
