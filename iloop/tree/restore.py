"""The only code that changes the user's files. It replaces nothing that is not saved."""

from __future__ import annotations

import json
import os
import stat
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from iloop.record import locks
from iloop.record.project import Project
from iloop.system import files, places
from iloop.tree import aside, objects
from iloop.tree.objects import LINK, Entries, FileEntry
from iloop.tree.snapshots import Snapshots


def switch(snapshots: Snapshots, current: str, target: str, paths: Iterable[str]) -> list[str]:
    """Take these files from one snapshot's version to another's.

    A file that matches neither is somebody's unsaved work: it is left alone, and returned.
    """
    old = snapshots.files(current)
    new = snapshots.files(target)
    unsaved = []
    due = {}
    for path, found in objects.entries_on_disk(snapshots.project, paths).items():
        if found == new.get(path):
            continue
        if found == old.get(path):
            due[path] = new.get(path)
        else:
            unsaved.append(path)
    write(snapshots, due)
    return unsaved


def write(store: Snapshots, entries: Entries) -> None:
    """Write or delete files. The caller has made sure that what they hold now is saved."""
    project = store.project
    locks.require_tree(project)
    gone = [path for path, entry in entries.items() if not entry]
    # Only what is really there: not `Util.py` for `util.py`, nor a file behind a link.
    for path in objects.stats_on_disk(project, gone).keys() & gone:
        files.delete(project.root, path)
    for path, entry in entries.items():
        if entry:
            with files.blamed_on(project.root / path):
                _put(store, path, entry)
    aside.bring_back_displaced(store.project)


def remove_drafts(project: Project, paths: Iterable[str]) -> None:
    """Clear up after a process that was killed while it wrote these files."""
    for draft in {Path(path).with_name(files.TEMPORARY) for path in paths}:
        with suppress(OSError):  # Even with no draft, there may be a new and empty folder.
            files.delete(project.root, str(draft))


def touch(snapshots: Snapshots, snapshot: str, paths: Iterable[str]) -> None:
    """Give these files new modification times, so that build tools and caches see a change."""
    project = snapshots.project
    for path, entry in snapshots.entries(snapshot, paths).items():
        if entry and entry.mode != LINK and (project.root / path).is_file():
            _set_unique_time(project, path, entry.blob, project.root / path)


def _put(store: Snapshots, path: str, entry: FileEntry) -> None:
    project = store.project
    _clear_the_way(store.project, path)
    file = project.root / path
    file.parent.mkdir(parents=True, exist_ok=True)
    if entry.mode != LINK and _must_be_written_in_place(file, entry):
        store.overwrite(entry, file)
        _set_unique_time(project, path, entry.blob, file)
        return
    draft = file.with_name(files.TEMPORARY)  # A fixed name, so that a kill leaves one at most.
    draft.unlink(missing_ok=True)
    try:
        store.export(entry, draft)
        if entry.mode != LINK:
            _keep_owner(file, draft)
            _set_unique_time(project, path, entry.blob, draft)
        os.replace(draft, file)
    finally:
        draft.unlink(missing_ok=True)


def _must_be_written_in_place(file: Path, entry: FileEntry) -> bool:
    """Whether replacing a writable file would take it from its owner, or is not allowed at all."""
    if file.is_symlink() or not os.access(file, os.W_OK) or file.stat().st_mode != entry.mode:
        return False
    is_ours = os.geteuid() in (0, file.stat().st_uid)
    return not (is_ours and os.access(file.parent, os.W_OK))


def _keep_owner(file: Path, draft: Path) -> None:
    """Root would otherwise end up owning whatever it restores."""
    with suppress(OSError):
        old = (file if file.exists() else file.parent).stat()
        new = draft.stat()
        if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
            os.chown(draft, old.st_uid, old.st_gid)
            draft.chmod(stat.S_IMODE(new.st_mode))


def _clear_the_way(project: Project, path: str) -> None:
    """Move away a folder where the file belongs, or a file or link where its folder does."""
    root = project.root
    for step in [*reversed(Path(path).parents), Path(path)]:
        place = root / step
        if not os.path.lexists(place):
            return
        is_folder = place.is_dir() and not place.is_symlink()
        needs_folder = step != Path(path)
        spelt = project.spelling().of(step.as_posix())
        if is_folder and needs_folder and spelt != step.as_posix():
            (root / spelt).rename(place)
        elif is_folder != needs_folder or spelt != step.as_posix():
            aside.move_out_of_the_way(project, spelt)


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
    try:
        os.utime(file, (second, second))
    except PermissionError:
        # Only its owner may choose a file's time, but whoever can write to it may set it to now.
        if os.access(file, os.W_OK):
            time.sleep(max(second - time.time(), 0) + 0.02)
            os.utime(file)
    claim = [second, status.st_size, blob]
    if claim not in given:
        files.write(claims, json.dumps([*given, claim]), durable=False)
