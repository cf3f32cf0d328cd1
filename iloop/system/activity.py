"""What a process's descendants are doing: using the processor, or listening on a port."""

from __future__ import annotations

import os
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_PROC = Path("/proc")
_LISTENING = "0A"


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


def below(pid: int) -> Activity:
    """Only of children that lead a process group, as a host's shells do and its helpers do not."""
    children = defaultdict(list)
    for process in _from_proc() if _PROC.is_dir() else _from_ps():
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
    listing = subprocess.run(["ps", "-AS", "-o", "pid=,ppid=,pgid=,time="], capture_output=True)
    for line in listing.stdout.splitlines():
        pid, parent, group, time = line.split()
        parts = reversed(time.split(b":"))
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
