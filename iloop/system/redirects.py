"""Finding the log to which a command sent its output, as in `make >build.log 2>&1`."""

from __future__ import annotations

import glob
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from iloop.system.result import Redirected

_WORD = r"""(?:\$\([^()]*\)|`[^`]*`|"[^"]*"|'[^']*'|\\.|[^\s;&|<>()"'`\\])+"""
_TARGET = re.compile(rf"(?:>[>&|]?|\btee +(?:-\S+ +)*) *({_WORD})")
_FOLDER = re.compile(rf"\b(?:cd|pushd) +({_WORD})")
_SCRIPT = re.compile(r"[\w./-]+\.(?:ba)?sh\b")
# A part of a name that only the shell knew, such as `$(date +%s)`.
_EXPANSION = re.compile(r"\$\([^()]*\)|`[^`]*`|\$\{(\w+)[^}]*\}|\$(\w+)|\$\$")
_ANYTHING = "\0"
_LONGEST_READ = 100_000
# A disk's clock runs a little behind the system's.
_CLOCK_SLACK = 0.02


def written_log(command: str, folder: Path, env: dict[str, str], since: float) -> Redirected | None:
    """The text file, among those that the command redirects to, that it wrote last."""
    written = []
    for order, path in enumerate(_targets(command, folder, env)):
        with suppress(OSError):
            status = path.stat()
            if path.is_file() and status.st_size and status.st_mtime >= since - _CLOCK_SLACK:
                written.append((status.st_mtime_ns, order, path))
    for _, _, path in sorted(written, reverse=True):
        end = _end_of(path)
        if end.strip() and "\0" not in end:
            return Redirected(os.path.normpath(path).removeprefix(f"{folder}/"), end)
    return None


def _targets(command: str, folder: Path, env: dict[str, str]) -> Iterator[Path]:
    scripts = [_end_of(folder / name) for name in _SCRIPT.findall(command)]
    source = "\n".join([command, *scripts])
    env = {**env, "PWD": str(folder), **dict(re.findall(r"\b(\w+)=([\w./-]+)(?![^\s;])", source))}
    folders = [folder]
    for word in _FOLDER.findall(source):
        folders += _paths(word, folders[-1], env)[:1]
    for word in _TARGET.findall(source):
        for each in folders:
            yield from _paths(word, each, env)


def _paths(word: str, folder: Path, env: dict[str, str]) -> list[Path]:
    """The files that a word of the shell's may stand for."""
    values = []

    def set_aside(expansion: re.Match[str]) -> str:
        values.append(env.get(expansion[1] or expansion[2]))
        return _ANYTHING

    try:
        name = os.path.expanduser("".join(shlex.split(_EXPANSION.sub(set_aside, word))))
    except ValueError:
        return []
    pattern = glob.escape(name)
    for value in values:
        pattern = pattern.replace(_ANYTHING, "*" if value is None else glob.escape(value), 1)
    if not pattern.strip("*/"):
        return []
    return [Path(path) for path in glob.glob(os.path.join(glob.escape(str(folder)), pattern))]


def _end_of(path: Path) -> str:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                file.seek(max(path.stat().st_size - _LONGEST_READ, 0))
                return file.read(_LONGEST_READ).decode(errors="replace")
    return ""
