"""What a loop's checks have shown so far, and whether a new pass means anything. No I/O."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from iloop.loop.rows import WORK_ROWS, IterationRow, LoopRow, ResumeRow
from iloop.proof import checks
from iloop.proof.checks import CheckRun
from iloop.readers.runners.counts import TestCounts


class _Failure(NamedTuple):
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
        self._failures: dict[str, _Failure] = {}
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
            self._failures[command] = _Failure(version, tests)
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
        from iloop.record import testfiles

        return any(map(testfiles.may_affect_tests, self._changed_files))
