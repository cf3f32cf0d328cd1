"""The live loop or how the last one ended, and one line of facts for each campaign."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator
from pathlib import Path

from iloop.concerns import Concern
from iloop.loop import driving, schedule
from iloop.loop.schedule import Fault
from iloop.loop.state import history, lifecycle, statefile
from iloop.loop.state.history import EndRow
from iloop.loop.state.loop import Loop
from iloop.optimize import summary
from iloop.optimize.campaign.campaign import Campaign
from iloop.record import activity, approvals
from iloop.record.project import Project
from iloop.report import histories
from iloop.report.manual import NEVER_USED
from iloop.stats import tables
from iloop.system import clock, spreadsheet, stored, text
from iloop.system.errors import IloopError, Problem
from iloop.system.settings import SWITCH, TEXT, Option, choice
from iloop.system.stored import Json

_FORMS = ("text", "json", "csv", "markdown")
OPTIONS = [
    Option("domain", TEXT, "--domain DOMAIN", "Only the campaigns named DOMAIN/…"),
    Option("form", choice(*_FORMS), f"--format {'|'.join(_FORMS)}", "How to print it", "text"),
    Option("as_json", SWITCH, "--json", "The same as --format json"),
]

_COUNTS = ["runs", "kept", "discarded", "crashed"]
_COLUMNS = ["name", "metric", *_COUNTS, "best", "change_percent", "schedule"]
_HEADER = ["campaign", "metric", *_COUNTS, "best", "change", "schedule"]


def show(
    project: Project, name: str | None, domain: str = "", form: str = "text", as_json: bool = False
) -> str:
    campaigns = _campaigns(project, name, domain)
    facts = [_facts(campaign) for campaign in campaigns]
    latest = _latest(project)
    unjudged = _unjudged(project, name, latest)
    if as_json or form == "json":
        fields = {
            "loop": _loop_facts(project, latest) if isinstance(latest, Loop) else None,
            "last": {"at": latest.at, **stored.dump(latest)}
            if isinstance(latest, EndRow)
            else None,
            "project": str(project.root),
            "unjudged": unjudged,
            "campaigns": facts,
        }
        return json.dumps(fields, indent=2)
    rows = [_row(each, for_people=form != "csv") for each in facts]
    if form == "csv":
        return spreadsheet.table([_COLUMNS, *rows], ",").rstrip("\n")

    opening = describe_loop(project) if latest or not campaigns else ""
    if not isinstance(latest, Loop) and (doing := str(activity.current(project))):
        opening = f"iloop is at work here: {doing}"
    notes = [line for pair in zip(campaigns, facts) for line in _warnings(*pair, project)]
    notes += [unjudged, lifecycle.about_notify_failure(project.with_latest_loop())]
    if len(tasks := histories.task_names(project.with_latest_loop())) > 1:
        notes.append(f"Tasks, newest first: {text.some(tasks)}")
    closing = text.lines(*notes)
    tabulate = tables.aligned
    if form == "markdown":
        opening, closing, tabulate = _as_markdown(opening), _as_markdown(closing), tables.markdown
    return "\n\n".join(filter(None, [opening, tabulate(_HEADER, rows) if rows else "", closing]))


def _as_markdown(lines: str) -> str:
    return "  \n".join(tables.escape(line.strip()) for line in lines.splitlines())


def describe_loop(project: Project, *, terms: bool = True) -> str:
    latest = _latest(project)
    if not latest:
        return NEVER_USED
    if isinstance(latest, EndRow):
        return text.lines(
            f"No loop is running. The last one: {text.one_line(latest.task, 80)}",
            f"  {history.describe_end(latest)}",
            f"  {latest.tokens:,} tokens; ended {latest.at}",
        )
    proposers = [f"  {each}" for each in activity.current(project).proposers]
    commands = approvals.describe(latest.terms) if terms else ""
    return text.lines(_describe_live(latest), *proposers, commands)


def _latest(project: Project) -> Loop | EndRow | None:
    project = project.with_latest_loop()
    return statefile.load(project) or history.journal(project).last(EndRow)


def _campaigns(project: Project, name: str | None, domain: str) -> list[Campaign]:
    campaigns = [Campaign.find(project, name)] if name else Campaign.all(project)
    if not domain:
        return campaigns
    campaigns = [each for each in campaigns if each.name.startswith(f"{domain.rstrip('/')}/")]
    if not campaigns:
        raise IloopError(Problem.NO_SUCH_DOMAIN, domain=domain)
    return campaigns


def _unjudged(project: Project, name: str | None, latest: Loop | EndRow | None) -> str:
    if isinstance(latest, Loop) and latest.active:
        return ""  # The model is at work on it.
    if latest and not name:
        name = latest.campaign
    if not name:
        return ""
    return summary.unjudged_edit(Campaign.find(project, name))


def _loop_facts(project: Project, loop: Loop) -> Json:
    return {
        "active": loop.active,
        "iteration": loop.iteration,
        "max_iterations": loop.options.max_iterations,
        "status": loop.status,
        "completion_promise": loop.options.promise,
        "session_id": loop.session_id,
        "started_at": loop.started_at,
        "campaign": loop.campaign,
        "driver": loop.driver.kind,
        "seconds": round(loop.seconds, 1),
        "max_time": loop.options.max_time,
        "tokens": loop.progress.tokens,
        "max_tokens": loop.options.max_tokens,
        "cost_usd": loop.progress.cost_usd,
        "terms": loop.terms,
        "task": loop.task,
        "phase": str(activity.current(project)),
        "proposers": list(map(stored.dump, activity.current(project).proposers)),
    }


def _describe_live(loop: Loop) -> str:
    options = loop.options
    time = clock.span(round(loop.seconds))
    if options.max_time:
        time += f" of {clock.span(options.max_time)}"
    tokens = f"{loop.progress.tokens:,}"
    if options.max_tokens:
        tokens += f" of {options.max_tokens:,}"
    condition = loop.condition.capitalize()
    if not loop.session_id:
        condition = "Unowned (/iloop:resume takes it)"
    return text.lines(
        f"{condition}: {text.one_line(loop.task, 80)}",
        f"  {loop.position}, {time}, {tokens} tokens",
        loop.status and f"  {text.one_line(loop.status, 500)}",
    )


def _facts(campaign: Campaign) -> Json:
    """A campaign's entry in the JSON form. The tables and warnings are made from it too."""
    counts = campaign.counts()
    state = campaign.state()
    live = driving.live_loop(campaign)
    return {
        "name": campaign.name,
        "goal": campaign.setup.goal,
        "metric": state.metric if state else campaign.bindings.metric_name or None,
        "unit": state.unit if state else "",
        "maximize": state.maximize if state else campaign.bindings.maximize,
        "runs": counts.experiments,
        "kept": counts.kept,
        "discarded": counts.discarded,
        "crashed": counts.crashed,
        "tokens": counts.tokens,
        "cost_usd": counts.cost_usd,
        "baseline": state and state.reference_value,
        "best": state and state.best_value,
        "change_percent": state and round((state.ratio - 1) * 100, 2),
        "failed_check": campaign.failed_check(),
        "crashes_in_a_row": counts.crashes_in_a_row,
        "loop": live and {"project": str(live.project.root), "status": live.loop.status},
        "schedule": _schedule(campaign),
    }


def _schedule(campaign: Campaign) -> Json | None:
    try:
        job = schedule.load(campaign.paths.schedule)
    except IloopError:
        return {"interval": None, "last_tick": None, "next_tick": None, "fault": Fault.DAMAGED}
    if not job:
        return None
    next_tick = None if job.fault else job.next_tick_at
    return {
        "interval": job.interval,
        "last_tick": job.last_tick_at and clock.stamp(job.last_tick_at),
        "next_tick": next_tick and clock.stamp(next_tick),
        "fault": job.fault,
    }


def _row(facts: Json, *, for_people: bool) -> list[object]:
    row = {column: facts[column] for column in _COLUMNS}
    if job := facts["schedule"]:
        parts = [job["interval"]]
        for which in ("last", "next"):
            if stamp := job[f"{which}_tick"]:
                moment = time.localtime(clock.epoch(stamp))
                parts.append(f"{which} {time.strftime('%b %d %H:%M', moment)}")
        parts.append(job["fault"] and job["fault"].in_a_word)
        row["schedule"] = ", ".join(filter(None, parts))
    if for_people and facts["best"] is not None:
        row["change_percent"] = f"{facts['change_percent']:+.1f}%"
        notes = [] if facts["unit"] in ("", facts["metric"]) else [facts["unit"]]
        if facts["maximize"]:
            notes.append("higher is better")
        if notes:
            row["metric"] += f" ({', '.join(notes)})"
    return list(row.values())


def _warnings(campaign: Campaign, facts: Json, here: Project) -> Iterator[str]:
    name = campaign.name
    if why := facts["failed_check"]:
        yield Concern.FAILED_LAST_CHECK.about(name=name, why=text.sentence(why))
    if campaign.counts().keeps_crashing():
        yield Concern.KEEPS_CRASHING.about(crashes=facts["crashes_in_a_row"], name=name)
    if (loop := facts["loop"]) and Project(Path(loop["project"])).top != here.top:
        yield f"{name} has a loop in {loop['project']}: {loop['status']}"
    if (job := facts["schedule"]) and job["fault"]:
        yield f"The schedule of {name} is {job['fault']}. /iloop:schedule {name} goes on."
