"""What the commands share."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import click

from iloop.claude import bash, liveness
from iloop.optimize.campaign.campaign import Campaign
from iloop.record import activity
from iloop.record.activity import Activity
from iloop.record.project import Project
from iloop.system import clock, places, secrets, text
from iloop.system.errors import IloopError, Problem
from iloop.system.process import processes, sandbox
from iloop.system.settings import Option, Values

Command = TypeVar("Command", bound=Callable[..., Any])
PASSED_ON = "words after --"
_SECONDS_BETWEEN_LINES = 10  # A model may have to read them all.
_ERASE = "\r\x1b[K"


class PassesWordsOn(click.Command):
    """What follows `--` is another program's. click alone would take it for more arguments."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        ctx.meta[PASSED_ON] = args[end + 1 :]
        return super().parse_args(ctx, args[:end])


def project() -> Project:
    """The project around the current folder, with a loop that has died marked as paused."""
    found = bash.project() or Project.around(Path.cwd())
    say(liveness.reconcile(found, is_user=not bash.session_id()), err=True)
    return found


def require_room_for_approvals() -> None:
    """Claude Code's sandbox keeps iloop's own folder read-only, and must go on doing so."""
    folder = next(filter(Path.exists, (places.state(), *places.state().parents)))
    if sandbox.is_inside() and not os.access(folder, os.W_OK):
        raise IloopError(Problem.APPROVAL_IN_SANDBOX)


def say(message: str, *, err: bool = False) -> None:
    if activity.listeners and sys.stderr.isatty():
        click.echo(_ERASE, err=True, nl=False, color=True)
    if bash.session_id() or processes.is_supervised():  # A model reads it.
        message = secrets.masked(message)
    if message:
        click.echo(text.plain(message), err=err)


def declared(options: Iterable[Option]) -> Callable[[Command], Command]:
    """Give a command the very options that the slash commands read."""

    def decorate(command: Command) -> Command:
        for option in reversed(list(options)):
            command = _click_option(option)(command)
        return command

    return decorate


def _click_option(option: Option) -> Callable[[Command], Command]:
    def parse(written: str) -> Any:
        try:
            return option.kind.parse(written)
        except ValueError as error:
            raise click.BadParameter(f"it {error}") from None

    declare = partial(click.option, option.flag, option.key, help=option.help)
    if not option.metavar:
        return declare(is_flag=True, default=None)
    return declare(metavar=option.metavar, type=parse, multiple=option.kind.many)


def given(values: Values) -> Values:
    """The declared options that were really typed."""
    typed = {}
    for key, value in values.items():
        if value is None or value is False or value == ():
            continue
        typed[key] = list(value) if isinstance(value, tuple) else value
    return typed


def campaign_names(_context: object, _parameter: object, begun: str) -> list[str]:
    names = (campaign.name for campaign in Campaign.all(Project.around(Path.cwd())))
    return [name for name in names if name.startswith(begun)]


def campaign_name(command: Command) -> Command:
    return click.argument("name", required=False, shell_complete=campaign_names)(command)


def show_progress() -> None:
    """One line that rewrites itself in a terminal, and plain lines anywhere else."""

    printed: dict[str, float] = {}

    def show(doing: Activity) -> None:
        if sys.stderr.isatty():
            click.echo(f"{_ERASE}{doing}\r", err=True, nl=False, color=True)
        elif clock.now() > printed.get(doing.stage, 0) + _SECONDS_BETWEEN_LINES:
            printed[doing.stage] = clock.now()
            click.echo(str(doing), err=True)

    activity.listeners.append(show)
