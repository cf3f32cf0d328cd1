"""pytest, with xdist, reruns and subtests."""

from __future__ import annotations

import re
from collections import Counter

from iloop.readers.runners import common
from iloop.readers.runners.common import Found
from iloop.readers.runners.counts import TestCounts

# ==== 2 failed, 3 passed in 65.22s (0:01:05) ====, and with -q the same without the rules.
_SUMMARY = re.compile(
    r"(?:=+ )?(?P<amounts>no tests ran|\d+ [a-z ]+(?:, \d+ [a-z ]+)*)"
    r" in \d+\.\d+(?:s| seconds)(?: \([^()]+\))?(?: =+)?"
)
_OUTCOMES = {"passed", "failed", "error", "errors", "skipped", "xfailed", "xpassed"}
_NOT_TESTS = {"deselected", "warning", "warnings"}
# ==== test session starts ====. With -s, a nested run's may begin in the middle of a line.
_START = re.compile(r"= test session starts =+$")
# collected 9 items / 3 deselected / 6 selected
_COLLECTED = re.compile(r"(?:collecting \.\.\. )?collected (\d{1,12}) items?(?: / .*)?")
# ..F.s   [100%]
_QUIET_PROGRESS = re.compile(r"[.FEsxXRu,-]+ +\[ *\d+%\]")
_SECTION = re.compile(r"=+ (.+) =+")
# ____ TestCart.test_price[pear] ____, but not the `_ _ _ _` between a traceback's frames.
_TITLE = re.compile(r"_+ (?!_ )(.+) _+")
_CAPTURED = re.compile(r"-+ Captured .+ -+")
# !!!! KeyboardInterrupt !!!!, or the same around `stopping after 1 failures`.
_STOPPED = re.compile(r"!+ .*(?:Interrupt|stopping after|Exit|[Tt]imeout).* !+|INTERNALERROR>.*")
# FAILED test_cart.py::test_price[a - b] - KeyError: 'a - b'
_ENTRY = re.compile(r"(FAILED|ERROR|SUBFAILED(?:\[.*?\])? ?(?:\(.*?\))?) (\S.*)")
_TEARDOWN = "ERROR at teardown of "


class _Session:
    """A run whose summary has not come yet."""

    def __init__(self, has_begun: bool) -> None:
        self.has_begun = has_begun
        self.section = ""
        self.has_failures = False
        self.is_quoting = False
        self.is_complete = True
        self.selected: int | None = None
        self.marks: list[tuple[int, str]] = []
        """Where each section or test's report begins, with the title if it is a failure's."""
        self.entries: list[tuple[str, str]] = []
        self.inner_runs: list[tuple[_Session, Counter[str], int]] = []

    def take(self, index: int, line: str) -> None:
        if section := _SECTION.fullmatch(line):
            self._take_section(index, section[1])
        elif self.section and (title := _TITLE.fullmatch(line)):
            self.is_quoting = False
            if self.section in ("FAILURES", "ERRORS"):
                self.marks.append((index, title[1]))
        elif _CAPTURED.fullmatch(line):
            self.is_quoting = True
        elif self.is_quoting:
            return
        elif _STOPPED.fullmatch(line):
            self.is_complete = False
        elif _QUIET_PROGRESS.fullmatch(line):
            self.has_begun = True
        elif collected := _COLLECTED.fullmatch(line):
            self.selected = int(collected[1]) - common.amounts(line)["deselected"]
        elif self.section in ("", "short test summary info") and (entry := _ENTRY.fullmatch(line)):
            name = _test_id(entry[2])
            # Output that was cut short has lost the section's title, but a log's ERROR is no test.
            if self.section or "::" in name or name.endswith(".py"):
                self.entries.append((entry[1], name))

    def _take_section(self, index: int, name: str) -> None:
        is_failures = name in ("FAILURES", "ERRORS")
        is_known = name in ("PASSES", "XFAILURES", "XPASSES") or " summary" in name
        if self.is_quoting and not (is_failures or is_known or "coverage" in name):
            return  # A test printed a banner of its own.
        self.section = name
        self.is_quoting = False
        self.has_failures |= is_failures
        self.marks.append((index, ""))
        if name == "short test summary info":
            self.entries = []

    def starts_quiet_run(self, line: str) -> bool:
        """Whether a test's captured output has come to a run that has no header."""
        if not self.is_quoting:
            return False
        if self.section == "FAILURES" and line.strip("= ") in ("FAILURES", "ERRORS"):
            return True
        return bool(_QUIET_PROGRESS.fullmatch(line))


def read(lines: list[str]) -> Found:
    found = Found()
    outside = _Session(has_begun=False)
    sessions = [_Session(has_begun=False)]
    for index, line in enumerate(lines):
        if _START.search(line):
            if len(sessions) == 1 and not (sessions[0].has_begun or sessions[0].is_quoting):
                found.is_complete &= sessions.pop().is_complete
            sessions.append(_Session(has_begun=True))
        elif (amounts := _summary(line)) is not None:
            if sessions[-1].has_failures and not _failure_count(amounts):
                continue  # A failed test printed it.
            run = (sessions.pop(), amounts, index)
            if sessions:
                sessions[-1].inner_runs.append(run)
            else:
                outside.inner_runs.append(run)
                sessions.append(_Session(has_begun=False))
        else:
            if sessions[-1].starts_quiet_run(line):
                sessions.append(_Session(has_begun=True))
            sessions[-1].take(index, line)
    # A session without a summary died, so the runs that seemed to be inside it came after it.
    for session in (outside, *sessions):
        found.is_complete &= session.is_complete and not session.has_begun
        for run in session.inner_runs:
            _add_run(found, lines, *run)
    return found


def _summary(line: str) -> Counter[str] | None:
    summary = _SUMMARY.fullmatch(line)
    if not summary:
        return None
    amounts = common.amounts(summary["amounts"])
    if _OUTCOMES.isdisjoint(amounts) and not _NOT_TESTS.issuperset(amounts):
        return None
    return amounts


def _failure_count(amounts: Counter[str]) -> int:
    return amounts["failed"] + amounts["error"] + amounts["errors"]


def _test_id(entry: str) -> str:
    """The entry without its message. A parameter may hold ` - ` too."""
    name = entry.partition(" - ")[0]
    if "[" in name and not name.endswith("]"):
        head, separator, _ = entry.partition("] - ")
        return head + separator[:1]
    return name


def _add_run(
    found: Found, lines: list[str], session: _Session, amounts: Counter[str], last_line: int
) -> None:
    stops = [index for index, _ in session.marks[1:]] + [last_line]
    for (start, title), stop in zip(session.marks, stops):
        if title:
            found.details.append([f"_ {title} _", *lines[start + 1 : stop]])
    if session.marks:
        found.own_lines.append(range(session.marks[0][0], last_line))
    found.add_run(_count(session, amounts), last_line)


def _count(session: _Session, amounts: Counter[str]) -> TestCounts:
    titles = [title for _, title in session.marks if title]
    names = tuple(dict.fromkeys(name for _, name in session.entries))
    passed = amounts["passed"] + amounts["xpassed"]
    failed = _failure_count(amounts)
    others = amounts["skipped"] + amounts["xfailed"]
    is_complete = session.is_complete
    if any(title.startswith("ERROR collecting ") for title in titles):
        is_complete = False
    if any("::" not in name for name in names):
        is_complete = False
    # pytest counts reports, and a test has several if its subtests or its teardown fail.
    if len(session.entries) == failed:
        failed = len(names)
        passed -= _failed_yet_counted_as_passed(session.entries, titles)
        if failed and is_complete and session.selected is not None:
            passed = min(passed, session.selected - failed)
    if session.selected is not None and passed + failed + others < session.selected:
        is_complete = False
    return TestCounts(
        "pytest",
        passed=max(passed, 0),
        failed=failed,
        skipped=amounts["skipped"],
        expected_failures=amounts["xfailed"],
        failures=names or tuple(dict.fromkeys(titles)),
        is_complete=is_complete,
    )


def _failed_yet_counted_as_passed(entries: list[tuple[str, str]], titles: list[str]) -> int:
    failed = {name for kind, name in entries if kind == "FAILED"}
    in_subtests = {name for kind, name in entries if kind.startswith("SUBFAILED")}
    in_teardown = [title[len(_TEARDOWN) :] for title in titles if title.startswith(_TEARDOWN)]
    earlier = {title.removeprefix("ERROR at setup of ") for title in titles}
    return len(in_subtests - failed) + sum(name not in earlier for name in in_teardown)
