"""Commands about the installation and its files."""

from __future__ import annotations

import sys
from pathlib import Path

import click
from click.shell_completion import shell_complete

from iloop.claude import installation
from iloop.cli.common import campaign_name, project, say
from iloop.cli.main import example
from iloop.loop import driving
from iloop.optimize import cleaning
from iloop.optimize.campaign.campaign import Campaign
from iloop.record import locks
from iloop.record.project import Project
from iloop.system.errors import IloopError, Problem
from iloop.system.files import MEGABYTE


@click.command("plugin-dir", epilog=example('claude --plugin-dir "$(iloop plugin-dir)"'))
def plugin_dir() -> None:
    """Print a plugin folder that uses this installation."""
    click.echo(installation.plugin_folder())


@click.command(epilog=example("iloop doctor"))
def doctor() -> None:
    """Check Python, dependencies, git, Claude Code, hooks and state. Exits 1 on a fault."""
    diagnoses = list(installation.examine(Project.around(Path.cwd())))
    for subject, fact, remedy in diagnoses:
        if remedy:
            say(f"FAULT  {subject}: {fact}\n       {remedy}")
        else:
            say(f"ok     {subject}: {fact}")
    if any(each.remedy for each in diagnoses):
        sys.exit(1)


@click.command(epilog=example("iloop clean parser --yes"))
@campaign_name
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
def clean(name: str | None, yes: bool) -> None:
    """Free a finished campaign's space. Its history, patches and branch stay."""
    here = project()
    campaign = Campaign.find(here, name) if name or Campaign.all(here) else None
    if campaign and (driving.live_loop(campaign) or campaign.paths.schedule.exists()):
        raise IloopError(Problem.NOT_FINISHED, name=campaign.name)
    items = cleaning.removable(here, campaign)
    if not items:
        say("There is nothing to free.")
        return
    say(f"This deletes from {campaign.name}:" if campaign else "This deletes:")
    for what, path, size in items:
        say(f"  {size / MEGABYTE:7.1f} MB  {what} ({path})")
    if not yes:
        if not sys.stdin.isatty():
            raise IloopError(Problem.NOT_CONFIRMED)
        click.confirm("Go ahead?", abort=True)
    with locks.tree(here, wait=5):
        say(cleaning.remove(here, items, campaign))
    say(f"Freed {sum(item.size for item in items) / MEGABYTE:.1f} MB.")


@click.command(epilog=example('eval "$(iloop completion bash)"'))
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, /, shell: str) -> None:
    """Print a script that completes commands, flags and campaign names."""
    shell_complete(context.find_root().command, {}, "iloop", "_ILOOP_COMPLETE", f"{shell}_source")
