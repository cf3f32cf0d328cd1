"""The driver that runs one experiment at each tick of a Claude Code cron job."""

from __future__ import annotations

import re
import time

from iloop import prompts
from iloop.claude import liveness, transcript
from iloop.claude.event import SUBMIT, Event, Reply
from iloop.loop import driving, plan, schedule, starting
from iloop.optimize.campaign import Campaign
from iloop.optimize.verdict import CRASHES_IN_A_ROW
from iloop.system import text
from iloop.system.errors import IloopError

TICK = re.compile(r"\[iloop tick (\S+) (\w+)\]")


def on_tick(event: Event) -> Reply:
    project, tick = event.project, TICK.match(event.text("prompt").lstrip())
    try:
        campaign = Campaign.find(project, tick[1] if tick else "?")
        job = schedule.load(schedule.path(campaign))
        if not (job and tick and job.token == tick[2]):
            return Reply.turning_away(f"this schedule of {campaign.name} was stopped.")
        if job.is_too_soon:
            return Reply.turning_away("this tick came too soon after the last.")
        seat = transcript.take_seat(event.transcript, event.prompt_id)
        job.last_tick_at, job.pid, seat.driver = time.time(), seat.pid, "schedule"
        schedule.save(schedule.path(campaign), job)
        recovered = liveness.reconcile(project)
        campaign.require_approval()
        driving.refuse_tick(campaign)
        loop = plan.again(campaign, {"budget": 1, "patience": 0})
        loop.session_id, loop.seat = event.session_id, seat
        started = starting.start(project, loop)
    except IloopError as error:
        return Reply.turning_away(f"this tick was skipped. {error}")
    return Reply.telling(SUBMIT, user=started.message, model=started.prompt).after(recovered)


def after_tick(campaign: Campaign, message: str) -> Reply:
    """Five crashes in a row end the schedule."""
    job, tally = schedule.load(schedule.path(campaign)), campaign.tally()
    if not job or min(tally.crashes_in_a_row, tally.runs - job.runs_before) < CRASHES_IN_A_ROW:
        return Reply.telling(user=message)
    schedule.path(campaign).unlink()
    alert = (
        f"ALERT: {CRASHES_IN_A_ROW} experiments in a row crashed, so the schedule of "
        f"{campaign.name} is stopped. `iloop log {campaign.name}` shows why."
    )
    return Reply.telling(
        "Stop", user=text.lines(message, alert), model=prompts.DELETE_JOB.format(id=job.cron_id)
    )
