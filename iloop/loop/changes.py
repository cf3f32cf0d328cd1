"""Which files an iteration changed, for the log and for noticing a stall."""

from __future__ import annotations

import json
from contextlib import suppress

from iloop.record import survey
from iloop.record.project import Project
from iloop.record.survey import Survey
from iloop.system import files, places, stored
from iloop.system.errors import IloopError
from iloop.system.git import GitError

_FILES_LOOKED_AT = 5000


def signature(project: Project) -> str:
    """Changes whenever a file does."""
    return _signature(_survey(project))


def since_last_call(project: Project) -> tuple[list[str], str]:
    """The files that changed since the last call, and their signature now."""
    now = _survey(project)
    if not now:
        return [], ""
    before = None
    with suppress(OSError, IloopError):
        before = files.load(Survey, project.paths.last_survey)
    if before != now:
        files.save(project.paths.last_survey, now, durable=False)
    before = before or now
    changed = {path for path, _ in before.dirty.items() ^ now.dirty.items()}
    with suppress(GitError):
        changed.update(survey.committed_between(project, before, now))
    return sorted(changed), _signature(now)


def _signature(now: Survey | None) -> str:
    if not now:
        return ""
    return places.key(json.dumps(stored.dump(now)))


def _survey(project: Project) -> Survey | None:
    try:
        now = survey.take(project, _FILES_LOOKED_AT)
    except GitError:
        return None  # A plain loop needs no working git.
    now.ignored = []
    return now
