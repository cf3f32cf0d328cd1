"""Finding the files that a campaign's commands mention."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from iloop.optimize.bindings import Bindings
from iloop.record import links
from iloop.record.project import Project

# These commands name the files that they measure, which must stay editable.
_SUBJECTS = re.compile(r"\biloop measure (?:complexity|size|sql)\b[^;&|]*")
_SEPARATORS = re.compile(r"""::|[\s=;&|<>()'",]+""")
_IMPLIED = {"make": ["Makefile", "GNUmakefile"], "just": ["justfile"]}
_LARGEST = 5_000_000
_SYSTEM_FOLDERS = ("/bin/", "/dev/", "/etc/", "/proc/", "/sys/", "/usr/")


class Named(NamedTuple):
    inside: list[str]
    """Scripts and small text files in the work tree, and folders of it above the project."""
    outside: list[str]


def find(bindings: Bindings, project: Project) -> Named:
    inside = set()
    outside = set()
    spelling = project.spelling()
    for guess in _guesses(bindings):
        file = Path(os.path.normpath(project.root / os.path.expanduser(guess)))
        path = project.relative(file)
        if path and path.startswith("../") and os.path.isdir(file):
            if not project.root.is_relative_to(file):
                inside.add(f"{spelling.of(path)}/")
        elif _is_small_text(file):
            target = links.real_path(project, str(file))
            inside.update(spelling.of(each) for each in (path, target) if each)
            if not target and not str(file).startswith(_SYSTEM_FOLDERS):
                outside.add(path or str(file))
    return Named(sorted(inside), sorted(outside))


def _guesses(bindings: Bindings) -> Iterator[str]:
    for command in bindings.commands.values():
        for word in _words(_SUBJECTS.sub("", command)):
            yield word
            yield f"{word.replace('.', '/')}.py"
            yield from _IMPLIED.get(word, [])


def _words(command: str) -> Iterator[str]:
    try:
        words = shlex.split(command)
    except ValueError:
        words = []
    # Both readings: a name may hold a space, and a quoted line may hold names.
    pieces = _SEPARATORS.split(command)
    folders = ["", *(f"{name}/" for before, name in zip(pieces, pieces[1:]) if before == "cd")]
    return (folder + word for folder in folders for word in {*words, *pieces} if word)


def _is_small_text(path: Path) -> bool:
    if not (os.path.isfile(path) and os.access(path, os.R_OK)) or path.stat().st_size > _LARGEST:
        return False
    with path.open("rb") as file:
        return b"\0" not in file.read(1024)
