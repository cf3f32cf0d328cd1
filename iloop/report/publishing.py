"""What `iloop report` and /iloop:report do."""

from __future__ import annotations

from iloop.optimize.campaign import Campaign
from iloop.record.project import Project
from iloop.report import page, series, tables, text_views, views
from iloop.report.campaign_history import CampaignHistory
from iloop.report.history import Findings, History
from iloop.report.page import Charts
from iloop.system import dependencies, files, settings, text
from iloop.system.concerns import Concern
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
    history = text_views.find(here, name)
    found = history.findings()
    if format == "markdown":
        return _pull_request(history, found)

    charts = _charts(history.campaign) if isinstance(history, CampaignHistory) else None
    files.write(history.page, page.render(history, found, charts), durable=False)
    lines = [
        found.alarm and Concern.OBSTACLE.about(why=found.alarm),
        f"{history.name}: {text.sentence(found.result)} {found.evidence}".strip(),
        *found.caveats,
        f"Page:  {history.page}",
    ]
    if charts:
        lines.append(
            f"Chart: {charts.file}" if charts.file else f"There is no chart: {charts.why_missing}"
        )
    return text.lines(*lines)


def _pull_request(history: History, found: Findings) -> str:
    blocks = [f"## {_words(history.goal or history.name, 200)}"]
    if found.alarm:
        blocks.append(f"> [!CAUTION]\n> {_words(found.alarm)}")
    blocks.append(" · ".join(filter(None, [f"**{_words(found.result)}**", _words(found.metric)])))
    blocks.append(_words(found.evidence))
    blocks += [f"> [!NOTE]\n> {_words(caveat)}" for caveat in found.caveats]
    if found.changes and found.changes.rows:
        blocks += ["### Changes", tables.markdown(*found.changes)]

    cost = found.cost and f" Cost: {_words(found.cost)}."
    blocks += ["### Method", f"{found.counts}.{cost}", _code_block(found.commands)]
    return "\n\n".join(filter(None, blocks))


def _code_block(commands: dict[str, str]) -> str:
    listed = text.lines(
        *(f"{role}: {text.clip(text.plain(commands[role]), 1000)}" for role in commands)
    )
    fence = "```"
    while fence in listed:
        fence += "`"
    return listed and f"{fence}text\n{listed}\n{fence}"


def _words(words: str, limit: int = 1000) -> str:
    return tables.escape(text.one_line(words, limit))


def _charts(campaign: Campaign) -> Charts:
    views.refresh(campaign, chart=False)
    history = series.of(campaign)
    try:
        dependencies.require("chart")
        light = views.draw(campaign, history)
        from iloop.report import chart

        return Charts(light, chart.png(campaign.name, history, chart.DARK), campaign.paths.chart)
    except IloopError as error:
        return Charts(why_missing=str(error))
    except Exception as error:  # The page is worth having without it.
        return Charts(why_missing=f"drawing it failed with {text.one_line(repr(error), 300)}")
