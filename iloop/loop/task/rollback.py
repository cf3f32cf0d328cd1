"""`iloop restore` for a task loop: putting an iteration's files on disk."""

from __future__ import annotations

from iloop.loop import changes
from iloop.loop.state import Loop
from iloop.loop.task.past import Past
from iloop.loop.task.trend import START
from iloop.record import aside, difference, restore, versions
from iloop.record.difference import Difference
from iloop.record.globs import Globs
from iloop.record.locks import TreeLock
from iloop.record.objects import Change, FileEntry, git_mode
from iloop.record.project import Project
from iloop.system import text


def save_now(lock: TreeLock) -> str:
    """A version of the files as they are, which leaves the loop's own reckoning alone."""
    return versions.save(lock, changes.take_survey(lock.project))


def roll_to(lock: TreeLock, past: Past, live: Loop | None, which: str) -> str:
    project = lock.project
    number = past.number(which)
    name = "the start" if number == START else f"iteration {number}"
    found = Difference(lock, save_now(lock), past.version_after(number))
    if live:
        options = live.options
        protected = Globs(options.protect, project.ignores_case)
        spared = [path for path in found.changes if path in protected or path == options.task_file]
        why_spared = "protected, or the task file"
    else:
        spared = sorted(found.changes.keys() - _changed_by_loop(project, past))
        why_spared = "changed only after the loop"
    due = {path: _entry(change) for path, change in found.changes.items()}
    for path in spared:
        del due[path]
    lines = [f"The files are already as at {name}."]
    if due:
        way_back = aside.save(project, due)
        restore.write(lock, found.store, due)
        lines = [f"Restored {text.some(due)} to {name}."]
        if way_back:
            lines.append(f"What was there is saved. {way_back}")
    if spared:
        lines.append(f"Left alone ({why_spared}): {text.some(spared)}")
    if found.unknown:
        lines.append(f"Left alone (ignored, or too much to save): {text.some(found.unknown)}")
    if due and found.has_commits:
        lines.append("The commits since then stay, so `git status` shows what was undone of them.")
    return text.lines(*lines, aside.take_notices(lock))


def _changed_by_loop(project: Project, past: Past) -> set[str]:
    names = dict.fromkeys(filter(None, [*past.versions, changes.last_version(project)]))
    baseline = versions.load(project, past.baseline)
    paths: set[str] = set()
    for name in names:
        paths |= difference.may_differ(project, baseline, versions.load(project, name))
    return paths


def _entry(change: Change) -> FileEntry | None:
    """A file keeps the permissions that git does not record."""
    old, new = change
    if old and new and git_mode(old.mode) == git_mode(new.mode):
        return FileEntry(old.mode, new.blob)
    return new
