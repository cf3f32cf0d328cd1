"""Running a loop's checks, and weighing each run against the earlier ones."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from iloop import prompts
from iloop.loop.state import history, lifecycle
from iloop.loop.state.history import WORK_ROWS, AcceptRow, LoopRow, ResumeRow, StartRow
from iloop.loop.state.loop import Loop
from iloop.proof import checks
from iloop.proof.checks import CheckRun, is_pending
from iloop.readers.runners.counts import TestCounts
from iloop.record import activity
from iloop.record.approvals import Context
from iloop.system import clock, text
from iloop.system.errors import Cancelled
from iloop.system.process.result import CommandResult, never

# Seconds for a check that must not hold things up: at the start, or when the time is spent.
SHORT_RUN = 30
LONGEST_POLL = 60
LONGEST_PENDING = 6 * 3600
_QUICK_SUITE = 60


class GaveWay(Exception):
    """The wait for this check was broken off, for something that the user has typed."""


class Failure(NamedTuple):
    why: str
    details: str
    """For the model."""


class Checks:
    """The runs of one round. Each command runs once at most, however often it is asked for."""

    def __init__(self, context: Context, loop: Loop) -> None:
        self.context = context
        self.loop = loop
        self._results: dict[str, CommandResult] = {}
        self._runs: dict[str, CheckRun] = {}
        self.version = ""
        """The version of the files that are checked, if it is known."""
        self.changed_files: list[str] = []
        """The files that this round has changed."""
        self.obstacle = ""
        """Why no round can help until the user has had a look."""
        self.may_wait = True
        self.has_input: Callable[[], bool] = never
        """Whether the user has typed something, which no wait may hold up."""
        self.start_runs: list[CheckRun] = []
        """Runs on the start's files that were only made in this round."""
        self._logs = 0

    @cached_property
    def rows(self) -> list[LoopRow]:
        return history.rows_of(self.context.project, self.loop.progress.id)

    @cached_property
    def evidence(self) -> Evidence:
        evidence = Evidence(self.rows)
        evidence.note_round(self.changed_files, self.version)
        return evidence

    @property
    def runs(self) -> list[CheckRun]:
        return list(self._runs.values())

    @property
    def passed(self) -> bool | None:
        """None if that is not known, or there is no check."""
        runs = [self._runs.get(command) for command in self.loop.options.checks]
        if any(run and not run.passed for run in runs):
            return False
        if runs and all(runs):
            return True
        return None

    @property
    def pass_apart_from_losses(self) -> bool:
        """True if there is no check."""
        runs = [self._runs.get(command) for command in self.loop.options.checks]
        return all(run and run.passed_apart_from_losses for run in runs)

    def announce(self, doing: str) -> None:
        activity.announce(self.context.project, f"{self.loop.position}: {doing}")

    def run_all(self) -> None:
        """Run the checks until one fails. CI is the slowest, and comes last."""
        for command in sorted(self.loop.options.checks, key=checks.is_ci):
            if not self.run(command).passed_apart_from_losses:
                return

    def run_counting_ones(self, *, slow_ones_too: bool = False) -> None:
        """Run the checks that count tests or errors."""
        evidence = self.evidence
        for command in filter(evidence.counted.__contains__, self.loop.options.checks):
            if slow_ones_too or evidence.last_run[command].seconds <= _QUICK_SUITE:
                self.run(command)

    def run_on_other_files(self, command: str, which: str) -> CheckRun:
        """The caller has swapped the files in. The run is not recorded with this round."""
        run, _ = self._execute(command, f" on {which}")
        return run

    def run_again(self, command: str) -> None:
        """Rerun a check after a swap, so that what it builds or installs is today's again."""
        again = self._run_once(command)
        if not again.passed_apart_from_losses:
            self._runs[command] = again

    def is_still_pending(self, command: str) -> bool:
        run, _ = self._execute(command)
        return is_pending(run)

    def run(self, command: str) -> CheckRun:
        if command in self._runs:
            return self._runs[command]
        earlier_failure = self.evidence.failed_on_same_files(command, self.version)
        run = self._run_until_settled(command)
        if run.passed and earlier_failure:
            run = self._run_once(command)
            run.flaky = list(earlier_failure.failures) or [run.name]
        self._runs[command] = run
        self.evidence.add(run, self.version)
        return run

    def failure(self, commands: list[str]) -> Failure | None:
        """Explain the first of these commands that has run and not passed."""
        for command in commands:
            run = self._runs.get(command)
            if run and not run.passed:
                return _explain(run, self._results[command])
        return None

    def _run_until_settled(self, command: str) -> CheckRun:
        run = self._run_once(command)
        deadline = clock.now() + min(self.loop.seconds_left, LONGEST_PENDING)
        delay = 1
        while self.may_wait and is_pending(run):
            if clock.now() >= deadline:
                if self.loop.seconds_left > 0:
                    waited = clock.span(LONGEST_PENDING)
                    self.obstacle = f"{run.name} has been pending for {waited}"
                break
            self._wait(run, min(clock.now() + delay, deadline))
            delay = min(2 * delay, LONGEST_POLL)
            run = self._run_once(command)
        if run.ci and run.ci.needs_user:
            self.obstacle = run.ci.why
        return run

    def _wait(self, run: CheckRun, until: float) -> None:
        why = run.ci.why if run.ci else f"{run.name} is pending"
        status = f"waiting: {why}"
        activity.announce(self.context.project, status)
        with lifecycle.amending(self.context.project, self.loop) as latest:
            if latest and latest.active:
                latest.status = status
        while clock.now() < until:
            if self.context.cancelled():
                raise Cancelled
            if self.has_input():
                raise GaveWay(run.command)
            time.sleep(0.2)

    def _run_once(self, command: str) -> CheckRun:
        run, self._results[command] = self._execute(command)
        if checks.is_ci(command):
            return run
        allow_fewer = self.loop.options.allow_fewer_tests
        run.objection = self.evidence.objection(run, allow_fewer=allow_fewer)
        run.has_lost_tests = run.objection != self.evidence.objection(run, allow_fewer=True)
        return run

    def _execute(self, command: str, on: str = "") -> tuple[CheckRun, CommandResult]:
        loop = self.loop
        options = loop.options
        self._logs += 1
        name = f"{loop.progress.id}-{loop.iteration}-{self._logs}.log"
        self.announce(f"running {text.one_line(command, 60)}{on}")
        timeout = options.timeout
        if command == options.until and options.max_time:  # It may block for hours.
            timeout = min(timeout or options.max_time, max(loop.seconds_left, SHORT_RUN))
        log = self.context.project.paths.loop_output / name
        return execute(self.context, loop, command, timeout, log, self.evidence.waived)


def execute(
    context: Context,
    loop: Loop,
    command: str,
    timeout: float,
    log: Path | None = None,
    waived: Collection[str] = (),
) -> tuple[CheckRun, CommandResult]:
    """Run a check once, here or on CI."""
    if checks.is_ci(command):
        from iloop.loop import remote_checks

        return remote_checks.run(context, loop, command, timeout)
    env = lifecycle.approval(context.project).environment(loop.progress.id, command)
    result = context.run(command, timeout, env=env, log=log, see_through_pipes=True)
    return checks.judge(result, waived), result


def _explain(run: CheckRun, result: CommandResult) -> Failure:
    from iloop.readers.excerpt import excerpt

    if run.ci:
        lesson = prompts.TESTS_MUST_STAY if run.objection else ""
        return Failure(run.ci.why, text.lines(lesson, result.stdout))
    if not run.objection:
        return Failure(result.summary, excerpt(result))
    why = f"{result.summary}, {'but' if result.passed else 'and'} {run.objection}"
    return Failure(why, text.lines(prompts.TESTS_MUST_STAY, excerpt(result)))


class _FailedRun(NamedTuple):
    version: str
    tests: TestCounts


class Evidence:
    """What all the runs of a loop's checks have shown so far."""

    def __init__(self, rows: Iterable[LoopRow]) -> None:
        self.expected: dict[str, TestCounts] = {}
        """For each command, the counts of its first complete run, or those accepted since."""
        self.first_run: dict[str, CheckRun] = {}
        self.start_run: dict[str, CheckRun] = {}
        """Those that ran to their end on the start's files."""
        self.ever_failed: set[str] = set()
        self.counted: dict[str, int] = {}
        """The checks that count tests or errors, and the most of those that have failed."""
        self.waived: set[str] = set()
        self._baseline: str | None = None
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
        if self._baseline is None:
            self._baseline = row.version
        if isinstance(row, ResumeRow):
            self._take_answer(row)
        elif isinstance(row, StartRow):
            self.add_start_runs(row.checks if row.version == self._baseline else [])
        else:
            self.add_start_runs(row.start_checks)
            self._awaits_answer = []
            if row.question:
                self._awaits_answer = [run for run in row.checks if run.objection]
            self.note_round(row.files, row.version)
        for run in row.checks:
            self.add(run, row.version)

    def _take_answer(self, row: ResumeRow) -> None:
        self._failures.clear()  # The user may have fixed something that no file shows.
        if isinstance(row, AcceptRow):
            self.waived.update(row.waived)
        if row.accepts:
            for run in self._awaits_answer:
                self.expected.pop(run.command, None)
                if run.tests:
                    self.expected[run.command] = run.tests
                self._accepted[run.command] = run.tests
        self._awaits_answer = []

    def add_start_runs(self, runs: list[CheckRun]) -> None:
        self.start_run.update((run.command, run) for run in runs if run.exit_code is not None)

    def with_waivers(self, run: CheckRun) -> CheckRun:
        return replace(run, is_waived=checks.fails_only_by(run, self.waived))

    def is_fault(self, run: CheckRun) -> bool:
        """Whether it failed by more than waived tests and bad luck."""
        is_luck = self.flaky and set(run.failures).issubset(self.flaky)
        return not is_luck and self.with_waivers(run).has_failed

    def was_red(self, command: str) -> bool:
        """Whether it failed at the start, if only because its tests were yet to be written."""
        run = self.start_run.get(command)
        return bool(run and (run.has_failed or (run.tests and not run.tests.total)))

    def describe_start(self, commands: list[str]) -> str:
        """For the model: which tests failed before any work, or that nothing did."""
        runs = [self.start_run[command] for command in commands if command in self.start_run]
        if failures := [name for run in runs for name in run.failures if name not in self.waived]:
            return prompts.ALREADY_FAIL.format(tests=text.clip(text.some(failures, 20), 700))
        if len(runs) == len(commands) and all(self.with_waivers(run).passed for run in runs):
            return prompts.ALL_GREEN
        return ""

    @property
    def waivable_tests(self) -> list[str]:
        """Those that failed at the start, and in the last run."""
        names = []
        for command, first in self.start_run.items():
            last = self.last_run.get(command, first)
            names += [name for name in last.failures if name in first.failures]
        return [name for name in dict.fromkeys(names) if name not in self.waived]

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
        if run.was_ever_red:
            self.ever_failed.add(command)
        if run.errors or (run.tests and (is_first or run.tests.ran)):
            faults = (run.errors or 0) + (run.tests.failed if run.tests else 0)
            self.counted[command] = max(self.counted.get(command, 0), faults)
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
