"""Running two commands at once on one core, so that the machine disturbs both alike.

When one ends, the other goes on at half speed. Otherwise the slower one would sprint to the
finish, and only half of the difference would show.
"""

from __future__ import annotations

import os
import random
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from iloop.system.process import processes

T = TypeVar("T")

_TURN_SECONDS = 0.005
_BEAT_SECONDS = 0.0005
_SAMPLE_SECONDS = 0.1


class SharedCore:
    """For one pair of commands. `shell.Command` tells it of each one's start and end."""

    def __init__(self) -> None:
        self.is_abandoned = False
        """Whether the commands should be ended, since nobody waits for them any more."""

    def run_both(self, first: Callable[[], T], second: Callable[[], T]) -> tuple[T, T]:
        from concurrent.futures import ThreadPoolExecutor

        with self._sharing(), ThreadPoolExecutor(2) as pool:
            try:
                one = pool.submit(first)
                other = pool.submit(second)
                return one.result(), other.result()
            finally:
                self.is_abandoned = True

    def _sharing(self) -> AbstractContextManager[None]:
        raise NotImplementedError

    def before_start(self) -> None:
        """Called in the thread that is about to start a command."""

    def after_start(self, pid: int) -> None:
        """Called in the same thread."""

    def after_exit(self, pid: int) -> None:
        """Called in any thread."""


class PinnedCore(SharedCore):
    """The system's scheduler interleaves the two. A filler takes the place of the first to end."""

    def __init__(self) -> None:
        super().__init__()
        self._all_cores = os.sched_getaffinity(0)
        self._core = {random.choice(sorted(self._all_cores))}
        self._filler = 0

    @contextmanager
    def _sharing(self) -> Iterator[None]:
        spin = ["sh", "-c", "while :; do :; done"]
        with processes.supervised(spin, Path("/"), processes.user_environment()) as filler:
            filler.send_signal(signal.SIGSTOP)
            os.sched_setaffinity(filler.pid, self._core)
            self._filler = filler.pid
            try:
                with _in_background(self._beat):
                    yield
            finally:
                filler.kill()
                filler.communicate()

    def _beat(self, done: threading.Event) -> None:
        """Each waking lets the scheduler change sides. Its own tick is coarse for short runs."""
        os.sched_setaffinity(0, self._core)
        while not done.is_set():
            time.sleep(_BEAT_SECONDS)

    def before_start(self) -> None:
        # This pins the calling thread alone, and a child inherits that from its first moment.
        os.sched_setaffinity(0, self._core)

    def after_start(self, pid: int) -> None:
        os.sched_setaffinity(0, self._all_cores)

    def after_exit(self, pid: int) -> None:
        os.kill(self._filler, signal.SIGCONT)


class TakingTurns(SharedCore):
    """For systems that cannot pin: each process group is stopped while the other has its turn."""

    def __init__(self) -> None:
        super().__init__()
        self._groups: list[int | None] = []

    def _sharing(self) -> AbstractContextManager[None]:
        return _in_background(self._alternate)

    def after_start(self, pid: int) -> None:
        self._groups.append(pid)

    def after_exit(self, pid: int) -> None:
        self._groups[self._groups.index(pid)] = None

    def _alternate(self, done: threading.Event) -> None:
        turn = 0
        while not (done.wait(_TURN_SECONDS) or self.is_abandoned):
            self._signal(turn, signal.SIGSTOP)
            turn = 1 - turn
            self._signal(turn, signal.SIGCONT)
        self._signal(1 - turn, signal.SIGCONT)

    def _signal(self, index: int, number: int) -> None:
        if index < len(self._groups) and (group := self._groups[index]):
            with suppress(OSError):  # It has just ended.
                os.killpg(group, number)


@contextmanager
def _in_background(work: Callable[[threading.Event], None]) -> Iterator[None]:
    """The work must end once its event is set."""
    done = threading.Event()
    thread = threading.Thread(target=work, args=[done], daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def available_share() -> float:
    """How much of a core a busy program gets just now, leaving aside a single stall."""
    _, middle, _ = sorted(_sample_share() for _ in range(3))
    return middle


def _sample_share() -> float:
    started = time.perf_counter()
    used = time.process_time()
    while time.perf_counter() - started < _SAMPLE_SECONDS:
        pass
    return (time.process_time() - used) / (time.perf_counter() - started)


def shared() -> SharedCore:
    if hasattr(os, "sched_setaffinity"):
        return PinnedCore()
    return TakingTurns()
