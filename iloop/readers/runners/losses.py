"""Whether a run of tests has lost any. Each answer is the end of a sentence, or empty."""

from __future__ import annotations

import re

from iloop.readers.runners.counts import TestCounts
from iloop.system import text

# A command that may be meant to pass when tests fail: `! pytest`, `$?`, or a closing `| grep`.
_MAY_WANT_FAILURES = re.compile(r"(?:^|\s)!\s|\$\?|\|\s*[ef]?grep\b[^|]*$")


def in_a_pass(
    command: str, known: TestCounts | None, now: TestCounts | None, *, allow_fewer: bool
) -> str:
    """Of a command that exited 0, and that had the `known` counts at the start."""
    if not known:
        return ""
    if not now:
        return no_summary(known)
    why = why_empty(command, now)
    if why and now != known:
        return why
    if allow_fewer:
        return ""
    return since(known, now)


def no_summary(known: TestCounts) -> str:
    return f"it printed no test summary, where it had {known.summary}"


def why_empty(command: str, tests: TestCounts) -> str:
    """Why a pass says nothing, however many tests there were before."""
    if tests.failed and _MAY_WANT_FAILURES.search(command):
        return ""
    if tests.failed:
        return f"it reports {tests.summary}"
    if not tests.total:
        return "it ran no tests"
    if not tests.passed:
        return f"no test passed: {tests.summary}"
    if not tests.is_complete:
        return f"it stopped early, after {tests.summary}"
    return ""


def may_lack_tests(counts: TestCounts, *, beside: TestCounts) -> bool:
    """Whether a run may lack tests that the other has. In `a && b`, a failure hides all of b."""
    if not (counts.is_complete and counts.total):
        return True
    return counts.failed > 0 and beside.runs > counts.runs


def since(known: TestCounts, now: TestCounts) -> str:
    noun = "test" if now.counts_tests else "package"
    if known.counts_tests != now.counts_tests:
        return ""
    if may_lack_tests(known, beside=now):
        if now.ran < known.surely_ran:
            return f"{text.counted(now.ran, noun)} ran, where at least {known.surely_ran:,} did"
    elif now.total < known.total:
        return f"it has {text.counted(now.total, noun)}, where it had {known.total:,}"
    elif now.set_aside > known.set_aside:
        skipped = text.counted(now.set_aside, noun)
        return f"it has {skipped} skipped or expected to fail, where it had {known.set_aside:,}"
    return ""
