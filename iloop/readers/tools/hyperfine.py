"""hyperfine, as text or from --export-json."""

from __future__ import annotations

import re
from collections import Counter

from iloop.readers.tools import common
from iloop.readers.tools.common import Figure, Printed, Report, Tool

# Benchmark 1: ./fold
_HEADING = re.compile(r"Benchmark #?(?P<position>\d+): (?P<command>.*)")
#   Time (mean ± σ):      40.0 ms ±   2.0 ms    [User: 30.0 ms, System: 5.0 ms]
#   Time (abs ≡):         48.2 ms               [User: 0.2 ms, System: 1.1 ms]
_TIME = re.compile(r" *Time \((?:mean \S+ \S+|abs \S+)\): +(?P<value>\S+) (?P<unit>\w+)")
_CPU_TIME = re.compile(r"(User|System): ([\d.]+) (\w+)")
#   Range (min … max):    37.0 ms …  55.0 ms    10 runs
_RANGE = re.compile(r" *Range \(min \S+ max\): +(\S+) (\w+) \S+ +(\S+) (\w+)")
#     1.57 ± 0.73 times faster than ./old
_COMPARISON = re.compile(r" +[\d.]+ (?:± +[\d.]+ )?times (?:faster|slower) than ")
# Error: Command terminated with non-zero exit code 1 in the first benchmark run.
_FAILURE = re.compile(r"Error: Command terminated with non-zero exit code")

_STATISTICS = ("mean", "median", "min", "max", "user", "system")


def read(printed: Printed) -> Report | None:
    failure = common.first_line(_FAILURE, printed.lines)
    if failure:
        raise common.failed_benchmark("hyperfine", failure.partition(". ")[0])
    return _read_json(printed) or _read_text(printed.lines)


def _read_json(printed: Printed) -> Report | None:
    figures = []
    last_line = 0
    for document in printed.documents:
        results = common.objects_with(common.field(document.value, "results"), "command", "mean")
        seen: Counter[str] = Counter()
        for index, result in enumerate(results):
            command = common.numbered(str(result["command"]), seen)
            for name in _STATISTICS:
                value = common.number_field(result, name)
                figures.append(Figure(name, value, "s", f"results.{index}.{name}", command))
            last_line = document.line
    return common.report("hyperfine", figures, last_line)


def _read_text(lines: list[str]) -> Report | None:
    figures = []
    last_line = 0
    command = ""
    seen: Counter[str] = Counter()
    awaited = ""
    unfinished = ""
    for index, line in enumerate(lines):
        if heading := _HEADING.match(line):
            if heading["position"] == "1":
                seen.clear()
            command = common.numbered(heading["command"], seen)
            unfinished = unfinished or awaited
            awaited = line
            continue
        for name, value, unit in _statistics(line):
            figures.append(Figure(name, common.number(value), unit, line.strip(), command))
            awaited = ""
            last_line = index
    if not any(figure.name == "mean" for figure in figures):
        return None
    if unfinished or awaited:
        raise common.failed_benchmark("hyperfine", unfinished or awaited)
    return common.report("hyperfine", figures, common.end_of_trailer(lines, last_line, _COMPARISON))


def _statistics(line: str) -> list[tuple[str, str, str]]:
    """The name, value and unit of each statistic in the line."""
    if time := _TIME.match(line):
        cpu = [(name.lower(), value, unit) for name, value, unit in _CPU_TIME.findall(line)]
        return [("mean", time["value"], time["unit"]), *cpu]
    if extremes := _RANGE.match(line):
        return [("min", extremes[1], extremes[2]), ("max", extremes[3], extremes[4])]
    return []


TOOL = Tool("hyperfine", read)
