"""A campaign's schedule, kept in `.iloop/<name>/loop.json`, and the cron line that it fires on."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice, product
from math import prod
from pathlib import Path

from iloop.loop.state.loop import Driver
from iloop.system import files, stored
from iloop.system.errors import IloopError, Problem

_RANGES = ((0, 59), (0, 23), (1, 31), (1, 12), (0, 7))
_MINUTE, _HOUR, _DAY, _MONTH, _WEEKDAY = range(len(_RANGES))
_WEEKDAY_NAMES = ("Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat")
_LAUNCHD_NAMES = ("Minute", "Hour", "Day", "Month", "Weekday")
_MOST_INTERVALS = 5000
_DAYS_SEARCHED = 8 * 366  # Far enough for the 29th of February.
_TIMES_SAMPLED = 25
_SECONDS_PER_DAY = 86400
# One item of a field: `*`, `*/15`, `1-5`, `0-30/10` or `7`.
_ITEM = r"(?:\*|(?P<first>\d+)-(?P<last>\d+))(?:/(?P<step>\d+))?|(?P<only>\d+)"

INTERVALS = {
    "10m": "*/10 * * * *",
    "1h": "7 * * * *",
    "daily": "57 8 * * *",
    "weekly": "57 8 * * 1",
    "monthly": "57 8 1 * *",
}
_JITTER = 3600  # The host fires late on purpose, and only between turns.


class Cron:
    def __init__(self, line: str) -> None:
        self._fields = line.split()
        self.line = " ".join(self._fields)
        try:
            self._values = _parse(self._fields)
            next(self.times(datetime.now()))
        except (ValueError, StopIteration):
            raise IloopError(Problem.BAD_CRON, line=line) from None

    def times(self, after: datetime) -> Iterator[datetime]:
        """The times at which the line fires, in order."""
        for days_ahead in range(_DAYS_SEARCHED):
            day = after + timedelta(days=days_ahead)
            if not self._fires_on(day):
                continue
            for hour, minute in product(self._values[_HOUR], self._values[_MINUTE]):
                time = datetime(day.year, day.month, day.day, hour, minute)
                if time > after:
                    yield time

    @property
    def shortest_gap(self) -> float:
        """The fewest seconds between two of the next firings."""
        times = list(islice(self.times(datetime.now()), _TIMES_SAMPLED))
        gaps = [(later - earlier).total_seconds() for earlier, later in zip(times, times[1:])]
        return min(gaps, default=_SECONDS_PER_DAY)

    @property
    def calendar_events(self) -> list[str]:
        """The same schedule as values for systemd's OnCalendar."""
        month = self._calendar_field(_MONTH)
        day = self._calendar_field(_DAY)
        time = f"{self._calendar_field(_HOUR)}:{self._calendar_field(_MINUTE)}:00"
        by_date = f"*-{month}-{day} {time}"
        if self._fields[_WEEKDAY] == "*":
            return [by_date]
        weekdays = ",".join(_WEEKDAY_NAMES[number] for number in self._values[_WEEKDAY])
        if self._either_day_suffices:
            return [f"{weekdays} *-{month}-* {time}", by_date]
        return [f"{weekdays} {by_date}"]

    @property
    def calendar_intervals(self) -> list[dict[str, int]]:
        """The same schedule for launchd's StartCalendarInterval, which has no ranges or lists."""
        restricted = [index for index, field in enumerate(self._fields) if field != "*"]
        groups = [restricted]
        if _DAY in restricted and _WEEKDAY in restricted:
            if not self._either_day_suffices:
                raise IloopError(
                    Problem.BEYOND_LAUNCHD, line=self.line, what="a date and a weekday"
                )
            groups = [[each for each in restricted if each != other] for other in (_DAY, _WEEKDAY)]
        if any(
            prod(len(self._values[each]) for each in group) > _MOST_INTERVALS for group in groups
        ):
            raise IloopError(Problem.BEYOND_LAUNCHD, line=self.line, what="too many firing times")
        intervals = []
        for group in groups:
            names = [_LAUNCHD_NAMES[index] for index in group]
            for values in product(*(self._values[index] for index in group)):
                intervals.append(dict(zip(names, values)))
        return intervals

    def _calendar_field(self, index: int) -> str:
        if self._fields[index] == "*":
            return "*"
        return ",".join(f"{value:02}" for value in self._values[index])

    def _fires_on(self, day: datetime) -> bool:
        if day.month not in self._values[_MONTH]:
            return False
        date_matches = day.day in self._values[_DAY]
        weekday_matches = day.isoweekday() % 7 in self._values[_WEEKDAY]
        if self._either_day_suffices:
            return date_matches or weekday_matches
        return date_matches and weekday_matches

    @property
    def _either_day_suffices(self) -> bool:
        """When a line restricts both the date and the weekday, cron fires if either matches."""
        return not (self._fields[_DAY].startswith("*") or self._fields[_WEEKDAY].startswith("*"))


def _parse(fields: list[str]) -> list[list[int]]:
    """The numbers that each field allows."""
    if len(fields) != len(_RANGES):
        raise ValueError
    values = [_parse_field(field, *bounds) for field, bounds in zip(fields, _RANGES)]
    values[_WEEKDAY] = sorted({day % 7 for day in values[_WEEKDAY]})  # 0 and 7 are both Sunday.
    return values


def _parse_field(field: str, lowest: int, highest: int) -> list[int]:
    values: set[int] = set()
    for item in field.split(","):
        match = re.fullmatch(_ITEM, item)
        if not match:
            raise ValueError
        first = int(match["first"] or match["only"] or lowest)
        last = int(match["last"] or match["only"] or highest)
        step = int(match["step"] or 1)
        if not lowest <= first <= last <= highest:
            raise ValueError
        values.update(range(first, last + 1, step))
    return sorted(values)


class Fault(stored.StrEnum):
    """Why no more ticks will come."""

    EXPIRED = "expired"
    CLOSED = "lost: its conversation is closed"
    SILENT = "lost: its ticks have stopped"
    DAMAGED = "damaged"

    @property
    def in_a_word(self) -> str:
        return "lost" if self in (Fault.CLOSED, Fault.SILENT) else self.value


@dataclass
class Schedule:
    campaign: str = stored.key("experiment")
    interval: str = stored.key("interval")
    token: str = stored.key("token")
    """Tells this job's ticks from those of a job that was stopped."""
    experiments_before: int = stored.key("runs_before")
    cron_id: str = stored.key("cron_id", "")
    started: str = stored.key("started", "")
    created_at: float = stored.key("created_at", 0)
    expires_at: float | None = stored.key("expires_at", None)
    last_tick_at: float | None = stored.key("last_tick_at", None)
    fires_at: float | None = stored.key("fires_at", None, omit_if_empty=True)
    """The next tick, as the host last reported it. It adds a delay of its own to the cron line."""
    pid: int = stored.key("pid", 0)
    machine: str = stored.key("machine", "")
    format: int = stored.key("format", 1)
    unknown: stored.Json = stored.unknown_keys()

    @property
    def cron(self) -> Cron:
        return cron_for(self.interval)

    @property
    def next_tick_at(self) -> float:
        if self.fires_at and self.fires_at > time.time():
            return self.fires_at
        return self._slot_after(time.time())

    @property
    def is_too_soon(self) -> bool:
        """A backlog of ticks, or a host that fires twice, must not run a burst of experiments."""
        return abs(time.time() - (self.last_tick_at or 0)) < self.cron.shortest_gap / 2

    @property
    def fault(self) -> Fault | None:
        if self.expires_at and time.time() > self.expires_at:
            return Fault.EXPIRED
        if Driver(pid=self.pid, machine=self.machine).is_dead:
            return Fault.CLOSED
        due = max(self._slot_after(self.last_tick_at or self.created_at), self.fires_at or 0)
        if time.time() > due + _JITTER:
            return Fault.SILENT
        return None

    def _slot_after(self, moment: float) -> float:
        return next(self.cron.times(datetime.fromtimestamp(moment))).timestamp()


def cron_for(interval: str) -> Cron:
    if interval.lower() in INTERVALS or len(interval.split()) == 5:
        return Cron(INTERVALS.get(interval.lower(), interval))
    raise IloopError(Problem.BAD_INTERVAL, interval=interval, known=list(INTERVALS))


def load(file: Path) -> Schedule | None:
    try:
        job = stored.load(Schedule, json.loads(files.read_text(file)))
        cron_for(job.interval)
        return job
    except FileNotFoundError:
        return None
    except (ValueError, AttributeError, IloopError):
        raise IloopError(Problem.DAMAGED_SCHEDULE, file=file) from None


def save(file: Path, schedule: Schedule) -> None:
    files.write(file, json.dumps(stored.dump(schedule), indent=2) + "\n")
