"""Commands that only show things."""

from __future__ import annotations

import sys
from typing import Any

import click

from iloop.cli.common import campaign_name, declared, given, project, say
from iloop.cli.main import example
from iloop.loop import driving
from iloop.optimize.campaign.campaign import Campaign
from iloop.record.project import Project
from iloop.report import histories, publishing, views
from iloop.report import status as status_view
from iloop.report import statusline as statusline_view
from iloop.report.campaign_history import CampaignHistory
from iloop.system import dependencies


@click.command(epilog=example("iloop status", "iloop status --domain api --format csv"))
@campaign_name
@declared(status_view.OPTIONS)
def status(name: str | None, **options: Any) -> None:
    """Show the loop, or how the last one ended, and every campaign."""
    say(status_view.show(project(), name, **given(options)))


@click.command(epilog=example("iloop watch"))
@campaign_name
def watch(name: str | None) -> None:
    """Follow the loop live. Piped, it prints plain lines until the loop stops."""
    dependencies.require("live")
    from iloop.report import live

    def look() -> tuple[Project, Campaign | None]:
        here = project()
        latest = here.with_latest_loop()
        found = histories.find(here, name) if name or Campaign.all(here) else None
        if not isinstance(found, CampaignHistory):
            return latest, None
        campaign = found.campaign
        if running := driving.driving_loop(campaign):
            return running.project, campaign
        return latest, campaign

    live.watch(look)


@click.command(epilog=example('"statusLine": {"type": "command", "command": "iloop statusline"}'))
def statusline() -> None:
    """Print one line for Claude Code's status line; nothing when no loop runs."""
    say(statusline_view.line())


@click.command(epilog=example("iloop log", "iloop log parser"))
@campaign_name
def log(name: str | None) -> None:
    """List a campaign's experiments, or a task's iterations."""
    found = histories.find(project(), name)
    if isinstance(found, CampaignHistory):
        views.refresh(found.campaign, chart=False)
    say(histories.log(found))


@click.command(epilog=example("iloop show 7"))
@click.argument("number", metavar="N", type=int)
@campaign_name
def show(number: int, name: str | None) -> None:
    """Show one experiment or iteration: its verdict, evidence and patch."""
    say(histories.show(histories.find(project(), name), number))


@click.command(epilog=example("iloop diff", "iloop diff --since best"))
@campaign_name
@click.option("--since", metavar="N|best", help="Of a task: since that iteration.")
def diff(name: str | None, since: str | None) -> None:
    """Print what has changed since a task began, or a campaign's keeps as one patch."""
    patch, note = histories.find(project(), name).diff(since)
    say(note, err=True)
    if sys.stdout.isatty():
        say(patch.decode(errors="replace").rstrip("\n"))
    else:
        sys.stdout.buffer.write(patch)  # Byte for byte, so that `git apply` can take it.


@click.command(
    epilog=example("iloop report parser", "iloop report --format markdown >description.md")
)
@campaign_name
@declared(publishing.OPTIONS)
def report(name: str | None, **options: Any) -> None:
    """Write a page on a campaign or a task, or print a pull-request description."""
    say(publishing.report(project(), name, **given(options)))
