"""Reading and writing `.claude/iloop.local.md`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from iloop.loop.state.loop import (
    Driver,
    Loop,
    LoopOptions,
    PermissionPrompt,
    Phase,
    Progress,
    TranscriptCursor,
    Turn,
)
from iloop.record import locks, upgrade
from iloop.record.layout import STATE_FILE
from iloop.record.project import Project
from iloop.system import files, settings, text, yamlfile
from iloop.system.errors import IloopError, Problem
from iloop.system.quick import dataclass
from iloop.system.settings import SWITCH, Values, setting
from iloop.system.yamlfile import Document

T = TypeVar("T")

FORMAT = 1
_OPENING = re.compile(r"\s*---[^\S\r\n]*(\r\n|\r|\n)")
_CLOSING = re.compile(r"^---[^\S\n]*$\n?", re.MULTILINE)
_PROGRESS = "progress"
_DRIVER = "seat"


@dataclass
class _Switch:
    """The loop's phase as people read and edit it."""

    active: bool = setting("active", SWITCH, True)


class Damaged(IloopError):
    """The state file cannot be read."""


def parse(content: str) -> Loop:
    opening = _OPENING.match(content)
    if not opening:
        raise IloopError(Problem.NO_SETTINGS, file=STATE_FILE)
    line_end = opening[1]
    rest = content[opening.end() :].replace(line_end, "\n")
    closing = _CLOSING.search(rest)
    if not closing:
        raise IloopError(Problem.NO_SETTINGS, file=STATE_FILE)
    first_line = opening[0].count(line_end) + 1
    document = Document(rest[: closing.start()], STATE_FILE, first_line)
    loop = _read(Loop, document)
    if loop.format > FORMAT:
        raise IloopError(Problem.NEWER_FORMAT, file=STATE_FILE)
    loop.task = upgrade.task(rest[closing.end() :].removesuffix("\n"), loop.format)
    if not loop.task.strip():
        line = first_line + rest.count("\n", 0, closing.start())
        raise IloopError(Problem.NO_TASK_IN_STATE, file=STATE_FILE, line=line)
    _read_settings(loop, document)
    return loop


def _read_settings(loop: Loop, document: Document) -> None:
    loop.options = _read(LoopOptions, document)
    progress = document.section(_PROGRESS)
    driver = document.section(_DRIVER)
    is_active = _read(_Switch, document).active
    upgrade.phase(is_active, loop.status, progress.values, driver.values)
    loop.progress = _read(Progress, progress)
    if loop.active != is_active:  # The user has edited it.
        loop.progress.phase = Phase.WORKING if is_active else Phase.PAUSED

    loop.driver = _read(Driver, driver)
    loop.driver.cursor = _read(TranscriptCursor, driver)
    loop.driver.turn = _read(Turn, driver)
    loop.driver.asking = _read(PermissionPrompt, driver)
    known = [*settings.keys(_Switch, Loop, LoopOptions), _PROGRESS, _DRIVER]
    if "campaign" in document.values:
        from iloop.optimize.campaign.bindings import Bindings

        loop.bindings = _read(Bindings, document)
        known += settings.keys(Bindings)
    settings.refuse_misspelt_keys(document, known, never_meant=upgrade.LATER_STATE_KEYS)
    loop.unknown = {
        **_other_keys(document, known),
        _PROGRESS: _other_keys(progress, settings.keys(Progress)),
        _DRIVER: _other_keys(
            driver, settings.keys(Driver, TranscriptCursor, Turn, PermissionPrompt)
        ),
    }


def _read(cls: type[T], document: Document) -> T:
    return settings.pick(cls, settings.read(cls, document))


def _other_keys(document: Document, known: list[str]) -> Values:
    return {key: value for key, value in document.values.items() if key not in known}


def render(loop: Loop) -> str:
    # `head -8` shows the opening line and the first seven of these.
    values: Values = {
        "active": loop.active,
        "iteration": loop.iteration,
        "max_iterations": loop.options.max_iterations,
        "status": text.one_line(loop.status, 500),
        "completion_promise": loop.options.promise,
        "session_id": loop.session_id,
        "started_at": loop.started_at,
        "format": FORMAT,
    }
    if loop.bindings:
        values.update(settings.chosen(loop.bindings))
    values.update(settings.chosen(loop.options))
    values.update(loop.unknown)
    values[_PROGRESS] = {**settings.chosen(loop.progress), **values.get(_PROGRESS, {})}
    values[_DRIVER] = {
        **settings.chosen(loop.driver),
        **settings.chosen(loop.driver.cursor),
        **settings.chosen(loop.driver.turn),
        **settings.chosen(loop.driver.asking),
        **values.get(_DRIVER, {}),
    }
    return f"---\n{yamlfile.dump(values)}---\n{loop.task}\n"


def load(project: Project, path: Path | None = None) -> Loop | None:
    paths = project.paths
    try:
        # While the copy exists the loop has not ended, so a missing file may be in mid-save.
        if not path and paths.last_state.exists():
            return parse(files.read_when_saved(paths.state_file))
        return parse(files.read_text(path or paths.state_file))
    except FileNotFoundError:
        return None
    except IloopError as error:
        raise Damaged(
            Problem.DAMAGED_STATE, why=error, file=project.for_shell(STATE_FILE)
        ) from None


def exists(project: Project) -> bool:
    """True even while an editor has moved the file away to save it."""
    try:
        return project.paths.state_file.exists() or load(project) is not None
    except Damaged:
        return True


def save(project: Project, loop: Loop, *, create: bool = False) -> None:
    """Write the state, unless the user has deleted it meanwhile."""
    paths = project.paths
    content = render(loop)
    files.write(paths.state_file, content, create=create)
    files.write(paths.last_state, content, durable=False)


def remove(project: Project) -> None:
    # The copy goes after the file: while it exists, the removal can still be reported.
    project.paths.state_file.unlink(missing_ok=True)
    project.paths.last_state.unlink(missing_ok=True)


@contextmanager
def latest(project: Project, known: Loop) -> Iterator[Loop | None]:
    """Lock the file and read a loop again. It is None if it was cancelled or replaced."""
    with locks.state(project):
        loop = load(project)
        yield loop if loop and loop.progress.id == known.progress.id else None
