"""A run of a check or a gate, and whether its pass means anything. Nothing here does I/O."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import replace

from iloop.readers.runners.counts import TestCounts
from iloop.system import stored, text
from iloop.system.process.result import CommandResult
from iloop.system.quick import dataclass

# The shell's exit codes for a command that is not executable, or not found.
_CANNOT_RUN = (126, 127)
_SYNTAX_ERROR = r"\S*sh: -c: line \d+: "
_CAUSE = r"(?i)not found|no such file|denied|bad interpreter|unexpected|syntax error"
# sysexits' EX_TEMPFAIL.
_PENDING = 75
CI_CALL = re.compile(
    r"(?<![\w./-])(?:iloop ci|gh pr checks|gh run watch)\b"
    r"""(?:\$\([^)]*\)|(?<=[ =])(?:"[^";&]*"|'[^';&]*')|>&|[^;&|)\n"'])*"""
)
_MOST_NAMES = 200
# In `pytest && mypy`, a failed test keeps the rest from running.
_GOES_ON_AFTER_TESTS = re.compile(r"(?:^|&&)(?!\s*cd )[^&]*(?:test|jest|mocha|spec|tox)[^&]*&&")


@dataclass
class CiFacts:
    """What GitHub said of a commit."""

    why: str = stored.key("why")
    failed: list[str] = stored.key("failed")
    failed_at_start: bool = stored.key("failed_at_start")
    needs_user: bool = stored.key("needs_user")


@dataclass
class CheckRun:
    command: str = stored.key("command")
    exit_code: int | None = stored.key("exit_code")
    seconds: float = stored.key("seconds", 0.0)
    tests: TestCounts | None = stored.key("tests", None, of=TestCounts, omit_if_empty=True)
    objection: str = stored.key("objection", "", omit_if_empty=True)
    """Why an exit code of 0 proves nothing."""
    flaky: list[str] = stored.key("flaky", factory=list, omit_if_empty=True)
    """Tests that have both failed and passed on these files."""
    errors: int | None = stored.key("errors", None, omit_if_empty=True)
    """What linters and type checkers counted."""
    is_waived: bool = stored.key("waived", False, omit_if_empty=True)
    """Whether it fails only by tests that the user has waived."""
    has_lost_tests: bool = stored.key("lost_tests", False, omit_if_empty=True)
    """Whether the objection is only that fewer tests ran, or more were skipped."""
    ci: CiFacts | None = stored.key("ci", None, of=CiFacts, omit_if_empty=True)

    @property
    def name(self) -> str:
        """The command, shortened for a message."""
        return text.one_line(self.command, 80)

    @property
    def passed(self) -> bool:
        return (self.exit_code == 0 or self.is_waived) and not self.objection

    @property
    def passed_apart_from_losses(self) -> bool:
        return self.passed or ((self.exit_code == 0 or self.is_waived) and self.has_lost_tests)

    @property
    def has_failed(self) -> bool:
        """Whether it found a fault. A timeout, a missing program or a lack of tests is none."""
        if self.ci:
            return bool(self.ci.failed)
        if self.is_waived or is_pending(self) or self.exit_code in (None, *_CANNOT_RUN):
            return False
        if self.errors or (self.tests and self.tests.failed):
            return True
        return self.exit_code != 0 and not (self.tests and not self.tests.total)

    @property
    def was_ever_red(self) -> bool:
        """Files that are not pushed yet keep CI from being green, but say nothing of the work."""
        if self.ci:
            return self.ci.failed_at_start or self.has_failed
        return self.exit_code is not None and not self.passed

    @property
    def failures(self) -> tuple[str, ...]:
        if self.ci:
            return tuple(self.ci.failed)
        return self.tests.failures if self.tests else ()

    @property
    def summary(self) -> str:
        """Such as `2 failed, 3 passed` or `14 errors`. Empty if no counts were read."""
        parts = [self.tests.summary] if self.tests else []
        if self.errors:
            parts.append(text.counted(self.errors, "error"))
        return "; ".join(parts)

    @property
    def outcome(self) -> str:
        """Such as `passed`, or `failed (2 failed, 3 passed)`."""
        if self.exit_code is None:
            return "timed out"
        if self.exit_code == 0 and self.objection:
            return f"refused ({self.objection})"
        word = "passed" if self.passed else "failed"
        if self.ci:
            return f"{'pending' if is_pending(self) else word} ({self.ci.why})"
        if self.is_waived:
            word += ", apart from waived tests"
        return f"{word} ({self.summary})" if self.summary else word

    @property
    def counts(self) -> TestCounts | None:
        """The test counts, without the names of the tests that failed."""
        return self.tests and replace(self.tests, failures=())


def record(result: CommandResult) -> CheckRun:
    from iloop.readers import linters
    from iloop.readers.runners import registry

    tests = registry.read(result.stdout, result.stderr)
    if tests:
        tests = replace(tests, failures=tests.failures[:_MOST_NAMES])
    run = CheckRun(result.command, result.exit_code, round(result.seconds, 3), tests)
    # What a passing suite prints of a linter may be one of its own test cases.
    if not (tests and result.passed):
        run.errors = linters.errors(result.stdout, result.stderr)
    return run


def judge(result: CommandResult, waived: Collection[str] = ()) -> CheckRun:
    """Record a run, with the objection that it earns without any earlier run to compare with."""
    run = record(result)
    run.is_waived = fails_only_by(run, waived)
    run.objection = objection(run, None, allow_fewer=True)
    return run


def is_ci(command: str) -> bool:
    return bool(CI_CALL.search(command))


def is_pending(run: CheckRun) -> bool:
    """A suite that exits 75 has failed: Mocha, for one, exits with its number of failures."""
    return run.exit_code == _PENDING and not (run.tests and run.tests.total)


def fails_only_by(run: CheckRun, names: Collection[str]) -> bool:
    """Whether every test ran, and nothing failed but tests with these names."""
    tests = run.tests
    if not (tests and tests.failed and tests.is_complete) or run.errors or run.exit_code is None:
        return False
    are_all_named = len(tests.failures) >= tests.failed
    hides_more = _GOES_ON_AFTER_TESTS.search(run.command)
    return are_all_named and not hides_more and all(name in names for name in tests.failures)


def why_it_cannot_run(result: CommandResult) -> str:
    is_malformed = result.exit_code == 2 and re.match(_SYNTAX_ERROR, result.stderr)
    if result.exit_code not in _CANNOT_RUN and not is_malformed:
        return ""
    lines = result.stderr.splitlines() or [f"it exited {result.exit_code}"]
    causes = [line for line in lines if re.search(_CAUSE, line)] or lines
    return text.one_line(causes[-1], 300)


def objection(run: CheckRun, known: TestCounts | None, *, allow_fewer: bool) -> str:
    """What is wrong with a run's tests beside the `known` counts, as the end of a sentence."""
    tests = run.tests
    if run.errors and run.exit_code == 0:
        return f"it reports {run.summary}"
    if not tests:
        if known and not known.only_when_failing and run.exit_code == 0:
            return f"it printed no test summary, where it had {known.summary}"
        return ""
    if run.exit_code == 0 and not run.is_waived and (why := _why_empty(tests)):
        return why
    if allow_fewer or not known or (run.exit_code != 0 and may_lack_tests(tests, beside=known)):
        return ""
    return _losses(known, tests)


def _why_empty(tests: TestCounts) -> str:
    """Why a pass says nothing, however many tests there were before."""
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


def _losses(known: TestCounts, now: TestCounts) -> str:
    noun = "test" if now.counts_tests else "package"
    if known.counts_tests != now.counts_tests:
        return ""
    if may_lack_tests(known, beside=now):
        if now.ran < known.surely_ran:
            return f"{text.counted(now.ran, noun)} ran, where at least {known.surely_ran:,} did"
    elif now.total < known.total:
        return f"only {now.total:,} of the {text.counted(known.total, noun)} ran"
    elif now.set_aside > known.set_aside:
        skipped = text.counted(now.set_aside, noun)
        return f"it has {skipped} skipped or expected to fail, where it had {known.set_aside:,}"
    return ""
