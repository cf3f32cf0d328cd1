"""`time`: the GNU, BSD and BusyBox programs, and the keyword of bash, zsh and ksh."""

from __future__ import annotations

import re

from iloop.readers.quantity import NoReading
from iloop.readers.tools import common
from iloop.readers.tools.common import Figure, Printed, Report, Tool

# 0.75, 0m0.750s, 1m 2.50s or 1:02:03, with a decimal comma in some locales.
_TIME = r"(?:\d{1,9}(?::|[hm] ?)){0,2}\d{1,9}(?:[.,]\d{1,9})?s?"
_REAL = f"(?P<real>{_TIME})"
_USER = f"(?P<user>{_TIME})"
_SYS = f"(?P<sys>{_TIME})"

# Each is searched for in the whole stream, as the command may have left a line unfinished.
_FORMS = [
    re.compile(form, re.MULTILINE)
    for form in (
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
]
# Command exited with non-zero status 1
_FAILURE = re.compile(r"Command (?:exited with non-zero status|terminated by signal) \d+$")


def read(printed: Printed) -> Report | None:
    text = "\n".join(printed.lines)
    timings = [timing for form in _FORMS for timing in form.finditer(text)]
    if not timings:
        return None
    # A pipe hides the exit code, and a command that fails early looks fast.
    failure = common.first_line(_FAILURE, printed.lines)
    if failure:
        raise NoReading(f"the timed command failed ({failure}). Make it succeed.")
    figures = [figure for timing in timings for figure in _figures(timing)]
    end = max(timing.end() for timing in timings)
    return common.report("time", figures, text.count("\n", 0, end))


def _figures(timing: re.Match[str]) -> list[Figure]:
    found = timing.groupdict()
    command = found.get("command", "").strip()
    figures = [
        Figure(name, _seconds(found[name]), "s", _line_of(timing, name), command)
        for name in ("real", "user", "sys")
    ]
    for group, unit in (("kilobytes", "KB"), ("bytes", "B")):
        if found.get(group):
            size = common.number(found[group])
            figures.append(Figure("memory", size, unit, _line_of(timing, group), command))
    return figures


def _seconds(text: str) -> float:
    seconds = 0.0
    for part in re.findall(r"[\d.,]+", text):
        seconds = seconds * 60 + common.local_number(part)
    return round(seconds, 9)


def _line_of(timing: re.Match[str], group: str) -> str:
    """The line of the match that holds the group."""
    index = timing[0].count("\n", 0, timing.start(group) - timing.start())
    return " ".join(timing[0].split("\n")[index].split())


TOOL = Tool("time", read, runs_any_program=True)
