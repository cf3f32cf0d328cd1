"""The Test Anything Protocol, as Perl's Test::More, tape and bats print it."""

from __future__ import annotations

import re

from iloop.readers.runners import common
from iloop.readers.runners.common import EXPECTED_FAILURE, FAILED, PASSED, SKIPPED, Found
from iloop.readers.runners.counts import TestCounts

# not ok 4 - known bug # TODO known
_POINT = re.compile(r"((?:    )*)(not )?ok (\d{1,12})(?: -)?( .*)?")
_DIRECTIVE = re.compile(r"(?i)(?<!\\)# *(skip|todo)")
_PLAN = re.compile(r"1\.\.(\d{1,12})(?: #.*)?")
_END_OF_DETAIL = re.compile(r" *(?:(?:not )?ok \d|1\.\.\d|# Subtest|# tests \d|\.\.\.$|\}$)|[^\s#]")
# tape's and mocha's summary.
_AMOUNT = re.compile(r"# (pass|skip|fail) +(\d{1,12})")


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


def read(lines: list[str]) -> Found:
    found = Found()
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
        if point and line.endswith(" {") and _opens_subtests(lines, index):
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
                found.add_detail(lines, index, _end_of_detail(lines, index, resume))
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
        is_complete = stream.is_complete and stream.is_over
        found.add_run(common.count("TAP", stream.results, is_complete), stream.last_line)
    else:
        found.is_complete = False


def _add_summary(found: Found, lines: list[str]) -> None:
    """Read tape's summary, for output that has lost its first results."""
    for index, line in enumerate(lines):
        if line.startswith("# tests "):
            matches = filter(None, map(_AMOUNT.fullmatch, lines[index + 1 : index + 4]))
            amounts = {match[1]: int(match[2]) for match in matches}
            if "pass" in amounts:
                skipped = amounts.get("skip", 0)
                passed = max(amounts["pass"] - skipped, 0)
                found.add_run(TestCounts("TAP", passed, amounts.get("fail", 0), skipped), index)
                found.is_complete = True


def _outcome(point: re.Match[str]) -> str:
    directive = _DIRECTIVE.search(point[4] or "")
    if directive and directive[1].lower() == "todo":
        return EXPECTED_FAILURE
    if point[2]:
        return FAILED
    if directive:
        return SKIPPED
    return PASSED


def _opens_subtests(lines: list[str], point: int) -> bool:
    return "".join(lines[point + 1 : point + 2]).startswith("    ")


def _end_of_yaml(lines: list[str], point: int) -> int:
    """The line after a result and its YAML block, which may quote anything."""
    start = point + 1
    if start == len(lines) or lines[start].strip() != "---":
        return start
    indent = lines[start].removesuffix("---")
    if not indent:
        return start
    for index in range(start + 1, len(lines)):
        if lines[index] == f"{indent}...":
            return index + 1
        if lines[index] and not lines[index].startswith(indent):
            return index
    return len(lines)


def _end_of_detail(lines: list[str], point: int, end_of_yaml: int) -> int:
    if end_of_yaml > point + 1:
        return end_of_yaml
    return common.next_match(_END_OF_DETAIL, lines, point + 1)
