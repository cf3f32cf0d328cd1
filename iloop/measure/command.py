"""How much time and memory a command takes."""

from __future__ import annotations

import shlex
import shutil
import statistics
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from iloop.readers.excerpt import excerpt
from iloop.system import processes, shell, text
from iloop.system.errors import IloopError
from iloop.system.files import MEGABYTE
from iloop.system.result import CommandResult

EXCERPT_LENGTH = 800
# A child's peak memory starts at its parent's size, so this small script starts the command
# instead of iloop. Its arguments are a file for the peak in bytes, then the command.
_MEMORY_PROBE = """
import os, signal, sys
child = os.fork()
if child == 0:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execvp(sys.argv[2], sys.argv[2:])
_, status, usage = os.wait4(child, 0)
peak = usage.ru_maxrss
if sys.platform != "darwin":
    peak *= 1024  # Only macOS counts in bytes.
with open(sys.argv[1], "w") as report:
    report.write(str(peak))
code = os.waitstatus_to_exitcode(status)
if code < 0:
    code = 128 - code  # Killed by a signal: report it as a shell does.
sys.exit(code)
"""


def time(words: Sequence[str], repeat: int) -> dict[str, float]:
    command = words
    if len(words) == 1:
        command = words[0]  # A string runs as a shell line.
    times = []
    for _ in range(repeat):
        result = run(command)
        check(result, words)
        times.append(result.seconds * 1000)
    return {
        "p50_ms": round(statistics.median(times), 3),
        "min_ms": round(min(times), 3),
        "max_ms": round(max(times), 3),
        "runs": repeat,
    }


def memory(words: Sequence[str]) -> dict[str, float]:
    command = as_arguments(words)
    with tempfile.NamedTemporaryFile() as report:
        probe = [sys.executable, "-I", "-S", "-c", _MEMORY_PROBE, report.name]
        result = run([*probe, *_with_user_locale(command)])
        check(result, words)
        return {"peak_mb": round(int(report.read()) / MEGABYTE, 2)}


def _with_user_locale(command: Sequence[str]) -> list[str]:
    """Wrap the command to restore LC_CTYPE, which the probe's Python overwrites in the C locale."""
    locale = processes.user_environment().get("LC_CTYPE")
    if locale:
        return ["env", f"LC_CTYPE={locale}", *command]
    return ["env", "-u", "LC_CTYPE", *command]


def as_arguments(words: Sequence[str]) -> list[str]:
    """The program and its arguments. A single word is a shell line."""
    if len(words) == 1:
        return [shutil.which("bash") or "sh", "-c", words[0]]
    return list(words)


def run(command: str | Sequence[str], env: dict[str, str] | None = None) -> CommandResult:
    try:
        return shell.run(command, Path.cwd(), timeout=0, env=env)
    except (FileNotFoundError, PermissionError) as error:
        raise IloopError(f"cannot run {command[0]}: {error.strerror}. Check its name.") from None


def check(result: CommandResult, words: Sequence[str]) -> None:
    """Raise if the command failed or was empty."""
    if not result.passed:
        summary = result._replace(command=shlex.join(words)).summary
        output = excerpt(result, EXCERPT_LENGTH)
        raise IloopError(text.lines(f"{summary}. Mend it, then measure.", output))
    if not "".join(words).strip():
        raise IloopError("the command is empty. Give one after --.")
