"""The peak memory of a command."""

from __future__ import annotations

import sys
from collections.abc import Sequence

# A child's peak memory starts at its parent's size, so this small script starts the command
# instead of iloop. Its arguments are a file for the peak, then the command.
_PROBE = """
import os, signal, sys
child = os.fork()
if child == 0:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execvp(sys.argv[2], sys.argv[2:])
_, status, usage = os.wait4(child, 0)
with open(sys.argv[1], "w") as report:
    report.write(str(usage.ru_maxrss))
code = os.waitstatus_to_exitcode(status)
if code < 0:
    code = 128 - code  # Killed by a signal: report it as a shell does.
sys.exit(code)
"""


def probed(command: Sequence[str], report: str, env: dict[str, str]) -> list[str]:
    """A command that runs this one, and writes its peak to the file `report`."""
    # The probe's Python overwrites LC_CTYPE in the C locale.
    locale = ["-u", "LC_CTYPE"]
    if env.get("LC_CTYPE"):
        locale = [f"LC_CTYPE={env['LC_CTYPE']}"]
    return [sys.executable, "-I", "-S", "-c", _PROBE, report, "env", *locale, *command]


def in_bytes(max_rss: int) -> int:
    if sys.platform == "darwin":
        return max_rss
    return max_rss * 1024
