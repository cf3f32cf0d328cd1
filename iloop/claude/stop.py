"""The Stop hook: the driver that keeps a loop going in one conversation."""

from __future__ import annotations

from iloop import prompts
from iloop.claude import background, turns
from iloop.claude.event import Event, Reply
from iloop.claude.transcript import Transcript
from iloop.loop import outcome, statefile, step, work
from iloop.loop.outcome import Continue, Finish, Outcome, Wait
from iloop.loop.state import Loop
from iloop.loop.work import Round
from iloop.record.project import Project
from iloop.system import clock, errors, text


def on_stop(event: Event) -> Reply:
    project = event.project
    try:
        loop = statefile.load(project)
    except statefile.Damaged:
        turns.note_damage(event)
        raise
    if not loop:
        return Reply.telling(user=report_removal(event))
    if not (loop.active and loop.belongs_to(event.session_id)):
        return Reply()
    try:
        with project.tree_lock(wait=-1):
            result = _drive(event)
    except KeyboardInterrupt:
        turns.halt(project, loop, turns.ESC)
        raise
    except Exception as error:
        cause = errors.explain(error)
        turns.note_damage(event)
        result = Wait(turns.halt(project, loop, cause) or " ".join(cause.split()))
    if isinstance(result, Finish) and loop.campaign:
        return _end_of_run(project, loop, result.message)
    prompt = result.prompt if isinstance(result, Continue) else ""
    return Reply.telling("Stop", user=result.message, model=prompt)


def _drive(event: Event) -> Outcome:
    project = event.project
    loop = statefile.load(project)
    if not (loop and loop.active and loop.belongs_to(event.session_id)) or _is_duplicate(
        event, loop
    ):
        return Wait()
    seen = Transcript(loop.seat, loop.marker, event.transcript)
    if loop.seat.held:  # This turn was the slash command's, not an iteration.
        return turns.unless_command_waits(project, loop, seen, turns.release(event, loop))
    if seen.interrupted:
        return Wait(turns.halt(project, loop, turns.ESC))
    last_message = event.text("last_assistant_message")
    running = background.worth_waiting_for(event, loop, seen, last_message)
    if running and not background.outwait(project, loop, seen):
        return turns.let_end(project, loop)
    seat, tokens = seen.settle()
    seat.waiting, seat.waits, seat.prompt_id = False, 0, event.prompt_id
    seat.outlived = [task for task in background.running(event) if task in running + seat.outlived]
    note = prompts.OUTLIVED if running else ""
    round = Round(seen.reply(last_message), seat, seen.used_tools, tokens, note=note)
    return turns.unless_command_waits(project, loop, seen, step.step(project, loop, round))


def _is_duplicate(event: Event, loop: Loop) -> bool:
    """Whether another hook has counted this same stop since ours was launched."""
    return event.launched < loop.progress.counted_at - 0.001 <= clock.now()


def _end_of_run(project: Project, loop: Loop, message: str) -> Reply:
    from iloop.claude import ticks
    from iloop.optimize.campaign import Campaign
    from iloop.report import views

    campaign = Campaign(project, loop.campaign or "")
    views.refresh(campaign)
    is_tick = loop.seat.driver == "schedule"
    return ticks.after_tick(campaign, message) if is_tick else Reply.telling(user=message)


def report_removal(event: Event) -> str:
    with statefile.lock(event.project):
        settled = outcome.settle_removal(event.project)
    if not (settled and settled[0].belongs_to(event.session_id)):
        return ""
    return text.lines(settled[1].message, work.of(event.project, settled[0]).farewell())
