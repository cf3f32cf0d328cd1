"""Ending a round whose model has finished, while something that it started goes on."""

from __future__ import annotations

from iloop.agents.stream import Stream
from iloop.system import activity, clock

_SECONDS_BETWEEN_LOOKS = 1
# In a longer gap the machine was frozen, and so was the background work.
_LONGEST_GAP = 2
# The share of one core from which background work counts as busy.
_BUSY = 0.1
SECONDS_IDLE = 30
_SECONDS_IDLE_FOR_A_SERVER = 4


class Lingering:
    """Waits for subagents and for commands that are busy, but not for servers and watchers."""

    def __init__(self, stream: Stream, longest_idle: float | None) -> None:
        self._stream = stream
        self._longest_idle = longest_idle
        self._looked_at = clock.now()
        self._seconds_idle = 0.0
        self._cpu_seconds = 0.0
        self.given_up: list[str] = []

    def is_over(self, pid: int) -> bool:
        now = clock.now()
        elapsed = now - self._looked_at
        if elapsed < _SECONDS_BETWEEN_LOOKS:
            return False
        self._looked_at = now
        elapsed = min(elapsed, _LONGEST_GAP)
        self._seconds_idle += elapsed
        stream = self._stream
        stream.read()
        has_subagent = any(task["task_type"] != "local_bash" for task in stream.tasks)
        if has_subagent or not stream.is_between_turns:
            self._seconds_idle = 0
            return False
        seen = activity.below(pid)
        if abs(seen.cpu_seconds - self._cpu_seconds) >= _BUSY * elapsed:
            self._seconds_idle = 0
        self._cpu_seconds = seen.cpu_seconds
        longest = self._longest_idle
        if longest is None:
            are_servers = 0 < len(stream.tasks) <= seen.servers
            longest = _SECONDS_IDLE_FOR_A_SERVER if are_servers else SECONDS_IDLE
        if self._seconds_idle <= longest:
            return False
        self.given_up = [task["description"] for task in stream.tasks]
        return True
