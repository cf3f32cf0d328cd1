"""Commands on the live loop."""

from __future__ import annotations

import click

from iloop.cli.common import project, say
from iloop.cli.help import example
from iloop.loop import control, driving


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
