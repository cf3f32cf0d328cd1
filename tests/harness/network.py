"""A network namespace with loopback only, for programs that would otherwise call out."""

import ctypes
import fcntl
import socket
import struct
import subprocess
from contextlib import contextmanager
from functools import cache

from tests.harness import claude

_CLONE_NEWNET = 0x40000000
_SIOCSIFFLAGS = 0x8914
_UP_AND_RUNNING = 0x41


@cache
def can_isolate():
    return subprocess.run("unshare -n true", shell=True, capture_output=True).returncode == 0


is_isolated = False


@contextmanager
def loopback_only():
    """For this thread, and for the threads and processes that it starts."""
    global is_isolated
    # Claude Code is installed on first use, and npm's registry is out of reach inside.
    for version in (claude.PINNED, claude.OLDEST):
        claude.program(version)
    libc = ctypes.CDLL(None, use_errno=True)
    with open("/proc/thread-self/ns/net") as usual:
        assert libc.unshare(_CLONE_NEWNET) == 0, ctypes.get_errno()
        try:
            with socket.socket() as control:
                fcntl.ioctl(control, _SIOCSIFFLAGS, struct.pack("16sH14x", b"lo", _UP_AND_RUNNING))
            is_isolated = True
            yield
        finally:
            is_isolated = False
            assert libc.setns(usual.fileno(), _CLONE_NEWNET) == 0
