"""How much time and memory a command takes, and where it spends that time."""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from iloop.readers.excerpt import excerpt
from iloop.system import text
from iloop.system.errors import IloopError, Problem
from iloop.system.files import MEGABYTE
from iloop.system.process import processes, shell
from iloop.system.process.result import CommandResult

EXCERPT_LENGTH = 800

_PROFILERS = Path(__file__).with_name("profilers")
_SHOWN = 20
_LIBRARY = re.compile(r".*/(?:site-packages|dist-packages|node_modules|lib/python[\d.]+)/")


def time(words: Sequence[str], repeat: int) -> dict[str, float]:
    times = [run(words).seconds * 1000 for _ in range(repeat)]
    return {
        "p50_ms": round(statistics.median(times), 3),
        "min_ms": round(min(times), 3),
        "max_ms": round(max(times), 3),
        "runs": repeat,
    }


def memory(words: Sequence[str]) -> dict[str, float]:
    result = run(words, exact_memory=True)
    return {"peak_mb": round(result.peak_bytes / MEGABYTE, 2)}


def run(words: Sequence[str], under: Sequence[str] = (), **options: Any) -> CommandResult:
    """Like `attempt`, but raise if the command fails or is empty."""
    result = attempt(words, under, **options)
    if not result.passed:
        summary = result._replace(command=shlex.join(words)).summary
        raise IloopError(Problem.COMMAND_FAILS, excerpt(result, EXCERPT_LENGTH), result=summary)
    if not "".join(words).strip():
        raise IloopError(Problem.EMPTY_COMMAND)
    return result


def attempt(words: Sequence[str], under: Sequence[str] = (), **options: Any) -> CommandResult:
    """Run a command, perhaps `under` a tool such as valgrind. A single word is a shell line."""
    command: Sequence[str] = [*under, *words]
    if len(words) == 1:
        command = [*under, shutil.which("bash") or "sh", "-c", *words] if under else words[0]
    try:
        return shell.Command(
            command, Path.cwd(), timeout=0, in_our_group=processes.is_supervised(), **options
        ).run()
    except (FileNotFoundError, PermissionError) as error:
        raise IloopError(Problem.NO_SUCH_PROGRAM, program=command[0], why=error.strerror) from None


@dataclass
class _Cost:
    own: float = 0.0
    total: float = 0.0
    calls: int = 0


def profile(words: Sequence[str]) -> str:
    costs: dict[str, _Cost] = defaultdict(_Cost)
    with tempfile.TemporaryDirectory() as folder:
        run(words, env=_environment(folder))
        for report in Path(folder).iterdir():
            for function in json.loads(report.read_bytes()):
                cost = costs[_label(function["name"], function["file"], function["line"])]
                cost.own += function["own"]
                cost.total += function["total"]
                cost.calls += function["calls"]
    whole = sum(cost.own for cost in costs.values())
    if not whole:
        raise IloopError(Problem.NOT_PROFILED)
    lines = ["own  with callees  calls  function"]
    for label in sorted(costs, key=lambda label: -costs[label].own)[:_SHOWN]:
        cost = costs[label]
        calls = f"{cost.calls:,}" if cost.calls else "-"  # V8 samples, and counts no calls.
        lines.append(f"{cost.own / whole:.0%}  {cost.total / whole:.0%}  {calls}  {label}")
    return text.lines(*lines)


def _environment(folder: str) -> dict[str, str]:
    env = processes.user_environment()
    preload = f"--require {json.dumps(str(_PROFILERS / 'preload.cjs'), ensure_ascii=False)}"
    return {
        **env,
        "ILOOP_PROFILE_FOLDER": folder,
        "PYTHONPATH": os.pathsep.join(filter(None, [str(_PROFILERS), env.get("PYTHONPATH")])),
        "NODE_OPTIONS": f"{env.get('NODE_OPTIONS', '')} {preload}".strip(),
    }


def _label(name: str, file: str, line: int) -> str:
    if file in ("", "~"):  # Built in.
        return name
    place = _LIBRARY.sub("", file).removeprefix(f"{Path.cwd()}/")
    return f"{name} ({place}:{line})"
