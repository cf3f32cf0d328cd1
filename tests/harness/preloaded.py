"""Running iloop in a fork of a process that has imported it already.

Python's start-up and the imports take most of a short command's time. The fork is a process of
its own, with the given arguments, folder and environment, so only the launcher is left out.
"""

import atexit
import gc
import json
import os
import pkgutil
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections import defaultdict
from importlib import import_module
from pathlib import Path

import iloop
from iloop.__main__ import main
from tests.harness import environment, scripted_machine

_LONGEST_COMMAND = 300
# Python reads these as it starts, so a test that sets one is a test of a real start.
_READ_AT_START = ("PYTHON", "LANG", "LC_")
# These need an optional library, or are not meant to be imported by iloop itself.
_LEFT_OUT = ("chart", "gateway", "languages", "live", "node", "postgres", "__main__")

_idle_servers = defaultdict(list)


def suits(env):
    is_known = env.get("ILOOP_PYTHON") in environment.wrapped
    return is_known and not any(name.startswith(_READ_AT_START) for name in env)


def run(arguments, cwd, env, feed):
    """Returns what `subprocess.run` would. Any thread may call it."""
    arguments = [str(each) for each in arguments]
    python = environment.wrapped[env["ILOOP_PYTHON"]]
    try:
        server = _idle_servers[python].pop()
    except IndexError:
        server = _start(python)
    with tempfile.TemporaryDirectory() as streams:
        Path(streams, "0").write_text(feed, "utf-8")
        env = {**env, "ILOOP_LC_CTYPE": "", "PWD": str(cwd)}  # As the launcher leaves them.
        print(json.dumps([arguments, str(cwd), env, streams]), file=server.stdin, flush=True)
        exit_code = int(server.stdout.readline())
        printed = [Path(streams, number).read_text("utf-8") for number in "12"]
    _idle_servers[python].append(server)
    return subprocess.CompletedProcess(arguments, exit_code, *printed)


def _start(python):
    server = subprocess.Popen(
        [python, "-E", "-X", "utf8", "-m", __name__],
        cwd=environment.CHECKOUT,
        env={},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
    atexit.register(server.communicate)
    return server


def import_iloop():
    for module in pkgutil.walk_packages(iloop.__path__, "iloop."):
        if module.name.rpartition(".")[2] not in _LEFT_OUT:
            import_module(module.name)
    import_module("filelock")
    gc.freeze()  # Or each fork's first collection would copy every page.


def become_iloop(arguments, cwd, env):
    """For a fork whose standard streams are in place. Returns iloop's exit code."""
    try:
        os.chdir(cwd)
        os.environ.clear()
        os.environ.update(env)
        time.tzset()
        tempfile.tempdir = None
        sys.argv = ["iloop", *arguments]
        sys.stdin = os.fdopen(0, errors="surrogateescape")
        sys.stdout = os.fdopen(1, "w", 1, errors="surrogateescape")
        sys.stderr = os.fdopen(2, "w", 1, errors="backslashreplace")
        scripted_machine.install()
        main()
    except SystemExit as leaving:
        if not isinstance(leaving.code, str):
            return leaving.code or 0
        print(leaving.code, file=sys.stderr)
    except BaseException:
        traceback.print_exc()
    else:
        return 0
    finally:
        sys.stdout.flush()
    return 1


def _serve():
    import_iloop()
    for request in sys.stdin:
        arguments, cwd, env, streams = json.loads(request)
        if not (pid := os.fork()):
            try:
                signal.alarm(_LONGEST_COMMAND)
                for number in range(3):
                    opened = os.open(f"{streams}/{number}", os.O_RDWR | os.O_CREAT)
                    os.dup2(opened, number)
                    os.close(opened)
                os._exit(become_iloop(arguments, cwd, env))
            finally:
                os._exit(1)
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)


if __name__ == "__main__":
    _serve()
