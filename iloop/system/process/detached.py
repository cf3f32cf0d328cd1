"""Starting a command that nobody waits for, and that outlives the hook which starts it."""

from __future__ import annotations

import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from iloop.system.process import processes

LONGEST_SECONDS = 60
_TIMED_OUT = -1
# Each `kill 0` ends the whole process group: the command, what it started, and the timer.
_SUPERVISOR = f"""
exec 3>"$2"
(sleep {LONGEST_SECONDS}; echo {_TIMED_OUT} >&3; kill -s KILL 0) &
"$0" -c "$1" 3>&-
echo "$?" >&3
kill -s KILL 0
"""
_started: list[subprocess.Popen[bytes]] = []


def start(command: str, folder: Path, feed: str, log: Path) -> None:
    _started[:] = [process for process in _started if process.poll() is None]
    log.parent.mkdir(parents=True, exist_ok=True)
    for file in (log, _exit_file(log)):
        file.unlink(missing_ok=True)  # An earlier command may still be writing to it.
    with processes.stdin(feed) as stdin, log.open("wb") as output:
        process = subprocess.Popen(
            ["sh", "-c", _SUPERVISOR, shutil.which("bash") or "sh", command, _exit_file(log)],
            cwd=folder,
            env=processes.user_environment(),
            stdin=stdin,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    _started.append(process)


def why_failed(log: Path) -> str:
    """Empty if the command that wrote this log has succeeded, or is still running."""
    with suppress(OSError, ValueError):
        if code := int(_exit_file(log).read_text()):
            return (
                f"no result within {LONGEST_SECONDS}s" if code == _TIMED_OUT else f"exited {code}"
            )
    return ""


def _exit_file(log: Path) -> Path:
    return log.with_suffix(".exit")


def wait_for_last(seconds: float) -> None:
    """For a program about to exit: its container or service may take the command with it."""
    if _started:
        with suppress(subprocess.TimeoutExpired):
            _started[-1].wait(seconds)
