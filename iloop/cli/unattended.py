"""Commands for long campaigns: fresh contexts, schedules and audits."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import click

from iloop.claude import liveness
from iloop.cli import common
from iloop.cli.campaigns import by_hand
from iloop.cli.common import campaign_name, declared, example, project, say
from iloop.loop import driving, plan, request
from iloop.loop import schedule as schedules
from iloop.loop.outcome import Finish, Outcome
from iloop.loop.state import Loop
from iloop.optimize import audit as audits
from iloop.optimize import guidance
from iloop.optimize.bindings import Bindings
from iloop.optimize.campaign import Campaign
from iloop.optimize.git import worktrees
from iloop.optimize.verdict import CRASHES_IN_A_ROW
from iloop.record.project import Project
from iloop.report import audit as audit_view
from iloop.report import scheduler
from iloop.run.proposer import Launch
from iloop.run.runner import Runner
from iloop.system import settings, text
from iloop.system.errors import IloopError
from iloop.system.settings import COUNT, NUMBER, SWITCH, TEXT, Option

_RUN_OPTIONS = [
    Option("budget", COUNT, "--max N", "This run's budget; 0 is no limit (8, or 20 for a task)"),
    Option("task", TEXT, "--task TEXT", "Run a task loop instead of a campaign"),
    Option("max_budget_usd", NUMBER, "--max-budget-usd USD", "End when the run has cost this"),
    Option("worktree", SWITCH, "--worktree", "Run the campaign in a git worktree of its own"),
    Option("scheduled", SWITCH, "--scheduled", "Do nothing after five crashes, or while paused"),
    *settings.options(Launch),
    *(each for each in settings.options(Bindings) if each.key == "target"),
    Option("patience", COUNT, "--patience N", "End after this many misses in a row"),
    *request.TASK_OPTIONS,
]
_EXIT_CODES = {"done": 0, "budget": 0, "patience": 0, "aborted": 4, "crashes": 4, "cancelled": 6}
_LIMIT_REACHED, _PAUSED = 3, 5


class _PassesFlagsOn(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        ctx.meta["flags for claude"] = args[split + 1 :]
        return super().parse_args(ctx, args[:split])


@click.command(
    cls=_PassesFlagsOn,
    epilog=example(
        "iloop run parser --max 50 --max-budget-usd 20",
        "iloop run --task 'get CI green' --until 'pytest -q' -- --allowedTools Bash",
    ),
)
@campaign_name
@declared(_RUN_OPTIONS)
@click.pass_context
def run(context: click.Context, /, name: str | None, **options: Any) -> None:
    """Run a campaign or a task with a fresh headless Claude in each round.

    Flags after -- go to claude. Exits 0 done or budget spent, 3 a limit cut it short, 4 aborted
    or crashing, 5 paused, 6 cancelled, 130 interrupted.
    """
    here = project()
    given = request.with_rooted_globs(common.given(options), here.root)
    launch = settings.pick(Launch, given)
    launch.extra = context.meta["flags for claude"]
    is_task = "task" in given or "task_file" in given
    here, loop = (here, _task(name, given)) if is_task else _campaign(here, name, given)
    common.show_progress()
    result = Runner(here, loop, launch, say).run(replace=given.get("replace", False))
    sys.exit(_exit_code(here, loop, result))


def _task(name: str | None, given: dict[str, Any]) -> Loop:
    if name or given.keys() & {"parallel", "worktree", "patience", "target"}:
        raise IloopError("--task takes no NAME, --parallel, --worktree, --patience or --target.")
    limit = {"max_iterations": given["budget"]} if "budget" in given else {}
    return request.task_loop(given.get("task", ""), {**given, **limit}, Path.cwd())


def _campaign(here: Project, name: str | None, given: dict[str, Any]) -> tuple[Project, Loop]:
    campaign = Campaign.find(here, name)
    campaign.require_approval()
    if given.get("scheduled"):
        driving.refuse_tick(campaign)
        if campaign.tally().crashes_in_a_row >= CRASHES_IN_A_ROW:
            say(
                f"Skipped: {campaign.name} keeps crashing. Run it by hand until it does not.",
                err=True,
            )
            sys.exit(_EXIT_CODES["crashes"])
    if given.get("worktree") or worktrees.moved_out(campaign):
        if busy := driving.driving_loop(campaign):
            raise IloopError(f"{campaign.name} is running in {busy[0].root}. Pause it first.")
        campaign, notice = worktrees.move_out(campaign)
        say(
            text.lines(
                f"Working in {campaign.project.root}", notice, liveness.reconcile(campaign.project)
            )
        )
    return campaign.project, plan.again(campaign, {"patience": 0, **given})


def _exit_code(here: Project, loop: Loop, result: Outcome) -> int:
    if not isinstance(result, Finish):
        return _PAUSED
    if loop.campaign and Campaign(here, loop.campaign).failed_check():
        return _EXIT_CODES["crashes"]
    return _EXIT_CODES.get(result.reason, _LIMIT_REACHED)


@click.command(epilog=example("iloop schedule parser daily --print cron"))
@click.argument("name", shell_complete=common.campaign_names)
@click.argument("interval", metavar="10m|1h|daily|weekly|monthly|'CRON LINE'")
@click.option(
    "--print",
    "form",
    type=click.Choice(["cron", "systemd"]),
    default="cron",
    help="Which scheduler (default cron).",
)
def schedule(name: str, interval: str, form: str) -> None:
    """Print an entry that runs one experiment a tick. It installs nothing."""
    campaign = Campaign.find(project(), name)
    campaign.require_approval()
    entry = scheduler.crontab if form == "cron" else scheduler.systemd
    say(entry(campaign, schedules.cron_for(interval)))


@click.command(epilog=example("iloop audit parser --remeasure"))
@campaign_name
@click.option("--remeasure", is_flag=True, help="Try the promising discards again, harder.")
def audit(name: str | None, remeasure: bool) -> None:
    """List the verdicts that deserve a second look."""
    say(audit_view.describe(Campaign.find(project(), name)))
    if remeasure:
        common.show_progress()
        with by_hand(name) as campaign:
            campaign.require_approval()
            for result in audits.remeasure(campaign):
                say(result if isinstance(result, str) else guidance.verdict_line(result))
