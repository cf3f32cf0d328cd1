"""`iloop restore` for a task loop: putting an iteration's files on disk."""

from __future__ import annotations

from iloop.loop import changes
from iloop.loop.rows import ResumeRow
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


def roll_to(lock: TreeLock, past: Past, live: Loop | None, which: str) -> str:
    project = lock.project
    number = past.number(which)
    name = "the start" if number == START else f"iteration {number}"
    target = past.version_after(number)
    found = Difference(lock, changes.save_now(lock), target)
    users = {path for row in past.rows if isinstance(row, ResumeRow) for path in row.users_files}
    spared = users - {path for row in past.iterations for path in row.files}
    if live:
        protected = Globs(live.options.protect, project.ignores_case)
        spared |= {live.options.task_file, *filter(protected.__contains__, found.changes)}
    else:
        spared |= found.changes.keys() - _changed_by_loop(project, past)
    due = {path: _entry(change) for path, change in found.changes.items() if path not in spared}
    way_back = aside.save(project, due)
    restore.write(lock, found.store, due)

    lines = []
    if written := [path for path in due if due[path]]:
        lines.append(f"Restored {text.some(written)} to {name}.")
    if removed := [path for path in due if not due[path]]:
        lines.append(f"Removed {text.some(removed)}, which {name} did not have.")
    if not due:
        lines.append(f"There is nothing to restore to {name}.")
    if shared := sorted(users & due.keys()):
        lines.append(f"Warning: that undid edits made during a pause to {text.some(shared)}.")
    if way_back:
        lines.append(f"What was there is saved. {way_back}")
    if left := sorted(spared & found.changes.keys()):
        lines.append(f"Left alone, as the user's own or protected: {text.some(left)}")
    if found.unknown:
        lines.append(f"Left alone, as no snapshot holds them: {text.some(found.unknown)}")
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
