"""Held-out commands: whether one passes, and the paths that it hides from the model.

Nothing of such a command's text or output may leave this module.
"""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from iloop.proof import checks
from iloop.readers.runners.counts import TestCounts
from iloop.record import approvals
from iloop.record.project import Project
from iloop.system.files import MEGABYTE
from iloop.system.process import shell_lines
from iloop.system.process.result import CommandResult
from iloop.tree import globs, survey

# These say where the code under test is, and not where the held-out part is.
_ABOUT_THE_CODE = re.compile(r"(?:\w*PATH=|--(?:cov|rootdir|prefix|manifest-path)[= ]|-[CI] )\S+")
_ENTERED = re.compile(r"\bcd +([^\s;&]+)")
_FROM_WILDCARD = re.compile(r"[^/]*[*?[].*")
_SOURCE_FOLDERS = ("src", "lib")
_BUILD_FILES = ("Makefile", "GNUmakefile", "justfile")
# More than this is too much to take a snapshot of.
_MOST_FILES = 2000
_MOST_BYTES = 50 * MEGABYTE


def passes(result: CommandResult, known: TestCounts | None, *, allow_fewer: bool) -> bool:
    objection = checks.objection(checks.record(result), known, allow_fewer=allow_fewer)
    return result.passed and not objection


def hidden_paths(
    project: Project, tokens: Iterable[str], visible: Iterable[str], editable: Iterable[str] = ()
) -> list[str]:
    """The paths that held-out commands name, unless a `visible` command or `editable` glob does."""
    shown = {path for command in visible for path in _named(project, command)}
    spelt_out = {project.root / _FROM_WILDCARD.sub("", each).strip("/") for each in editable}
    needed = {project.root, Path.home(), *shown, *spelt_out}
    found = set()
    for token in filter(None, tokens):
        command = approvals.reveal(token)
        entered = [project.root / folder for folder in _ENTERED.findall(command)]
        for path in _named(project, _ABOUT_THE_CODE.sub("", command)):
            is_code = path in entered or path.name in (*_SOURCE_FOLDERS, *_BUILD_FILES)
            is_program = path.parent.name in ("bin", ".bin") and os.access(path, os.X_OK)
            if not (is_code or is_program or any(each.is_relative_to(path) for each in needed)):
                found.add(path)
    return sorted(project.relative(path) or str(path) for path in found)


def _named(project: Project, command: str) -> Iterator[Path]:
    for guess in shell_lines.named_paths(command):
        guess = os.path.expanduser(os.path.expandvars(guess))
        pattern = os.path.join(glob.escape(str(project.root)), guess)
        for name in islice(glob.iglob(pattern), _MOST_FILES):
            path = os.path.normpath(name)
            if not f"{path}/".startswith(shell_lines.SYSTEM_FOLDERS) or project.relative(
                Path(path)
            ):
                yield Path(path)


def patterns(project: Project, paths: Iterable[str]) -> list[str]:
    """Globs for the paths that iloop can protect: in the project, and not too large."""
    found = []
    for path in (Path(os.path.normpath(project.root / each)) for each in paths):
        if not path.is_relative_to(project.root):
            continue
        name = path.relative_to(project.root).as_posix()
        inside = [name]
        if path.is_dir():
            inside = list(islice(survey.walk(project.root, f"{name}/"), _MOST_FILES + 1))
        size = sum((project.root / each).lstat().st_size for each in inside)
        if len(inside) <= _MOST_FILES and size <= _MOST_BYTES:
            found.append(globs.literal(name))
    return found
