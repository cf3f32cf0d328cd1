"""The Stop hook: the driver that keeps a loop going in one conversation."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from iloop import prompts
from iloop.claude import transcript, turns
from iloop.claude.event import LIMITS, Event, Reply, has_screen, is_headless
from iloop.claude.transcript import Transcript
from iloop.loop import control, signals, step
from iloop.loop.checks import GaveWay
from iloop.loop.decision import Round
from iloop.loop.state import history, lifecycle, statefile
from iloop.loop.state.history import DamageRow
from iloop.loop.state.lifecycle import Answered, BeginTurn, Continue, Ended, Pause, StepResult, Wait
from iloop.loop.state.loop import DriverKind, Loop, Phase
from iloop.proof.review import Opinion
from iloop.record import activity, locks, mailbox
from iloop.record.locks import FOREVER
from iloop.record.mailbox import Hook
from iloop.record.project import Project
from iloop.system import clock, failures, git, text
from iloop.system.errors import Cancelled, IloopError
from iloop.tree.tracker import Control

# A model that ends every turn with new background work must still meet the iteration limit.
_WAITS_IN_AN_ITERATION = 20
_WAITING = "waiting for background work"


def on_stop(event: Event) -> Reply:
    project = event.project
    try:
        loop = statefile.load(project)
    except statefile.Damaged:
        _journal_any_damage(event)
        raise
    if not loop:
        return Reply(user=report_removal(event))
    if not loop.belongs_to(event.session_id):
        return Reply()
    if (jobs := transcript.cron_jobs(event)) != loop.driver.turn.jobs:
        with lifecycle.amending(project, loop) as latest:
            if latest:
                latest.driver.turn.jobs = jobs
    if not loop.active:
        return Reply(user=turns.end_paused_turn(event, loop))
    try:
        with locks.tree(project, FOREVER):
            result = _drive(event)
    except KeyboardInterrupt:
        turns.pause(project, loop, turns.ESC, Control.INTERRUPTED)
        raise
    except Exception as error:
        cause = failures.explain(error)
        _journal_any_damage(event)
        paused = turns.pause_and_tell(project, loop, Pause(cause), Control.INTERRUPTED)
        result = Wait(paused or " ".join(cause.split()))
    if isinstance(result, Continue):
        return _send_prompt(project, result)
    if isinstance(result, Ended) and loop.campaign:
        return _end_of_run(event, loop.campaign, loop.driver.kind, result.message)
    return turns.last_words(event, result)


def _send_prompt(project: Project, result: Continue) -> Reply:
    """Claude Code shows all that a Stop hook tells the model, but not what a PreToolUse hook does.

    So on a screen this sends only the headline, and the round's first tool call brings the prompt.
    """
    if not (has_screen() and result.prompt):
        return Reply(user=result.message, model=result.prompt)
    mailbox.put(project, Hook.TOOL, result.prompt)
    unsaid = [line for line in result.message.splitlines() if line not in result.headline]
    return Reply(user=text.lines(*unsaid), model=result.headline)


def _journal_any_damage(event: Event) -> None:
    """A damaged state file cannot be marked as paused until the user has corrected it."""
    project = event.project
    with suppress(IloopError, OSError):
        try:
            statefile.load(project)
        except statefile.Damaged:
            last = statefile.load(project, project.paths.last_state)
            if last and last.belongs_to(event.session_id):
                history.journal(project).append(DamageRow(last.progress.id, last.iteration))


def _drive(event: Event) -> StepResult:
    project = event.project
    loop = event.own_loop()  # Again, because waiting for the lock may have taken long.
    if not (loop and loop.active) or _is_duplicate(event, loop):
        return Wait()
    if loop.phase is Phase.ASKING:
        loop = lifecycle.apply(project, loop, Answered()) or loop
    transcript = Transcript(loop, event.transcript)
    if loop.driver.turn.held_prompt:  # This turn was a slash command's, not an iteration.
        return turns.yield_to_slash_command(project, loop, transcript, turns.go_on(event, loop))
    if transcript.interrupted:
        return Wait(turns.pause_and_tell(project, loop, turns.ESC, Control.UNSEEN))
    if cause := _why_not_to_judge(event, loop, transcript):
        return Wait(turns.pause_and_tell(project, loop, cause, Control.BROKEN_OFF))
    awaited = _worth_waiting_for(event, loop, transcript)
    if awaited and _wait_for_background(event, loop, transcript):
        return turns.end_turn(project, loop)

    def has_input() -> bool:
        transcript.read()
        return bool(transcript.queued) and not is_headless()

    round = _round(event, loop, transcript, awaited)._replace(has_input=has_input)
    try:
        result = _step(project, loop, round)
    except GaveWay as check:
        return turns.end_turn(project, loop, pending=str(check))
    if event.is_in_plan_mode and isinstance(result, Continue):
        return Wait(turns.pause_and_tell(project, loop, turns.PLAN_MODE, None))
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
        reviewer=_ask_reviewer,
        used_tools=transcript.used_tools,
        tokens=tokens,
        has_subagent=bool(_background_tasks(event, "subagent")),
        note=prompts.OUTLIVED if awaited else "",
    )


def _ask_reviewer(prompt: str, cancelled: Callable[[], bool]) -> Opinion:
    from iloop.agents import headless  # Imported late, since most rounds have no review.

    return headless.opinion(prompt, cancelled)


def _step(project: Project, loop: Loop, round: Round) -> StepResult:
    try:
        return step.step(project, loop, round, LIMITS)
    except Cancelled:
        return step.stopped_meanwhile(project, loop)


def _why_not_to_judge(event: Event, loop: Loop, transcript: Transcript) -> Pause | None:
    """The model cannot have worked on the loop's files from another work tree, or in plan mode."""
    project = event.project
    there = git.locate(Path(event.text("cwd") or project.root))
    if there and there.git_dir == project.git_dir and there.own_git_dir != project.own_git_dir:
        return Pause(
            f"Claude moved to the work tree {there.top}, whose files iloop does not check. "
            "Have it come back, or cancel this loop and start one there"
        )
    if event.is_in_plan_mode:
        sent = _signals(event, loop, transcript)
        if not (sent.promised or sent.leaving):
            return turns.PLAN_MODE
    return None


def _signals(event: Event, loop: Loop, transcript: Transcript) -> signals.Signals:
    reply = transcript.reply(event.text("last_assistant_message"))
    return signals.read(reply, loop.options.promise)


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
    return Reply(user=message)


def report_removal(event: Event) -> str:
    """What to tell the user, if they have just cancelled this conversation's loop with `rm`."""
    with locks.state(event.project):
        removed = lifecycle.end_if_removed(event.project)
    if not removed:
        return ""
    loop, ended = removed
    if not loop.belongs_to(event.session_id):
        return ""
    return text.lines(ended.message, control.after_cancel(event.project, loop))


def _background_tasks(event: Event, only: str = "") -> list[str]:
    """The ids of the unfinished tasks, of one type if `only` names it."""
    tasks = event.fields.get("background_tasks") or []
    unfinished = [task for task in tasks if task.get("status") in (None, "running", "pending")]
    # The host lists a teammate as running for as long as it could be given more work.
    has_teammate = any(task.get("type") == "teammate" for task in unfinished)
    if has_teammate and not transcript.has_agent_at_work(event.transcript):
        unfinished = [task for task in unfinished if task.get("type") != "teammate"]
    return [str(task.get("id")) for task in unfinished if only in ("", task.get("type"))]


def _worth_waiting_for(event: Event, loop: Loop, transcript: Transcript) -> list[str]:
    tasks = _background_tasks(event)
    turn = loop.driver.turn
    if not tasks or turn.waits >= _WAITS_IN_AN_ITERATION or loop.seconds_left <= 0:
        return []
    _, tokens = transcript.consume()
    if loop.is_out_of_tokens(uncounted=tokens):
        return []
    sent = _signals(event, loop, transcript)
    subagents = _background_tasks(event, "subagent")
    if sent.leaving:
        return []
    if sent.promised and not loop.terms:
        return subagents
    # What outlasted one wait is probably a server, unless the model does nothing but wait for it.
    if transcript.used_tools is False:
        return tasks
    return [task for task in tasks if task in subagents or task not in turn.servers]


def _wait_for_background(event: Event, loop: Loop, transcript: Transcript) -> bool:
    """Wait until the work ends or the user types. False if the time ran out first."""
    project = event.project
    cancelled = step.cancellation(project, loop)
    had_teammate = bool(_background_tasks(event, "teammate"))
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
        if had_teammate and not _background_tasks(event, "teammate"):
            break  # Its last message is not queued in the transcript, as a subagent's is.
        time.sleep(0.1)
        transcript.read()
    return True
