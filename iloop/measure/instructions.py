"""How many instructions a command executes, with all the processes that it starts.

Both counters write to files of their own, so nothing that the command prints is read as a count.
"""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from iloop.measure import command
from iloop.readers.excerpt import excerpt
from iloop.system.errors import IloopError, Problem
from iloop.system.process import processes

# A random seed changes how often keys collide, and so the count.
_SEEDS = {"PYTHONHASHSEED": "0", "PERL_HASH_SEED": "0"}
# perf puts its own folders first on PATH, and exits 0 if a signal kills the command.
# This shell undoes both. Its arguments are the user's PATH, then the command.
_UNDER_PERF = 'PATH=$0; (exec "$@"); exit $?'
# The count, a unit, the event, nanoseconds counted, and those as a percentage of the run.
_PERF_ROW = re.compile(r"^(\d+);[^;]*;[^;]*instructions[^;]*;\d+;(\d+[.,]\d+)", re.MULTILINE)
_VALGRIND_OPTIONS = (
    "--command-line-only=yes",  # A .valgrindrc could leave processes out.
    "--vgdb=no",
    "--trace-children=yes",
    "--child-silent-after-fork=yes",  # A child then has a log only once it starts a program.
    "--cache-sim=no",
    "--branch-sim=no",
)
# Writing the count out also clears it, so that the child starts from nothing.
_CALLGRIND_OPTIONS = (
    "--dump-before=fork",
    "--dump-before=fork@*",
    "--dump-before=_Fork",
    "--skip-plt=no",
)
# The last line of each tool's file. Callgrind has a `summary` too, which can fall short.
_TOTAL = {
    "cachegrind": re.compile(rb"^summary: (\d+)", re.MULTILINE),
    "callgrind": re.compile(rb"^totals: (\d+)", re.MULTILINE),
}


class _Tally(NamedTuple):
    """What a valgrind tool counted."""

    instructions: int
    has_forks: bool
    """Whether a process forked, and the child went on in the same program."""
    uncounted: int
    """How many processes were killed before they could write their count."""


def measure(words: Sequence[str], counter: str | None) -> dict[str, Any]:
    counter = _choose_counter(counter)
    # An uncounted run fills bytecode caches, and shows a failure without a counter in the way.
    command.run(words, env=_environment())
    if counter == "perf":
        return {"instructions": _count_with_perf(words), "counter": counter}

    tally = _count_with_valgrind("cachegrind", words)
    if tally.has_forks:
        # Cachegrind's figure for such a child includes all that its parent had done before.
        counter = "callgrind"
        tally = _count_with_valgrind(counter, words, _CALLGRIND_OPTIONS)
    figures = {"instructions": tally.instructions, "counter": counter}
    if tally.uncounted:
        figures["uncounted_processes"] = tally.uncounted
    return figures


def _environment() -> dict[str, str]:
    env = {**_SEEDS, **processes.user_environment()}
    # Every variable costs instructions at start-up, and these come and go within a campaign.
    for name in ("ILOOP_TEST_TOTAL", "ILOOP_ROUND", "OLDPWD", "_"):
        env.pop(name, None)
    return env


def _choose_counter(wanted: str | None) -> str:
    if wanted != "cachegrind" and _perf_counts():
        return "perf"
    if wanted == "perf":
        raise IloopError(Problem.NO_PERF)
    if shutil.which("valgrind"):
        return "cachegrind"
    raise IloopError(Problem.NO_VALGRIND if wanted else Problem.NO_COUNTER)


def _perf_counts() -> bool:
    """Try it, because a perf that is installed may be forbidden or have no counter."""
    try:
        _count_with_perf(["sh", "-c", ":"])
    except IloopError:
        return False
    return True


def _count_with_perf(words: Sequence[str]) -> int:
    env = _environment()
    wrapper = ["/bin/sh", "-c", _UNDER_PERF, env.get("PATH", os.defpath)]
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report")
        report.touch()
        # Scaled, each kind of core in a hybrid processor would claim the whole run.
        # The separator is not a comma, which some locales use in the percentage.
        perf = ["perf", "stat", "--no-scale", "-x", ";", "-e", "instructions:u", "-o", str(report)]
        command.run(words, [*perf, "--", *wrapper], env=env)
        rows = _PERF_ROW.findall(report.read_text(errors="replace"))
    instructions = sum(int(count) for count, _ in rows)
    covered = sum(float(share.replace(",", ".")) for _, share in rows)
    required = 99 if len(rows) > 1 else 100  # Some versions round each kind of core's share down.
    if not instructions or covered < required:
        # Turning to cachegrind now would pass off the gap between two counters as a change.
        raise IloopError(Problem.SHARED_COUNTERS, share=covered)
    return instructions


def _count_with_valgrind(tool: str, words: Sequence[str], options: Sequence[str] = ()) -> _Tally:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        escaped = name.replace("%", "%%")
        # A core dump goes beside the log, and so stays out of the project too.
        files = [f"--log-file={escaped}/log.%p", f"--{tool}-out-file={escaped}/count.%p"]
        valgrind = ["valgrind", f"--tool={tool}", *_VALGRIND_OPTIONS, *options, *files]
        result = command.attempt(words, [*valgrind, "--"], env=_environment())
        tally = _add_up(tool, folder)
    if not result.passed:
        output = excerpt(result, command.EXCERPT_LENGTH)
        raise IloopError(Problem.FAILS_UNDER_VALGRIND, output, code=result.exit_code, tool=tool)
    if not tally.instructions:
        raise IloopError(Problem.NO_COUNT, tool=tool)
    return tally


def _add_up(tool: str, folder: Path) -> _Tally:
    """Read `log.PID`, `count.PID` and callgrind's `count.PID.N`, which it writes before a fork."""
    instructions = 0
    finished = set()
    seen = set()
    for path in folder.glob("count.*"):
        pid = path.name.split(".")[1]
        seen.add(pid)
        total = _TOTAL[tool].search(path.read_bytes())
        if total:
            instructions += int(total[1])
            if path.name == f"count.{pid}":
                finished.add(pid)
    programs = {path.name.split(".")[1] for path in folder.glob("log.*")}
    return _Tally(
        instructions,
        has_forks=bool(finished - programs),
        uncounted=len((programs | seen) - finished),
    )
