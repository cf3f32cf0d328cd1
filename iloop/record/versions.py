"""Saving a whole work tree cheaply: its HEAD, and a snapshot of the files that differ from that."""

from __future__ import annotations

import hashlib
import json
import os
from contextlib import suppress
from dataclasses import dataclass

from iloop.record.project import Project
from iloop.record.snapshots import Snapshots
from iloop.record.survey import Survey
from iloop.system import files, stored
from iloop.system.errors import IloopError
from iloop.system.files import MEGABYTE

MOST_FILES = 5000
MOST_BYTES = 500 * MEGABYTE


@dataclass
class Version:
    survey: Survey = stored.key("survey", of=Survey)
    snapshot: str = stored.key("snapshot")
    unsaved: list[str] = stored.key("unsaved")
    """Uncommitted files that are beyond the limits, or unreadable."""


def store(project: Project) -> Snapshots:
    return Snapshots(project, project.paths.loop_versions)


def save(project: Project, survey: Survey) -> str:
    """Returns the version's name, which is the same for the same files."""
    saved, unsaved = _within_limits(project, survey)
    version = Version(survey, store(project).take(saved), unsaved)
    dirty = survey.dirty
    identity = [survey.head, survey.nested_heads, version.snapshot, sorted(dirty)]
    identity.append([dirty[path] for path in unsaved])
    name = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:16]
    files.save(project.paths.version(name), version)
    return name


def load(project: Project, name: str) -> Version:
    if not name:
        raise IloopError("No snapshot was taken at that point.", "`iloop log` lists the others.")
    if not project.paths.version(name).exists():
        raise IloopError("That snapshot is gone: `iloop clean` removed it.")
    return files.load(Version, project.paths.version(name))


def _within_limits(project: Project, survey: Survey) -> tuple[list[str], list[str]]:
    """Tracked files come first, then the small ones: source is small, and data is not."""
    sizes = {}
    for path in survey.dirty:
        with suppress(OSError):
            sizes[path] = os.lstat(f"{project.root}/{path}").st_size
    saved: list[str] = []
    unsaved = []
    room = MOST_BYTES
    for path in sorted(sizes, key=lambda path: (path not in survey.modified, sizes[path], path)):
        fits = len(saved) < MOST_FILES and sizes[path] <= room
        if fits and os.access(f"{project.root}/{path}", os.R_OK, follow_symlinks=False):
            saved.append(path)
            room -= sizes[path]
        else:
            unsaved.append(path)
    return saved, unsaved
