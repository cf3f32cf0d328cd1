"""Commands for long campaigns: fresh contexts and schedules."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import click

from iloop.agents import headless
from iloop.agents.agent import Agent, AgentOptions, CommandAgent
from iloop.claude import liveness
from iloop.cli import common
from iloop.cli.common import campaign_name, declared, project, say
from iloop.cli.main import example
from iloop.loop import desktop, driving
from iloop.loop import schedule as schedules
from iloop.loop.start import plan, request
from iloop.loop.state import lifecycle
from iloop.loop.state.history import EndReason
from iloop.loop.state.lifecycle import Ended, StepResult
from iloop.loop.state.loop import Loop
from iloop.optimize import worktrees
from iloop.optimize.campaign.bindings import Bindings
from iloop.optimize.campaign.campaign import Campaign
from iloop.record import approvals
from iloop.record.project import Project
from iloop.report import scheduler
from iloop.run import pool
from iloop.run.pool import Pool
from iloop.run.proposer import AGENTS, Proposer, RunOptions
from iloop.run.runner import Runner
from iloop.system import claude_settings, settings
from iloop.system.errors import IloopError, Problem
from iloop.system.process import detached
from iloop.system.settings import COUNT, DURATION, NUMBER, SWITCH, TEXT, Option, Values

_RUN_OPTIONS = [
    Option("budget", COUNT, "--max N", "This run's budget; 0 is no limit (8, or 20 for a task)"),
    Option("task", TEXT, "--task TEXT", "Run a task instead of a campaign"),
    Option(
        "push", SWITCH, "--push", "Commit and push each iteration of a task to the current branch"
    ),
    Option("max_budget_usd", NUMBER, "--max-budget-usd USD", "End when the run has cost this"),
    Option("worktree", SWITCH, "--worktree", "Run the campaign in a git worktree of its own"),
    Option("scheduled", SWITCH, "--scheduled", "Do nothing after five crashes, or while paused"),
    *settings.options(AgentOptions),
    *settings.options(RunOptions),
    *(each for each in settings.options(Bindings) if each.key == "target"),
    Option("patience", COUNT, "--patience N", "End after this many misses in a row"),
    Option("max_wait", DURATION, "--max-wait TIME", "Wait for idle background work (30s)"),
    *(each for each in request.TASK_OPTIONS if each.key != "max_wait"),
]
_SECONDS_FOR_LAST_NOTICE = 3
_EXIT_LIMIT_REACHED = 3
_EXIT_FAILED = 4
_EXIT_PAUSED = 5
_EXIT_CODES = {
    EndReason.DONE: 0,
    EndReason.BUDGET: 0,
    EndReason.PATIENCE: 0,
    EndReason.ABORTED: _EXIT_FAILED,
    EndReason.CRASHES: _EXIT_FAILED,
    EndReason.CANCELLED: 6,
}


@click.command(
    cls=common.PassesWordsOn,
    epilog=example(
        "iloop run parser --max 50 --max-budget-usd 20",
        "iloop run --task 'get CI green' --until 'pytest -q' -- --allowedTools Bash",
    ),
)
@campaign_name
@declared(_RUN_OPTIONS)
@click.pass_context
def run(context: click.Context, /, name: str | None, **options: Any) -> None:
    """Run a campaign or a task with a fresh Claude, or another agent, each time.

    Flags after -- go to claude. Exits 0 done or budget spent, 3 a limit cut it short, 4 aborted
    or crashing, 5 paused, 6 cancelled, 130 interrupted.
    """
    claude_settings.flags = context.meta[common.PASSED_ON]
    here = home = project()
    given = request.with_rooted_globs(common.given(options), here)
    if given.keys() & {"gpus", "cpus"} and "ray" not in given:
        raise IloopError(Problem.ONLY_FOR_RAY)
    if "task" in given or "task_file" in given:
        if "budget" in given:
            given["max_iterations"] = given["budget"]
        loop = _task_loop(here, name, given)
    else:
        campaign = _campaign_to_run(here, name, given)
        here = campaign.project
        loop = plan.again(campaign, {"patience": 0, **given})
    if "ray" in given and not loop.options.unsandboxed and approvals.sandbox_of(here):
        raise IloopError(Problem.RAY_OUTSIDE_SANDBOX)
    agent = _agent(given, context.meta[common.PASSED_ON])
    if loop.needs_claude_to_review:
        headless.require_program()  # Claude reviews, whoever proposes.
    if loop.needs_claude_to_review or isinstance(agent, headless.HeadlessClaude):
        say(headless.describe_billing())
    common.show_progress()
    try:
        with _proposer(here, loop, agent, settings.pick(RunOptions, given)) as proposer:
            result = Runner(proposer, loop, _tell).run(given.keys())
    finally:
        detached.wait_for_last(_SECONDS_FOR_LAST_NOTICE)
    if isinstance(result, Ended) and here.key != home.key:
        lifecycle.remember_end(home, loop, ran_in=here)
    sys.exit(_exit_code(here, loop, result))


def _agent(given: Values, flags: list[str]) -> Agent:
    options = settings.pick(AgentOptions, given)
    options.flags = flags
    if options.agent not in AGENTS and options != AgentOptions(agent=options.agent):
        raise IloopError(Problem.ONLY_FOR_CLAUDE)
    return AGENTS.get(options.agent, CommandAgent)(options)


@contextmanager
def _proposer(here: Project, loop: Loop, agent: Agent, options: RunOptions) -> Iterator[Proposer]:
    if not (loop.campaign and (options.ray or options.parallel > 1)):
        yield Proposer(here, agent, options)
        return
    campaign = Campaign(here, loop.campaign)
    with pool.on_ray(options, campaign, _tell) if options.ray else nullcontext() as nodes:
        yield Pool(campaign, agent, options, nodes)


def _tell(message: str) -> None:
    say(message)
    desktop.send_to_terminal()


def _task_loop(here: Project, name: str | None, given: Values) -> Loop:
    if name or given.keys() & {"parallel", "ray", "worktree", "patience", "target"}:
        raise IloopError(Problem.ONLY_FOR_CAMPAIGNS)
    return request.task_loop(given.get("task", ""), given, here, Path.cwd())


def _campaign_to_run(here: Project, name: str | None, given: Values) -> Campaign:
    if "push" in given:
        raise IloopError(Problem.PUSH_OF_CAMPAIGN)
    campaign = Campaign.find(here, name)
    campaign.require_permit()
    if given.get("scheduled"):
        driving.require_free_for_tick(campaign)
        if campaign.counts().keeps_crashing():
            skipped = f"Skipped: {campaign.name} keeps crashing. Run it by hand until it does not."
            say(skipped, err=True)
            sys.exit(_EXIT_FAILED)
    if not (given.get("worktree") or worktrees.moved_out(campaign)):
        return campaign
    if busy := driving.driving_loop(campaign):
        raise IloopError(Problem.LOOP_RUNNING, folder=busy.project.root)
    moved, notice = worktrees.move_out(campaign)
    click.get_current_context().call_on_close(lambda: say(worktrees.remove_if_unused(campaign)))
    say(f"Working in {moved.project.root}")
    say(notice)
    say(liveness.reconcile(moved.project))
    return moved


def _exit_code(here: Project, loop: Loop, result: StepResult) -> int:
    if not isinstance(result, Ended):
        return _EXIT_PAUSED
    if loop.campaign and Campaign(here, loop.campaign).failed_check():
        return _EXIT_FAILED
    return _EXIT_CODES.get(result.reason, _EXIT_LIMIT_REACHED)


@click.command(epilog=example("iloop schedule parser daily --print cron"))
@click.argument("name", shell_complete=common.campaign_names)
@click.argument("interval", metavar="10m|1h|daily|weekly|monthly|'CRON LINE'")
@click.option(
    "--print",
    "form",
    type=click.Choice(list(scheduler.FORMS)),
    default="cron",
    help="Which scheduler (default cron).",
)
def schedule(name: str, interval: str, form: str) -> None:
    """Print an entry that runs one experiment each time. It installs nothing, but says how."""
    campaign = Campaign.find(project(), name)
    campaign.require_permit()
    entry = scheduler.FORMS[form](campaign, schedules.cron_for(interval))
    say(entry.text)
    say(entry.advice, err=True)
