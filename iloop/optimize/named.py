"""Finding the files that a campaign's commands mention."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from iloop.optimize.bindings import Bindings
from iloop.record import links, mentions
from iloop.record.project import Project

# These commands name the files that they measure, which must stay editable.
_SUBJECTS = re.compile(r"\biloop measure (?:complexity|size|sql)\b[^;&|]*")
_LARGEST = 5_000_000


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
            if not target and not str(file).startswith(mentions.SYSTEM_FOLDERS):
                outside.add(path or str(file))
    return Named(sorted(inside), sorted(outside))


def _guesses(bindings: Bindings) -> Iterator[str]:
    for command in bindings.commands.values():
        yield from mentions.guesses(_SUBJECTS.sub("", command))


def metric_scripts(bindings: Bindings, project: Project) -> dict[str, str]:
    """The text of the files that the metric names."""
    scripts = find(replace(bindings, build="", gate="", checksum=""), project)
    paths = [path for path in scripts.inside if (project.root / path).is_file()]
    return {path: (project.root / path).read_text(errors="replace") for path in paths}


def any_mentions(project: Project, paths: Iterable[str], word: str) -> bool:
    files = (project.root / path for path in paths)
    return any(_is_small_text(file) and word.encode() in file.read_bytes() for file in files)


def _is_small_text(path: Path) -> bool:
    if not (os.path.isfile(path) and os.access(path, os.R_OK)) or path.stat().st_size > _LARGEST:
        return False
    with path.open("rb") as file:
        return b"\0" not in file.read(1024)
