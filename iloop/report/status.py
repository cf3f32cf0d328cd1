"""The live loop, or how the last one ended."""

from __future__ import annotations

import json

from iloop.loop import history, notices, statefile
from iloop.loop.rows import EndRow
from iloop.loop.state import Loop
from iloop.optimize import summary
from iloop.optimize.campaign import Campaign
from iloop.record import activity, approvals
from iloop.record.project import Project
from iloop.report import overview, tables, text_views
from iloop.report.manual import NEVER_USED
from iloop.report.overview import Overview
from iloop.system import clock, stored, text
from iloop.system.errors import IloopError
from iloop.system.settings import SWITCH, TEXT, Option, choice

_FORMS = ("text", "json", "csv", "markdown")
OPTIONS = [
    Option("domain", TEXT, "--domain DOMAIN", "Only the campaigns named DOMAIN/…"),
    Option("form", choice(*_FORMS), f"--format {'|'.join(_FORMS)}", "How to print it", "text"),
    Option("as_json", SWITCH, "--json", "The same as --format json"),
]


def show(
    project: Project, name: str | None, domain: str = "", form: str = "text", as_json: bool = False
) -> str:
    overviews = [Overview(campaign) for campaign in _campaigns(project, name, domain)]
    latest = _latest(project)
    unjudged = _unjudged(project, name, latest)
    if as_json or form == "json":
        fields = {
            **_as_json(project, latest),
            "project": str(project.root),
            "unjudged": unjudged,
            "campaigns": [each.as_json() for each in overviews],
        }
        return json.dumps(fields, indent=2)
    if form == "csv":
        return overview.as_csv(overviews)
    opening = ""
    if latest or not overviews:
        opening = describe_loop(project)
    if not isinstance(latest, Loop) and (doing := str(activity.current(project))):
        opening = f"iloop is at work here: {doing}"
    warnings = [line for each in overviews for line in each.warnings(project)]
    closing = text.lines(*warnings, unjudged, notices.about_failure(project.with_latest_loop()))
    if len(tasks := text_views.task_names(project.with_latest_loop())) > 1:
        closing = text.lines(closing, f"Task loops, newest first: {text.some(tasks)}")
    if form == "markdown":
        opening = _as_markdown(opening)
        closing = _as_markdown(closing)
    table = overview.as_table(overviews, markdown=form == "markdown")
    return "\n\n".join(filter(None, [opening, table, closing]))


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
    live = text.lines(_describe_live(latest), *proposers)
    if terms:
        return text.lines(live, approvals.describe(latest.terms))
    return live


def _latest(project: Project) -> Loop | EndRow | None:
    project = project.with_latest_loop()
    return statefile.load(project) or history.journal(project).last(EndRow)


def _campaigns(project: Project, name: str | None, domain: str) -> list[Campaign]:
    campaigns = [Campaign.find(project, name)] if name else Campaign.all(project)
    if not domain:
        return campaigns
    campaigns = [each for each in campaigns if each.name.startswith(f"{domain.rstrip('/')}/")]
    if not campaigns:
        raise IloopError(f"No campaign is named {domain}/…; `iloop status` lists them all.")
    return campaigns


def _unjudged(project: Project, name: str | None, latest: Loop | EndRow | None) -> str:
    if isinstance(latest, Loop) and latest.active:
        return ""  # The model is at work on it.
    if latest and not name:
        name = latest.campaign
    if not name:
        return ""
    return summary.unjudged_edit(Campaign.find(project, name))


def _as_json(project: Project, latest: Loop | EndRow | None) -> stored.Json:
    if not latest:
        return {"loop": None, "last": None}
    if isinstance(latest, EndRow):
        return {"loop": None, "last": {"at": latest.at, **stored.dump(latest)}}
    loop = {
        "active": latest.active,
        "iteration": latest.iteration,
        "max_iterations": latest.options.max_iterations,
        "status": latest.status,
        "completion_promise": latest.options.promise,
        "session_id": latest.session_id,
        "started_at": latest.started_at,
        "campaign": latest.campaign,
        "driver": latest.driver.kind,
        "seconds": round(latest.seconds, 1),
        "max_time": latest.options.max_time,
        "tokens": latest.progress.tokens,
        "max_tokens": latest.options.max_tokens,
        "cost_usd": latest.progress.cost_usd,
        "terms": latest.terms,
        "task": latest.task,
        "phase": str(activity.current(project)),
        "proposers": list(map(stored.dump, activity.current(project).proposers)),
    }
    return {"loop": loop, "last": None}


def _as_markdown(lines: str) -> str:
    return "  \n".join(tables.escape(line.strip()) for line in lines.splitlines())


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
    lines = [
        f"{condition}: {text.one_line(loop.task, 80)}",
        f"  {loop.position}, {time}, {tokens} tokens",
    ]
    if loop.status:
        lines.append(f"  {text.one_line(loop.status, 500)}")
    return text.lines(*lines)
