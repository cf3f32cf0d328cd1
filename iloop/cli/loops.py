"""Commands on the live loop."""

from __future__ import annotations

import os
import sys
import time
from pathlib import Path

import click

from iloop.agents.claude_fields import ROUND_VARIABLE
from iloop.ci import judging
from iloop.claude import bash
from iloop.cli.common import project, require_room_for_approvals, say
from iloop.cli.main import example
from iloop.loop import control, driving, remote_checks
from iloop.loop.start import first_runs
from iloop.loop.state import history, statefile
from iloop.loop.task import consent
from iloop.record.project import Project
from iloop.system import text
from iloop.system.errors import IloopError, Problem
from iloop.system.process import processes
from iloop.system.process.result import never
from iloop.system.settings import TEXT
from iloop.tree.repository import Repository

_CI_WORDS = {judging.GREEN: "Green", judging.RED: "Red", judging.PENDING: "Pending"}
_SECONDS_BETWEEN_LOOKS = 10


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


@click.command(
    epilog=example('iloop verify "pytest -q" "mypy src"', 'iloop verify --drop "mypy src"')
)
@click.argument("commands", metavar="CMD...", nargs=-1)
@click.option("--replace", metavar="OLD", help="The check whose place it takes.")
@click.option("--drop", metavar="OLD", help="A check to remove.")
def verify(commands: tuple[str, ...], replace: str | None, drop: str | None) -> None:
    """Add checks that must pass for the loop's promise to count. Each CMD is one shell line."""
    try:
        lines = [TEXT.parse(command) for command in commands]
    except ValueError as error:
        raise click.UsageError(f"CMD {error}.") from None
    if bool(lines) == bool(drop) or (drop and replace):
        raise click.UsageError("Give CMD, CMD --replace OLD, or --drop OLD.")
    if lines[1:] and not any(" " in line for line in lines) and "/" not in lines[0]:
        raise click.UsageError("Put quotes around each whole command.")

    require_room_for_approvals()
    here = driving.project_with_loop(project())
    loop = control.require_loop(here)
    by_model = bool(bash.session_id())
    is_in_round = os.environ.get(ROUND_VARIABLE) == str(here.root)
    if replace or drop:
        _require_user("/iloop:verify --drop CMD")
    if by_model and not (is_in_round or loop.belongs_to(bash.session_id())):
        raise IloopError(Problem.OTHERS_LOOP)
    say(first_runs.bind(here, loop, lines, by_model=by_model, replacing=replace or drop or ""))


@click.command(epilog=example("iloop accept", "iloop accept test_needs_redis"))
@click.argument("names", metavar="[NAME]...", nargs=-1)
def accept(names: tuple[str, ...]) -> None:
    """Accept what the loop's pause lists, or waive the named tests or items."""
    _require_user("/iloop:accept")
    here = driving.project_with_loop(project())
    loop = control.require_loop(here)
    say(consent.accept(here, loop, list(names)))
    if not loop.active:
        say("To go on, type /iloop:resume, or run the same `iloop run` command again.")


def _require_user(slash_command: str) -> None:
    if bash.session_id() or processes.is_supervised():
        raise IloopError(Problem.ONLY_THE_USER, command=slash_command)


@click.command(epilog=example("iloop ci", "git push && iloop ci --wait"))
@click.option("--wait", is_flag=True, help="Ask again until it is no longer pending.")
@click.option("--required", is_flag=True, help="Count only the checks that a merge requires.")
@click.option("--since", metavar="COMMIT", help="Its checks and tests must still run.")
def ci(wait: bool, required: bool, since: str | None) -> None:
    """Say whether GitHub's checks are green for the files on disk.

    Exits 0 green, 1 red, 75 pending.
    """
    here = Project.around(Path.cwd()).with_latest_loop()
    standard = judging.Standard()
    if loop := statefile.load(here):
        rows = history.rows_of(here, loop.progress.id)
        standard = remote_checks.standard(here, loop, rows)
    if since and not Repository(here).resolve(since):
        raise IloopError(Problem.NO_REVISION, name=[since])
    standard.since, standard.only_required = since or standard.since, required

    said = ""
    while True:
        report = judging.look(here, standard, never)
        line = f"{_CI_WORDS[report.exit_code]}: {text.sentence(report.why)}"
        say(text.lines(line if line != said else "", report.details))
        if not (wait and report.exit_code == judging.PENDING):
            sys.exit(report.exit_code)
        said = line
        time.sleep(_SECONDS_BETWEEN_LOOKS)
