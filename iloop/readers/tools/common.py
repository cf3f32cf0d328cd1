"""What describes a tool, and the checks that every tool's figures go through.

Patterns are plain strings here and in the tools' modules, so that only those in use get compiled.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from iloop.readers.printed import Place, Printed
from iloop.readers.quantity import NoReading

# 4 passed, 1 skipped in 0.31s
PYTEST_SUMMARY = r"(?:=+ )?\d+ [a-z]+(?:, \d+ [a-z ]+)* in [\d.]+ ?s"
# FAILED test_shop.py::test_price - assert 1 == 2
# ==== 1 failed, 1 passed in 0.10s ====
PYTEST_FAILURE = (
    r"(?:FAILED|ERROR) \S+\.py\b|=+ (?:FAILURES|ERRORS) =|!+ .*Interrupt"
    r"|(?:=+ )?(?:\d+ [a-z ]+, )*\d+ (?:failed|errors?)(?:, \d+ [a-z ]+)* in [\d.]+ ?s"
)
# Time:        0.5 s
#    Duration  412ms (transform 20ms, setup 0ms)
JEST_OR_VITEST_SUMMARY = r"Time: {2,}[\d.]+ ?m?s|Ran all test suites| +Duration {2}[\d.]+m?s"


class Figure(NamedTuple):
    name: str
    """What it measures, in the tool's own word: `mean`, `B/op`, `errors`."""
    value: float
    unit: str
    place: Place
    benchmark: str = ""
    """Which benchmark it is of, if the tool can run several."""
    higher_is_better: bool = False
    group: str = ""
    """The benchmark's package, file or suite, which tells it from others of the same name."""
    needs_whole_output: bool = False
    """It was counted line by line, so it is wrong if the start of the output was cut off."""


class Report(NamedTuple):
    tool: Tool
    figures: list[Figure]
    """The first one's name is the tool's main figure. Repeated runs each give their own."""
    last_line: int
    """The index of the last line of stdout that is the tool's, or -1 if none is."""
    explains_failure: bool = False


class Tool(NamedTuple):
    name: str
    read: Callable[[Printed], Iterable[Figure]]
    """Gives nothing for another tool's output. Raises NoReading if the tool did not finish."""
    title: str = ""
    """What messages call the tool, if not by its name."""
    trailer: tuple[str, ...] = ()
    """Patterns of the lines that it prints after its figures."""
    failure: str = ""
    """The pattern of a line that says, beside its figures, that a benchmark gave no result."""
    explains_failure: Callable[[Printed, Figure], bool] | None = None
    """Whether it exits non-zero for this main figure, as a linter does that has findings."""
    zero_when_silent: str = ""
    """The figure that is 0 when the tool succeeds and prints nothing."""
    runs_any_program: bool = False
    """The program's own output is then beside the tool's, and may hold the figure that is meant."""

    def report(self, printed: Printed) -> Report | None:
        """None if the output is not this tool's."""
        figures = list(self.read(printed))
        if not figures:
            return None
        title = self.title or self.name
        if self.failure and (failure := printed.first(self.failure)):
            raise failed_benchmark(title, failure)
        last_line = max(max(each.place.line, each.place.block_end) for each in figures)
        last_line = printed.last_line_of(self.trailer, last_line)
        figures = _usable(title, _qualified(figures))
        is_explained = bool(self.explains_failure and self.explains_failure(printed, figures[0]))
        return Report(self, figures, last_line, is_explained)


def _qualified(figures: list[Figure]) -> list[Figure]:
    """Put the group before the name of each benchmark that is found in several groups."""
    groups = defaultdict(set)
    for figure in figures:
        groups[figure.benchmark].add(figure.group)
    qualified = []
    for figure in figures:
        if figure.group and len(groups[figure.benchmark]) > 1:
            figure = figure._replace(benchmark=f"{figure.group}/{figure.benchmark}")
        qualified.append(figure)
    return qualified


def _usable(tool: str, figures: list[Figure]) -> list[Figure]:
    """The figures that are always finite. Every benchmark must have a finite main figure."""
    main = figures[0].name
    measured = {figure.benchmark for figure in figures if figure.name == main}
    unusable = set()
    for figure in figures:
        finite = math.isfinite(figure.value)
        if figure.benchmark not in measured or (figure.name == main and not finite):
            raise NoReading(
                f"{tool} gave no {main} figure in `{figure.place.source[:200]}`. "
                "Make it measure that for everything that it runs."
            )
        if not finite:
            unusable.add(figure.name)
    # Left out for one benchmark only, a figure would lower the sum over all of them.
    return [figure for figure in figures if figure.name not in unusable]


def number(text: str) -> float:
    """A number whose commas separate thousands. NaN if the text is not one."""
    try:
        return float(text.replace(",", ""))
    except ValueError:
        return math.nan


def local_number(text: str) -> float:
    """A number that may have a decimal comma. NaN if the text is not one."""
    return number(text.replace(",", "."))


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
