"""From a metric command's output to one reading: which reader to believe, or none."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import chain
from statistics import median
from typing import Protocol

from iloop.readers import by_regex, printed, quantity, reading
from iloop.readers.general import Scanned
from iloop.readers.printed import Place, Printed
from iloop.readers.quantity import NoReading, Quantity
from iloop.readers.reading import GENERAL, UNNAMED, Choice, Reading, Unclear, Wanted, added_up, key
from iloop.readers.runners import registry as runners
from iloop.readers.tools.common import Figure, Report, Tool
from iloop.system import text

# `correctness: FAIL` in raw output, with any colours, quotes or emphasis in it.
_DECORATION = rb"""(?:[ \t"'*]|\x1b\[[0-9;]{0,20}m){0,40}"""
WRONG_ANSWER = re.compile(
    rb"(?i)correctness%b[:=]%b[^\w\n]{0,8}(?:fail|false|wrong|error|mismatch|no\b)"
    % (_DECORATION, _DECORATION)
)
_ALLOCATION = re.compile(r"B/op|allocs/op|gc\.alloc\.rate\.norm")
# What test runners call their own duration, where they give it a line to itself.
_DURATIONS = ("duration", "duration_ms", "elapsed", "total test time")
# How npm and yarn echo the script that they run.
_ECHO = ("> ", "$ ")


class Output(Protocol):
    @property
    def command(self) -> str: ...

    @property
    def stdout(self) -> str: ...

    @property
    def stderr(self) -> str: ...

    @property
    def passed(self) -> bool: ...

    @property
    def is_cut(self) -> bool: ...


def read(output: Output, wanted: Wanted) -> Reading:
    run = _Run(output)
    if wanted.regex:
        reading = by_regex.read([output.stdout, output.stderr], wanted.regex, wanted.name)
        reading = replace(reading, correct=run.stdout.correct, figures=run.stdout.figures)
    elif wanted.reader is None:
        reading = run.choose(wanted.name)
    elif wanted.reader == GENERAL:
        reading = run.again(wanted.name)
    else:
        reading = run.again_by_tool(wanted)
    _require_time_above_zero(reading)
    if wanted.unit is None:
        return reading
    return reading.in_unit(wanted.unit)


def _require_time_above_zero(reading: Reading) -> None:
    """Scripts print 0 for a benchmark that has died, and no real gain could beat that."""
    if not quantity.is_time(reading.name, reading.unit):
        return
    parts = {name: reading.parts[name] for name in reading.scaled_parts}
    for name, value in {reading.name: reading.value, **parts}.items():
        if value <= 0:
            raise NoReading(
                f"the metric gave a time of {value:g} for {name}. Either that run failed, or it "
                "is too quick for its clock and needs more work to do."
            )


def times_printed(output: Output, wanted: Wanted, other_names: Iterable[str]) -> dict[str, int]:
    """How often the wanted figure and those others occur, in both streams."""
    both = printed.clean(text.lines(output.stdout, output.stderr))
    patterns = {key(name): _named_number(name) for name in other_names}
    if wanted.regex:
        patterns[key(wanted.name or UNNAMED)] = wanted.regex
    elif wanted.reader == GENERAL and key(wanted.name) not in ("", UNNAMED):
        patterns[key(wanted.name)] = _named_number(wanted.name)
    elif wanted.reader == GENERAL:
        patterns[UNNAMED] = r"^[ \t]*[-+]?[.\d]\S*[ \t]*$"
    return {
        name: sum(1 for _ in re.finditer(pattern, both, re.MULTILINE))
        for name, pattern in patterns.items()
    }


def _named_number(name: str) -> str:
    words = key(name).rpartition(".")[2].split("_")
    return rf"(?i)(?<!\w){'[ _]'.join(map(re.escape, words))}[^\w\n]{{1,20}}\d"


def tools() -> list[Tool]:
    """The tools whose figures are read as they print them."""
    # Imported late: a campaign on a plain number needs them only for its first reading.
    from iloop.readers.tools import coverage, linters, microbenchmarks, python, timers

    kinds = (coverage, linters, microbenchmarks, python, timers)
    return sorted((tool for kind in kinds for tool in kind.TOOLS), key=lambda tool: tool.name)


class _Run:
    def __init__(self, output: Output) -> None:
        self._output = output

    @cached_property
    def _streams(self) -> list[Printed]:
        return [printed.split(self._output.stdout), printed.split(self._output.stderr)]

    @cached_property
    def stdout(self) -> Scanned:
        return Scanned(self._streams[0])

    @cached_property
    def _stderr(self) -> Scanned:
        return Scanned(self._streams[1])

    def choose(self, name: str) -> Reading:
        """The first reading, which has to show which figure is meant."""
        if self.stdout.declares_a_figure and (not name or self.stdout.find(name)):
            return self._general(name)
        reports = []
        for tool in tools():
            try:
                if report := self._report(tool):
                    reports.append(report)
            except NoReading:
                if not (name and (self.stdout.find(name) or self._stderr.find(name))):
                    raise
        meant = [report for report in reports if _select(report, name)]
        offers = [choice for report in reports for choice in _offer(report)]
        if not meant or self._is_wrapped(reports, name):
            try:
                found = self._general(name)
            except Unclear as unclear:
                raise Unclear(str(unclear), chain(offers, unclear.choices)) from None
            if not name:
                self._require_no_runners_figure(found)
            return found
        if len(meant) > 1:
            names = " and ".join(report.tool.name for report in meant)
            raise Unclear(f"the metric printed figures of {names}. Choose one.", offers)
        tool = meant[0].tool
        if tool.runs_any_program and not name and self._has_own_figure(meant[0]):
            why = f"the metric printed a figure of its own beside those of {tool.name}. Choose one."
            raise Unclear(why, chain(offers, self.stdout.choices()))
        return self._by_tool(meant[0], name)

    def again(self, name: str) -> Reading:
        """A later reading of output that is no tool's: from stdout, or else from both streams."""
        try:
            return self.stdout.read(name)
        except NoReading:
            if self._output.stdout.strip() and not name:
                raise
            both = text.lines(self._output.stdout, self._output.stderr)
            return Scanned(printed.split(both)).read(name)

    def again_by_tool(self, wanted: Wanted) -> Reading:
        for tool in tools():
            if tool.name != wanted.reader:
                continue
            if report := self._report(tool):
                return self._by_tool(report, wanted.name)
            # Behind a pipe or a `;`, the exit code says nothing of how the tool fared.
            has_succeeded = self._output.passed and not re.search("[|;\n]", self._output.command)
            if tool.zero_when_silent and (has_succeeded or self._is_silent):
                return replace(self._by_tool(_no_findings(tool, -1), ""), name=wanted.name)
        raise NoReading(f"the metric no longer prints the figures of {wanted.reader}.")

    def _require_no_runners_figure(self, found: Reading) -> None:
        """A runner that has run no benchmark still prints its own duration, and its counts."""
        clear = [
            entry.name for each in (self.stdout, self._stderr) for entry in each.clear_figures()
        ]
        if found.name.lower() not in _DURATIONS and (found.name in clear or found.is_sum):
            return
        if counts := runners.read(self._output.stdout, self._output.stderr):
            raise Unclear(
                f"the metric printed no benchmark's figure, only what {counts.runner} says of its "
                "own run. Have it run a benchmark, with the usual reporter. To time the tests "
                "themselves, use `iloop measure time -- COMMAND`.",
                self.stdout.choices(),
            )

    def _general(self, name: str) -> Reading:
        if name:
            return self.again(name)
        if not self._output.stdout.strip():
            return self._stderr.read_obvious()
        try:
            return self.stdout.read_obvious(self._stderr.clear_figures())
        except Unclear as unclear:
            raise Unclear(str(unclear), chain(unclear.choices, self._stderr.choices())) from None

    def _report(self, tool: Tool) -> Report | None:
        stdout, stderr = self._streams
        if report := tool.report(stdout):
            # A tool may print its figures on stdout, and what went wrong on stderr.
            if any(stderr.lines):
                whole = tool.report(Printed(stdout.lines + stderr.lines, stdout.documents))
                report = report._replace(explains_failure=bool(whole and whole.explains_failure))
            return report
        if report := tool.report(stderr):
            return report._replace(last_line=-1)
        if tool.zero_when_silent and self._is_silent and self._ends_by_running(tool):
            return _no_findings(tool, len(stdout.lines))
        return None

    def _by_tool(self, report: Report, name: str) -> Reading:
        if report.figures[0].needs_whole_output and self._output.is_cut:
            raise NoReading(
                f"{report.tool.name} printed more than the 1 MB that is read, and no total. "
                "Have it print its summary, as `tsc --pretty` does."
            )
        # Where the tool wrote to stdout, the general reader would make figures of its prose.
        others = self.stdout.figures if report.last_line < 0 else {}
        figures = {**others, **_all_figures(report)}
        return replace(_tools_reading(report, name), correct=self.stdout.correct, figures=figures)

    def _is_wrapped(self, reports: list[Report], name: str) -> bool:
        """Whether a script has gone on, after the tools, to print a figure of its own."""
        if any(each.tool.runs_any_program and each.last_line < 0 for each in reports):
            return False  # Then stdout is the timed program's, and comes first.
        figures = self.stdout.clear_figures(after_line=max(each.last_line for each in reports))
        if name:
            return self.stdout.find(name) in figures
        return bool(figures)

    def _has_own_figure(self, report: Report) -> bool:
        """Whether the program that the tool ran printed a figure. With `2>&1`, that comes first."""
        first_line = min(figure.place.line for figure in report.figures)
        figures = self.stdout.clear_figures()
        return any(report.last_line < 0 or entry.line < first_line for entry in figures)

    @property
    def _is_silent(self) -> bool:
        lines = [line for stream in self._streams for line in stream.lines if line]
        has_documents = any(stream.documents for stream in self._streams)
        only_echoes = all(line.startswith(_ECHO) for line in lines)
        return self._output.passed and only_echoes and not has_documents

    def _ends_by_running(self, tool: Tool) -> bool:
        echoes = [line[2:] for line in self._streams[0].lines if line]
        last_command = re.split("[;&|\n]", [self._output.command, *echoes][-1].strip())[-1]
        words = re.findall(r"[\w.>-]+", last_command)
        return tool.name in words and ">" not in last_command


def _no_findings(linter: Tool, last_line: int) -> Report:
    zero = Figure(linter.zero_when_silent, 0, "", Place(0, "no output"))
    return Report(linter, [zero], last_line)


def _select(report: Report, name: str) -> list[Figure]:
    """The figures that a name means: the tool's, a figure's, a benchmark's, or two with a dot."""
    tool, main = report.tool, report.figures[0].name
    selected = []
    for figure in report.figures:
        names = [figure.name, f"{tool.name}.{figure.name}", f"{figure.benchmark}.{figure.name}"]
        if figure.name == main:
            names += ["", tool.name, figure.benchmark]
        if key(name) in map(key, names):
            selected.append(figure)
    return selected


def _tools_reading(report: Report, name: str) -> Reading:
    tool = report.tool
    figures = _select(report, name)
    if not figures:
        why = f"{tool.name} reported nothing called {name}. Choose another with --metric-name."
        raise Unclear(why, _offer(report))
    first = figures[0]
    values = _by_benchmark(figures)
    left_out = {figure.benchmark for figure in report.figures} - values.keys()
    if left_out and not name:
        why = (
            f"{tool.name} gives no {first.name} for {text.some(sorted(left_out))}. Choose a figure."
        )
        raise Unclear(why, _offer(report))
    found = Reading(
        values[first.benchmark],
        name or first.name,
        unit=first.unit,
        reader=tool.name,
        source=first.place.source,
        higher_is_better=first.higher_is_better,
        explains_failure=report.explains_failure,
        allocations={
            f"{each.benchmark} {each.name}".strip(): Quantity(each.value, each.unit)
            for each in report.figures
            if each.benchmark in values and _ALLOCATION.search(each.name)
        },
    )
    if len(values) > 1:
        return found.as_sum_of(values, are_rates=first.higher_is_better)
    return replace(found, fields={figure.name: figure.value for figure in report.figures})


def _all_figures(report: Report) -> dict[str, Quantity]:
    by_name: dict[str, list[Figure]] = {}
    for figure in report.figures:
        by_name.setdefault(key(figure.name), []).append(figure)
    found = {}
    for name, figures in by_name.items():
        with suppress(NoReading):
            values = _by_benchmark(figures).values()
            value = added_up(values, are_rates=figures[0].higher_is_better)
            found[name] = Quantity(value, figures[0].unit)
    return found


def _offer(report: Report) -> Iterator[Choice]:
    firsts: dict[str, Figure] = {}
    for figure in report.figures:
        firsts.setdefault(figure.name, figure)
    for name, figure in firsts.items():
        yield reading.by_name(f"{report.tool.name}.{name}", figure.place.source)


def _by_benchmark(figures: list[Figure]) -> dict[str, float]:
    """Each benchmark's median over its repeats, in the first one's unit."""
    runs: dict[str, list[float]] = {}
    for figure in figures:
        value = quantity.convert(figure.value, figure.unit, figures[0].unit)
        runs.setdefault(figure.benchmark, []).append(value)
    return {benchmark: median(values) for benchmark, values in runs.items()}
