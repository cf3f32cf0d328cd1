"""Starting a command that nobody waits for, and that outlives the hook which starts it."""

from __future__ import annotations

import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from iloop.system import processes

LONGEST_SECONDS = 60
# Each `kill 0` ends the whole process group: the command, what it started, and the timer.
_SUPERVISOR = f"""
(sleep {LONGEST_SECONDS}; echo "[no result within {LONGEST_SECONDS}s]"; kill -s KILL 0) &
"$0" -c "$1"
printf '\\n[exited %s]\\n' "$?"
kill -s KILL 0
"""
_started: list[subprocess.Popen[bytes]] = []


def start(command: str, folder: Path, feed: bytes, log: Path) -> None:
    """The log's last line says how it ended."""
    _started[:] = [process for process in _started if process.poll() is None]
    log.parent.mkdir(parents=True, exist_ok=True)
    log.unlink(missing_ok=True)  # An earlier command may still be writing to it.
    with tempfile.TemporaryFile() as stdin, log.open("wb") as output:
        stdin.write(feed)
        stdin.seek(0)
        process = subprocess.Popen(
            ["sh", "-c", _SUPERVISOR, shutil.which("bash") or "sh", command],
            cwd=folder,
            env=processes.user_environment(),
            stdin=stdin,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    _started.append(process)


def wait_for_last(seconds: float) -> None:
    """For a program about to exit: its container or service may take the command with it."""
    if _started:
        with suppress(subprocess.TimeoutExpired):
            _started[-1].wait(seconds)
