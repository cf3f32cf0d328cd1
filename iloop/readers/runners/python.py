"""Python's test runners."""

from __future__ import annotations

import re
from collections import Counter

from iloop.readers.runners import common
from iloop.readers.runners.common import Found

# ---- pytest, with xdist, reruns and subtests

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


def read_pytest(lines: list[str]) -> Found:
    found = Found("pytest", lines)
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
            _add_pytest_run(found, *run)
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


def _add_pytest_run(found: Found, session: _Session, amounts: Counter[str], last_line: int) -> None:
    stops = [index for index, _ in session.marks[1:]] + [last_line]
    for (start, title), stop in zip(session.marks, stops):
        if title:
            found.details.append([f"_ {title} _", *found.lines[start + 1 : stop]])
    if session.marks:
        found.own_lines.append(range(session.marks[0][0], last_line))

    titles = [title for _, title in session.marks if title]
    names = list(dict.fromkeys(name for _, name in session.entries))
    passed = amounts["passed"] + amounts["xpassed"]
    failed = _failure_count(amounts)
    has_lost_a_file = any(title.startswith("ERROR collecting ") for title in titles)
    has_lost_a_file |= any("::" not in name for name in names)
    is_complete = session.is_complete and not has_lost_a_file
    # pytest counts reports, and a test has several if its subtests or its teardown fail.
    if len(session.entries) == failed:
        failed = len(names)
        passed -= _failed_yet_counted_as_passed(session.entries, titles)
        if failed and is_complete and session.selected is not None:
            passed = min(passed, session.selected - failed)
    if session.selected is not None:
        is_complete &= passed + failed + amounts["skipped"] + amounts["xfailed"] >= session.selected
    found.add_run(last_line, max(passed, 0), failed, amounts["skipped"], amounts["xfailed"])
    found.failures += names or titles
    found.is_complete &= is_complete


def _failed_yet_counted_as_passed(entries: list[tuple[str, str]], titles: list[str]) -> int:
    failed = {name for kind, name in entries if kind == "FAILED"}
    in_subtests = {name for kind, name in entries if kind.startswith("SUBFAILED")}
    in_teardown = [title[len(_TEARDOWN) :] for title in titles if title.startswith(_TEARDOWN)]
    earlier = {title.removeprefix("ERROR at setup of ") for title in titles}
    return len(in_subtests - failed) + sum(name not in earlier for name in in_teardown)


# ---- unittest, and the runners built on it, such as Django's

_RAN = re.compile(r"Ran (\d{1,12}) tests? in \d+\.\d+s")
# FAILED (failures=1, expected failures=1)
_VERDICT = re.compile(r"(?:OK|FAILED|NO TESTS RAN)(?: \((.*)\))?")
_AMOUNT = re.compile(r"(?:^|, )([a-z ]+)=(\d{1,12})")
# FAIL: test_parts (test_cart.Cart.test_parts) (n=2)
_UNITTEST_TITLE = re.compile(r"(FAIL|ERROR|UNEXPECTED SUCCESS): (\S+)(?: \(([^()]+)\))?")
_RULE = "=" * 70
_FIXTURES = ("setUpClass", "setUpModule", "tearDownClass", "tearDownModule")
_UNLOADED = "unittest.loader._FailedTest."


def read_unittest(lines: list[str]) -> Found:
    found = Found("unittest", lines)
    titles: list[tuple[int, re.Match[str]]] = []
    unexpected_successes = []
    for index, line in enumerate(lines):
        title = _UNITTEST_TITLE.match(line)
        if title and index and lines[index - 1] == _RULE:
            if title[1] == "UNEXPECTED SUCCESS":
                unexpected_successes.append(_unittest_name(title))
            else:
                titles.append((index, title))
        ran = _RAN.fullmatch(line)
        if not ran or index + 2 >= len(lines):
            continue
        # With two streams in one, what tests printed may come between the two lines.
        verdicts = (_VERDICT.fullmatch(later) for later in lines[index + 1 : index + 5])
        verdict = next(filter(None, verdicts), None)
        if not verdict:
            continue
        amounts = Counter({word: int(n) for word, n in _AMOUNT.findall(verdict[1] or "")})
        reports = amounts["failures"] + amounts["errors"]
        if reports < len(titles):
            # An earlier failure is still being reported, and this run is part of its message.
            del titles[len(titles) - reports :]
            continue
        starts = [start for start, _ in titles]
        for start, stop in zip(starts, [*starts[1:], index]):
            found.add_detail(start, stop - 1)
        names = [_unittest_name(title) for _, title in titles]
        _add_unittest_run(found, index + 2, int(ran[1]), amounts, names)
        titles = []
    found.failures += unexpected_successes
    return found


def _unittest_name(title: re.Match[str]) -> str:
    _, method, place = title.groups()
    if not place:
        return str(method)
    # Before Python 3.11, the place ends with the class.
    return f"{place.removesuffix(f'.{method}')}.{method}"


def _add_unittest_run(
    found: Found, last_line: int, ran: int, amounts: Counter[str], titles: list[str]
) -> None:
    names = list(dict.fromkeys(titles))
    # Each failed subtest is reported, but only its test is among those that ran.
    repeats = len(titles) - len(names)
    failed = amounts["failures"] + amounts["errors"] - repeats + amounts["unexpected successes"]
    fixtures = sum(name.endswith(_FIXTURES) for name in names)
    failed = min(failed, ran + fixtures)
    skipped, expected = amounts["skipped"], amounts["expected failures"]
    passed = max(ran + fixtures - failed - skipped - expected, 0)
    found.add_run(last_line, passed, failed, skipped, expected)
    found.failures += [name.removeprefix(_UNLOADED) for name in names]
    found.is_complete &= not fixtures and not any(name.startswith(_UNLOADED) for name in names)
