"""iloop on a machine whose timings, coin flips and clock are the test's to choose.

A campaign's commands really run, but each seems to take 10 ms of one core, unless it says
otherwise on stderr. Such lines add up, and iloop never sees them:

    echo '[busy 0.5]' >&2    # Half a second on one core.
    echo '[idle 0.5]' >&2    # Half a second of waiting.
    echo '[cores 2]' >&2     # The busy time kept this many cores at work.

`Clock` moves the clock that iloop's limits and waits go by.
"""

import os
import random
import re
import sys
import time
from contextlib import suppress
from pathlib import Path

_REPORT = re.compile(r"(?m)^\[(busy|idle|cores) ([\d.e-]+)\]\n")
_USUAL_SECONDS = 0.01


class Clock:
    """The clock of every iloop process with this home folder. It runs on unless it is stopped.

    A command can skip ahead too: `echo 3600 >>~/.clock-skipped`.
    """

    def __init__(self, home):
        self._home = home

    def skip(self, seconds):
        with open(f"{self._home}/.clock-skipped", "a") as file:
            print(seconds, file=file)

    def skip_sleeps(self):
        """From now on, each of iloop's sleeps moves the clock ahead and ends at once."""
        Path(self._home, ".clock-skips-sleeps").touch()

    def stop(self):
        """From now on, only skips move it."""
        from iloop.system import clock

        Path(self._home, ".clock-stopped").write_text(f"{clock.now()} {time.time()}")

    def _read(self, name):
        with suppress(OSError), open(f"{self._home}/.clock-{name}") as file:
            return [float(word) for word in file.read().split()]
        return None

    def install(self):
        from iloop.system import clock

        def scripted(real, index):
            def read():
                stopped = self._read("stopped")
                return (stopped[index] if stopped else real()) + sum(self._read("skipped") or [])

            return read

        def sleep(seconds, real=time.sleep):
            if self._read("skips-sleeps") is None:
                real(seconds)
            else:
                self.skip(seconds)

        clock.now, time.time, time.sleep = scripted(clock.now, 0), scripted(time.time, 1), sleep


def install():
    from iloop.evaluate import executor

    class ScriptedExecutor(executor.Executor):
        rng = random.Random(0)

        def run(self, *arguments, **options):
            return _as_scripted(super().run(*arguments, **options), bool(options["core"]))

        def available_share(self):
            return 1.0

    executor.current = ScriptedExecutor()
    Clock(os.environ.get("HOME")).install()


def _as_scripted(result, shares_its_core):
    if result.timed_out:
        return result
    said = {}
    for kind, amount in _REPORT.findall(result.stderr):
        said[kind] = said.get(kind, 0) + float(amount)
    busy = said.get("busy", _USUAL_SECONDS)
    cpu_seconds = busy * said.get("cores", 1)
    seconds = said.get("idle", 0) + (2 * cpu_seconds if shares_its_core else busy)
    stderr = _REPORT.sub("", result.stderr)
    return result._replace(seconds=seconds, cpu_seconds=cpu_seconds, stderr=stderr)


if __name__ == "__main__":
    del sys.argv[:4]  # This script, and the launcher's -E -X utf8.
    sys.path[0] = str(Path(sys.argv[0]).resolve().parents[1])
    install()
    from iloop.__main__ import main

    main()
