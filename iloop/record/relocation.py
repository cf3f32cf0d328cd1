"""Moving the record into `.git` when a project becomes part of a repository."""

from __future__ import annotations

import shutil
from contextlib import suppress
from pathlib import Path

from iloop.record import layout, locks
from iloop.record.project import Project
from iloop.system import dependencies, places
from iloop.system.git import Git


def follow_git_init(project: Project) -> None:
    if not project.git_dir:
        return
    old = layout.ProjectPaths(project.root, None, None, places.key("."))
    if not _unmoved(old, project.paths):
        return
    dependencies.require("core")
    with suppress(locks.Busy), locks.tree(project, wait=5):
        project.hide_from_git()
        # If the user has committed the record, removing it would be a change of theirs to explain.
        is_tracked = bool(Git(project.root).records("ls-files", "-z", layout.LOCAL_FOLDER))
        for source, target in _unmoved(old, project.paths):
            target.parent.mkdir(parents=True, exist_ok=True)
            if is_tracked:
                _copy(source, target)
            else:
                shutil.move(source, target)
        if old.last_state.exists() and not is_tracked:
            shutil.move(old.last_state, project.paths.last_state)


def _unmoved(old: layout.ProjectPaths, new: layout.ProjectPaths) -> list[tuple[Path, Path]]:
    moves = [(old.loops, new.loops)]
    if old.campaigns.is_dir():
        moves += [(folder, new.campaigns / folder.name) for folder in old.campaigns.iterdir()]
    return [(source, target) for source, target in moves if source.is_dir() and not target.exists()]


def _copy(source: Path, target: Path) -> None:
    draft = target.with_name(f".{target.name}")
    shutil.rmtree(draft, ignore_errors=True)
    shutil.copytree(source, draft, symlinks=True)
    draft.rename(target)
