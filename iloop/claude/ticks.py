"""The driver that runs one experiment at each tick of a Claude Code cron job."""

from __future__ import annotations

import re
import time

from iloop import prompts
from iloop.claude import liveness, transcript
from iloop.claude.event import SUBMIT, Event, Reply
from iloop.claude.limits import LIMITS
from iloop.loop import driving, plan, schedule, starting
from iloop.loop.driver import DriverKind
from iloop.optimize.campaign import Campaign
from iloop.optimize.state import CRASH_LIMIT
from iloop.system import text
from iloop.system.concerns import Concern
from iloop.system.errors import IloopError

TICK_PATTERN = re.compile(r"\[iloop tick (?P<campaign>\S+) (?P<token>\w+)\]")


def on_tick(event: Event) -> Reply:
    tick = TICK_PATTERN.match(event.text("prompt").lstrip())
    if not tick:
        return Reply.blocking("this tick was skipped, because it names no campaign.")
    try:
        return _start_experiment(
            event, Campaign.find(event.project, tick["campaign"]), tick["token"]
        )
    except IloopError as error:
        return Reply.blocking(f"this tick was skipped. {error}")


def _start_experiment(event: Event, campaign: Campaign, token: str) -> Reply:
    job = schedule.load(campaign.paths.schedule)
    if not (job and job.token == token):
        return Reply.blocking(f"this schedule of {campaign.name} was stopped.")
    if job.is_too_soon:
        return Reply.blocking("this tick came too soon after the last.")
    driver = transcript.new_driver(event.transcript, event.prompt_id)
    driver.kind = DriverKind.SCHEDULE
    job.last_tick_at = time.time()
    job.pid = driver.pid
    schedule.save(campaign.paths.schedule, job)
    recovered = liveness.reconcile(event.project)
    loop = plan.again(campaign, {"budget": 1, "patience": 0})
    driving.require_free_for_tick(campaign)
    loop.session_id = event.session_id
    loop.driver = driver
    started = starting.start(campaign.project, loop, LIMITS)
    return Reply.telling(SUBMIT, user=started.message, model=started.prompt).with_notice(recovered)


def after_tick(event: Event, campaign: Campaign, message: str) -> Reply:
    """Note the next tick, and end the schedule if its experiments keep crashing."""
    job = schedule.load(campaign.paths.schedule)
    for listed in event.fields.get("session_crons") or []:
        if job and listed.get("id") == job.cron_id and listed.get("next_fire_at"):
            job.fires_at = listed["next_fire_at"] / 1000
            schedule.save(campaign.paths.schedule, job)
    counts = campaign.counts()
    if not (job and counts.keeps_crashing(counts.experiments - job.experiments_before)):
        return Reply.telling(user=message)
    campaign.paths.schedule.unlink()
    alert = Concern.SCHEDULE_STOPPED.about(crashes=CRASH_LIMIT, name=campaign.name)
    delete_job = prompts.DELETE_JOB.format(id=job.cron_id)
    return Reply.telling("Stop", user=text.lines(message, alert), model=delete_job)
