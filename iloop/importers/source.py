"""What an importer returns, and the helpers that importers share."""

from __future__ import annotations

import re
import unicodedata
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple

from iloop.optimize.campaign.state import Status
from iloop.system import files, text

_MAX_LOG_SIZE = 200 * files.MEGABYTE
_MAX_SLUG_LENGTH = 60


class Direction(Enum):
    """Which way is better."""

    HIGHER = "higher"
    LOWER = "lower"

    @classmethod
    def stated(cls, written: str) -> Direction | None:
        """The direction in a setting such as `lower`, `higher_is_better` or `maximize`."""
        word = key(re.split(r"[(#]", written)[0])
        if re.fullmatch(r"higher((is)?better)?|max(imi[sz]e)?", word):
            return cls.HIGHER
        if re.fullmatch(r"lower((is)?better)?|min(imi[sz]e)?", word):
            return cls.LOWER
        return None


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
    """Another tool's campaign, as far as its files describe it."""

    tool: str
    root: Path
    """The folder that the tool's commands run in."""
    bindings: dict[str, Any]
    """The options that could be inferred, keyed like those of the command line."""
    direction: Direction | None
    """What their files state, if they do."""
    runs: list[Run]
    flaws: list[Flaw]
    notes: str = ""
    name: str = ""
    """If this is empty, the campaign is named after the folder."""
    goal: str = ""
    """This is used if the notes give no goal."""
    strategy: str = ""
    others: list[Path] = field(default_factory=list)
    """The logs of other tools that lie beside this one."""


def read_text(path: Path, limit: int = files.MEGABYTE) -> str:
    """The text of a file without colour codes and control characters, or "" if it is missing."""
    if not path.is_file():
        return ""
    # Any line ending, including the `\r\r\n` that Python's csv module can write on Windows.
    return text.plain(re.sub(r"\r*\n|\r", "\n", files.read_text(path, limit)))


def lines(path: Path) -> list[tuple[int, str]]:
    """A file's lines with their numbers, without the code fences that pasting from a chat adds."""
    content = read_text(path, _MAX_LOG_SIZE).replace("\u00a0", " ").replace("\ufeff", "")
    numbered = enumerate(content.split("\n"), 1)
    return [(number, line) for number, line in numbered if not line.startswith("```")]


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
