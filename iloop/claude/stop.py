"""The Stop hook: the driver that keeps a loop going in one conversation."""

from __future__ import annotations

import time
from dataclasses import replace
from pathlib import Path

from iloop import prompts
from iloop.agents import reviewer
from iloop.claude import screen, transcript, turns
from iloop.claude.event import LIMITS, Event, Reply, is_headless
from iloop.claude.transcript import Transcript
from iloop.loop import control, signals, step
from iloop.loop.checks import GaveWay
from iloop.loop.state import lifecycle, statefile, stopping
from iloop.loop.state.lifecycle import Answered, BeginTurn, Pause
from iloop.loop.state.loop import DriverKind, Loop, Phase
from iloop.loop.state.results import Continue, Ended, StepResult, Wait
from iloop.loop.work import Round
from iloop.record import activity, locks
from iloop.record.locks import FOREVER
from iloop.record.project import Project
from iloop.system import clock, failures, git, text
from iloop.system.errors import Cancelled
from iloop.tree.fates import Control

# A model that ends every turn with new background work must still meet the iteration limit.
_WAITS_IN_AN_ITERATION = 20
_WAITING = "waiting for background work"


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
    awaited = _worth_waiting_for(event, loop, transcript, last_message)
    if awaited and _wait_for_background(event.project, loop, transcript):
        return turns.let_end(project, loop)

    def has_input() -> bool:
        transcript.read()
        return bool(transcript.queued) and not is_headless()

    round = _round(event, loop, transcript, awaited)._replace(has_input=has_input)
    try:
        result = _step(project, loop, round)
    except GaveWay as check:
        return turns.let_end(project, loop, pending=str(check))
    if event.is_in_plan_mode and isinstance(result, Continue):
        return _pause(project, loop, turns.PLAN_MODE, None)
    return turns.yield_to_slash_command(project, loop, transcript, result)


def finish_round(event: Event, loop: Loop) -> StepResult:
    """Take the step that gave way while a check was pending. That needs no call of the model."""
    latest = lifecycle.apply(event.project, loop, BeginTurn(event.prompt_id))
    if not latest:
        return Wait()
    transcript = Transcript(latest, event.transcript)
    return _step(event.project, latest, _round(event, latest, transcript, []))


def _round(event: Event, loop: Loop, transcript: Transcript, awaited: list[str]) -> Round:
    turn = loop.driver.turn
    cursor, tokens = transcript.consume()
    servers = [task for task in _background_tasks(event) if task in awaited + turn.servers]
    turn = replace(turn, prompt_id=event.prompt_id, waits=0, servers=servers)
    return Round(
        reply=transcript.reply(event.text("last_assistant_message")),
        driver=replace(loop.driver, cursor=cursor, turn=turn),
        reviewer=reviewer.ask,
        used_tools=transcript.used_tools,
        tokens=tokens,
        has_subagent=bool(_background_tasks(event, "subagent")),
        note=prompts.OUTLIVED if awaited else "",
    )


def _step(project: Project, loop: Loop, round: Round) -> StepResult:
    try:
        return step.step(project, loop, round, LIMITS)
    except Cancelled:
        return step.stopped_meanwhile(project, loop)


def _pause(project: Project, loop: Loop, cause: Pause, how: Control | None) -> Wait:
    return Wait(text.lines(turns.pause(project, loop, cause, how), control.take_notices(project)))


def _note_jobs(event: Event, loop: Loop) -> None:
    jobs = transcript.cron_jobs(event)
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
    from iloop.claude import scheduling
    from iloop.optimize.campaign.campaign import Campaign
    from iloop.report import views

    campaign = Campaign(event.project, name)
    views.refresh(campaign)
    if driver is DriverKind.SCHEDULE:
        return scheduling.after_tick(event, campaign, message)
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


def _background_tasks(event: Event, only: str = "") -> list[str]:
    """Those that are unfinished, and of this type if one is given."""
    tasks = event.fields.get("background_tasks") or []
    unfinished = [task for task in tasks if task.get("status") in (None, "running", "pending")]
    return [str(task.get("id")) for task in unfinished if only in ("", task.get("type"))]


def _worth_waiting_for(
    event: Event, loop: Loop, transcript: Transcript, last_message: str
) -> list[str]:
    tasks = _background_tasks(event)
    turn = loop.driver.turn
    if not tasks or turn.waits >= _WAITS_IN_AN_ITERATION or loop.seconds_left <= 0:
        return []
    _, tokens = transcript.consume()
    if loop.is_out_of_tokens(uncounted=tokens):
        return []
    sent = signals.read(transcript.reply(last_message), loop.options.promise)
    subagents = _background_tasks(event, "subagent")
    if sent.leaving:
        return []
    if sent.promised and not loop.terms:
        return subagents
    # What outlasted one wait is probably a server, unless the model does nothing but wait for it.
    if transcript.used_tools is False:
        return tasks
    return [task for task in tasks if task in subagents or task not in turn.servers]


def _wait_for_background(project: Project, loop: Loop, transcript: Transcript) -> bool:
    """Wait until the work ends or the user types. False if the time ran out first."""
    cancelled = step.cancellation(project, loop)
    longest = loop.options.max_wait * 2**loop.progress.idle_rounds
    deadline = clock.now() + min(longest, loop.seconds_left)
    with lifecycle.amending(project, loop) as latest:
        if latest and latest.active:
            latest.status = _WAITING
            latest.driver.turn.waits += 1
    activity.announce(project, _WAITING)
    while not transcript.queued and not cancelled():
        if clock.now() >= deadline:
            return False
        time.sleep(0.1)
        transcript.read()
    return True
