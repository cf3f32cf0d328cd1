"""Running iloop with a fault that strikes from outside. The product has no hooks for it.

Each command is a fork of this process with iloop already imported, so that a trial costs little
and a random moment falls on iloop's work instead of its imports. It runs on the scripted machine,
whose coin flips give the same writes in every trial.
"""

import os
import re
import resource
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from iloop.system import dependencies
from tests.harness import preloaded

_CHANGES = {
    *("open", "os.mkdir", "os.remove", "os.rename", "os.rmdir"),
    *("os.chmod", "os.symlink", "os.truncate", "os.utime"),
}
_GIT_WRITES = {"update-index", "update-ref", "write-tree", "read-tree", "commit-tree", "-w"}


class Fault(NamedTuple):
    kind: str
    """kill or fill (the disk) at the `when`th write; moment or group (git too) after `when` s."""
    when: float
    among: str = ""
    """Only the writes that match this pattern are counted."""


class Ran(NamedTuple):
    code: int
    output: str
    seconds: float
    writes: list

    @property
    def has_crashed(self):
        """An error that iloop did not expect shows as a traceback, or by the name of its class."""
        return bool(re.search(r"Traceback|\w(Error|Exception)\b", self.output))


def warm_up():
    preloaded.import_iloop()
    dependencies.GROUPS["chart"] = (["no_chart"], [])  # Drawing takes longer than a whole trial.


def run(space, arguments, feed="", fault=None):
    (feed_in, feed_out), (output_in, output_out), (log_in, log_out) = (os.pipe() for _ in range(3))
    os.write(feed_out, feed.encode())
    os.close(feed_out)
    started = time.monotonic()
    if not (pid := os.fork()):
        for source, target in ((feed_in, 0), (output_out, 1), (output_out, 2)):
            os.dup2(source, target)
        os._exit(_as_iloop(space, arguments, fault, log_out))
    for end in (feed_in, output_out, log_out):
        os.close(end)
    if fault and fault.kind in ("moment", "group"):
        time.sleep(fault.when)
        with suppress(OSError):
            (os.killpg if fault.kind == "group" else os.kill)(pid, signal.SIGKILL)
    with open(log_in) as log, open(output_in) as output:
        writes, said = log.read().splitlines(), output.read()
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    if code < 0:
        _outwait_orphans(space.root)
    return Ran(code, said, time.monotonic() - started, writes)


def _as_iloop(space, arguments, fault, log):
    os.setsid()
    (space.home / "scratch").mkdir(exist_ok=True)
    env = {**space.env, "TMPDIR": str(space.home / "scratch")}
    if arguments[0] == "hook":
        env["CLAUDE_PROJECT_DIR"] = str(space.root)
    sys.addaudithook(_Saboteur(fault, log, space.root.parent))
    return preloaded.become_iloop(arguments, space.root, env)


class _Saboteur:
    def __init__(self, fault, log, disk):
        self._fault, self._log, self._disk = fault, log, disk
        self._count, self._has_struck = 0, False

    def __call__(self, event, arguments):
        if self._has_struck or not (write := _write(event, arguments)):
            return
        self._point(write)
        if event == "open" and arguments[2] & os.O_TRUNC:
            self._point(f"{write}, still empty", lambda: os.close(os.open(*arguments[::2], 0o644)))

    def _point(self, name, first=lambda: None):
        os.write(self._log, f"{name}\n".encode())
        if not (self._fault and re.search(self._fault.among, name)):
            return
        self._count += 1
        if self._fault.kind in ("kill", "fill") and self._fault.when == self._count:
            self._has_struck = True
            first()
            if self._fault.kind == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            _fill(self._disk)


def _write(event, arguments):
    """What is about to be changed, if anything is."""
    if event == "subprocess.Popen":
        command = arguments[1]
        is_write = command[0] == "git" and not _GIT_WRITES.isdisjoint(command)
        return f"git {command[1]}" if is_write else None
    if event not in _CHANGES or not _is_lasting(str(arguments[0])):
        return None
    if event == "open":
        is_write = arguments[2] & (os.O_WRONLY | os.O_RDWR)
    elif event in ("os.mkdir", "os.remove"):
        is_write = os.path.lexists(arguments[0]) == (event == "os.remove")
    else:
        is_write = True
    return f"{event} {arguments[event == 'os.rename']}" if is_write else None


def _is_lasting(path):
    """Neither a descriptor, a lock, nor scratch that no later command looks at."""
    is_scratch = path.startswith(os.environ["TMPDIR"]) or path.endswith(("lock", os.devnull))
    return os.path.isabs(path) and not is_scratch


def _fill(disk):
    """Use up a small disk. Where there is none, let no file grow."""
    size = os.statvfs(disk)
    if size.f_blocks * size.f_frsize > 50_000_000:
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
        return
    with suppress(OSError), open(disk / "ballast", "wb", buffering=0) as ballast:
        while True:
            ballast.write(bytes(1 << 20))


def _outwait_orphans(root):
    """A git outlives a killed iloop by milliseconds, and no user types that fast."""

    def works_here(process):
        with suppress(OSError):
            return os.readlink(process / "cwd") == str(root)

    if not Path("/proc/self/cwd").exists():
        time.sleep(0.3)
    deadline = time.monotonic() + 120
    while any(map(works_here, Path("/proc").glob("[0-9]*"))):
        assert time.monotonic() < deadline, "a process outlived iloop"
        time.sleep(0.005)
