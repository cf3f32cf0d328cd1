"""Driving a campaign by hand."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import click

from iloop.agents import headless
from iloop.claude import bash, transcript
from iloop.claude.event import LIMITS
from iloop.cli import common
from iloop.cli.common import campaign_name, declared, project, say
from iloop.cli.main import example
from iloop.loop import driving
from iloop.loop.start import plan, request, starting
from iloop.loop.state import statefile
from iloop.optimize import experiment, final_check, guidance, overruling, summary
from iloop.optimize.campaign import runfile
from iloop.optimize.campaign.campaign import Campaign
from iloop.optimize.campaign.rows import Experiment
from iloop.optimize.campaign.state import Status
from iloop.optimize.campaign.verdict import Cause
from iloop.optimize.experiment import NotJudged
from iloop.optimize.landing import land as landing
from iloop.optimize.reference import baseline
from iloop.optimize.trial.trial import Proposal
from iloop.proof.review import Reviewer
from iloop.record import layout, mailbox
from iloop.record.approvals import Context, Permit
from iloop.record.mailbox import Hook
from iloop.report import histories, views
from iloop.system import stored, text
from iloop.system.errors import IloopError, Problem
from iloop.tree import aside

_EXIT_CODES = {Status.KEEP: 0, Status.DISCARD: 3, Status.CRASH: 4, Status.REWORK: 5}
_EXIT_NOT_JUDGED = 6
_NOT_IN_JSON = ("standing", "token", "patch_id", "before", "after", "attempt", "held_out")


@contextmanager
def _measuring_by_hand(name: str | None, *, quiet: bool = False) -> Iterator[Campaign]:
    """The campaign, locked, with progress shown. With `quiet`, notices go to stderr."""
    common.show_progress()
    campaign = Campaign.find(project(), name)
    with driving.by_hand(campaign, partial(say, err=quiet)):
        yield campaign


def _reviewer(campaign: Campaign) -> Reviewer | None:
    return headless.opinion if campaign.bindings.review else None


@click.command(
    epilog=example(
        "iloop optimize 'make parse() faster' --edit 'src/**' \\",
        "    --gate 'pytest -q' --metric 'python bench.py'",
    )
)
@click.argument("goal", nargs=-1)
@declared(request.OPTIMIZE_OPTIONS)
@click.option("--save", is_flag=True, help="Write the options to loop.run.yaml, if there is none.")
def optimize(goal: tuple[str, ...], save: bool, **options: Any) -> None:
    """Set up a campaign and take its baseline.

    Called from Claude's Bash tool, it also starts a loop in that conversation.
    """
    common.require_room_for_approvals()
    here = project()
    given = common.given(options)
    planned = plan.make(here, " ".join(goal), given, by_model=bool(bash.session_id()))
    if planned.missing_flags:
        raise IloopError(Problem.MISSING_OPTIONS, flags=planned.missing_flags)
    say(planned.loaded)
    common.show_progress()
    root = planned.campaign.project.root
    with runfile.saved(root, planned.loop.task, given) if save else nullcontext("") as notice:
        _begin(planned, replace=given.get("replace", False))
    say(notice)


def _begin(planned: plan.Plan, *, replace: bool) -> None:
    campaign = planned.campaign
    loop = planned.loop
    if bash.session_id():
        loop.session_id = bash.session_id()
        loop.driver = transcript.new_driver(bash.transcript(), "")
        started = starting.start(campaign.project, loop, LIMITS, replace=replace)
        mailbox.put(campaign.project, Hook.STARTED, started.message)
        say(f"{started.message}\n\n{started.prompt}")
    else:
        typed_by_user = Context(campaign.project, Permit(planned.bindings.terms))
        with driving.by_hand(campaign, say):
            about_start = baseline.prepare(typed_by_user, campaign, loop.task, planned.bindings)
        say(about_start)
        say(f"Next: make one change, then run `iloop step {campaign.name} -m 'what you changed'`.")
        say(f"To finish: iloop check {campaign.name}")
    views.refresh(campaign)


@click.command(epilog=example("iloop step -m 'cache the compiled pattern'"))
@campaign_name
@click.option("-m", "--message", default="", help="What the change is, in one line.")
@click.option("--json", "as_json", is_flag=True, help="Print the verdict as JSON.")
def step(name: str | None, message: str, as_json: bool) -> None:
    """Judge the working tree once, and keep or undo the change.

    Exits 0 keep, 3 discard, 4 crash, 5 rework (fix it and step again), 6 paused (not judged).
    """
    with _measuring_by_hand(name, quiet=as_json) as campaign:
        proposal = Proposal(message, "step", reviewer=_reviewer(campaign))
        result = experiment.judge(campaign.context(), campaign, proposal)
    if as_json:
        say(_as_json(campaign, result))
    elif isinstance(result, NotJudged):
        remedy = f"iloop optimize --name {campaign.name}"
        say(text.lines(f"Paused: {result.reason}.", result.notice))
        say(f"Fix that and step again, or count the current files as your own changes: {remedy}")
    else:
        _show_verdict(campaign, result)
    sys.exit(_EXIT_NOT_JUDGED if isinstance(result, NotJudged) else _EXIT_CODES[result.status])


def _as_json(campaign: Campaign, result: Experiment | NotJudged) -> str:
    fields: stored.Json
    if isinstance(result, NotJudged):
        fields = {
            "status": "paused",
            "cause": "interference",
            "reason": result.reason,
            "output": result.notice,
        }
    else:
        fields = {
            key: value for key, value in stored.dump(result).items() if key not in _NOT_IN_JSON
        }
        if notice := guidance.aftermath(campaign, result):
            fields["notice"] = notice
    state = campaign.require_state()
    fields.update(campaign=campaign.name, baseline=state.reference_value, best=state.best_value)
    return json.dumps(fields)


def _show_verdict(campaign: Campaign, row: Experiment) -> None:
    if bash.session_id():  # A model is driving the campaign by hand.
        say(text.lines(guidance.feedback(row), guidance.aftermath(campaign, row)))
    else:
        verdict = text.lines(guidance.verdict_line(row), guidance.benchmarks_line(row))
        say(text.lines(verdict, row.output, guidance.aftermath(campaign, row)))
    if row.status is Status.REWORK:
        say("The edit is still on disk. Fix it and step again, or undo it.")
    if row.state.has_reached(campaign.bindings.target):
        say("The target is reached.")
    if row.cause is Cause.UNPROVEN:
        say(f"To measure it again with more runs: iloop audit {campaign.name} --remeasure")


@click.command(epilog=example("iloop check parser"))
@campaign_name
def check(name: str | None) -> None:
    """Gate the best version again, measure it beside the baseline, and sum up."""
    with _measuring_by_hand(name) as campaign:
        say(summary.describe(campaign, final_check.run(campaign.context(), campaign)))
    views.refresh(campaign)
    if campaign.failed_check():
        sys.exit(_EXIT_CODES[Status.CRASH])


@click.command(epilog=example("iloop audit parser --remeasure"))
@campaign_name
@click.option("--remeasure", is_flag=True, help="Try the promising discards with more runs.")
def audit(name: str | None, remeasure: bool) -> None:
    """List the verdicts that deserve a second look."""
    campaign = Campaign.find(project(), name)
    say(overruling.audit(campaign))
    if remeasure:
        common.show_progress()
        with driving.by_hand(campaign, say):
            for line in overruling.remeasure(campaign.context(), campaign, _reviewer(campaign)):
                say(line)


def _experiment_number(written: str) -> int:
    if not written.lstrip("#").isdecimal():
        raise click.BadParameter(f"give an experiment's number from `iloop log`, not {written!r}.")
    return int(written.lstrip("#"))


@click.command(epilog=example("iloop keep 7", "iloop keep 7 parser"))
@click.argument("number", metavar="N", type=_experiment_number)
@campaign_name
def keep(number: int, name: str | None) -> None:
    """Keep a discarded experiment after all, or clear a keep's flag."""
    with _measuring_by_hand(name) as campaign:
        say(overruling.keep(campaign.context(), campaign, number))
    views.refresh(campaign)


@click.command(epilog=example("iloop drop 7", "iloop drop 7 parser"))
@click.argument("number", metavar="N", type=_experiment_number)
@campaign_name
def drop(number: int, name: str | None) -> None:
    """Take one keep out of the best version, and measure the rest again."""
    with _measuring_by_hand(name) as campaign:
        say(overruling.drop(campaign.context(), campaign, number))
    views.refresh(campaign)


@click.command(epilog=example("iloop restore best", "iloop restore 7 parser"))
@click.argument("which", metavar="N|best|baseline|ID")
@campaign_name
def restore(which: str, name: str | None) -> None:
    """Put an experiment's or an iteration's files on disk, saving what is there.

    It also takes the id under which iloop has saved files that it replaced.
    """
    here = project()
    if layout.ASIDE_ID.fullmatch(which):
        message = histories.restore(here, histories.restoring_copies(here, which))
    else:
        found = histories.find(here, name)
        here = found.project
        message = histories.restore(here, found.restoring(which))
    say(message)

    # The model needs no permission for this, and the user does not see what it is shown.
    loop = statefile.load(here.with_latest_loop())
    if bash.session_id() or (loop and loop.active):
        aside.notify(here, f"`iloop restore {which}` was run. {message}")


@click.command(epilog=example("iloop land parser", "iloop land --squash --dry-run"))
@campaign_name
@declared(landing.OPTIONS)
def land(name: str | None, **options: Any) -> None:
    """Commit the keeps that make up the best version on your branch.

    Your own uncommitted work stays uncommitted. Commit hooks do not run.
    """
    campaign = Campaign.find(project(), name)
    with driving.by_hand(campaign, say):
        say(landing.land(campaign, **common.given(options)))
