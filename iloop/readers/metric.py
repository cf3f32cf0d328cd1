"""From a metric command's output to one reading: which reader to believe, or none."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import chain
from statistics import harmonic_mean, median
from typing import NamedTuple, Protocol

from iloop.readers import by_regex, printed, quantity, reading
from iloop.readers.general import Scanned
from iloop.readers.quantity import NoReading, Quantity
from iloop.readers.reading import GENERAL, UNNAMED, Choice, Reading, Unclear, Wanted, key
from iloop.readers.tools.common import Figure, Printed, Report, Tool
from iloop.system import text

# `correctness: FAIL` in raw output, with any colours, quotes or emphasis in it.
_DECORATION = rb"""(?:[ \t"'*]|\x1b\[[0-9;]{0,20}m){0,40}"""
WRONG_ANSWER = re.compile(
    rb"(?i)correctness%b[:=]%b[^\w\n]{0,8}(?:fail|false|wrong|error|mismatch|no\b)"
    % (_DECORATION, _DECORATION)
)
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


class _Found(NamedTuple):
    tool: Tool
    report: Report
    last_line: int
    """The last line of stdout that is the tool's, or -1."""


def read(output: Output, wanted: Wanted) -> Reading:
    run = _Run(output)
    if wanted.regex:
        reading = by_regex.read([output.stdout, output.stderr], wanted.regex, wanted.name)
        reading = replace(reading, correct=run.stdout.correct, figures=run.stdout.figures)
    elif wanted.reader is None:
        reading = run.choose(wanted.name)
    elif wanted.reader == GENERAL:
        reading = _again(output, wanted)
    else:
        reading = run.again_by_tool(wanted)
    if wanted.unit is None:
        return reading
    return reading.in_unit(wanted.unit)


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


def _tools() -> list[Tool]:
    # Imported late: it takes 25 ms, and a campaign on a plain number never needs it.
    from iloop.readers.tools.registry import TOOLS

    return TOOLS


def _again(output: Output, wanted: Wanted) -> Reading:
    def from_text(stream: str) -> Reading:
        scanned = Scanned(printed.split(stream))
        scanned.refuse_reported_error()
        if wanted.name:
            return scanned.reading(scanned.called(wanted.name))
        return scanned.reading(scanned.unnamed())

    try:
        return from_text(output.stdout)
    except NoReading:
        if output.stdout.strip() and not wanted.name:
            raise
        return from_text(text.lines(output.stdout, output.stderr))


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
        found = []
        for tool in _tools():
            try:
                found += self._find(tool)
            except NoReading:
                if not (name and (self.stdout.find(name) or self._stderr.find(name))):
                    raise
        meant = [each for each in found if _select(each.tool, each.report, name)]
        offers = [choice for each in found for choice in _offer(each.tool, each.report)]
        if not meant or self._is_wrapped(found, name):
            try:
                return self._general(name)
            except Unclear as unclear:
                raise Unclear(str(unclear), chain(offers, unclear.choices)) from None
        if len(meant) > 1:
            tools = " and ".join(each.tool.name for each in meant)
            raise Unclear(f"the metric printed figures of {tools}. Choose one.", offers)
        tool = meant[0].tool
        if tool.runs_any_program and not name and self._has_own_figure(meant[0]):
            why = f"the metric printed a figure of its own beside those of {tool.name}. Choose one."
            raise Unclear(why, chain(offers, self.stdout.choices()))
        return self._by_tool(meant[0], name)

    def again_by_tool(self, wanted: Wanted) -> Reading:
        for tool in _tools():
            if tool.name != wanted.reader:
                continue
            if found := self._find(tool):
                return self._by_tool(found[0], wanted.name)
            # Behind a pipe or a `;`, the exit code says nothing of how the tool fared.
            has_succeeded = self._output.passed and not re.search("[|;\n]", self._output.command)
            if tool.when_silent and (has_succeeded or self._is_silent):
                report = Report([tool.when_silent], 0)
                return replace(self._by_tool(_Found(tool, report, -1), ""), name=wanted.name)
        raise NoReading(f"the metric printed no figures of {wanted.reader}, as it did at first.")

    def _general(self, name: str) -> Reading:
        if name:
            return _again(self._output, Wanted(name, reader=GENERAL))
        if not self._output.stdout.strip():
            self._stderr.refuse_reported_error()
            return self._stderr.reading(self._stderr.obvious())
        self.stdout.refuse_reported_error()
        try:
            return self.stdout.reading(self.stdout.obvious(self._stderr.clear_figures()))
        except Unclear as unclear:
            raise Unclear(str(unclear), chain(unclear.choices, self._stderr.choices())) from None

    def _find(self, tool: Tool) -> list[_Found]:
        """The tool's report, if there is one."""
        stdout, stderr = self._streams
        if report := tool.read(stdout):
            # A tool may print its figures on stdout, and what went wrong on stderr.
            if any(stderr.lines):
                whole = tool.read(Printed(stdout.lines + stderr.lines, stdout.documents))
                report = report._replace(explains_failure=bool(whole and whole.explains_failure))
            return [_Found(tool, report, report.last_line)]
        if report := tool.read(stderr):
            return [_Found(tool, report, -1)]
        if tool.when_silent and self._is_silent and self._ends_by_running(tool):
            return [_Found(tool, Report([tool.when_silent], 0), len(stdout.lines))]
        return []

    def _by_tool(self, found: _Found, name: str) -> Reading:
        if found.report.needs_whole_output and self._output.is_cut:
            raise NoReading(
                f"{found.tool.name} printed more than the 1 MB that is read, and no total. "
                "Have it print its summary, as `tsc --pretty` does."
            )
        reading = _tools_reading(found.tool, found.report, name)
        figures = {**self.stdout.figures, **reading.figures}
        if found.last_line >= 0:  # The general reader would make figures of the tool's prose.
            figures = reading.figures
        return replace(reading, correct=self.stdout.correct, figures=figures)

    def _is_wrapped(self, found: list[_Found], name: str) -> bool:
        """Whether a script has gone on, after the tools, to print a figure of its own."""
        if any(each.tool.runs_any_program and each.last_line < 0 for each in found):
            return False  # Then stdout is the timed program's, and comes first.
        figures = self.stdout.clear_figures(after_line=max(each.last_line for each in found))
        if name:
            return self.stdout.find(name) in figures
        return bool(figures)

    def _has_own_figure(self, found: _Found) -> bool:
        """Whether the program that the tool ran printed a figure. With `2>&1`, that comes first."""
        figures = self.stdout.clear_figures()
        if found.last_line < 0:
            return bool(figures)
        sources = {figure.source.strip() for figure in found.report.figures}
        first_line = min(i for i, s in enumerate(self._streams[0].lines) if s.strip() in sources)
        return any(entry.line < first_line for entry in figures)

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


def _select(tool: Tool, report: Report, name: str) -> list[Figure]:
    """The figures that a name means: the tool's, a figure's, a benchmark's, or two with a dot."""
    main = report.figures[0].name
    selected = []
    for figure in report.figures:
        names = [figure.name, f"{tool.name}.{figure.name}", f"{figure.benchmark}.{figure.name}"]
        if figure.name == main:
            names += ["", tool.name, figure.benchmark]
        if key(name) in map(key, names):
            selected.append(figure)
    return selected


def _tools_reading(tool: Tool, report: Report, name: str) -> Reading:
    figures = _select(tool, report, name)
    if not figures:
        why = f"{tool.name} reported nothing called {name}. Choose another with --metric-name."
        raise Unclear(why, _offer(tool, report))
    first = figures[0]
    values = _by_benchmark(figures)
    left_out = {figure.benchmark for figure in report.figures} - values.keys()
    if left_out and not name:
        why = (
            f"{tool.name} gives no {first.name} for {text.some(sorted(left_out))}. Choose a figure."
        )
        raise Unclear(why, _offer(tool, report))
    parts = {}
    source = first.source
    if len(values) > 1:
        parts = values
        source += f" (and {len(values) - 1:,} more, taken together)"
    return Reading(
        _together(list(values.values()), first),
        name or first.name,
        parts,
        fields={figure.name: figure.value for figure in report.figures if not parts},
        unit=first.unit,
        scaled_parts=tuple(parts),
        reader=tool.name,
        source=source,
        higher_is_better=first.higher_is_better,
        explains_failure=report.explains_failure,
        figures=_all_figures(report),
    )


def _all_figures(report: Report) -> dict[str, Quantity]:
    by_name: dict[str, list[Figure]] = {}
    for figure in report.figures:
        by_name.setdefault(key(figure.name), []).append(figure)
    found = {}
    for name, figures in by_name.items():
        with suppress(NoReading):
            value = _together(list(_by_benchmark(figures).values()), figures[0])
            found[name] = Quantity(value, figures[0].unit)
    return found


def _offer(tool: Tool, report: Report) -> Iterator[Choice]:
    firsts: dict[str, Figure] = {}
    for figure in report.figures:
        firsts.setdefault(figure.name, figure)
    for name, figure in firsts.items():
        yield reading.by_name(f"{tool.name}.{name}", figure.source)


def _by_benchmark(figures: list[Figure]) -> dict[str, float]:
    """Each benchmark's median over its repeats, in the first one's unit."""
    runs: dict[str, list[float]] = {}
    for figure in figures:
        value = quantity.convert(figure.value, figure.unit, figures[0].unit)
        runs.setdefault(figure.benchmark, []).append(value)
    return {benchmark: median(values) for benchmark, values in runs.items()}


def _together(values: list[float], like: Figure) -> float:
    """What it costs to run each benchmark once, or how often that can be done."""
    if len(values) == 1 or not like.higher_is_better:
        return sum(values)
    if min(values) < 0:
        raise NoReading(f"{like.name} is negative, so it is no rate. Choose one benchmark.")
    return float(harmonic_mean(values)) / len(values)
