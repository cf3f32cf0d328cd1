"""A loop's --task-file: reading its items, and ticking them."""

from __future__ import annotations

import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from iloop.loop.state.loop import Loop
from iloop.record.project import Project
from iloop.system import files, places
from iloop.system.errors import IloopError, Problem

MOST_ITEMS = 1000
# - [x] text, 1. [ ] text, [~] text, ## Step 1: [ ] text, or the same in a quotation.
_ITEM = re.compile(
    r"[\s>]*(?:(?:[-*+]|\d{1,9}[.)])\s+|(?P<heading>#{1,6}\s[^\[]{0,200}?))?[*_]{0,2}"
    r"\[(?P<mark>[^\]\d]?\ufe0f?)\][*_]{0,2}(?:\s+(?P<words>.*)|$)"
)
_TICKS = ("x", "X", "✓", "✔", "✅")
_FENCE = re.compile(r"[\s>]*(`{3,}(?!.*`)|~{3,})")
# A file's name in a task, such as `docs/plan.md`.
_FILE_NAME = re.compile(r"[\w./-]{1,200}\.(?:md|markdown|txt|json)\b")
_MOST_NAMED_FILES = 5
# verify: `make test`, at the end of a line or before a remark in parentheses.
_VERIFY = re.compile(
    r"(?i)[*_]{0,2}\bverify[*_]{0,2}:[*_\s]{0,9}(`{1,3})(?!`)(?P<command>.+?)\1[\W_]{0,9}(?:\([^()`]*\)\W?)?$"
)
_LONGEST_LINE = 2000

_LONGEST_TASK = 900_000  # Bytes; the state file as a whole may take 1 MB.


class Item(NamedTuple):
    words: str
    command: str
    is_ticked: bool = False
    position: int = 0
    """Where its mark is in the file's text, or 0 if iloop cannot rewrite the mark."""

    @property
    def label(self) -> str:
        """How the journal and messages name it."""
        if not self.command:
            return self.words
        if "`" in self.command:
            return f"{self.words} verify: `` {self.command} ``"
        return f"{self.words} verify: `{self.command}`"


def parse(content: str) -> list[Item]:
    """The checkboxes of Markdown text."""
    items: list[Item] = []
    # The indentation and index of each item that a line may belong to. A heading's is -1.
    parents: list[tuple[int, int]] = []
    for start, line in _lines_of_prose(content):
        indentation = -1 if line[0] == "#" else len(line) - len(line.lstrip(" \t\u00a0>"))
        while parents and parents[-1][0] >= indentation:
            parents.pop()
        box = _ITEM.match(line)
        words = box and f"{box['heading'] or ''}{box['words'] or ''}".lstrip("# ")
        if box and words:
            mark = box["mark"]
            position = start + box.start("mark") if mark and mark.isascii() else 0
            parents.append((indentation, len(items)))
            items.append(Item(*split(words), mark.startswith(_TICKS), position))
        elif parents:
            item = items[parents[-1][1]]
            items[parents[-1][1]] = item._replace(command=item.command or split(line)[1])
    return items


def _lines_of_prose(content: str) -> Iterator[tuple[int, str]]:
    """Each line outside code and comments, with its position."""
    open_fence = ""
    is_in_comment = False
    for found in re.finditer(r"[^\r\n]+", content):
        line = found[0][:_LONGEST_LINE]
        fence = _FENCE.match(line)
        if is_in_comment or (not open_fence and line.lstrip().startswith("<!--")):
            is_in_comment = "-->" not in line
        elif open_fence:
            if fence and fence[1].startswith(open_fence):
                open_fence = ""
        elif fence:
            open_fence = fence[1]
        elif line.strip(" \t>"):
            yield found.start(), line


def _stories(value: object) -> Iterator[Item]:
    """The objects of a JSON document that say whether they pass."""
    if isinstance(value, dict) and "passes" in value:
        names = [value.get("id"), value.get("title") or value.get("description")]
        words = " ".join(str(name) for name in names if name is not None) or "a story"
        yield Item(" ".join(words.split()), "", is_ticked=value["passes"] is True)
    if isinstance(value, (dict, list)):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _stories(part)


def compare(known: list[str], items: list[Item]) -> tuple[list[str], list[str]]:
    """The labels that have vanished, and the new ones. An item may gain a remark at its end."""
    present = Counter(item.label for item in items)
    new = [Item(*split(label)) for label in (present - Counter(known)).elements()]
    vanished = []
    for label in (Counter(known) - present).elements():
        old = Item(*split(label))
        if successor := next((item for item in new if _extends(item, old)), None):
            new.remove(successor)
        else:
            vanished.append(label)
    return vanished, [item.label for item in new]


def _extends(item: Item, old: Item) -> bool:
    if old.command not in ("", item.command) or not item.words.startswith(old.words):
        return False
    return not item.words[len(old.words) :][:1].isalnum()


def split(line: str) -> tuple[str, str]:
    """The words of an item's line, and its command."""
    line = line.replace("\u00a0", " ").replace("~~", "").rstrip()
    verify = _VERIFY.search(line)
    if not verify:
        return " ".join(line.split()), ""
    return " ".join(line[: verify.start()].split()), verify["command"].strip()


def path_of(project: Project, loop: Loop) -> Path:
    return project.root / loop.options.task_file


def read_items(path: Path) -> list[Item]:
    content = files.read_when_saved(path)
    try:
        items = list(_stories(json.loads(content))) if path.suffix == ".json" else parse(content)
    except (ValueError, RecursionError) as error:
        raise IloopError(Problem.BAD_JSON, file=path.name, why=error) from None
    if len(items) > MOST_ITEMS:
        raise IloopError(Problem.TOO_MANY_ITEMS, file=path.name, most=MOST_ITEMS)
    return items


def named_in_task(project: Project, loop: Loop, *, even_if_done: bool = False) -> list[str]:
    """The files with open boxes that the task names, if the loop has no task file."""
    found = []
    names = [] if loop.options.task_file else dict.fromkeys(_FILE_NAME.findall(loop.task))
    present = (name for name in names if os.path.isfile(project.root / name))
    for name in islice(present, _MOST_NAMED_FILES):
        with suppress(OSError, IloopError):
            is_readable = project.relative((project.root / name).resolve())
            items = read_items(project.root / name) if is_readable else []
            if any(even_if_done or not item.is_ticked for item in items):
                found.append(name)
    return found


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
    require_short_enough(task)
    loop.task = task
    progress.copied_length = len(content)
    progress.copied_key = places.key(content)


def require_short_enough(task: str) -> None:
    if len(task.encode(errors="replace")) > _LONGEST_TASK:
        raise IloopError(Problem.TASK_TOO_LONG)


def refresh(project: Project, loop: Loop) -> None:
    """If the file is gone or cannot be read, its last copy stays the task."""
    if loop.options.task_file:
        with suppress(OSError, IloopError):
            copy_into_task(path_of(project, loop), loop)


def tick(path: Path, results: dict[str, bool]) -> None:
    """Tick or open each item whose command has a result. No other byte of the file is written."""
    content = files.read_when_saved(path)
    for item in parse(content):
        passed = results.get(item.command, item.is_ticked)
        if passed != item.is_ticked and item.position:
            files.replace_character(path, content, item.position, "x" if passed else " ")
