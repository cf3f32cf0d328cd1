"""A loop's --task-file: reading it again, and ticking its items."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from iloop.loop.state import Loop
from iloop.loop.task import checklist
from iloop.loop.task.checklist import Item
from iloop.record.project import Project
from iloop.system import files, places, text
from iloop.system.errors import IloopError

LONGEST_TASK = 900_000  # Bytes; the state file as a whole may take 1 MB.


def path_of(project: Project, loop: Loop) -> Path:
    return project.root / loop.options.task_file


def read_items(path: Path) -> list[Item]:
    items = checklist.parse(files.read_when_saved(path))
    if len(items) > checklist.MOST_ITEMS:
        raise IloopError(f"{path.name} has over {checklist.MOST_ITEMS:,} items.", "Split it.")
    return items


def copy_into_task(path: Path, loop: Loop) -> None:
    """Have the task end with what the file says now. No edit of the state file is overwritten."""
    progress = loop.progress
    content = files.read_when_saved(path).replace("\r\n", "\n").strip("\n")
    if not content.strip() or places.key(content) == progress.copied_key:
        return
    preface = loop.task
    start_of_copy = len(preface) - progress.copied_length
    if places.key(preface[start_of_copy:]) == progress.copied_key:
        preface = preface[:start_of_copy].rstrip("\n")
    task = "\n\n".join(filter(None, [preface, content]))
    if len(task.encode(errors="replace")) > LONGEST_TASK:
        raise IloopError("The task is too long for the state file.", "Have it point to a file.")
    loop.task = task
    progress.copied_length = len(content)
    progress.copied_key = places.key(content)


def refresh(project: Project, loop: Loop) -> None:
    """If the file is gone or cannot be read, its last copy stays the task."""
    if loop.options.task_file:
        with suppress(OSError, IloopError):
            copy_into_task(path_of(project, loop), loop)


def tick(path: Path, results: dict[str, bool]) -> None:
    """Tick or open each item whose command has a result. No other byte of the file is written."""
    content = files.read_when_saved(path)
    for item in checklist.parse(content):
        passed = results.get(item.command, item.is_ticked)
        if passed != item.is_ticked:
            files.replace_character(path, content, item.position, "x" if passed else " ")


def describe(items: list[Item]) -> str:
    """Such as `2/5 items`."""
    return f"{sum(item.is_ticked for item in items)}/{text.counted(len(items), 'item')}"
