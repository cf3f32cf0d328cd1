"""The only code that changes the user's files. It replaces nothing that is not saved."""

from __future__ import annotations

import json
import os
import shlex
import shutil
import stat
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from iloop.record.locks import TreeLock
from iloop.record.merge import FileVersion, FileVersions
from iloop.record.project import Project
from iloop.record.snapshots import LINK, Snapshots, blob_id
from iloop.system import files, places


def switch(
    lock: TreeLock, snapshots: Snapshots, current: str, target: str, paths: Iterable[str]
) -> list[str]:
    """Take these files from one snapshot's version to another's.

    A file that matches neither is somebody's unsaved work: it is left alone, and returned.
    """
    old = snapshots.files(current)
    new = snapshots.files(target)
    unsaved = []
    due = {}
    for path in paths:
        found = snapshots.on_disk(path)
        if found == new.get(path):
            continue
        if found == old.get(path):
            due[path] = snapshots.version(target, path)
        else:
            unsaved.append(path)
    write(lock, due)
    return unsaved


def write(lock: TreeLock, versions: FileVersions) -> None:
    """Write or delete files. The caller has made sure that what they hold now is saved."""
    project = lock.project
    for path, version in versions.items():
        if not version:
            _delete(project.root, path)
    for path, version in versions.items():
        if version:
            with files.blamed_on(project.root / path):
                _put(project, path, version)


def remove_drafts(lock: TreeLock, paths: Iterable[str]) -> None:
    """Clear up after a process that was killed while it wrote these files."""
    for draft in {Path(path).with_name(files.TEMPORARY) for path in paths}:
        with suppress(OSError):  # Even with no draft, there may be a new and empty folder.
            _delete(lock.project.root, str(draft))


def touch(lock: TreeLock, snapshots: Snapshots, snapshot: str, paths: Iterable[str]) -> None:
    """Give these files new modification times, so that build tools and caches see a change."""
    project = lock.project
    entries = snapshots.files(snapshot)
    for path in paths:
        if path in entries and entries[path].mode != LINK and (project.root / path).is_file():
            _set_unique_time(project, path, entries[path].blob, project.root / path)


def set_aside(project: Project, paths: Iterable[str]) -> str:
    """Copy files before they are undone. Returns a sentence on how to have them back."""
    present = [path for path in paths if os.path.lexists(project.root / path)]
    if not present:
        return ""
    folder = _new_aside(project)
    for path in present:
        if not (project.root / path).is_dir() or (project.root / path).is_symlink():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(project.root / path, folder / path, follow_symlinks=False)
    shown = folder
    if folder.is_relative_to(project.root):
        shown = folder.relative_to(project.root)
    return f"To have that version back: cp -PR {shlex.quote(f'{shown}/.')} ."


def _new_aside(project: Project) -> Path:
    folder = project.paths.new_aside_folder()
    folder.mkdir(parents=True)
    return folder


def _delete(root: Path, path: str) -> None:
    (root / path).unlink(missing_ok=True)
    with suppress(OSError):
        for folder in list(Path(path).parents)[:-1]:
            (root / folder).rmdir()


def _put(project: Project, path: str, version: FileVersion) -> None:
    mode, content = version
    _clear_the_way(project, path)
    file = project.root / path
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(files.TEMPORARY)  # A fixed name, so that a kill leaves one at most.
    draft.unlink(missing_ok=True)
    try:
        if mode == LINK:
            os.symlink(os.fsdecode(content), draft)
        else:
            draft.touch(0o600)
            draft.write_bytes(content)
            draft.chmod(stat.S_IMODE(mode))
            _set_unique_time(project, path, blob_id(content), draft)
        os.replace(draft, file)
    finally:
        draft.unlink(missing_ok=True)


def _clear_the_way(project: Project, path: str) -> None:
    """Move aside a folder where the file belongs, or a file or link where its folder does."""
    for step in [*reversed(Path(path).parents), Path(path)]:
        place = project.root / step
        is_folder = place.is_dir() and not place.is_symlink()
        needs_folder = step != Path(path)
        if os.path.lexists(place) and is_folder != needs_folder:
            refuge = _new_aside(project) / step
            refuge.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(place, refuge)


def _set_unique_time(project: Project, path: str, blob: str, file: Path) -> None:
    """Give a file a time that no other version of it has had.

    Bytecode caches compare size and whole seconds, and an old make compares whole seconds, so
    "now" would hide a quick swap. The next second not yet given to another version hides none.
    """
    claims = project.paths.file_times / places.key(path)
    now = int(time.time())
    try:
        given = [claim for claim in json.loads(claims.read_bytes()) if claim[0] > now]
    except (OSError, ValueError):
        given = []
    status = file.stat()
    taken = {second for second, size, other in given if size == status.st_size and other != blob}
    taken.add(int(status.st_mtime))
    second = min(set(range(now + 1, now + len(taken) + 2)) - taken)
    os.utime(file, (second, second))
    claim = [second, status.st_size, blob]
    if claim not in given:
        files.write(claims, json.dumps([*given, claim]), durable=False)
