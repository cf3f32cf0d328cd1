"""What `iloop report` and /iloop:report do."""

from __future__ import annotations

from iloop.optimize.campaign import Campaign
from iloop.record.project import Project
from iloop.report import findings, page, pull_request, series, task, task_report, views
from iloop.report.page import Charts
from iloop.system import dependencies, files, settings, text
from iloop.system.errors import IloopError

OPTIONS = [
    settings.Option(
        "format",
        settings.choice("html", "markdown"),
        "--format html|markdown",
        "markdown prints a pull-request description",
        "html",
    )
]


def report(here: Project, name: str | None, format: str = "html") -> str:
    """Reads the record, and runs none of the user's commands."""
    if project := task.meant(here, name):
        return task_report.report(project, format)
    campaign = Campaign.find(here, name)
    if format == "markdown":
        return pull_request.describe(campaign)
    views.refresh(campaign, chart=False)
    found = findings.gather(campaign)
    charts = _charts(campaign)
    files.write(campaign.paths.page, page.render(campaign, found, charts), durable=False)
    lines = [
        f"{campaign.name}: {found.result}. {found.evidence}",
        *found.caveats,
        f"Page:  {campaign.paths.page}",
    ]
    if found.alarm:
        lines.insert(0, f"WARNING: {found.alarm}")
    if charts.light:
        lines.append(f"Chart: {campaign.paths.chart}")
    else:
        lines.append(f"There is no chart: {charts.why_missing}")
    return text.lines(*lines)


def _charts(campaign: Campaign) -> Charts:
    history = series.of(campaign)
    try:
        dependencies.require("chart")
        light = views.draw(campaign, history)
        from iloop.report import chart

        return Charts(light, chart.png(campaign.name, history, chart.DARK))
    except IloopError as error:
        return Charts(why_missing=str(error))
    except Exception as error:  # The page is worth having without it.
        return Charts(why_missing=f"drawing it failed with {text.one_line(repr(error), 300)}")
