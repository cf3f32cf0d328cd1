"""Python's unittest, and the runners built on it, such as Django's."""

from __future__ import annotations

import re
from collections import Counter

from iloop.readers.runners.common import Found
from iloop.readers.runners.counts import TestCounts

_RAN = re.compile(r"Ran (\d{1,12}) tests? in \d+\.\d+s")
# FAILED (failures=1, expected failures=1)
_VERDICT = re.compile(r"(?:OK|FAILED|NO TESTS RAN)(?: \((.*)\))?")
_AMOUNT = re.compile(r"(?:^|, )([a-z ]+)=(\d{1,12})")
# FAIL: test_parts (test_cart.Cart.test_parts) (n=2)
_TITLE = re.compile(r"(FAIL|ERROR|UNEXPECTED SUCCESS): (\S+)(?: \(([^()]+)\))?")
_RULE = "=" * 70
_FIXTURES = ("setUpClass", "setUpModule", "tearDownClass", "tearDownModule")
_UNLOADED = "unittest.loader._FailedTest."


def read(lines: list[str]) -> Found:
    found = Found()
    titles: list[tuple[int, re.Match[str]]] = []
    for index, line in enumerate(lines):
        title = _TITLE.match(line)
        if title and index and lines[index - 1] == _RULE:
            if title[1] == "UNEXPECTED SUCCESS":
                found.failures.append(_name(title))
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
            found.add_detail(lines, start, stop - 1)
        names = [_name(title) for _, title in titles]
        found.add_run(_count(int(ran[1]), amounts, names), index + 2)
        titles = []
    return found


def _name(title: re.Match[str]) -> str:
    _, method, place = title.groups()
    if not place:
        return str(method)
    # Before Python 3.11, the place ends with the class.
    return f"{place.removesuffix(f'.{method}')}.{method}"


def _count(ran: int, amounts: Counter[str], titles: list[str]) -> TestCounts:
    names = list(dict.fromkeys(titles))
    # Each failed subtest is reported, but only its test is among those that ran.
    repeats = len(titles) - len(names)
    failed = amounts["failures"] + amounts["errors"] - repeats + amounts["unexpected successes"]
    fixtures = sum(name.endswith(_FIXTURES) for name in names)
    failed = min(failed, ran + fixtures)
    others = amounts["skipped"] + amounts["expected failures"]
    return TestCounts(
        "unittest",
        passed=max(ran + fixtures - failed - others, 0),
        failed=failed,
        skipped=amounts["skipped"],
        expected_failures=amounts["expected failures"],
        failures=tuple(name.removeprefix(_UNLOADED) for name in names),
        is_complete=not fixtures and not any(name.startswith(_UNLOADED) for name in names),
    )
