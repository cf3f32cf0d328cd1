"""The command that writes a campaign up."""

from __future__ import annotations

from typing import Any

import click

from iloop.cli.common import campaign_name, declared, given, project, say
from iloop.cli.help import example
from iloop.optimize.campaign import Campaign
from iloop.report import publishing


@click.command(
    epilog=example("iloop report parser", "iloop report --format markdown >description.md")
)
@campaign_name
@declared(publishing.OPTIONS)
def report(name: str | None, **options: Any) -> None:
    """Write a campaign's chart and page, or print a pull-request description."""
    say(publishing.report(Campaign.find(project(), name), **given(options)))
