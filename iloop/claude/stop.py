"""The Stop hook: the driver that keeps a loop going in one conversation."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from iloop import prompts
from iloop.agents import reviewer
from iloop.claude import background, screen, senders, turns
from iloop.claude.event import Event, Reply
from iloop.claude.limits import LIMITS
from iloop.claude.transcript import Transcript
from iloop.loop import control, lifecycle, signals, statefile, step, stopping
from iloop.loop.driver import DriverKind
from iloop.loop.lifecycle import Answered, Pause
from iloop.loop.results import Continue, Ended, StepResult, Wait
from iloop.loop.state import Loop, Phase
from iloop.loop.work import Round
from iloop.record import locks
from iloop.record.locks import FOREVER
from iloop.record.project import Project
from iloop.system import clock, failures, git, text
from iloop.system.errors import Cancelled
from iloop.tree.fates import Control


def on_stop(event: Event) -> Reply:
    project = event.project
    try:
        loop = statefile.load(project)
    except statefile.Damaged:
        turns.journal_any_damage(event)
        raise
    if not loop:
        return Reply.telling(user=report_removal(event))
    if not loop.belongs_to(event.session_id):
        return Reply()
    _note_jobs(event, loop)
    if not loop.active:
        return Reply.telling(user=turns.end_paused_turn(event, loop))
    try:
        with locks.tree(project, FOREVER):
            result = _drive(event)
    except KeyboardInterrupt:
        turns.pause(project, loop, turns.ESC, Control.INTERRUPTED)
        raise
    except Exception as error:
        cause = failures.explain(error)
        turns.journal_any_damage(event)
        result = _pause(project, loop, Pause(cause), Control.INTERRUPTED)
        result = Wait(result.message or " ".join(cause.split()))
    if isinstance(result, Continue):
        return screen.go_on(project, result)
    if isinstance(result, Ended) and loop.campaign:
        return _end_of_run(event, loop.campaign, loop.driver.kind, result.message)
    return Reply.telling(user=result.message)


def _drive(event: Event) -> StepResult:
    project = event.project
    loop = statefile.load(project)  # Again, because waiting for the lock may have taken long.
    if not (loop and loop.active and loop.belongs_to(event.session_id)):
        return Wait()
    if _is_duplicate(event, loop):
        return Wait()
    if loop.phase is Phase.ASKING:
        loop = lifecycle.apply(project, loop, Answered()) or loop
    transcript = Transcript(loop, event.transcript)
    turn = loop.driver.turn
    if turn.held_prompt:  # This turn was a slash command's, not an iteration.
        held = turns.go_on(event, loop)
        return turns.yield_to_slash_command(project, loop, transcript, held)
    if transcript.interrupted:
        return _pause(project, loop, turns.ESC, Control.UNSEEN)
    last_message = event.text("last_assistant_message")
    if elsewhere := _other_work_tree(event):
        why = (
            f"Claude moved to the work tree {elsewhere}, whose files iloop does not check. "
            "Have it come back, or cancel this loop and start one there"
        )
        return _pause(project, loop, Pause(why), Control.BROKEN_OFF)
    if event.is_in_plan_mode:
        sent = signals.read(transcript.reply(last_message), loop.options.promise)
        if not (sent.promised or sent.leaving):
            return _pause(project, loop, turns.PLAN_MODE, Control.BROKEN_OFF)
    awaited = background.worth_waiting_for(event, loop, transcript, last_message)
    if awaited and background.wait(event.project, loop, transcript):
        return turns.let_end(project, loop)
    cursor, tokens = transcript.consume()
    servers = [task for task in background.running(event) if task in awaited + turn.servers]
    turn = replace(turn, prompt_id=event.prompt_id, waits=0, servers=servers)
    round = Round(
        reply=transcript.reply(last_message),
        driver=replace(loop.driver, cursor=cursor, turn=turn),
        reviewer=reviewer.ask,
        used_tools=transcript.used_tools,
        tokens=tokens,
        note=prompts.OUTLIVED if awaited else "",
    )
    try:
        result = step.step(event.project, loop, round, LIMITS)
    except Cancelled:
        result = step.stopped_meanwhile(project, loop)
    if event.is_in_plan_mode and isinstance(result, Continue):
        return _pause(project, loop, turns.PLAN_MODE, None)
    return turns.yield_to_slash_command(project, loop, transcript, result)


def _pause(project: Project, loop: Loop, cause: Pause, how: Control | None) -> Wait:
    return Wait(text.lines(turns.pause(project, loop, cause, how), control.take_notices(project)))


def _note_jobs(event: Event, loop: Loop) -> None:
    jobs = senders.jobs(event)
    if jobs != loop.driver.turn.jobs:
        with lifecycle.amending(event.project, loop) as latest:
            if latest:
                latest.driver.turn.jobs = jobs


def _other_work_tree(event: Event) -> Path | None:
    """Where the model is, if that is another work tree of the loop's repository."""
    project = event.project
    there = git.locate(Path(event.text("cwd") or project.root))
    if there and there.git_dir == project.git_dir and there.own_git_dir != project.own_git_dir:
        return there.top
    return None


def _is_duplicate(event: Event, loop: Loop) -> bool:
    """Whether another hook has counted this same stop since ours was launched."""
    return event.launched < loop.progress.counted_at - 0.001 <= clock.now()


def _end_of_run(event: Event, name: str, driver: DriverKind, message: str) -> Reply:
    from iloop.claude import ticks
    from iloop.optimize.campaign import Campaign
    from iloop.report import views

    campaign = Campaign(event.project, name)
    views.refresh(campaign)
    if driver is DriverKind.SCHEDULE:
        return ticks.after_tick(event, campaign, message)
    return Reply.telling(user=message)


def report_removal(event: Event) -> str:
    """What to tell the user, if they have just cancelled this conversation's loop with `rm`."""
    with locks.state(event.project):
        removed = stopping.end_if_removed(event.project)
    if not removed:
        return ""
    loop, ended = removed
    if not loop.belongs_to(event.session_id):
        return ""
    return text.lines(ended.message, control.after_cancel(event.project, loop))
