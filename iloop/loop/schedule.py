"""A campaign's schedule, kept in `.iloop/<name>/loop.json`."""

from __future__ import annotations

import json
import time
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from iloop.loop.driver import Driver
from iloop.system import files, stored
from iloop.system.cron import Cron
from iloop.system.errors import IloopError

INTERVALS = {
    "10m": "*/10 * * * *",
    "1h": "7 * * * *",
    "daily": "57 8 * * *",
    "weekly": "57 8 * * 1",
    "monthly": "57 8 1 * *",
}
_JITTER = 3600  # The host fires late on purpose, and only between turns.


class Fault(stored.StrEnum):
    """Why no more ticks will come."""

    EXPIRED = "expired"
    CLOSED = "lost: its conversation is closed"
    SILENT = "lost: its ticks have stopped"
    DAMAGED = "damaged"

    @property
    def in_a_word(self) -> str:
        if self in (Fault.CLOSED, Fault.SILENT):
            return "lost"
        return str(self)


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
    raise IloopError(
        f"{interval!r} is not an interval.", f"Use {', '.join(INTERVALS)} or a cron line."
    )


def load(file: Path) -> Schedule | None:
    try:
        job = stored.load(Schedule, json.loads(files.read_text(file)))
        cron_for(job.interval)
        return job
    except FileNotFoundError:
        return None
    except (ValueError, AttributeError, IloopError):
        raise IloopError(
            f"{file} is damaged.", "Delete it, and schedule the campaign again."
        ) from None


def save(file: Path, schedule: Schedule) -> None:
    files.write(file, json.dumps(stored.dump(schedule), indent=2) + "\n")
