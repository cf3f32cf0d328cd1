"""Running a command under a time limit and in bounded memory."""

from __future__ import annotations

import hashlib
import io
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import field
from pathlib import Path
from typing import IO

from iloop.system import clock, places, text
from iloop.system.errors import Cancelled, IloopError, Problem
from iloop.system.files import MEGABYTE
from iloop.system.process import processes, shell_lines
from iloop.system.process.cores import SharedCore
from iloop.system.process.result import CommandResult, never
from iloop.system.process.sandbox import Sandbox
from iloop.system.quick import dataclass

_KEPT_IN_MEMORY = MEGABYTE
_LONGEST_MATCH = 1000
_KEPT_ON_DISK = 50 * MEGABYTE
_BYTES_IN_MAX_RSS = 1 if sys.platform == "darwin" else 1024
_POLL_SECONDS = 0.2
# A poll that took longer was suspended, as in a virtual machine whose host was asleep.
_LONGEST_POLL = 2

# This small script starts a command and measures it, where iloop's own figures would be wrong: a
# child's peak memory starts at its parent's size, and a sandbox takes time to start.
# Its arguments are a file for the figures, then the command.
_PROBE = """
import os, signal, sys, time
started = time.monotonic()
child = os.fork()
if child == 0:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execvp(sys.argv[2], sys.argv[2:])
_, status, usage = os.wait4(child, 0)
seconds = time.monotonic() - started
with open(sys.argv[1], "w") as report:
    print(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss, file=report)
code = os.waitstatus_to_exitcode(status)
if code < 0:
    code = 128 - code  # Killed by a signal: report it as a shell does.
sys.exit(code)
"""


class _Capture(threading.Thread):
    """Drains a pipe, keeping its end in memory and its start in the log."""

    def __init__(
        self, pipe: IO[bytes] | None, log: IO[bytes], look_for: re.Pattern[bytes] | None
    ) -> None:
        super().__init__(daemon=True)
        assert pipe
        self._pipe = pipe
        self._log = log
        self._tail = bytearray()
        self._size = 0
        self._look_for = look_for
        self.has_match = False
        self.digest = hashlib.sha256()
        self.start()

    def run(self) -> None:
        with self._pipe:
            while chunk := os.read(self._pipe.fileno(), 65536):
                self.digest.update(chunk)
                self._tail += chunk
                if self._look_for and not self.has_match:
                    start = max(len(self._tail) - len(chunk) - _LONGEST_MATCH, 0)
                    self.has_match = bool(self._look_for.search(self._tail, start))
                del self._tail[:-_KEPT_IN_MEMORY]
                if self._size < _KEPT_ON_DISK:
                    self._write(chunk)
                self._size += len(chunk)

    def _write(self, data: bytes) -> None:
        with suppress(OSError, ValueError):  # A full disk must not leave the command blocked.
            self._log.write(data)

    @property
    def is_cut(self) -> bool:
        return self._size > _KEPT_IN_MEMORY

    def finish(self) -> str:
        self.join(1)  # A process that escaped may hold the pipe open for ever.
        if self._size > _KEPT_ON_DISK:
            self._write(b"\n[iloop: the middle of this output was dropped]\n" + self._tail)
        return self._tail.decode(errors="replace")


class _Waiter(threading.Thread):
    """Notes the moment of a process's exit. Popen.wait(timeout) polls, and is up to 50 ms late."""

    def __init__(self, process: subprocess.Popen[bytes], core: SharedCore) -> None:
        super().__init__(daemon=True)
        self._process = process
        self._core = core
        self.ended_at = 0.0
        self.cpu_seconds = 0.0
        self.max_rss = 0
        self.start()

    def run(self) -> None:
        with suppress(ChildProcessError):  # It was given up on, and has been collected already.
            _, status, usage = os.wait4(self._process.pid, 0)
            self.ended_at = clock.now()
            self._core.after_exit(self._process.pid)
            self.cpu_seconds = usage.ru_utime + usage.ru_stime
            self.max_rss = usage.ru_maxrss
            self._process.returncode = os.waitstatus_to_exitcode(status)

    def wait(
        self, timeout: float, cancelled: Callable[[], bool], is_over: Callable[[int], bool]
    ) -> None:
        """Until the process exits or its time is up. The machine's sleep does not count."""
        awake = 0.0
        while self.is_alive() and not 0 < timeout <= awake:
            polled_at = clock.now()
            if self._core.is_abandoned or cancelled():
                raise Cancelled
            if is_over(self._process.pid):
                return
            self.join(_POLL_SECONDS)
            awake += min(clock.now() - polled_at, _LONGEST_POLL)


@dataclass
class Command:
    line: str | Sequence[str]
    """A shell line, or a list of arguments."""
    folder: Path
    timeout: float
    """0 is none."""
    env: dict[str, str] = field(default_factory=processes.user_environment)
    feed: str | None = None
    log: Path | None = None
    look_for: re.Pattern[bytes] | None = None

    cancelled: Callable[[], bool] = never
    is_over: Callable[[int], bool] = never
    """It is given the process id, and can end the command as a timeout would."""
    death_marker: Path | None = None
    """This file is created if iloop is killed meanwhile."""
    in_our_group: bool = False

    core: SharedCore | None = None
    sandbox: Sandbox | None = None
    exact_memory: bool = False
    see_through_pipes: bool = False
    """For a command whose exit code is its answer."""

    def run(self) -> CommandResult:
        if not (self.exact_memory or self.sandbox):
            return self._execute(self._arguments(), self.env)
        with tempfile.TemporaryDirectory() as scratch:
            return self._execute_with_probe(Path(scratch, "usage").resolve())

    def _arguments(self) -> list[str]:
        line = self.line
        if not isinstance(line, str):
            return list(line)
        bash = shutil.which("bash")
        if bash and self.see_through_pipes:
            line = shell_lines.showing_failures(line)
        if re.search(r"\biloop\s", line):
            # A plugin's launcher is not on a hook's PATH, yet `iloop measure` has to work there.
            line = f'iloop() {{ {shlex.join(places.own_command())} "$@"; }}; {line}'
        return [bash or "sh", "-c", line]

    def _execute_with_probe(self, report: Path) -> CommandResult:
        env = self.env
        # The probe's Python overwrites LC_CTYPE in the C locale.
        locale = [f"LC_CTYPE={env['LC_CTYPE']}"] if env.get("LC_CTYPE") else ["-u", "LC_CTYPE"]
        probe = [sys.executable, "-I", "-S", "-c", _PROBE, str(report), "env", *locale]
        arguments = [*probe, *self._arguments()]
        if self.sandbox:
            arguments, env = self.sandbox.wrap(arguments, self.folder, env, report.parent)
        result = self._execute(arguments, env)

        if report.exists():
            seconds, cpu_seconds, max_rss = map(float, report.read_text().split())
            peak_bytes = int(max_rss * _BYTES_IN_MAX_RSS)
            return result._replace(seconds=seconds, cpu_seconds=cpu_seconds, peak_bytes=peak_bytes)
        if self.sandbox and not result.timed_out:
            why = text.sentence(text.one_line(result.stderr[-300:], 300))
            raise IloopError(Problem.SANDBOX_FAILS, why=why)
        return result

    def _execute(self, arguments: list[str], env: dict[str, str]) -> CommandResult:
        core = self.core or SharedCore()
        if self.log:
            self.log.parent.mkdir(parents=True, exist_ok=True)
        feeding = nullcontext() if self.feed is None else processes.stdin(self.feed)
        with io.FileIO(self.log or os.devnull, "w") as log, feeding as stdin:
            core.before_start()
            started = clock.now()
            with processes.supervised(
                arguments,
                self.folder,
                env,
                stdin,
                self.death_marker,
                in_our_group=self.in_our_group,
            ) as process:
                core.after_start(process.pid)
                stdout = _Capture(process.stdout, log, self.look_for)
                stderr = _Capture(process.stderr, log, self.look_for)
                waiter = _Waiter(process, core)
                waiter.wait(self.timeout, self.cancelled, self.is_over)
                exit_code = process.returncode
                seconds = (waiter.ended_at or clock.now()) - started

            return CommandResult(
                command=self.line if isinstance(self.line, str) else shlex.join(self.line),
                exit_code=exit_code,
                seconds=seconds,
                stdout=stdout.finish(),
                stderr=stderr.finish(),
                stdout_digest=stdout.digest.hexdigest(),
                log=self.log,
                has_match=stdout.has_match or stderr.has_match,
                is_cut=stdout.is_cut or stderr.is_cut,
                cpu_seconds=waiter.cpu_seconds,
                peak_bytes=waiter.max_rss * _BYTES_IN_MAX_RSS,
            )
