"""Driving a campaign by hand."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from iloop import prompts
from iloop.claude import bash, transcript
from iloop.cli import common
from iloop.cli.common import campaign_name, declared, example, project, say
from iloop.loop import driving, plan, request, starting
from iloop.optimize import baseline, experiment, guidance, rollback
from iloop.optimize import final_check as finale
from iloop.optimize.campaign import Campaign
from iloop.optimize.experiment import Proposal
from iloop.optimize.git import land as landing
from iloop.report import views
from iloop.system import text
from iloop.system.errors import IloopError

_STEP_EXIT_CODES = {"keep": 0, "discard": 3, "crash": 4, "rework": 5, "paused": 6}
_INTERNAL = ("standing", "token", "patch_id", "before", "after", "attempt")


@contextmanager
def by_hand(name: str | None) -> Iterator[Campaign]:
    campaign = Campaign.find(project(), name)
    driving.refuse_other_driver(campaign)
    with campaign.project.tree_lock(wait=5):
        yield campaign


@click.command(
    epilog=example(
        "iloop optimize 'make parse() faster' --edit 'src/**' \\",
        "    --gate 'pytest -q' --metric 'python bench.py'",
    )
)
@click.argument("goal", nargs=-1)
@declared(request.OPTIMIZE_OPTIONS)
def optimize(goal: tuple[str, ...], **options: Any) -> None:
    """Set up a campaign and take its baseline.

    Called from Claude's Bash tool, it also starts a loop in that conversation.
    """
    here, given = project(), common.given(options)
    planned = plan.make(here, " ".join(goal), given, by_model=bool(bash.session_id()))
    if missing := planned.bindings.missing:
        raise IloopError(
            f"A campaign needs {' and '.join(missing)}. /iloop:optimize helps to choose."
        )
    say(planned.loaded)
    common.show_progress()
    campaign, loop = Campaign(here, planned.bindings.campaign), planned.loop
    if bash.session_id():
        loop.session_id, loop.seat = bash.session_id(), transcript.take_seat(bash.transcript(), "")
        started = starting.start(here, loop, replace=given.get("replace", False))
        say(f"{started.message}\n\n{started.prompt}")
    else:
        driving.refuse_other_driver(campaign)
        with here.tree_lock(wait=5):
            say(baseline.prepare(campaign, loop.task, planned.bindings))
        say(f"\n{guidance.by_hand(campaign)}")
    views.refresh(campaign)


@click.command(epilog=example("iloop step -m 'cache the compiled pattern'"))
@campaign_name
@click.option("-m", "--message", default="", help="What the change is, in one line.")
@click.option("--json", "as_json", is_flag=True, help="Print the verdict as JSON.")
def step(name: str | None, message: str, as_json: bool) -> None:
    """Judge the working tree once, and keep or undo the change.

    Exits 0 keep, 3 discard, 4 crash, 5 rework (mend it and step again), 6 paused (not judged).
    """
    common.show_progress()
    with by_hand(name) as campaign:
        campaign.require_approval()
        row = experiment.judge(campaign, Proposal(message, "step"))
    standing = campaign.measured()
    if as_json:
        shown = {key: value for key, value in row.items() if key not in _INTERNAL}
        totals = {"campaign": campaign.name, "baseline": standing.baseline, "best": standing.best}
        say(json.dumps({**shown, **totals}))
    elif row["status"] == "paused":
        remedy = f"take all that is on disk for yours: iloop optimize --name {campaign.name}"
        say(f"{guidance.feedback(row)}\nPut that right and step again, or {remedy}")
    else:
        reached = campaign.bindings.meets_target(standing.best)
        say(text.lines(guidance.feedback(row), "The target is reached." if reached else ""))
        if row["cause"] == "unproven":
            say(prompts.REMEASURE.format(name=campaign.name))
        if row["status"] != "rework":
            say(f"\n{guidance.by_hand(campaign, brief=True)}")
    sys.exit(_STEP_EXIT_CODES[row["status"]])


@click.command(epilog=example("iloop check parser"))
@campaign_name
def check(name: str | None) -> None:
    """Gate the best version again, measure it beside the baseline, and sum up."""
    common.show_progress()
    with by_hand(name) as campaign:
        campaign.require_approval()
        say(finale.check(campaign))
    say(finale.summary(campaign))
    views.refresh(campaign)
    sys.exit(_STEP_EXIT_CODES["crash"] if campaign.failed_check() else 0)


@click.command(epilog=example("iloop restore best", "iloop restore 7 parser"))
@click.argument("which", metavar="N|best|baseline")
@campaign_name
def restore(which: str, name: str | None) -> None:
    """Put an experiment's files on disk, saving what is there."""
    with by_hand(name) as campaign:
        say(rollback.roll_to(campaign, which))


@click.command(epilog=example("iloop land parser"))
@campaign_name
def land(name: str | None) -> None:
    """Put the kept experiments' commits on your branch.

    Your own uncommitted work stays uncommitted. Commit hooks do not run.
    """
    with by_hand(name) as campaign:
        say(landing.land(campaign))
        say(finale.missing_from_branch(campaign))
