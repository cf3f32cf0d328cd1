"""Which files an iteration changed: for the log, for the way back, and for noticing a stall."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from iloop.record.project import Project
from iloop.system import files, places, stored
from iloop.system.errors import IloopError
from iloop.system.git import GitError
from iloop.system.quick import dataclass
from iloop.tree import survey
from iloop.tree.survey import Survey

_FILES_LOOKED_AT = 5000
# How far to look for repositories in folders that a survey does not enter.
_FOLDERS_LOOKED_AT = 2000
_DEEPEST_REPOSITORY = 4


@dataclass
class Seen:
    survey: Survey = stored.key("survey", of=Survey)
    version: str = stored.key("version")


class Changes(NamedTuple):
    files: list[str]
    survey: Survey | None = None
    """None without a working git, which a plain loop does not need."""
    version: str = ""
    why_unsaved: str = ""

    @property
    def signature(self) -> str:
        if not self.survey:
            return ""
        return places.key(json.dumps(stored.dump(replace(self.survey, ignored=[]))))


def signature(project: Project) -> str:
    """Changes whenever a file does."""
    with suppress(GitError):
        return Changes([], take_survey(project)).signature
    return ""


def since_last_call(project: Project, *, afresh: bool = False) -> Changes:
    """Saves the files as a version, if they have changed or if `afresh` is set."""
    try:
        now = take_survey(project)
    except GitError as error:
        return Changes([], why_unsaved=str(error))
    seen = last_seen(project)
    if seen and seen.survey == now and not afresh:
        return Changes([], now, seen.version)
    from iloop.tree import versions

    version = ""
    why_unsaved = ""
    try:
        version = versions.save(project, now)
    except (GitError, OSError) as error:
        why_unsaved = str(error)
    files.save(project.paths.last_survey, Seen(now, version), durable=False)
    before = seen.survey if seen else now
    changed = {path for path, _ in before.dirty.items() ^ now.dirty.items()}
    with suppress(GitError):
        changed.update(survey.committed_between(project, before, now))
    return Changes(sorted(changed), now, version, why_unsaved)


def rewind(project: Project, seen: Seen | None) -> None:
    """Have the next `since_last_call` report what has changed since then."""
    if seen:
        files.save(project.paths.last_survey, seen, durable=False)


def save_now(project: Project) -> str:
    """Save a version of the files as they are, without affecting `since_last_call`."""
    from iloop.tree import versions

    return versions.save(project, take_survey(project))


def take_survey(project: Project) -> Survey:
    now = survey.take(project, _FILES_LOOKED_AT)
    now.ignored = [entry for entry in now.ignored if not survey.is_tool_cache(entry.rstrip("/"))]
    return now


def may_have_missed_some(project: Project, now: Survey | None, since: float) -> bool:
    """Whether there may have been work, since that time of day, that no survey shows."""
    if not now or now.is_partial:
        return True
    unseen = [project.root / entry for entry in now.ignored if entry.endswith("/")]
    if not now.head:
        unseen.append(project.root)
    folders = islice(_breadth_first(unseen), _FOLDERS_LOOKED_AT)
    return any(_was_worked_in(folder, since) for folder in folders if survey.is_repository(folder))


def _breadth_first(folders: list[Path]) -> Iterator[Path]:
    for _ in range(_DEEPEST_REPOSITORY):
        below = []
        for folder in folders:
            yield folder
            with suppress(OSError), os.scandir(folder) as entries:
                names = [entry.name for entry in entries if entry.is_dir(follow_symlinks=False)]
                below += [folder / name for name in names if not survey.is_tool_cache(name)]
        folders = below


def _was_worked_in(folder: Path, since: float) -> bool:
    repository = Project(folder)
    try:
        signs = [folder / path for path in take_survey(repository).dirty]
    except GitError:
        return True
    if repository.own_git_dir:
        signs.append(repository.own_git_dir / "logs/HEAD")
    return any(os.lstat(sign).st_mtime > since for sign in signs if os.path.lexists(sign))


def last_seen(project: Project) -> Seen | None:
    with suppress(OSError, IloopError):
        return files.load(Seen, project.paths.last_survey)
    return None
