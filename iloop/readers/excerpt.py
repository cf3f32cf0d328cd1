"""The part of a failed command's output that is worth showing."""

from __future__ import annotations

import re
from typing import Protocol

from iloop.readers.runners import registry
from iloop.readers.runners.common import Results
from iloop.system import text

_TROUBLE = re.compile(r"(?i)^(?!\s*ok ).*(?:error|fail|panic|exception|fatal|assert|not ok)")
_MOST_TROUBLE_LINES = 20
_LONGEST_LINE = 200
_SMALLEST_DETAIL = 300  # With less room each, it is better to explain fewer failures.
_GAP = "[…]"
# The line that pytest or Jest points at, and the lines that say what went wrong.
_TELLING = re.compile(r"(?i)\s*>|E |.*(?:error|panic|exception|expected|received|actual|got:)")
# Stack frames in the runtime or in a library.
_FOREIGN_FRAME = re.compile(r"\s*(?:at|❯) .*(?:node_modules/|node:|<anonymous>\)$)")


class Output(Protocol):
    @property
    def stdout(self) -> str: ...

    @property
    def stderr(self) -> str: ...

    @property
    def log(self) -> object: ...


def excerpt(output: Output, limit: int = 2500) -> str:
    """The failures, if a test runner reports some. Otherwise the trouble, and the output's end."""
    results = registry.read_results(output.stdout, output.stderr)
    if results and results.counts.failed:
        shown = _failed_tests(output, results, limit)
    else:
        shown = _useful_parts(output, limit)
    if shown and output.log:
        return text.lines(shown, f"Whole output: {output.log}")
    return shown


def _failed_tests(output: Output, results: Results, limit: int) -> str:
    counts = results.counts
    heading = f"{counts.runner}: {counts.summary}"
    if not counts.is_complete:
        heading += "; some tests may not have run"
    heading = text.lines(heading, _names(counts.failures, limit // 4))
    room = max(limit - len(heading) - 1, 0)
    if results.details:
        # A compiler's errors, or those of the command that came after the tests.
        rest = _useful_part(text.plain("\n".join(results.rest)), room // 4)
        body = text.lines(_details(results.details, room - len(rest) - 1), rest)
    else:
        body = _useful_parts(output, room)
    return text.clip(text.plain(text.lines(heading, body)), limit)


def _names(failures: tuple[str, ...], limit: int) -> str:
    shown: list[str] = []
    for name in failures:
        line = f"Failed: {text.one_line(name, _LONGEST_LINE)}"
        limit -= len(line) + 1
        if limit < 0:
            shown.append(f"[{text.counted(len(failures) - len(shown), 'failure')} not named]")
            break
        shown.append(line)
    return text.lines(*shown)


def _details(details: list[list[str]], limit: int) -> str:
    """As many failures as fit. What a short one does not need goes to the next."""
    shown: list[str] = []
    room = limit - len(f"\n[{len(details):,} more not shown]")
    for index, detail in enumerate(details):
        if shown and room < _SMALLEST_DETAIL:
            shown.append(f"[{len(details) - index:,} more not shown]")
            break
        sharers = max(min(len(details) - index, room // _SMALLEST_DETAIL), 1)
        shown.append("\n" + _shorten(detail, room // sharers - 2))
        room -= len(shown[-1]) + 1
    return text.lines(*shown)


def _shorten(detail: list[str], limit: int) -> str:
    """The title and the most telling lines that fit, in their order."""
    lines = [text.clip(line.rstrip(), _LONGEST_LINE) for line in detail if line.strip()]
    lines = [line for line in lines if not _FOREIGN_FRAME.match(line)]
    whole = "\n".join(lines)
    if len(whole) <= limit:
        return whole
    telling = [index for index, line in enumerate(lines) if _TELLING.match(line)]
    marked = [index for index in telling if lines[index].startswith((">", "E "))]
    # Python ends with the error and its place, and the others begin with them.
    by_worth = [0, *marked[:2], len(lines) - 1, *marked, *telling, *range(len(lines))]
    kept: set[int] = set()
    for index in dict.fromkeys(by_worth):
        cost = len(lines[index]) + 1
        if index - 1 not in kept:
            cost += len(_GAP) + 1
        if cost <= limit:
            limit -= cost
            kept.add(index)
        elif len(kept) > 2:
            break
    shown = []
    for index in sorted(kept):
        if index and index - 1 not in kept:
            shown.append(_GAP)
        shown.append(lines[index])
    return "\n".join(shown)


def _useful_parts(output: Output, limit: int) -> str:
    streams = [text.plain(stream).strip() for stream in (output.stdout, output.stderr)]
    streams = [stream for stream in streams if stream]
    return text.lines(*(_useful_part(stream, limit // len(streams)) for stream in streams))


def _useful_part(output: str, limit: int) -> str:
    """The first lines that report trouble, then the end of the output, where tools sum up."""
    if len(output) <= limit:
        return output
    tail_size = max(limit * 2 // 3, 1)
    earlier = output[:-tail_size]
    trouble = [line[:200] for line in earlier.splitlines() if _TROUBLE.match(line[:500])]
    head = text.clip("\n".join(trouble[:_MOST_TROUBLE_LINES]), limit - tail_size)
    tail = output[-tail_size:]
    whole_lines = tail.partition("\n")[2]
    return text.lines(head, _GAP, whole_lines or tail)
