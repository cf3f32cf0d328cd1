"""The tools that time a whole command."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator

from iloop.readers.printed import Place, Printed
from iloop.readers.quantity import NoReading
from iloop.readers.tools.common import (
    Figure,
    Tool,
    failed_benchmark,
    local_number,
    number,
    numbered,
)

# ---- hyperfine, from --export-json or as text

# Benchmark 1: ./fold
_HEADING = r"Benchmark #?(?P<position>\d+): (?P<command>.*)"
#   Time (mean ± σ):      40.0 ms ±   2.0 ms    [User: 30.0 ms, System: 5.0 ms]
#   Time (abs ≡):         48.2 ms               [User: 0.2 ms, System: 1.1 ms]
_MEAN = r" *Time \((?:mean \S+ \S+|abs \S+)\): +(?P<value>\S+) (?P<unit>\w+)"
_CPU_TIME = r"(User|System): ([\d.]+) (\w+)"
#   Range (min … max):    37.0 ms …  55.0 ms    10 runs
_RANGE = r" *Range \(min \S+ max\): +(\S+) (\w+) \S+ +(\S+) (\w+)"
#     1.57 ± 0.73 times faster than ./old
_COMPARISON = r" +[\d.]+ (?:± +[\d.]+ )?times (?:faster|slower) than "
# Error: Command terminated with non-zero exit code 1 in the first benchmark run.
#   Warning: Ignoring non-zero exit code.
_HYPERFINE_FAILURE = r"Error: Command terminated| *Warning: Ignoring non-zero exit code"


def _read_hyperfine(printed: Printed) -> list[Figure]:
    if failure := printed.first(_HYPERFINE_FAILURE):
        raise failed_benchmark("hyperfine", failure.partition(". ")[0])
    return list(_read_json(printed)) or _read_text(printed)


def _read_json(printed: Printed) -> Iterator[Figure]:
    for document in printed.documents:
        seen: Counter[str] = Counter()
        for result in document.at("results").objects_with("command", "mean"):
            command = numbered(str(result.value["command"]), seen)
            if any(code.value != 0 for code in result.at("exit_codes").members()):
                raise failed_benchmark("hyperfine", f"{command} exited with an error")
            for name in ("mean", "median", "min", "max", "user", "system"):
                yield Figure(name, result.at(name).number, "s", result.at(name).place, command)


def _read_text(printed: Printed) -> list[Figure]:
    figures = []
    command = ""
    seen: Counter[str] = Counter()
    awaited = ""  # The latest heading, until its times come.
    unfinished = ""
    end = printed.last_line_of((_COMPARISON,), 0)
    for index, line in enumerate(printed.lines):
        if heading := re.match(_HEADING, line):
            if heading["position"] == "1":
                seen.clear()
            command = numbered(heading["command"], seen)
            unfinished = unfinished or awaited
            awaited = line
        for name, value, unit in _statistics(line):
            figures.append(Figure(name, number(value), unit, printed.place(index, end), command))
            awaited = ""
    if not any(figure.name == "mean" for figure in figures):
        return []
    if unfinished or awaited:
        raise failed_benchmark("hyperfine", unfinished or awaited)
    return figures


def _statistics(line: str) -> list[tuple[str, str, str]]:
    """The name, value and unit of each statistic in the line."""
    if mean := re.match(_MEAN, line):
        cpu = [(name.lower(), value, unit) for name, value, unit in re.findall(_CPU_TIME, line)]
        return [("mean", mean["value"], mean["unit"]), *cpu]
    if extremes := re.match(_RANGE, line):
        return [("min", extremes[1], extremes[2]), ("max", extremes[3], extremes[4])]
    return []


# ---- `time`: the GNU, BSD and BusyBox programs, and the keyword of bash, zsh and ksh

# 0.75, 0m0.750s, 1m 2.50s or 1:02:03, with a decimal comma in some locales.
_TIME = r"(?:\d{1,9}(?::|[hm] ?)){0,2}\d{1,9}(?:[.,]\d{1,9})?s?"
_REAL = f"(?P<real>{_TIME})"
_USER = f"(?P<user>{_TIME})"
_SYS = f"(?P<sys>{_TIME})"

# Each is searched for in the whole stream, as the command may have left a line unfinished.
_FORMS = (
    # real    0m0.750s
    # user    0m0.700s
    # sys     0m0.040s
    rf"real[ \t]+{_REAL}\nuser[ \t]+{_USER}\nsys[ \t]+{_SYS}$",
    # 0.70user 0.04system 0:00.75elapsed 98%CPU (0avgtext+0avgdata 1672maxresident)k
    # 0inputs+0outputs (0major+98minor)pagefaults 0swaps
    rf"(?<!\d){_USER}user {_SYS}system {_REAL}elapsed \S+CPU"
    r"(?: \(\S+ (?P<kilobytes>\d+)maxresident\)k)?(?:\n\d+inputs.*)?",
    # The block of GNU's -v, down to `Exit status: 0`.
    rf"User time \(seconds\): {_USER}\n\t?System time \(seconds\): {_SYS}\n.*\n"
    rf"\t?Elapsed \(wall clock\) time \(h:mm:ss or m:ss\): {_REAL}$"
    r"(?:\n\t?Average .*){0,4}"
    r"(?:\n\t?Maximum resident set size \(kbytes\): (?P<kilobytes>\d+))?"
    r"(?:(?:\n.*){0,15}?\n\t?Exit status: \d+)?",
    # ./fold  0.70s user 0.04s system 98% cpu 0.750 total
    rf"^(?P<command>.*?) {_USER} user {_SYS} system \d+% cpu {_REAL} total$",
    #         0.75 real         0.70 user         0.04 sys
    #    1671168  maximum resident set size
    rf"(?<!\d){_REAL} real +{_USER} user +{_SYS} sys(?:tem)?$"
    r"(?:\n +(?P<bytes>\d+)  maximum resident set size(?:\n +\d+  [a-z ]+$){0,30})?",
)
# Command exited with non-zero status 1
_TIME_FAILURE = r"Command (?:exited with non-zero status|terminated by signal) \d+$"

# The figure and the unit that each group of those forms gives.
_GROUPS = {
    "real": ("real", "s"),
    "user": ("user", "s"),
    "sys": ("sys", "s"),
    "kilobytes": ("memory", "KB"),
    "bytes": ("memory", "B"),
}


def _read_time(printed: Printed) -> Iterator[Figure]:
    text = "\n".join(printed.lines)
    timings = [timing for form in _FORMS for timing in re.finditer(form, text, re.MULTILINE)]
    if not timings:
        return
    # A pipe hides the exit code, and a command that fails early looks fast.
    if failure := printed.first(_TIME_FAILURE):
        raise NoReading(f"the timed command failed ({failure}). Make it succeed.")
    line_ends = [end.start() for end in re.finditer("\n", text)]
    for timing in timings:
        found = timing.groupdict()
        command = found.get("command", "").strip()
        first, last = (bisect_left(line_ends, position) for position in timing.span())
        for group, (name, unit) in _GROUPS.items():
            if found.get(group):
                line = bisect_left(line_ends, timing.start(group))
                source = " ".join(timing[0].split("\n")[line - first].split())
                value = _seconds(found[group]) if unit == "s" else number(found[group])
                yield Figure(name, value, unit, Place(line, source, last), command)


def _seconds(text: str) -> float:
    seconds = 0.0
    for part in re.findall(r"[\d.,]+", text):
        seconds = seconds * 60 + local_number(part)
    return round(seconds, 9)


TOOLS = [
    Tool("hyperfine", _read_hyperfine),
    Tool("time", _read_time, runs_any_program=True),
]
