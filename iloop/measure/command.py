"""How much time and memory a command takes."""

from __future__ import annotations

import shlex
import shutil
import statistics
from collections.abc import Sequence
from pathlib import Path

from iloop.readers.excerpt import excerpt
from iloop.system import shell, text
from iloop.system.errors import IloopError
from iloop.system.files import MEGABYTE
from iloop.system.result import CommandResult

EXCERPT_LENGTH = 800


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
    result = shell.run(as_arguments(words), Path.cwd(), timeout=0, exact_memory=True)
    check(result, words)
    return {"peak_mb": round(result.peak_bytes / MEGABYTE, 2)}


def as_arguments(words: Sequence[str]) -> list[str]:
    """The program and its arguments. A single word is a shell line."""
    if len(words) == 1:
        return [shutil.which("bash") or "sh", "-c", words[0]]
    return list(words)


def run(command: str | Sequence[str], env: dict[str, str] | None = None) -> CommandResult:
    try:
        return shell.run(command, Path.cwd(), timeout=0, env=env)
    except (FileNotFoundError, PermissionError) as error:
        raise IloopError(f"cannot run {command[0]}: {error.strerror}.", "Check its name.") from None


def check(result: CommandResult, words: Sequence[str]) -> None:
    """Raise if the command failed or was empty."""
    if not result.passed:
        summary = result._replace(command=shlex.join(words)).summary
        output = excerpt(result, EXCERPT_LENGTH)
        raise IloopError(text.lines(f"{summary}. Fix it, then measure.", output))
    if not "".join(words).strip():
        raise IloopError("the command is empty.", "Give one after --.")
