"""The command that writes a campaign or a task loop up."""

from __future__ import annotations

from typing import Any

import click

from iloop.cli.common import campaign_name, declared, given, project, say
from iloop.cli.help import example
from iloop.report import publishing


@click.command(
    epilog=example("iloop report parser", "iloop report --format markdown >description.md")
)
@campaign_name
@declared(publishing.OPTIONS)
def report(name: str | None, **options: Any) -> None:
    """Write a page on a campaign or a task loop, or print a pull-request description."""
    say(publishing.report(project(), name, **given(options)))
