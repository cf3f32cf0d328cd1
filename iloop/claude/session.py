"""The hooks for what happens in a conversation: prompts, compaction, /clear and exit."""

from __future__ import annotations

from iloop import prompts
from iloop.claude import liveness, stop, tool_calls, transcript, turns
from iloop.claude.event import LIMITS, Event, Reply, with_own_loop
from iloop.claude.transcript import Prompt, Transcript
from iloop.loop import briefing, control
from iloop.loop.start import starting
from iloop.loop.state import lifecycle, statefile
from iloop.loop.state.lifecycle import Continue, Pause
from iloop.loop.state.loop import BETWEEN_TURNS, Loop, Phase
from iloop.record import locks
from iloop.system import text
from iloop.system.errors import IloopError
from iloop.system.settings import Values
from iloop.tree import aside
from iloop.tree.tracker import Control


def on_prompt(event: Event) -> Reply:
    prompt = Prompt(event)
    try:
        loop = event.own_loop()
    except statefile.Damaged:
        return Reply()  # The Stop that follows reports it.
    undone = ""
    if loop and not loop.active:  # Older hosts have no hook for a turn that Esc ends.
        undone = turns.end_paused_turn(event, loop, Control.UNSEEN_DURING_PAUSE)
        loop = event.own_loop()
    if prompt.is_tick:
        from iloop.claude import scheduling

        return scheduling.on_tick(event).with_notice(undone)
    if loop and loop.phase in BETWEEN_TURNS:
        return _while_waiting(event, loop, prompt)
    if loop and loop.active:
        return _while_working(event, loop, prompt)
    if loop and _resumes(prompt, loop):
        return resume(event, approve=False, answer=prompt.text).with_notice(undone)
    if prompt.is_wake:
        return Reply(drop_prompt="the loop is no longer waiting.")
    recovered = text.lines(
        undone, liveness.recover_files(event.project), control.take_notices(event.project)
    )
    if loop:
        return _while_paused(event, prompt).with_notice(recovered)
    return Reply(user=text.lines(stop.report_removal(event), recovered))


def _resumes(prompt: Prompt, loop: Loop) -> bool:
    progress = loop.progress
    if prompt.is_wake:
        return loop.phase is Phase.RETRYING
    if prompt.is_usage_reset:  # Even if iloop has given up trying.
        return loop.is_guarded and progress.retries > 0
    is_asking = loop.phase is Phase.QUESTION
    return is_asking and not prompt.is_command and prompt.is_from_a_person(loop)


def _while_paused(event: Event, prompt: Prompt) -> Reply:
    """Tell the user of the pause once, and keep the model from going on with the task."""
    with locks.state(event.project):
        loop = event.own_loop()
        if not loop or loop.active or prompt.text.startswith("/iloop"):
            return Reply()
        progress = loop.progress
        notice = ""
        if progress.is_untold:
            notice = f"Loop {loop.status}"
            progress.is_untold = False
            lifecycle.store(event.project, loop)
    note = ""
    if notice or loop.is_guarded or prompt.is_usage_reset:
        note = prompts.PAUSED
    if loop.phase is Phase.QUESTION and not prompt.is_command:
        note = f"{prompts.PAUSED} {prompts.NOT_AN_ANSWER}"
    return Reply(user=notice, model=note)


def _while_waiting(event: Event, loop: Loop, prompt: Prompt) -> Reply:
    if prompt.is_command:
        return Reply()
    try:
        with locks.tree(event.project, locks.FOREVER):
            is_unfinished = prompt.is_wake and loop.driver.turn.pending
            result = stop.finish_round(event, loop) if is_unfinished else turns.go_on(event, loop)
    except IloopError as error:
        return Reply(user=turns.pause(event.project, loop, Pause(str(error)), None))
    if not isinstance(result, Continue):
        return Reply(answer=f"iloop: {result.message}")
    return Reply(user=result.message, model=result.prompt)


def _while_working(event: Event, loop: Loop, prompt: Prompt) -> Reply:
    if prompt.is_wake:
        return Reply(drop_prompt="the loop has already gone on.")
    # Older hosts have no hook for Esc, but only a turn that has ended lets a new prompt begin.
    is_new_prompt = loop.driver.turn.prompt_id not in ("", event.prompt_id)
    if (is_new_prompt and not prompt.is_from_host) or Transcript(loop).interrupted:
        recovered = liveness.recover_files(event.project)
        turns.pause(event.project, loop, turns.ESC, Control.UNSEEN)
        notice = text.lines(recovered, control.take_notices(event.project))
        return _while_paused(event, prompt).with_notice(notice)
    if is_new_prompt:  # Or what the user types during this turn would pass for an Esc.
        with lifecycle.amending(event.project, loop) as latest:
            if latest:
                latest.driver.turn.prompt_id = event.prompt_id
    return Reply()


def resume(
    event: Event, *, approve: bool, answer: str = "", options: Values | None = None
) -> Reply:
    driver = transcript.new_driver(event.transcript, event.prompt_id)
    result = starting.resume(
        event.project,
        event.session_id,
        driver,
        LIMITS,
        approve=approve,
        answer=answer,
        options=options,
    )
    if isinstance(result, Continue):
        about_mode = tool_calls.about_permission_mode(event) if approve else ""
        return Reply(user=text.lines(result.message, about_mode), model=result.prompt)
    if approve:
        return Reply(answer=result.message)
    return Reply(user=result.message, model=prompts.PAUSED)


def on_start(event: Event) -> Reply:
    project = event.project
    recovered = liveness.reconcile(project)
    loop = statefile.load(project)
    if not loop:
        ending = lifecycle.take_untold_end(project, event.session_id)
        note = ending and prompts.LAST_LOOP.format(ending=ending)
        return Reply(user=text.lines(recovered, ending), model=note)
    is_own = loop.belongs_to(event.session_id)
    if event.text("source") == "compact":
        if not (is_own and loop.active):
            return Reply(user=recovered)
        reminder = briefing.prompt(project, loop, LIMITS, full=True)
        return Reply(user=recovered, model=reminder)
    is_approved = lifecycle.permit(project, loop) is not None
    if loop.active and loop.driver.pid and is_approved:
        return Reply()
    notice = f'A loop waits here at {loop.position}: "{text.one_line(loop.task, 80)}". '
    if not loop.active:
        notice += text.one_line(loop.status, 500)
    if not (is_own and loop.phase is Phase.QUESTION):
        notice += "\n/iloop:resume continues it in this conversation; /iloop:cancel ends it."
    if not is_approved:
        notice += f"\nResuming approves these:\n{lifecycle.approval(project).show(loop.terms)}"
    return Reply(user=text.lines(recovered, notice))


@with_own_loop
def on_end(event: Event, loop: Loop) -> None:
    if event.text("reason") == "clear":
        cause = Pause("the conversation was cleared", phase=Phase.INTERRUPTED)
    else:
        cause = liveness.why_closed(loop)
    turns.pause(event.project, loop, cause, Control.INTERRUPTED)
    # The host shows nothing of this reply, so notices wait for the next hook.
    aside.notify(event.project, turns.end_paused_turn(event, loop))
