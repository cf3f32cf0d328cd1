"""The live loop or how the last one ended, and one line of facts for each campaign."""

from __future__ import annotations

import json
import time
from dataclasses import dataclass

from iloop.loop import driving, schedule
from iloop.loop.driving import LiveLoop
from iloop.loop.schedule import Fault
from iloop.loop.state import history, statefile, stopping
from iloop.loop.state.history import EndRow
from iloop.loop.state.loop import Loop
from iloop.optimize import summary
from iloop.optimize.campaign.campaign import Campaign
from iloop.record import activity, approvals
from iloop.record.project import Project
from iloop.report import tables, text_views
from iloop.report.manual import NEVER_USED
from iloop.system import clock, spreadsheet, stored, text
from iloop.system.concerns import Concern
from iloop.system.errors import IloopError
from iloop.system.settings import SWITCH, TEXT, Option, choice
from iloop.system.stored import Json

_FORMS = ("text", "json", "csv", "markdown")
OPTIONS = [
    Option("domain", TEXT, "--domain DOMAIN", "Only the campaigns named DOMAIN/…"),
    Option("form", choice(*_FORMS), f"--format {'|'.join(_FORMS)}", "How to print it", "text"),
    Option("as_json", SWITCH, "--json", "The same as --format json"),
]

_COUNTS = ["runs", "kept", "discarded", "crashed"]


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
        return _as_csv(overviews)
    opening = ""
    if latest or not overviews:
        opening = describe_loop(project)
    if not isinstance(latest, Loop) and (doing := str(activity.current(project))):
        opening = f"iloop is at work here: {doing}"
    warnings = [line for each in overviews for line in each.warnings(project)]
    closing = text.lines(
        *warnings, unjudged, stopping.about_notify_failure(project.with_latest_loop())
    )
    if len(tasks := text_views.task_names(project.with_latest_loop())) > 1:
        closing = text.lines(closing, f"Task loops, newest first: {text.some(tasks)}")
    if form == "markdown":
        opening = _as_markdown(opening)
        closing = _as_markdown(closing)
    table = _as_table(overviews, markdown=form == "markdown")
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


@dataclass
class _Ticks:
    interval: str | None = None
    last: float | None = None
    next: float | None = None
    fault: Fault | None = None

    def as_json(self) -> Json:
        return {
            "interval": self.interval,
            "last_tick": self.last and clock.stamp(self.last),
            "next_tick": self.next and clock.stamp(self.next),
            "fault": self.fault,
        }

    def describe(self) -> str:
        parts = [self.interval]
        for word, moment in (("last", self.last), ("next", self.next)):
            if moment:
                parts.append(f"{word} {time.strftime('%b %d %H:%M', time.localtime(moment))}")
        if self.fault:
            parts.append(self.fault.in_a_word)
        return ", ".join(filter(None, parts))


class Overview:
    def __init__(self, campaign: Campaign) -> None:
        self._campaign = campaign
        self._counts = campaign.counts()
        self._failed_check = campaign.failed_check()
        self._live: LiveLoop | None = driving.live_loop(campaign)
        self._ticks = _ticks(campaign)
        self._metric = campaign.bindings.metric_name or None
        self._maximize = campaign.bindings.maximize
        self._unit = ""
        self._baseline: float | None = None
        self._best: float | None = None
        self._change: float | None = None
        if state := campaign.state():
            self._metric = state.metric
            self._maximize = state.maximize
            self._unit = state.unit
            self._baseline = state.reference_value
            self._best = state.best_value
            self._change = round((state.ratio - 1) * 100, 2)

    def as_json(self) -> Json:
        counts = self._counts
        loop = None
        if self._live:
            loop = {"project": str(self._live.project.root), "status": self._live.loop.status}
        return {
            "name": self._campaign.name,
            "goal": self._campaign.setup.goal,
            "metric": self._metric,
            "unit": self._unit,
            "maximize": self._maximize,
            "runs": counts.experiments,
            "kept": counts.kept,
            "discarded": counts.discarded,
            "crashed": counts.crashed,
            "tokens": counts.tokens,
            "cost_usd": counts.cost_usd,
            "baseline": self._baseline,
            "best": self._best,
            "change_percent": self._change,
            "failed_check": self._failed_check,
            "crashes_in_a_row": counts.crashes_in_a_row,
            "loop": loop,
            "schedule": self._ticks and self._ticks.as_json(),
        }

    def cells(self, *, for_people: bool) -> list[object]:
        counts = self._counts
        change: object = self._change
        if for_people and change is not None:
            change = f"{change:+.1f}%"
        metric = self._metric
        if for_people and self._best is not None:
            notes = []
            if self._unit not in ("", metric):
                notes.append(self._unit)
            if self._maximize:
                notes.append("higher is better")
            if notes:
                metric = f"{metric} ({', '.join(notes)})"
        return [
            self._campaign.name,
            metric,
            counts.experiments,
            counts.kept,
            counts.discarded,
            counts.crashed,
            self._best,
            change,
            self._ticks and self._ticks.describe(),
        ]

    def warnings(self, here: Project) -> list[str]:
        name = self._campaign.name
        lines = []
        if self._failed_check:
            lines.append(
                Concern.FAILED_LAST_CHECK.about(name=name, why=text.sentence(self._failed_check))
            )
        if self._counts.keeps_crashing():
            crashes = self._counts.crashes_in_a_row
            lines.append(Concern.KEEPS_CRASHING.about(crashes=crashes, name=name))
        if self._live and self._live.project.top != here.top:
            lines.append(
                f"{name} has a loop in {self._live.project.root}: {self._live.loop.status}"
            )
        if self._ticks and self._ticks.fault:
            fault = self._ticks.fault
            lines.append(f"The schedule of {name} is {fault}. /iloop:schedule {name} goes on.")
        return lines


def _as_csv(overviews: list[Overview]) -> str:
    header = ["name", "metric", *_COUNTS, "best", "change_percent", "schedule"]
    rows = [each.cells(for_people=False) for each in overviews]
    return spreadsheet.table([header, *rows], ",").rstrip("\n")


def _as_table(overviews: list[Overview], *, markdown: bool) -> str:
    if not overviews:
        return ""
    header = ["campaign", "metric", *_COUNTS, "best", "change", "schedule"]
    rows = [each.cells(for_people=True) for each in overviews]
    if markdown:
        return tables.markdown(header, rows)
    return tables.aligned(header, rows)


def _ticks(campaign: Campaign) -> _Ticks | None:
    try:
        job = schedule.load(campaign.paths.schedule)
    except IloopError:
        return _Ticks(fault=Fault.DAMAGED)
    if not job:
        return None
    if job.fault:
        return _Ticks(job.interval, job.last_tick_at, fault=job.fault)
    return _Ticks(job.interval, job.last_tick_at, job.next_tick_at)
