"""One line of facts for each campaign."""

from __future__ import annotations

from dataclasses import replace
from datetime import datetime
from typing import Any

from iloop.loop import driving, schedule
from iloop.optimize import final_check as finale
from iloop.optimize import ledger
from iloop.optimize.campaign import Campaign
from iloop.optimize.state import Standing
from iloop.optimize.verdict import CRASHES_IN_A_ROW
from iloop.report import tables
from iloop.system import clock
from iloop.system.errors import IloopError

Facts = dict[str, Any]
_COUNTS = ("runs", "kept", "discarded", "crashed")
_HEADER = ["campaign", "metric", *_COUNTS, "best", "change", "schedule"]


def facts(campaign: Campaign) -> Facts:
    standing, tally, driver = campaign.standing(), campaign.tally(), driving.live_loop(campaign)
    return {
        "name": campaign.name,
        "goal": campaign.setup.goal,
        "metric": standing.metric if standing else campaign.bindings.metric_name or None,
        "maximize": campaign.bindings.maximize,
        **{key: getattr(tally, key) for key in (*_COUNTS, "tokens", "cost_usd")},
        "baseline": standing.baseline if standing else None,
        "best": standing.best if standing else None,
        "change_percent": _change(campaign, standing) if standing else None,
        "failed_check": campaign.failed_check(),
        "crashes_in_a_row": tally.crashes_in_a_row,
        "loop": {"project": str(driver[0].root), "status": driver[1].status} if driver else None,
        "schedule": _schedule(campaign),
    }


def _change(campaign: Campaign, standing: Standing) -> float:
    """From the side-by-side figures if there are any, because stored ones hold the drift too."""
    if row := finale.latest_comparison(campaign, standing):
        standing = replace(standing, baseline=row["incumbent"], best=row["candidate"])
    return round((standing.ratio - 1) * 100, 2)


def _schedule(campaign: Campaign) -> Facts | None:
    try:
        job = schedule.load(schedule.path(campaign))
    except IloopError:
        return {"interval": None, "last_tick": None, "next_tick": None, "fault": "damaged"}
    if not job:
        return None
    return {
        "interval": job.interval,
        "last_tick": clock.stamp(job.last_tick_at) if job.last_tick_at else None,
        "next_tick": None if job.fault else clock.stamp(job.next_tick_at),
        "fault": job.fault or None,
    }


def as_table(campaigns: list[Facts], form: str) -> str:
    if form == "csv":
        keys = ["name", "metric", *_COUNTS, "best", "change_percent"]
        rows = [[*(each[key] for key in keys), _when(each["schedule"])] for each in campaigns]
        return ledger.table([[*keys, "schedule"], *rows], ",").rstrip("\n")
    layout = tables.markdown if form == "markdown" else tables.aligned
    return layout(_HEADER, [_row(each) for each in campaigns]) if campaigns else ""


def warnings(campaign: Facts, here: str) -> list[str]:
    name, job, said = campaign["name"], campaign["schedule"], []
    if campaign["failed_check"]:
        said.append(f"WARNING: at the last check of {name}, {campaign['failed_check']}.")
    if campaign["crashes_in_a_row"] >= CRASHES_IN_A_ROW:
        said.append(
            f"WARNING: the last {campaign['crashes_in_a_row']} experiments of {name} crashed."
        )
    if (loop := campaign["loop"]) and loop["project"] != here:
        said.append(f"{name} has a loop in {loop['project']}: {loop['status']}")
    if job and job["fault"]:
        said.append(f"The schedule of {name} is {job['fault']}. /iloop:schedule {name} goes on.")
    return said


def _row(campaign: Facts) -> list[object]:
    change = campaign["change_percent"]
    leading = [campaign[key] for key in ("name", "metric", *_COUNTS, "best")]
    return [*leading, None if change is None else f"{change:+.1f}%", _when(campaign["schedule"])]


def _when(job: Facts | None) -> str:
    if not job:
        return ""

    def local(stamp: str) -> str:
        return (
            datetime.fromisoformat(stamp.replace("Z", "+00:00"))
            .astimezone()
            .strftime("%b %d %H:%M")
        )

    ticks = [
        f"{word} {local(job[f'{word}_tick'])}" for word in ("last", "next") if job[f"{word}_tick"]
    ]
    return ", ".join(
        filter(None, [job["interval"], *ticks, (job["fault"] or "").partition(":")[0]])
    )
