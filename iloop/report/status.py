"""The live loop, or how the last one ended."""

from __future__ import annotations

import json
from typing import Any

from iloop.loop import campaign_work as experiments
from iloop.loop import history, statefile
from iloop.loop.state import Loop
from iloop.optimize.campaign import Campaign
from iloop.record import approvals, phase
from iloop.record.project import Project
from iloop.report import overview, tables
from iloop.report.manual import NEVER_USED
from iloop.system import clock, text
from iloop.system.errors import IloopError
from iloop.system.settings import SWITCH, TEXT, Option, choice

Status = dict[str, Any]
_FORMS = ("text", "json", "csv", "markdown")
OPTIONS = [
    Option("domain", TEXT, "--domain DOMAIN", "Only the campaigns named DOMAIN/…"),
    Option("form", choice(*_FORMS), f"--format {'|'.join(_FORMS)}", "How to print it", "text"),
    Option("as_json", SWITCH, "--json", "The same as --format json"),
]


def show(
    project: Project, name: str | None, domain: str = "", form: str = "text", as_json: bool = False
) -> str:
    return render(gather(project, name, domain), "json" if as_json else form)


def gather(project: Project, name: str | None = None, domain: str | None = None) -> Status:
    """The facts behind every format. Their keys are the JSON fields of `iloop status`."""
    campaigns = [Campaign.find(project, name)] if name else Campaign.all(project)
    if domain:
        campaigns = [each for each in campaigns if each.name.startswith(f"{domain.rstrip('/')}/")]
        if not campaigns:
            raise IloopError(f"No campaign is named {domain}/…; `iloop status` lists them all.")
    status = of_loop(project)
    loop, last = status["loop"], status["last"]
    idle = name or (loop or last or {}).get("campaign")
    is_settled = not (loop and loop["active"])
    unjudged = (
        experiments.describe_unjudged(Campaign.find(project, idle)) if idle and is_settled else ""
    )
    facts = [overview.facts(each) for each in campaigns]
    return {**status, "project": str(project.root), "unjudged": unjudged, "campaigns": facts}


def of_loop(project: Project) -> Status:
    loop = statefile.load(project)
    row = None if loop else history.journal(project).last("end")
    last = (
        {key: value for key, value in row.items() if key not in ("format", "type")} if row else None
    )
    return {
        "loop": {**_live(loop), "phase": phase.current(project)} if loop else None,
        "last": last,
    }


def _live(loop: Loop) -> dict[str, Any]:
    rules = loop.rules
    return {
        "active": loop.active,
        "iteration": loop.iteration,
        "max_iterations": rules.max_iterations,
        "status": loop.status,
        "completion_promise": rules.completion_promise,
        "session_id": loop.session_id,
        "started_at": loop.started_at,
        "campaign": loop.campaign,
        "driver": loop.seat.driver,
        "seconds": round(loop.seconds, 1),
        "max_time": rules.max_time,
        "tokens": loop.progress.tokens,
        "max_tokens": rules.max_tokens,
        "cost_usd": loop.progress.cost_usd,
        "terms": loop.terms,
        "task": loop.task,
    }


def render(status: Status, form: str = "text") -> str:
    if form == "json":
        return json.dumps(status, indent=2)
    table = overview.as_table(status["campaigns"], form)
    if form == "csv":
        return table
    has_loop = status["loop"] or status["last"] or not table
    warnings = [
        line for each in status["campaigns"] for line in overview.warnings(each, status["project"])
    ]
    opening, closing = (
        describe_loop(status) if has_loop else "",
        text.lines(*warnings, status["unjudged"]),
    )
    if form == "markdown":
        opening, closing = (
            "  \n".join(tables.escape(line.strip()) for line in part.splitlines())
            for part in (opening, closing)
        )
    return "\n\n".join(filter(None, [opening, table, closing]))


def describe_loop(status: Status, *, terms: bool = True) -> str:
    if loop := status["loop"]:
        return text.lines(_describe_live(loop), approvals.describe(loop["terms"]) if terms else "")
    if last := status["last"]:
        return text.lines(
            f"No loop is running. The last one: {text.one_line(last['task'], 80)}",
            f"  {history.describe_end(last)}",
            f"  {last['tokens']:,} tokens; ended {last['at']}",
        )
    return NEVER_USED


def _describe_live(loop: dict[str, Any]) -> str:
    def of(limit: float, shown: str) -> str:
        return f" of {shown}" if limit else ""

    used = [
        f"iteration {loop['iteration']}" + of(loop["max_iterations"], loop["max_iterations"]),
        clock.span(round(loop["seconds"])) + of(loop["max_time"], clock.span(loop["max_time"])),
        f"{loop['tokens']:,}" + of(loop["max_tokens"], f"{loop['max_tokens']:,}") + " tokens",
    ]
    state = "Running" if loop["active"] else "Paused"
    if not loop["session_id"]:
        state = "Unowned (/iloop:resume takes it)"
    return text.lines(
        f"{state}: {text.one_line(loop['task'], 80)}",
        f"  {', '.join(used)}",
        f"  {text.one_line(loop['status'], 500)}" if loop["status"] else "",
    )
