"""The test runners whose output is read, and the reading of an output that mixes them."""

from __future__ import annotations

import re
from collections.abc import Callable
from importlib import import_module

from iloop.readers import printed
from iloop.readers.runners.common import Found, Results
from iloop.readers.runners.counts import TestCounts, add_up

# Each reader, and the marks of its runner's output. Its module is imported only for output that
# holds one of them, because every Stop hook would otherwise pay for compiling all the patterns.
RUNNERS = {
    "python.read_pytest": (" in ",),
    "python.read_unittest": ("\nRan ",),
    "javascript.read_jest": ("Tests: ", "No tests found"),
    "javascript.read_vitest": (" Test Files ", "No test files found"),
    "javascript.read_mocha": (" passing (",),
    "tap.read_node": (" duration_ms ",),
    "tap.read_tap": ("\n1..", "\n# tests "),
    "go_test.read": ("ok  \t", "FAIL\t", "?   \t", '"Action":'),
    "cargo_test.read": ("test result: ",),
    "cargo_test.read_nextest": (" Summary [",),
    "ctest.read": ("% tests passed", "No tests were found!!!"),
    "javascript.read_bun": (" across ", "did not match any test files"),
    "jvm.read_maven": ("Tests run: ",),
    "jvm.read_gradle": ("> Task :", " completed, "),
}

_LONGEST_LINE = 1000  # What follows is data, and slow to search.
# What pnpm, turbo, docker compose and concurrently put before each line of a task's output.
_PREFIX = r"(\S{1,100}[ :]test[\w:-]{0,40}:|[\w.-]{1,100} +\||\[[\w:-]{1,40}\])(?: |$)"

_Reader = Callable[[list[str]], Found]


def read(stdout: str, stderr: str) -> TestCounts | None:
    """The counts of all the runs in a command's output, or None if it has no runner's summary."""
    results = read_results(stdout, stderr)
    return results.counts if results else None


def read_results(stdout: str, stderr: str) -> Results | None:
    stdout = printed.clean(stdout)
    # A report may quote a runner's summary, and a runner may quote a report.
    is_report = stdout.lstrip().startswith(("<?xml", "<testsuite"))
    if is_report and (results := _read_report(stdout)):
        return results
    first = _lines(stdout)
    lines = first + _lines(printed.clean(stderr))
    if findings := _read_lines(lines):
        streams = [range(len(first)), range(len(first), len(lines))]
        rest = [line for stream in streams for line in _rest(lines, stream, findings)]
        return _combine(findings, rest)
    if findings := _read_prefixed(lines):
        return _combine(findings, [])
    return _read_report(stdout)


def _lines(stream: str) -> list[str]:
    return [line[:_LONGEST_LINE].rstrip() for line in stream.split("\n")]


def _combine(findings: list[Found], rest: list[str]) -> Results:
    counts = add_up([found.counts for found in findings])
    return Results(counts, [detail for found in findings for detail in found.details], rest)


def _read_report(stdout: str) -> Results | None:
    if "<testsuite" not in stdout:
        return None
    from iloop.readers.runners import junit

    return junit.read_printed(stdout)


def _read_lines(lines: list[str]) -> list[Found]:
    whole = "\n".join(["", *lines])
    findings: dict[_Reader, Found] = {}
    for name, marks in RUNNERS.items():
        if any(mark in whole for mark in marks):
            module, function = name.split(".")
            reader = getattr(import_module(f"{__package__}.{module}"), function)
            if (found := reader(lines)).runs:
                findings[reader] = found
    if len(findings) > 1:
        return _without_quoted_runs(lines, findings)
    return list(findings.values())


def _without_quoted_runs(lines: list[str], findings: dict[_Reader, Found]) -> list[Found]:
    """Read again, hiding from each reader the lines that belong to another's runner."""
    claims = [(span, reader) for reader, found in findings.items() for span in found.own_lines]
    claims.sort(key=lambda claim: (claim[0].start, -claim[0].stop))
    owners: dict[int, _Reader] = {}
    for span, reader in claims:
        if span.start not in owners:
            owners.update(dict.fromkeys(span, reader))
    again = []
    for reader in findings:
        visible = list(lines)
        for index, owner in owners.items():
            if owner is not reader:
                visible[index] = ""
        again.append(reader(visible))
    return [found for found in again if found.runs]


def _read_prefixed(lines: list[str]) -> list[Found]:
    prefix = re.compile(_PREFIX)
    tasks: dict[str, list[str]] = {}
    for line in lines:
        if match := prefix.match(line):
            tasks.setdefault(match[1], []).append(line[match.end() :])
    return [found for task in tasks.values() for found in _read_lines(task)]


def _rest(lines: list[str], stream: range, findings: list[Found]) -> list[str]:
    known = [index for found in findings for index in found.summary_lines]
    spans = [span for found in findings for span in found.own_lines]
    known += [min(span.stop, stream.stop) - 1 for span in spans if span.start in stream]
    last = max((index for index in known if index in stream), default=stream.start - 1)
    return [line for line in lines[last + 1 : stream.stop] if line]
