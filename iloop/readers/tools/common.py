"""What a tool's reader is given and gives, and what several of them have in common."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from iloop.readers.quantity import NoReading

# 4 passed, 1 skipped in 0.31s
PYTEST_SUMMARY = re.compile(r"(?:=+ )?\d+ [a-z]+(?:, \d+ [a-z ]+)* in [\d.]+ ?s")
# FAILED test_shop.py::test_price - assert 1 == 2
# ==== 1 failed, 1 passed in 0.10s ====
PYTEST_FAILURE = re.compile(
    r"(?:FAILED|ERROR) \S+\.py\b|=+ (?:FAILURES|ERRORS) =|!+ .*Interrupt"
    r"|(?:=+ )?(?:\d+ [a-z ]+, )*\d+ (?:failed|errors?)(?:, \d+ [a-z ]+)* in [\d.]+ ?s"
)
# test result: ok. 0 passed; 0 failed; 0 ignored; 1 measured; 3 filtered out
CARGO_SUMMARY = re.compile(r"test result: ")
# Time:        0.5 s
#    Duration  412ms (transform 20ms, setup 0ms)
JEST_OR_VITEST_SUMMARY = re.compile(
    r"Time: {2,}[\d.]+ ?m?s|Ran all test suites| +Duration {2}[\d.]+m?s"
)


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


def number(text: str) -> float:
    """A number whose commas separate thousands. NaN if the text is not one."""
    try:
        return float(text.replace(",", ""))
    except ValueError:
        return math.nan


def local_number(text: str) -> float:
    """A number that may have a decimal comma. NaN if the text is not one."""
    return number(text.replace(",", "."))


def field(value: Any, *path: str) -> Any:
    """What lies at the path in nested JSON objects, or None."""
    for key in path:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def number_field(value: Any, *path: str) -> float:
    """The number at the path, or NaN."""
    found = field(value, *path)
    if isinstance(found, bool) or not isinstance(found, (int, float)):
        return math.nan
    try:
        return float(found)
    except OverflowError:
        return math.nan


def objects_with(value: Any, *keys: str) -> list[dict[str, Any]]:
    """The JSON array, if it holds only objects that have these keys. Otherwise an empty list."""
    if not isinstance(value, list):
        return []
    if all(isinstance(item, dict) and item.keys() >= set(keys) for item in value):
        return value
    return []


def matches(pattern: re.Pattern[str], lines: Iterable[str]) -> list[tuple[int, re.Match[str]]]:
    """The index and the match of each line that starts with the pattern."""
    tried = enumerate(map(pattern.match, lines))
    return [(index, match) for index, match in tried if match]


def first_line(pattern: re.Pattern[str], lines: Iterable[str]) -> str:
    """The first line that starts with the pattern, stripped. Empty if there is none."""
    for line in lines:
        if pattern.match(line):
            return line.strip()
    return ""


def end_of_trailer(lines: list[str], start: int, *patterns: re.Pattern[str]) -> int:
    """The index of the last line that starts with one of the patterns, and at least `start`."""
    for index in range(len(lines) - 1, start, -1):
        if any(pattern.match(lines[index]) for pattern in patterns):
            return index
    return start


def qualified(grouped: list[tuple[str, Figure]]) -> list[Figure]:
    """Put the group before the name of each benchmark that is found in several groups."""
    groups = defaultdict(set)
    for group, figure in grouped:
        groups[figure.benchmark].add(group)
    figures = []
    for group, figure in grouped:
        if group and len(groups[figure.benchmark]) > 1:
            figure = figure._replace(benchmark=f"{group}/{figure.benchmark}")
        figures.append(figure)
    return figures


def numbered(name: str, seen: Counter[str]) -> str:
    """The name, numbered from its second use on, so that namesakes do not pass for repeats."""
    seen[name] += 1
    if seen[name] == 1:
        return name
    return f"{name} #{seen[name]}"


def failed_benchmark(tool: str, evidence: str) -> NoReading:
    return NoReading(
        f"a benchmark of {tool} gave no result ({evidence[:200]}). "
        "Make it run, or leave it out of the command."
    )


def unfinished_check(tool: str, evidence: str, remedy: str) -> NoReading:
    return NoReading(
        f"{tool} did not check everything, so it has no true count ({evidence[:200]}). {remedy}"
    )


def report(tool: str, figures: list[Figure], last_line: int) -> Report | None:
    """The report, if there are figures. Every benchmark must have a finite main figure."""
    if not figures:
        return None
    main = figures[0].name
    measured = {figure.benchmark for figure in figures if figure.name == main}
    unusable = set()
    for figure in figures:
        finite = math.isfinite(figure.value)
        if figure.benchmark not in measured or (figure.name == main and not finite):
            raise NoReading(
                f"{tool} gave no {main} figure in `{figure.source[:200]}`. "
                "Make it measure that for everything that it runs."
            )
        if not finite:
            unusable.add(figure.name)
    # Left out for one benchmark only, a figure would lower the sum over all of them.
    return Report([figure for figure in figures if figure.name not in unusable], last_line)


def findings(figures: list[Figure], last_line: int, *, line_by_line: bool = False) -> Report:
    """A linter's report, whose first figure counts all that it found."""
    return Report(figures, last_line, figures[0].value > 0, needs_whole_output=line_by_line)


def total(name: str, counts: list[tuple[float, str]]) -> Figure:
    """The sum of counts, each given with its source: a linter may be run once for each folder."""
    value = sum(count for count, _ in counts)
    if not math.isfinite(value):
        raise NoReading(f"the count of {name} is not a number. Use the tool's own output format.")
    return Figure(name, float(value), "", " + ".join(source for _, source in counts))
