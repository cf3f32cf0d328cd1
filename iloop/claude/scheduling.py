"""A campaign on one of Claude Code's cron jobs: creating it, and an experiment at each tick."""

from __future__ import annotations

import json
import os
import re
import time

from iloop import prompts
from iloop.claude import liveness, transcript
from iloop.claude.event import LIMITS, Event, Reply
from iloop.concerns import Concern
from iloop.loop import driving, schedule
from iloop.loop.schedule import INTERVALS, Schedule
from iloop.loop.start import arguments, plan, starting
from iloop.loop.state.loop import DriverKind
from iloop.optimize.campaign.campaign import Campaign
from iloop.optimize.campaign.state import CRASH_LIMIT
from iloop.record import mailbox
from iloop.record.mailbox import Hook
from iloop.record.project import Project
from iloop.system import clock, launcher, stored, text
from iloop.system.errors import IloopError, Problem

_TICK = re.compile(r"\[iloop tick (?P<campaign>\S+) (?P<token>\w+)\]")


def on_command(event: Event, line: str) -> Reply:
    project = event.here
    first, _, rest = " ".join(line.split()).partition(" ")
    if first == "stop":
        return _stop(Campaign.find(project, rest or _only_scheduled(project)))
    if not first or (first in INTERVALS and not rest):
        Campaign.find(project, None)  # Fails if there is none to choose.
        names = text.some((each.name for each in Campaign.all(project)), 20)
        how = f"/iloop:schedule NAME {first or 'INTERVAL'}"
        return Reply(answer=f"Which campaign: {names}? Type {how}")
    campaign = Campaign.find(project, first)
    if not rest:
        how = f"/iloop:schedule {campaign.name} INTERVAL"
        return Reply(answer=f"How often: {', '.join(INTERVALS)} or a cron line? Type {how}")
    return _request(event.project, campaign, arguments.parse(rest, []).text)


def _request(here: Project, campaign: Campaign, interval: str) -> Reply:
    line = schedule.cron_for(interval).line
    campaign.require_permit()
    earlier = schedule.load(campaign.paths.schedule)
    if earlier and not earlier.fault:
        raise IloopError(Problem.SCHEDULED_ALREADY, name=campaign.name, interval=earlier.interval)
    experiments_before = earlier.experiments_before if earlier else campaign.counts().experiments
    wanted = Schedule(campaign.name, interval, os.urandom(4).hex(), experiments_before)
    mailbox.put(here, Hook.JOB_CREATED, json.dumps(stored.dump(wanted)))
    tick = prompts.TICK.format(name=campaign.name, token=wanted.token)
    told = prompts.CREATE_JOB.format(cron=line, prompt=tick)
    shown = f"Asking Claude to create the job ({line}). It exists only once iloop confirms it."
    return Reply(user=shown, model=told)


def on_job_created(event: Event) -> Reply:
    """PostToolUse of CronCreate: the host's own answer is what gets recorded."""
    request = mailbox.peek(event.project, Hook.JOB_CREATED)
    wanted = stored.load(Schedule, json.loads(request)) if request else None
    asked = event.tool_input
    if not wanted or wanted.token not in asked.get("prompt", ""):
        return Reply()
    job = event.fields["tool_response"]
    is_right = asked["cron"] == wanted.cron.line and asked.get("recurring", True) is True
    if not (is_right and _TICK.match(asked["prompt"])):
        return Reply(model=prompts.WRONG_JOB.format(id=job["id"]))
    driver = transcript.new_driver("", "")
    now = time.time()
    wanted.cron_id = job["id"]
    wanted.started = clock.stamp()
    wanted.created_at = now
    wanted.pid = driver.pid
    wanted.machine = driver.machine
    if job.get("maxAgeMs"):
        wanted.expires_at = now + job["maxAgeMs"] / 1000
    if job.get("nextFireAt"):
        wanted.fires_at = job["nextFireAt"] / 1000
    schedule.save(Campaign.find(event.here, wanted.campaign).paths.schedule, wanted)
    mailbox.take(event.project, Hook.JOB_CREATED)
    expiry = "Claude's reply says when it expires"
    if wanted.expires_at:
        expiry = f"It expires in {(wanted.expires_at - now) / 86400:.0f} days"
    elif job.get("maxAgeMs") == 0:
        expiry = "It never expires"
    first = f"The first is at {clock.local(wanted.next_tick_at)}"
    return Reply(
        user=f"Scheduled {wanted.campaign}: one experiment each time, {wanted.interval} (job "
        f"{wanted.cron_id}). {first}. {expiry}, but it ends with this conversation. For one that "
        f"lasts: {launcher.for_terminal()} schedule {wanted.campaign} daily --print cron"
    )


def _stop(campaign: Campaign) -> Reply:
    job = schedule.load(campaign.paths.schedule)
    if not job:
        raise IloopError(Problem.NO_SCHEDULE, name=campaign.name)
    campaign.paths.schedule.unlink()
    ran = text.counted(campaign.counts().experiments - job.experiments_before, "experiment")
    said = f"Stopped the schedule of {campaign.name}, after {ran}."
    if job.fault:
        return Reply(answer=said)
    return Reply(user=said, model=prompts.DELETE_JOB.format(id=job.cron_id))


def _only_scheduled(project: Project) -> str:
    names = [each.name for each in Campaign.all(project) if each.paths.schedule.exists()]
    if len(names) != 1:
        raise IloopError(Problem.WHICH_SCHEDULE, known=names or "none")
    return names[0]


def on_tick(event: Event) -> Reply:
    tick = _TICK.match(event.text("prompt").lstrip())
    if not tick:
        return Reply(drop_prompt="this scheduled run was skipped, because it names no campaign.")
    try:
        campaign = Campaign.find(event.project, tick["campaign"])
        return _start_experiment(event, campaign, tick["token"])
    except IloopError as error:
        return Reply(drop_prompt=f"this scheduled run was skipped. {error}")


def _start_experiment(event: Event, campaign: Campaign, token: str) -> Reply:
    job = schedule.load(campaign.paths.schedule)
    if not (job and job.token == token):
        return Reply(drop_prompt=f"this schedule of {campaign.name} was stopped.")
    if job.is_too_soon:
        return Reply(drop_prompt="this scheduled run came too soon after the last.")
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
    return Reply(user=started.message, model=started.prompt).with_notice(recovered)


def after_tick(event: Event, campaign: Campaign, message: str) -> Reply:
    """Note the next tick, and end the schedule if its experiments keep crashing."""
    job = schedule.load(campaign.paths.schedule)
    for listed in event.fields.get("session_crons") or []:
        if job and listed.get("id") == job.cron_id and listed.get("next_fire_at"):
            job.fires_at = listed["next_fire_at"] / 1000
            schedule.save(campaign.paths.schedule, job)
    counts = campaign.counts()
    if not (job and counts.keeps_crashing(counts.experiments - job.experiments_before)):
        return Reply(user=message)
    campaign.paths.schedule.unlink()
    alert = Concern.SCHEDULE_STOPPED.about(crashes=CRASH_LIMIT, name=campaign.name)
    delete_job = prompts.DELETE_JOB.format(id=job.cron_id)
    return Reply(user=text.lines(message, alert), model=delete_job)
