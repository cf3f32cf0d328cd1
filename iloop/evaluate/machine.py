"""What a figure was measured on, for whoever wants to reproduce it."""

from __future__ import annotations

import os
import platform
import re
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from iloop.system.process import processes

# A compiler, a runtime or a harness in a command, with the folder that it is called from.
_TOOL = re.compile(
    r"(?<![^\s;&|('\"])(?:[\w./-]*/)?(?P<name>python[\d.]*|pypy3?|pytest|node|bun|deno|go|cargo|cc"
    r"|gcc|g\+\+|clang|java|ruby|php|hyperfine|npm|npx|make|cmake)(?=\s|$)"
)
# What does the work when one of these is called.
_BEHIND = {"npm": "node", "npx": "node", "make": "cc", "cmake": "cc", "cargo": "rustc"}
_VERSION = re.compile(r"\d+(?:\.\d+)+")


def describe(folder: Path, commands: Iterable[str]) -> str:
    """Such as `Linux x86_64, 8 cores (AMD Ryzen 7), with python 3.12.4`."""
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    if processor := _processor():
        machine += f" ({processor})"
    called = (tool for command in commands for tool in _TOOL.finditer(command))
    programs = dict.fromkeys(_BEHIND.get(tool["name"], tool[0]) for tool in called)
    tools = dict.fromkeys(filter(None, (_version(program, folder) for program in programs)))
    return f"{machine}, with {', '.join(tools)}" if tools else machine


def _processor() -> str:
    if platform.system() == "Darwin":
        return _output(["sysctl", "-n", "machdep.cpu.brand_string"], Path("/")).strip()
    with suppress(OSError):
        if model := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            return model[1]
    return ""


def _version(program: str, folder: Path) -> str:
    name = os.path.basename(program)
    number = _VERSION.search(_output([program, "version" if name == "go" else "--version"], folder))
    return f"{name} {number[0]}" if number else ""


def _output(command: list[str], folder: Path) -> str:
    env = processes.user_environment()
    with suppress(OSError, subprocess.SubprocessError):
        printed = subprocess.check_output(
            command,
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            stderr=subprocess.STDOUT,
            timeout=5,
        )
        return printed.decode(errors="replace")
    return ""
