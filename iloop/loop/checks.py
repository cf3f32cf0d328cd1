"""Running a loop's checks, and weighing each run against the earlier ones."""

from __future__ import annotations

import time
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from iloop import prompts
from iloop.loop.state import history, lifecycle
from iloop.loop.state.history import WORK_ROWS, IterationRow, LoopRow, ResumeRow
from iloop.loop.state.loop import Loop
from iloop.proof import checks
from iloop.proof.checks import CheckRun, is_pending, record
from iloop.readers.runners.counts import TestCounts
from iloop.record import activity
from iloop.record.approvals import Context
from iloop.system import clock, text
from iloop.system.errors import Cancelled
from iloop.system.process.result import CommandResult

# Seconds for a check that must not hold things up: at the start, or when the time is spent.
SHORT_RUN = 30
_LONGEST_POLL = 60
LONGEST_PENDING = 6 * 3600
_QUICK_SUITE = 60


class Failure(NamedTuple):
    why: str
    details: str
    """For the model."""


class Checks:
    """The runs of one round. Each command runs once at most, however often it is asked for."""

    def __init__(self, context: Context, loop: Loop) -> None:
        self.context = context
        self._project = context.project
        self._loop = loop
        self._results: dict[str, CommandResult] = {}
        self._runs: dict[str, CheckRun] = {}
        self.version = ""
        """Of the files that are checked, if it is known."""
        self.changed_files: list[str] = []
        """In this round."""
        self.gave_up_waiting = False

    @cached_property
    def rows(self) -> list[LoopRow]:
        return history.rows_of(self._project, self._loop.progress.id)

    @cached_property
    def evidence(self) -> Evidence:

        evidence = Evidence(self.rows)
        evidence.note_round(self.changed_files, self.version)
        return evidence

    @property
    def may_have_changed(self) -> bool:
        return bool(self.changed_files) or not self.version

    @property
    def runs(self) -> list[CheckRun]:
        return list(self._runs.values())

    @property
    def passed(self) -> bool | None:
        """None if that is not known, or there is no check."""
        runs = [self._runs.get(command) for command in self._loop.options.checks]
        if any(run and not run.passed for run in runs):
            return False
        if runs and all(runs):
            return True
        return None

    def run_all(self) -> None:
        """Up to the first that fails."""
        for command in self._loop.options.checks:
            if not self.run(command).passed:
                return

    def run_test_suites(self, *, slow_ones_too: bool = False) -> None:
        """The checks that count tests."""
        for command in self._loop.options.checks:
            if command not in self.evidence.expected:
                continue
            if slow_ones_too or self.evidence.last_run[command].seconds <= _QUICK_SUITE:
                self.run(command)

    def run(self, command: str) -> CheckRun:
        if command in self._runs:
            return self._runs[command]
        earlier_failure = self.evidence.failed_on_same_files(command, self.version)
        run = self._run_until_settled(command)
        if run.passed and earlier_failure:
            run = self._run_once(command)
            run.flaky = list(earlier_failure.failures) or [text.one_line(command, 80)]
        self._runs[command] = run
        self.evidence.add(run, self.version)
        return run

    def failure(self, commands: list[str]) -> Failure | None:
        """Of the first of these commands that has run and not passed."""
        for command in commands:
            run = self._runs.get(command)
            if run and not run.passed:
                return _explain(run, self._results[command])
        return None

    def _run_until_settled(self, command: str) -> CheckRun:
        run = self._run_once(command)
        deadline = clock.now() + min(self._loop.seconds_left, LONGEST_PENDING)
        delay = 1
        while command == self._loop.options.until and is_pending(run):
            if clock.now() >= deadline:
                self.gave_up_waiting = self._loop.seconds_left > 0
                break
            self._wait(command, min(clock.now() + delay, deadline))
            delay = min(2 * delay, _LONGEST_POLL)
            run = self._run_once(command)
        return run

    def _wait(self, command: str, until: float) -> None:
        status = f"waiting: {text.one_line(command, 80)} is pending"
        activity.announce(self._project, status)
        with lifecycle.amending(self._project, self._loop) as latest:
            if latest and latest.active:
                latest.status = status
        while clock.now() < until:
            if self.context.cancelled():
                raise Cancelled
            time.sleep(0.2)

    def _run_once(self, command: str) -> CheckRun:
        loop = self._loop
        options = loop.options
        name = f"{loop.progress.id}-{loop.iteration}-{len(self._runs) + 1}.log"
        activity.announce(self._project, f"{loop.position}: running {text.one_line(command, 60)}")
        timeout = options.timeout
        if command == options.until and options.max_time:  # It may block for hours.
            timeout = min(timeout or options.max_time, max(loop.seconds_left, SHORT_RUN))
        result = self.context.run(
            command,
            timeout,
            log=self._project.paths.loop_output / name,
            see_through_pipes=True,
        )
        self._results[command] = result
        run = record(result)
        run.objection = self.evidence.objection(run, allow_fewer=options.allow_fewer_tests)
        return run


def _explain(run: CheckRun, result: CommandResult) -> Failure:
    from iloop.readers.excerpt import excerpt

    if not run.objection:
        return Failure(result.summary, excerpt(result))
    why = f"{result.summary}, {'but' if result.passed else 'and'} {run.objection}"
    return Failure(why, text.lines(prompts.TESTS_MUST_STAY, excerpt(result)))


class _FailedRun(NamedTuple):
    version: str
    tests: TestCounts


class Evidence:
    def __init__(self, rows: Iterable[LoopRow]) -> None:
        self.expected: dict[str, TestCounts] = {}
        """For each command, the counts of its first complete run, or those accepted since."""
        self.first_run: dict[str, CheckRun] = {}
        self.last_run: dict[str, CheckRun] = {}
        self.flaky: list[str] = []
        self._awaits_answer: list[CheckRun] = []
        """The runs whose counts were put to the user in the last pause."""
        self._accepted: dict[str, TestCounts | None] = {}
        self._failures: dict[str, _FailedRun] = {}
        self._unchanged_since_failure: set[str] = set()
        self._changed_files: set[str] = set()
        for row in rows:
            self._take(row)

    def _take(self, row: LoopRow) -> None:
        if not isinstance(row, WORK_ROWS):
            return
        if isinstance(row, ResumeRow):
            self._take_answer(row)
        elif isinstance(row, IterationRow):
            self._awaits_answer = []
            if row.question:
                self._awaits_answer = [run for run in row.checks if run.objection]
            self.note_round(row.files, row.version)
        for run in row.checks:
            self.add(run, row.version)

    def _take_answer(self, row: ResumeRow) -> None:
        self._failures.clear()  # The user may have fixed something that no file shows.
        if row.accepts:
            for run in self._awaits_answer:
                self.expected.pop(run.command, None)
                if run.tests:
                    self.expected[run.command] = run.tests
                self._accepted[run.command] = run.tests
        self._awaits_answer = []

    def note_round(self, changed_files: list[str], version: str) -> None:
        """What a check itself writes is no change. Without a version, anything may have changed."""
        self._changed_files.update(changed_files)
        if changed_files or not version:
            self._unchanged_since_failure.clear()

    def add(self, run: CheckRun, version: str) -> None:
        command = run.command
        is_first = command not in self.first_run
        self.first_run.setdefault(command, run)
        self.last_run[command] = run
        self.flaky += [name for name in run.flaky if name not in self.flaky]
        self._failures.pop(command, None)
        tests = run.tests
        if not tests:
            return
        # If nothing could even load, what fixed it was an installation and not luck.
        if tests.failed and tests.surely_ran and run.exit_code:
            self._failures[command] = _FailedRun(version, tests)
            self._unchanged_since_failure.add(command)
        if not (is_first or tests.ran):
            return  # Skipping every test must not set the standard.
        known = self.expected.get(command)
        if not known or (
            checks.may_lack_tests(known, beside=tests) and tests.ran >= known.surely_ran
        ):
            self.expected[command] = tests

    def failed_on_same_files(self, command: str, version: str) -> TestCounts | None:
        """The command's last run, if tests failed in it and nothing has changed since."""
        failure = self._failures.get(command)
        if not failure:
            return None
        if command in self._unchanged_since_failure or (version and version == failure.version):
            return failure.tests
        return None

    def objection(self, run: CheckRun, *, allow_fewer: bool) -> str:
        tests = run.tests
        known = self.expected.get(run.command)
        if tests and tests == self._accepted.get(run.command):
            return ""
        if tests and known and tests.ran > known.ran and tests.total > known.total:
            # A file that was skipped whole may now load, and have skips of its own.
            allow_fewer = allow_fewer or not self._has_changed_tests()
        return checks.objection(run, known, allow_fewer=allow_fewer)

    def _has_changed_tests(self) -> bool:
        from iloop.tree import globs

        return any(map(globs.may_affect_tests, self._changed_files))
