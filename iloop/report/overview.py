"""One line of facts for each campaign."""

from __future__ import annotations

import time
from dataclasses import dataclass

from iloop.loop import driving, schedule
from iloop.loop.driving import LiveLoop
from iloop.loop.schedule import Fault
from iloop.optimize.campaign import Campaign
from iloop.record.project import Project
from iloop.report import tables
from iloop.system import clock, spreadsheet, text
from iloop.system.concerns import Concern
from iloop.system.errors import IloopError
from iloop.system.stored import Json

_COUNTS = ["runs", "kept", "discarded", "crashed"]


@dataclass
class _Ticks:
    interval: str | None = None
    last: float | None = None
    next: float | None = None
    fault: Fault | None = None

    def as_json(self) -> Json:
        return {
            "interval": self.interval,
            "last_tick": self.last and clock.stamp(self.last),
            "next_tick": self.next and clock.stamp(self.next),
            "fault": self.fault,
        }

    def describe(self) -> str:
        parts = [self.interval]
        for word, moment in (("last", self.last), ("next", self.next)):
            if moment:
                parts.append(f"{word} {time.strftime('%b %d %H:%M', time.localtime(moment))}")
        if self.fault:
            parts.append(self.fault.in_a_word)
        return ", ".join(filter(None, parts))


class Overview:
    def __init__(self, campaign: Campaign) -> None:
        self._campaign = campaign
        self._counts = campaign.counts()
        self._failed_check = campaign.failed_check()
        self._live: LiveLoop | None = driving.live_loop(campaign)
        self._ticks = _ticks(campaign)
        self._metric = campaign.bindings.metric_name or None
        self._maximize = campaign.bindings.maximize
        self._unit = ""
        self._baseline: float | None = None
        self._best: float | None = None
        self._change: float | None = None
        if state := campaign.state():
            self._metric = state.metric
            self._maximize = state.maximize
            self._unit = state.unit
            self._baseline = state.reference_value
            self._best = state.best_value
            self._change = round((state.ratio - 1) * 100, 2)

    def as_json(self) -> Json:
        counts = self._counts
        loop = None
        if self._live:
            loop = {"project": str(self._live.project.root), "status": self._live.loop.status}
        return {
            "name": self._campaign.name,
            "goal": self._campaign.setup.goal,
            "metric": self._metric,
            "unit": self._unit,
            "maximize": self._maximize,
            "runs": counts.experiments,
            "kept": counts.kept,
            "discarded": counts.discarded,
            "crashed": counts.crashed,
            "tokens": counts.tokens,
            "cost_usd": counts.cost_usd,
            "baseline": self._baseline,
            "best": self._best,
            "change_percent": self._change,
            "failed_check": self._failed_check,
            "crashes_in_a_row": counts.crashes_in_a_row,
            "loop": loop,
            "schedule": self._ticks and self._ticks.as_json(),
        }

    def cells(self, *, for_people: bool) -> list[object]:
        counts = self._counts
        change: object = self._change
        if for_people and change is not None:
            change = f"{change:+.1f}%"
        metric = self._metric
        if for_people and self._best is not None:
            notes = []
            if self._unit not in ("", metric):
                notes.append(self._unit)
            if self._maximize:
                notes.append("higher is better")
            if notes:
                metric = f"{metric} ({', '.join(notes)})"
        return [
            self._campaign.name,
            metric,
            counts.experiments,
            counts.kept,
            counts.discarded,
            counts.crashed,
            self._best,
            change,
            self._ticks and self._ticks.describe(),
        ]

    def warnings(self, here: Project) -> list[str]:
        name = self._campaign.name
        lines = []
        if self._failed_check:
            lines.append(
                Concern.FAILED_LAST_CHECK.about(name=name, why=text.sentence(self._failed_check))
            )
        if self._counts.keeps_crashing():
            crashes = self._counts.crashes_in_a_row
            lines.append(Concern.KEEPS_CRASHING.about(crashes=crashes, name=name))
        if self._live and self._live.project.top != here.top:
            lines.append(
                f"{name} has a loop in {self._live.project.root}: {self._live.loop.status}"
            )
        if self._ticks and self._ticks.fault:
            fault = self._ticks.fault
            lines.append(f"The schedule of {name} is {fault}. /iloop:schedule {name} goes on.")
        return lines


def as_csv(overviews: list[Overview]) -> str:
    header = ["name", "metric", *_COUNTS, "best", "change_percent", "schedule"]
    rows = [each.cells(for_people=False) for each in overviews]
    return spreadsheet.table([header, *rows], ",").rstrip("\n")


def as_table(overviews: list[Overview], *, markdown: bool) -> str:
    if not overviews:
        return ""
    header = ["campaign", "metric", *_COUNTS, "best", "change", "schedule"]
    rows = [each.cells(for_people=True) for each in overviews]
    if markdown:
        return tables.markdown(header, rows)
    return tables.aligned(header, rows)


def _ticks(campaign: Campaign) -> _Ticks | None:
    try:
        job = schedule.load(campaign.paths.schedule)
    except IloopError:
        return _Ticks(fault=Fault.DAMAGED)
    if not job:
        return None
    if job.fault:
        return _Ticks(job.interval, job.last_tick_at, fault=job.fault)
    return _Ticks(job.interval, job.last_tick_at, job.next_tick_at)
