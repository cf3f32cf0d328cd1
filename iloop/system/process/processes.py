"""Starting child processes so that none is left behind, and seeing what they are doing."""

from __future__ import annotations

import os
import signal
import subprocess
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

from iloop.system import clock, places

_TAG = "ILOOP_PROCESS"
# In less time than this, process ids do not go all the way round.
_SECONDS_FOR_IDS_TO_WRAP = 5
# Reads a process id, then waits on a pipe that only we hold. If we die, even by SIGKILL, the pipe
# closes and it cleans up. On Linux, the tag also finds the processes that have left the group.
# The subshell outlives a Ray worker, which kills its own children as it goes.
_WATCHDOG = """(
read -r pids
read -r _ && exit
[ -z "$pids" ] || kill -s KILL -- "-$pids"
for pid in $(grep -lsF "$1" /proc/[0-9]*/environ | cut -d/ -f3); do
    kill -s KILL -- "-$pid" "$pid"
done
[ -z "$2" ] || : >"$2"
); exit
"""

_PROC = Path("/proc")
_HAS_PROC = (_PROC / "self").exists()
_LISTENING = "0A"


def user_environment() -> dict[str, str]:
    """The environment as it was before the launcher and Python touched it."""
    env = dict(os.environ)
    locale = env.pop("ILOOP_LC_CTYPE", None)
    if locale:
        env["LC_CTYPE"] = locale
    elif locale is not None:
        env.pop("LC_CTYPE", None)
    return env


def machine() -> str:
    """An id for this host and container. A process id means something only under the same one."""
    namespace = "/proc/self/ns/pid"
    if not os.path.exists(namespace):
        return "local"  # macOS changes its host name with the network.
    return places.key(os.uname().nodename + os.readlink(namespace))


def is_supervised() -> bool:
    """Whether this process belongs to an agent or a command that iloop has started."""
    return _TAG in os.environ


def alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except (ProcessLookupError, OverflowError):
        return False
    except PermissionError:
        pass
    if not _HAS_PROC:
        return not _ps("-o", "stat=", "-p", str(pid)).startswith("Z")
    with suppress(OSError):
        after_name = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2]
        is_zombie = after_name.startswith(b"Z")
        return not is_zombie
    return True


def _ps(*flags: str) -> str:
    """For macOS, which has no /proc. Empty if `ps` cannot be run, as in a sandbox there."""
    with suppress(OSError):
        return os.fsdecode(subprocess.run(["ps", *flags], capture_output=True).stdout).strip()
    return ""


@contextmanager
def stdin(feed: str) -> Iterator[IO[bytes]]:
    """A file, not a pipe or an argument: it has an end, no size limit, and stays out of `ps`."""
    import tempfile

    with tempfile.TemporaryFile() as file:
        file.write(feed.encode(errors="replace"))
        file.seek(0)
        yield file


@contextmanager
def supervised(
    arguments: Sequence[str],
    folder: Path,
    env: dict[str, str],
    stdin: IO[bytes] | None = None,
    death_marker: Path | None = None,
    *,
    in_our_group: bool = False,
) -> Iterator[subprocess.Popen[bytes]]:
    """Start a process, and on leaving end it with all that it started.

    If iloop is killed meanwhile, `death_marker` is created at that moment. A process
    `in_our_group` is stopped and ended with this one, by the iloop that supervises both.
    """
    tag = os.urandom(8).hex()
    watchdog = subprocess.Popen(
        ["sh", "-c", _WATCHDOG, "iloop-watchdog", f"{_TAG}={tag}", str(death_marker or "")],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    assert watchdog.stdin
    process = None
    started = clock.now()
    try:
        process = subprocess.Popen(
            arguments,
            cwd=folder,
            env={**env, _TAG: tag},
            stdin=stdin or subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=not in_our_group,
        )
        watchdog.stdin.write(b"%d\n" % process.pid)
        yield process
    finally:
        if process:
            _end(process, tag, clock.now() - started)
        watchdog.communicate(b"\n\n")  # Two lines, in case no id was sent.


def _end(process: subprocess.Popen[bytes], tag: str, seconds: float) -> None:
    if process.poll() is None:
        # Half a second to tidy up: the host kills a hook 1.5 s after asking it to stop.
        with suppress(OSError, subprocess.TimeoutExpired):
            os.killpg(process.pid, signal.SIGTERM)
            process.wait(0.5)
    with suppress(OSError):
        os.killpg(process.pid, signal.SIGKILL)
    for pid in _daemons(process.pid, tag, seconds):
        with suppress(OSError):
            os.kill(pid, signal.SIGKILL)
    process.kill()
    process.wait()


def _daemons(leader: int, tag: str, seconds: float) -> Iterator[int]:
    """Descendants that left the process group, known by the tag they inherited (Linux only)."""
    with suppress(OSError):
        newest = int(Path("/proc/loadavg").read_text().split()[-1])
        may_have_wrapped = newest < leader or seconds > _SECONDS_FOR_IDS_TO_WRAP
        for name in os.listdir("/proc"):
            if name.isdigit() and (may_have_wrapped or int(name) > leader):
                with suppress(OSError):
                    if f"{_TAG}={tag}".encode() in Path(f"/proc/{name}/environ").read_bytes():
                        yield int(name)


class Activity(NamedTuple):
    cpu_seconds: float
    """So far, of the descendants and of the processes that they have waited for."""
    servers: int
    """How many of the children listen on a port, or have a descendant that does (Linux only)."""


class _Process(NamedTuple):
    pid: int
    parent: int
    group: int
    cpu_seconds: float


def activity_below(pid: int) -> Activity:
    """Only of children that lead a process group, as a host's shells do and its helpers do not."""
    children = defaultdict(list)
    for process in _from_proc() if _HAS_PROC else _from_ps():
        children[process.parent].append(process)
    listening = _listening_sockets()
    cpu_seconds = 0.0
    servers = 0
    for child in children[pid]:
        if child.group != child.pid:
            continue
        family = [child]
        for member in family:
            family += children[member.pid]
        cpu_seconds += sum(member.cpu_seconds for member in family)
        servers += any(file in listening for member in family for file in _open_files(member.pid))
    return Activity(cpu_seconds, servers)


def _from_proc() -> Iterator[_Process]:
    for stat in _PROC.glob("[0-9]*/stat"):
        with suppress(OSError, IndexError):
            fields = stat.read_bytes().rpartition(b") ")[2].split()
            seconds = sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
            yield _Process(int(stat.parent.name), int(fields[1]), int(fields[2]), seconds)


def _from_ps() -> Iterator[_Process]:
    """As macOS prints it, with times such as `12:03.45`."""
    for line in _ps("-AS", "-o", "pid=,ppid=,pgid=,time=").splitlines():
        pid, parent, group, time = line.split()
        parts = reversed(time.split(":"))
        seconds = sum(float(part) * 60**power for power, part in enumerate(parts))
        yield _Process(int(pid), int(parent), int(group), seconds)


def _listening_sockets() -> set[str]:
    found = set()
    for table in ("tcp", "tcp6"):
        with suppress(OSError):
            for row in (_PROC / "net" / table).read_text().splitlines():
                fields = row.split()
                if fields[3] == _LISTENING:
                    found.add(f"socket:[{fields[9]}]")
    return found


def _open_files(pid: int) -> Iterator[str]:
    with suppress(OSError):
        for link in (_PROC / f"{pid}/fd").iterdir():
            with suppress(OSError):
                yield os.readlink(link)
