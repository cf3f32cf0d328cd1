"""Running a campaign's build, gate, checksum and metric on the files in a work tree."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from iloop.readers import reading
from iloop.readers.excerpt import excerpt
from iloop.readers.reading import NoReading, Reading
from iloop.record import phase
from iloop.record.approvals import Permit
from iloop.record.locks import TreeLock
from iloop.system import stored, text
from iloop.system.result import CommandResult


class Stage(stored.StrEnum):
    BUILD = "build"
    GATE = "gate"
    METRIC = "metric"


class CommandFailed(Exception):
    def __init__(
        self, stage: Stage, why: str, result: CommandResult | None = None, version: str = ""
    ) -> None:
        super().__init__(why)
        self.stage = stage
        self.why = why
        self.version = version
        self.output = ""
        self.timed_out = False
        if result:
            self.output = excerpt(result)
            self.timed_out = result.timed_out


@dataclass
class Commands:
    """Each method takes the lock of the tree to run in, and the version that the tree holds."""

    permit: Permit
    build_line: str
    gate_line: str
    checksum_line: str
    metric_for: Callable[[str], str | list[str]]
    """Given a version, the metric command as `Permit.run` takes it."""
    metric_name: str | None
    unit: str | None
    """The unit to convert readings to, once the baseline has set one."""
    timeout: float
    label: str
    """What the commands are run for, such as `experiment 7`."""
    log_folder: Path
    cancelled: Callable[[], bool]

    def announce(self, lock: TreeLock, doing: str) -> None:
        phase.announce(lock, f"{self.label}: {doing}")

    def build(self, lock: TreeLock, version: str) -> float:
        if not self.build_line:
            return 0
        return self._require(lock, version, Stage.BUILD, "build", self.build_line).seconds

    def gate(self, lock: TreeLock, version: str) -> None:
        if self.gate_line:
            self.announce(lock, "gate")
            self._require(lock, version, Stage.GATE, "gate", self.gate_line)

    def checksum(self, lock: TreeLock, version: str) -> str:
        result = self._require(lock, version, Stage.GATE, "checksum", self.checksum_line)
        return result.stdout_digest

    def measure(self, lock: TreeLock, version: str) -> Reading:
        result = self._run(lock, "metric", self.metric_for(version))
        try:
            found = self._read(result)
            if result.has_match:
                found = replace(found, correct=False)
            # A benchmark that finds a wrong answer may say so with its exit code as well.
            if result.passed or (found.correct is False and not result.timed_out):
                if self.unit is not None:
                    found = found.in_unit(self.unit)
                return replace(found, seconds=result.seconds)
        except NoReading as error:
            if result.passed:
                raise CommandFailed(Stage.METRIC, str(error), result, version) from None
        raise CommandFailed(Stage.METRIC, f"the metric failed: {result.summary}", result, version)

    def _read(self, result: CommandResult) -> Reading:
        try:
            return reading.parse(result.stdout, self.metric_name)
        except NoReading:
            if result.stdout.strip() and not self.metric_name:
                raise
            return reading.parse(text.lines(result.stdout, result.stderr), self.metric_name)

    def _require(
        self, lock: TreeLock, version: str, stage: Stage, name: str, command: str
    ) -> CommandResult:
        result = self._run(lock, name, command)
        if not result.passed:
            raise CommandFailed(stage, f"the {name} failed: {result.summary}", result, version)
        return result

    def _run(self, lock: TreeLock, name: str, command: str | list[str]) -> CommandResult:
        log = self.log_folder / f"{self.label.replace(' ', '-')}-{name}.log"
        look_for = reading.WRONG_ANSWER if name == "metric" else None
        return self.permit.run(
            lock, command, self.timeout, log=log, cancelled=self.cancelled, look_for=look_for
        )
