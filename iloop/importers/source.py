"""What an importer returns, and the helpers that importers share."""

from __future__ import annotations

import os
import re
import unicodedata
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple

from iloop.optimize.campaign.state import Status
from iloop.system import files, text
from iloop.tree import globs

_MAX_FILE_SIZE = 200 * files.MEGABYTE
_MAX_SLUG_LENGTH = 60
_DOS_END_OF_FILE = "\x1a"


class Direction(Enum):
    """Which way is better."""

    HIGHER = "higher"
    LOWER = "lower"


class Flaw(NamedTuple):
    """A line of their log that was not imported as it stands."""

    file: str
    line: int
    problem: str


@dataclass
class Run:
    status: Status
    value: float | None
    description: str
    commit: str = ""
    remark: str = ""
    """Anything that sets the run apart from a plain verdict on its figure."""
    parts: dict[str, float] = field(default_factory=dict)


@dataclass
class Source:
    tool: str
    root: Path
    """The folder that the tool's commands run in."""
    name: str
    bindings: dict[str, Any]
    """The settings that could be inferred, keyed like the command-line options."""
    direction: Direction | None
    """What their files state, if they do."""
    runs: list[Run]
    flaws: list[Flaw]
    goal: str = ""
    notes: str = ""
    strategy: str = ""
    others: list[Path] = field(default_factory=list)
    """The logs of other tools that lie beside this one."""


def prose(path: Path) -> str:
    """The text of a file, or "" if there is no such file."""
    if not path.is_file():
        return ""
    return re.sub(r"\r\n?", "\n", files.read_text(path)).strip()


def lines(path: Path) -> list[tuple[int, str]]:
    """A file's lines with their numbers, without the code fences that pasting from a chat adds."""
    content = ""
    if path.is_file():
        content = files.read_text(path, _MAX_FILE_SIZE)
    content = content.rstrip(_DOS_END_OF_FILE).replace("\u00a0", " ")
    numbered = []
    # Any line ending, including the `\r\r\n` that Python's csv module can write on Windows.
    for number, line in enumerate(re.split(r"\r*\n|\r", content), 1):
        line = line.lstrip("\ufeff")
        if not line.startswith("```"):
            numbered.append((number, line))
    return numbered


def key(name: str) -> str:
    """A name without the case, spacing and punctuation that differ between writers."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).lower())


def is_blank(written: str) -> bool:
    return key(written) in ("", "na", "none", "null")


def slug(name: str) -> str:
    """Turn `name` into a valid campaign name."""
    letters = unicodedata.normalize("NFKD", text.plain(name)).encode("ascii", "ignore").decode()
    # Words may hold dots, as in `v1.2`, but git refuses a ref that ends in `.lock`.
    words = re.findall(r"[A-Za-z0-9]\w*(?:\.(?!lock\b)\w+)*", letters)
    return "-".join(words)[:_MAX_SLUG_LENGTH].rstrip(".-") or "imported"


def present(root: Path, *names: str) -> list[str]:
    """A pattern for each of these files that exists."""
    return [globs.literal(name) for name in names if (root / name).is_file()]


def patterns(written: str, root: Path) -> list[str]:
    """Globs for a setting that is one path, or a list with commas between."""
    names = [written]
    if not os.path.exists(root / written):
        names = [name.strip() for name in written.split(",")]
    return [_pattern(name, root) for name in names if name]


def _pattern(name: str, root: Path) -> str:
    name = name.replace("\\", "/").removeprefix(f"{root}/").removeprefix("./")
    if os.path.exists(root / name):
        return globs.literal(name)
    return name


def goal_in(notes: str) -> str:
    """The first paragraph under a Goal or Objective heading, or after such a label."""
    # `## Goal` or `**Objective:**`.
    label = r"^(?:#+ *(?:goal|objective)\b[ :]*|\**(?:goal|objective)\**:\**)"
    # Consecutive lines, up to a blank, indented or heading line.
    paragraph = r"[^#\s].*(?:\n[^#\s].*)*"
    found = re.search(rf"{label}\s*({paragraph})", notes, re.IGNORECASE | re.MULTILINE)
    if not found:
        return ""
    goal = " ".join(found[1].split())
    if goal.count("**") % 2:  # The bold began before the label, as in `**Goal: be fast.**`.
        return goal.replace("**", "", 1)
    return goal


def python_command(script: str, notes: str, root: Path) -> str:
    """The command with which the notes run a script, without its arguments, or else a default."""
    # `uv run`, `poetry run python` or `.venv/bin/python3.12`.
    runner = r"(?:uv|poetry|pdm) run(?: python3?)?|(?:[\w./-]*/)?python[\d.]*"
    if found := re.search(rf"(?<![\w./-])(?:{runner}) {re.escape(script)}\b", notes):
        return found[0]
    if (root / "uv.lock").is_file():
        return f"uv run {script}"
    return f"python3 {script}"
