"""Putting other versions of a task's files on disk for a while, so that a kill loses nothing."""

from __future__ import annotations

from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress

from iloop.record.project import Project
from iloop.system import files, stored, text
from iloop.system.quick import dataclass
from iloop.tree import aside, merge, restore, versions
from iloop.tree.objects import Entries
from iloop.tree.snapshots import Snapshots

TASK_KEY = "task_paths"


@dataclass
class _Note:
    paths: list[str] = stored.key(TASK_KEY)
    found: str = stored.key("found")
    swapped_in: str = stored.key("other")


@contextmanager
def swapped(project: Project, entries: Entries, outputs: Container[str]) -> Iterator[None]:
    """`outputs` are the files that the checks are known to write."""
    store = versions.store(project)
    note = _Note(list(entries), store.compose(store.save_files(entries)), store.compose(entries))
    files.save(project.paths.swap_note, note)
    try:
        restore.switch(store, note.found, note.swapped_in, note.paths)
        yield
    finally:
        altered = restore.switch(store, note.swapped_in, note.found, note.paths)
        _finish(store, note, altered, quietly=all(path in outputs for path in altered))


def recover(project: Project) -> str:
    """After a kill. What the user has changed since is kept, where it can be merged."""
    note = files.load(_Note, project.paths.swap_note)
    store = versions.store(project)
    restore.remove_drafts(project, note.paths)
    altered = restore.switch(store, note.swapped_in, note.found, note.paths)
    changes = store.changes(note.swapped_in, note.found, altered)
    for path, edited in store.save_files(altered).items():
        with suppress(merge.Conflict):
            restore.write(store, {path: merge.merge(store, path, changes[path], edited)})
            altered.remove(path)
    _finish(store, note, altered, quietly=False)
    return "A check on the start's files was interrupted. The loop's own files are back."


def _finish(store: Snapshots, note: _Note, paths: list[str], *, quietly: bool) -> None:
    """Put back the files that were written to during the swap, after saving them aside."""
    project = store.project
    way_back = aside.save(project, paths, routine=quietly)
    if way_back and not quietly:
        undone = f"Undid what was written to {text.some(paths)} while it held the start's version."
        aside.notify(project, f"{undone} {way_back}")
    restore.write(store, store.entries(note.found, paths))
    project.paths.swap_note.unlink()
