"""Running a loop's checks, and weighing each run against the earlier ones."""

from __future__ import annotations

import time
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from iloop import prompts
from iloop.loop import history, lifecycle
from iloop.loop.rows import LoopRow
from iloop.loop.state import Loop
from iloop.proof.checks import CheckRun, is_pending, record
from iloop.record import activity
from iloop.record.approvals import Context
from iloop.system import clock, text
from iloop.system.errors import Cancelled
from iloop.system.result import CommandResult

if TYPE_CHECKING:
    from iloop.loop.evidence import Evidence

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
        # Imported here, so that a loop without checks does not pay for it.
        from iloop.loop.evidence import Evidence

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
