"""The Test Anything Protocol, and node:test, which has a reporter for it."""

from __future__ import annotations

import re
from collections import Counter

from iloop.readers.runners import common
from iloop.readers.runners.common import EXPECTED_FAILURE, FAILED, PASSED, SKIPPED, Found

# ---- TAP, as Perl's Test::More, tape and bats print it

# not ok 4 - known bug # TODO known
_POINT = re.compile(r"((?:    )*)(not )?ok (\d{1,12})(?: -)?( .*)?")
_DIRECTIVE = re.compile(r"(?i)(?<!\\)# *(skip|todo)")
_PLAN = re.compile(r"1\.\.(\d{1,12})(?: #.*)?")
_END_OF_DETAIL = re.compile(r" *(?:(?:not )?ok \d|1\.\.\d|# Subtest|# tests \d|\.\.\.$|\}$)|[^\s#]")
# A line of the summary of tape, Mocha or node:test.
_AMOUNT = re.compile(r"[ℹ#] ([a-z]+) +(\d{1,12})")


class _Stream:
    def __init__(self) -> None:
        self.plan: int | None = None
        self.numbers: list[int] = []
        self.results: list[tuple[str, str]] = []
        self.is_complete = True
        self.last_line = 0
        self._depth = 0
        self._failed_depth = 0
        """The depth of the last failure, while the group around it has not ended."""

    def take(self, point: re.Match[str]) -> bool:
        """Count a result, unless it only sums up its subtests. True if a failure was counted."""
        depth = len(point[1])
        outcome = _outcome(point)
        is_group = depth < self._depth
        has_failed_inside = depth < self._failed_depth
        self._depth = depth
        if outcome == FAILED or has_failed_inside:
            self._failed_depth = depth
        if not depth:
            self.numbers.append(int(point[3]))
        if is_group and (outcome != FAILED or has_failed_inside):
            return False
        if is_group:
            self.is_complete = False  # The group itself broke, perhaps before its last subtest.
        name = (point[4] or "").partition(" # ")[0].strip()
        self.results.append((name or f"test {point[3]}", outcome))
        return outcome == FAILED

    @property
    def is_over(self) -> bool:
        return self.plan is not None and len(self.numbers) >= self.plan


def read_tap(lines: list[str]) -> Found:
    found = Found("TAP", lines)
    streams = [_Stream()]
    comments: list[str] = []
    # A result that ends in `{` comes before its subtests, and is held back until their `}`.
    held: list[re.Match[str]] = []
    resume = 0
    for index, line in enumerate(lines):
        stream = streams[-1]
        if index < resume:
            continue
        point = _POINT.fullmatch(line)
        if point and line.endswith(" {") and _line_after(lines, index).startswith("    "):
            held.append(point)
            continue
        if held and line == f"{held[-1][1]}}}":
            point = held.pop()
        if point:
            is_restart = not point[1] and point[3] == "1" and stream.numbers
            if stream.is_over or is_restart:
                streams.append(_Stream())
            streams[-1].last_line = index
            resume = _end_of_yaml(lines, index)
            if streams[-1].take(point):
                has_yaml = resume > index + 1
                stop = resume if has_yaml else found.next_match(_END_OF_DETAIL, index)
                found.add_detail(index, stop)
                if common.is_script(streams[-1].results[-1][0]):
                    found.details[-1] += comments  # node:test says here why a file did not load.
            comments = []
        elif plan := _PLAN.fullmatch(line):
            if stream.plan is not None:
                streams.append(_Stream())
            streams[-1].plan = int(plan[1])
            streams[-1].last_line = index
            if line.lower().startswith("1..0 # skip"):
                streams[-1].results.append(("", SKIPPED))
        elif line.startswith("TAP version "):
            streams.append(_Stream())
        elif line.lstrip().startswith("Bail out!"):
            stream.is_complete = False
        elif line.startswith("# "):
            comments.append(line)
    for stream in streams:
        _add_run(found, stream)
    if not found.runs:
        _add_summary(found, lines)
    return found


def _add_run(found: Found, stream: _Stream) -> None:
    if stream.plan is None:
        found.is_complete &= not stream.results
    elif stream.plan == 0 or stream.numbers[:1] == [1]:
        found.is_complete &= stream.is_complete and stream.is_over
        found.add_results(stream.last_line, stream.results)
    else:
        found.is_complete = False


def _add_summary(found: Found, lines: list[str]) -> None:
    """Read tape's summary, for output that has lost its first results."""
    for index, line in enumerate(lines):
        if line.startswith("# tests "):
            amounts = _amounts(lines[index + 1 : index + 4])
            if "pass" in amounts:
                passed = max(amounts["pass"] - amounts["skip"], 0)
                found.add_run(index, passed, amounts["fail"], amounts["skip"])
                found.is_complete = True


def _amounts(summary: list[str]) -> Counter[str]:
    matches = filter(None, map(_AMOUNT.fullmatch, summary))
    return Counter({match[1]: int(match[2]) for match in matches})


def _outcome(point: re.Match[str]) -> str:
    directive = _DIRECTIVE.search(point[4] or "")
    if directive and directive[1].lower() == "todo":
        return EXPECTED_FAILURE
    if point[2]:
        return FAILED
    if directive:
        return SKIPPED
    return PASSED


def _line_after(lines: list[str], index: int) -> str:
    return "".join(lines[index + 1 : index + 2])


def _end_of_yaml(lines: list[str], point: int) -> int:
    """The line after a result and its YAML block, which may quote anything."""
    start = point + 1
    indent, dashes, rest = _line_after(lines, point).partition("---")
    if not (indent.isspace() and dashes) or rest:
        return start
    for index in range(start + 1, len(lines)):
        if lines[index] == f"{indent}...":
            return index + 1
        if lines[index] and not lines[index].startswith(indent):
            return index
    return len(lines)


# ---- node:test, with its spec and TAP reporters

_NODE_LAST_LINE = re.compile(r"[ℹ#] duration_ms [\d.]+")
_NODE_SUMMARY_LENGTH = 7
# ✖ sum (5.654516ms), which may be followed by `# TODO`.
_NODE_FAILURE = re.compile(r"✖ (.+) \([\d.]+ms\)")
_NODE_RESULT = re.compile(r" *[✔✖▶﹣⚠ℹ] ")


def read_node(lines: list[str]) -> Found:
    found = Found("node:test", lines)
    start = 0
    is_in_failures = False
    for index, line in enumerate(lines):
        if line.startswith("TAP version "):
            start = index
        elif line.startswith(("Interrupted while running:", "# Interrupted while running:")):
            found.is_complete = False
        elif _NODE_LAST_LINE.fullmatch(line):
            _add_node_run(found, lines, start, index)
            start = index + 1
        elif line == "✖ failing tests:":
            is_in_failures = True
        elif is_in_failures and (failure := _NODE_FAILURE.fullmatch(line)):
            found.failures.append(failure[1])
            found.add_detail(index, found.next_match(common.UNINDENTED, index))
        elif is_in_failures and line.startswith(("✖ ", "⚠ ")) and " # " in line:
            stop = found.next_match(common.UNINDENTED, index)
            found.own_lines.append(range(index, stop))
        elif line[:1].strip() and not line.startswith("test at "):
            is_in_failures = False
    found.details += _crashes(lines, set(filter(common.is_script, found.failures)))
    # A file that did not load, or that died, is reported as a test under its own name.
    found.is_complete &= not any(map(common.is_script, found.failures))
    return found


def _add_node_run(found: Found, lines: list[str], start: int, last_line: int) -> None:
    amounts = _amounts(lines[max(last_line - _NODE_SUMMARY_LENGTH, 0) : last_line])
    if "pass" not in amounts:
        return
    if lines[last_line].startswith("#"):
        points = read_tap(lines[start:last_line])
        found.failures += points.failures
        found.details += points.details
        found.own_lines.append(range(start, last_line))
    found.is_complete &= not amounts["cancelled"]
    failed = amounts["fail"] + amounts["cancelled"]
    found.add_run(last_line, amounts["pass"], failed, amounts["skipped"], amounts["todo"])


def _crashes(lines: list[str], files: set[str]) -> list[list[str]]:
    """What each of these files printed before it failed, which is where Node says why."""
    crashes = []
    start = 0
    for index, line in enumerate(lines):
        failure = _NODE_FAILURE.fullmatch(line)
        if failure and failure[1] in files:
            files.remove(failure[1])
            crashes.append([line, *lines[start:index]])
        if _NODE_RESULT.match(line):
            start = index + 1
    return crashes
