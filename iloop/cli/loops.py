"""Commands on the live loop."""

from __future__ import annotations

import os

import click

from iloop.agents.claude_fields import ROUND_VARIABLE
from iloop.claude import bash
from iloop.cli.common import project, say
from iloop.cli.help import example
from iloop.loop import control, driving
from iloop.loop.start import first_runs
from iloop.system.errors import IloopError
from iloop.system.settings import TEXT


@click.command(epilog=example("iloop pause"))
def pause() -> None:
    """Pause the loop; /iloop:resume goes on."""
    say(control.pause(driving.project_with_loop(project())))


@click.command(epilog=example("iloop cancel"))
def cancel() -> None:
    """End the loop now."""
    say(control.cancel(driving.project_with_loop(project())))


@click.command(epilog=example('iloop hint "the flaky test is test_retry"'))
@click.argument("words", metavar="TEXT", nargs=-1, required=True)
def hint(words: tuple[str, ...]) -> None:
    """Tell the next iteration something, once."""
    say(control.hint(driving.project_with_loop(project()), " ".join(words)))


@click.command(epilog=example('iloop verify "pytest -q"'))
@click.argument("command", metavar="CMD")
def verify(command: str) -> None:
    """Add a check that must pass for the loop's promise to count. CMD is one shell line."""
    try:
        command = TEXT.parse(command)
    except ValueError as error:
        raise click.UsageError(f"CMD {error}.") from None
    loops_project = driving.project_with_loop(project())
    loop = control.require_loop(loops_project)
    by_model = bool(bash.session_id())
    is_in_round = os.environ.get(ROUND_VARIABLE) == str(loops_project.root)
    if by_model and not (is_in_round or loop.belongs_to(bash.session_id())):
        raise IloopError(
            "The loop is another conversation's.", "Add the check there, or in a terminal."
        )
    say(first_runs.bind(loops_project, loop, command, by_model=by_model))
