"""What log, show, diff, restore and the report need of a task loop or a campaign."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

from iloop.record.journal import Journal
from iloop.record.project import Project
from iloop.tree.objects import Entries
from iloop.tree.snapshots import Snapshots

HELD_OUT = "held out"
"""The label of a fact that only the page shows, since the model may run `iloop show`."""


class Entry(NamedTuple):
    """An iteration or an experiment."""

    number: int
    status: str
    heading: str
    description: str
    reason: str
    facts: dict[str, str]
    output: str = ""
    patch: Callable[[int], bytes] | None = None
    """Returns the patch. Its argument is how many bytes are needed, or -1 for all."""
    value: str = ""
    gain: str = ""


class Table(NamedTuple):
    header: list[str]
    rows: Sequence[Sequence[object]]


@dataclass
class Findings:
    """What came of the work, and how far to believe it."""

    figures: str = "No baseline yet"
    metric: str = ""
    gain: str = ""
    is_proven: bool = False
    evidence: str = ""
    alarm: str = ""
    """Why the result must not be trusted."""
    caveats: list[str] = field(default_factory=list)
    changes: Table | None = None
    counts: str = ""
    cost: str = ""
    commands: dict[str, str] = field(default_factory=dict)
    landing: str = ""
    """The command that commits the result."""

    @property
    def result(self) -> str:
        return f"{self.figures} ({self.gain})" if self.gain else self.figures


class Restoration(NamedTuple):
    label: str
    """Such as `iteration 3`."""
    store: Snapshots
    entries: Entries
    notes: list[str]
    write: Callable[[Entries], None]


class History(Protocol):
    project: Project
    name: str
    goal: str
    journal: Journal
    page: Path
    noun: str
    """What an entry is called: `iteration` or `experiment`."""

    def table(self) -> Table: ...

    def closing(self) -> str:
        """What the log says beneath its table."""

    def entries(self, number: int | None = None) -> Iterator[Entry]:
        """Oldest first. One number may have several, if its round was paused or sent back."""

    def findings(self) -> Findings: ...

    def diff(self, since: str | None) -> tuple[bytes, str]:
        """A patch of the work, and a note on what it lacks."""

    def restoring(self, which: str) -> AbstractContextManager[Restoration]:
        """`which` is a number, best or baseline. The tree is locked meanwhile."""
