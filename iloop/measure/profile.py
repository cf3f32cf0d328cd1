"""The functions in which a command's Python and Node processes spend their time."""

from __future__ import annotations

import json
import os
import re
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from iloop.measure import command
from iloop.system import processes, text
from iloop.system.errors import IloopError

_PROFILERS = Path(__file__).with_name("profilers")
_SHOWN = 20
_LIBRARY = re.compile(r".*/(?:site-packages|dist-packages|node_modules|lib/python[\d.]+)/")


@dataclass
class _Cost:
    own: float = 0.0
    total: float = 0.0
    calls: int = 0


def measure(words: Sequence[str]) -> str:
    costs: dict[str, _Cost] = defaultdict(_Cost)
    with tempfile.TemporaryDirectory() as folder:
        command.check(command.run(command.as_arguments(words), _environment(folder)), words)
        for report in Path(folder).iterdir():
            for function in json.loads(report.read_bytes()):
                cost = costs[_label(function["name"], function["file"], function["line"])]
                cost.own += function["own"]
                cost.total += function["total"]
                cost.calls += function["calls"]
    whole = sum(cost.own for cost in costs.values())
    if not whole:
        raise IloopError(
            "the command ran no Python or Node that could be profiled (python -I, -E and -S "
            "cannot be).",
            "Give --profile a profiler of your own, such as perf.",
        )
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
