"""What symbolic links lead to. A snapshot holds a link, but not the file behind it."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from iloop.record import survey
from iloop.record.objects import LINK, Files
from iloop.record.project import Project
from iloop.system import text
from iloop.system.concerns import Concern


class Targets(NamedTuple):
    inside: list[str]
    """The files of the work tree that the links lead to."""
    outside: list[str]
    """The links that lead out of the work tree."""


def follow(project: Project, files: Files) -> Targets:
    targets = Targets([], [])
    for path, entry in files.items():
        if entry.mode != LINK or not (project.root / path).exists():
            continue
        target = real_path(project, path)
        if target is None:
            targets.outside.append(path)
        elif (project.root / target).is_file():
            targets.inside.append(target)
        elif not project.root.is_relative_to(os.path.normpath(project.root / target)):
            targets.inside.extend(survey.walk(project.root, f"{target}/"))
    return targets


def real_path(project: Project, path: str) -> str | None:
    """Where a path leads when links are followed; None if that is outside the work tree."""
    return project.relative(Path(os.path.realpath(project.root / path)))


def describe_unwatched(paths: list[str]) -> str:
    if not paths:
        return ""
    return Concern.OUTSIDE_TREE.about(files=text.some(paths, 8))
