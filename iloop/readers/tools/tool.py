"""What a tool's reader is given, and what it gives."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple


class Document(NamedTuple):
    value: Any
    """A JSON object, or an array."""
    line: int
    """The index of the blank line that stands for it."""


class Printed(NamedTuple):
    """One stream of a command's output, without colours. A document is in no line."""

    lines: list[str]
    documents: list[Document]


class Figure(NamedTuple):
    name: str
    """What it measures, in the tool's own word: `mean`, `B/op`, `errors`."""
    value: float
    unit: str
    source: str
    """The line that it was read from, or its path in a JSON document."""
    benchmark: str = ""
    """Which benchmark it is of, if the tool can run several."""
    higher_is_better: bool = False


class Report(NamedTuple):
    figures: list[Figure]
    """The first one's name is the tool's main figure. Repeated runs each give their own."""
    last_line: int
    """The index of the last line that the reader knows to be the tool's."""
    explains_failure: bool = False
    """The tool exits non-zero for what it reports, as a linter does that has findings."""
    needs_whole_output: bool = False
    """The figures were counted line by line, so they are wrong if the start was cut off."""


class Tool(NamedTuple):
    name: str
    read: Callable[[Printed], Report | None]
    """None for output that is not this tool's. Raises NoReading if the tool did not finish."""
    when_silent: Figure | None = None
    """What it means when the tool succeeds and prints nothing."""
    runs_any_program: bool = False
    """The program's own output is then beside the tool's, and may hold the figure that is meant."""
