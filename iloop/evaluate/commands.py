"""Running a campaign's build, gate, checksum and metric on the files in a work tree."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from iloop.evaluate import executor
from iloop.readers import metric
from iloop.readers.choices import Unclear
from iloop.readers.excerpt import excerpt
from iloop.readers.quantity import NoReading
from iloop.readers.reading import Reading, Wanted
from iloop.record import phase
from iloop.record.approvals import Permit
from iloop.record.locks import TreeLock
from iloop.system import cores, stored, text
from iloop.system.cores import SharedCore
from iloop.system.files import MEGABYTE
from iloop.system.result import CommandResult

# From here up, an exit code is the shell's: the program could not run, or was killed.
_SHELL_EXIT_CODES = 126
# For every command but the metric, since a checksum must come out the same each time.
FIXED_SEED = 0
SEED_VARIABLE = "ILOOP_SEED"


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


class Site(NamedTuple):
    """A copy of the work tree to run a command in."""

    top: Path
    root: Path
    variables: dict[str, str]


@dataclass
class Commands:
    """Each method runs on a version, which is in the user's tree unless a site is given."""

    permit: Permit
    build_line: str
    gate_line: str
    checksum_line: str
    metric_for: Callable[[str], str | list[str]]
    """Given a version, the metric command as `Permit.run` takes it."""
    wanted: Wanted
    test_total: int
    """The baseline's number of tests, which `iloop measure pass-rate` then holds to; or 0."""
    timeout: float
    label: str
    """What the commands are run for, such as `experiment 7`."""
    log_folder: Path
    cancelled: Callable[[], bool]
    limited: Sequence[str] = ()
    """The names of the figures that have a limit."""
    renews_temporary_folder: bool = False
    """Whether each run of the metric gets an empty TMPDIR."""
    built_at: int = 0
    """When the last build in the user's tree ended, in nanoseconds."""
    build_seconds: float = 0.0
    """How long the slowest build in the user's tree has taken."""
    is_tree_built: bool = False
    """Whether the last build in the user's tree was of the files that are there now."""

    def announce(self, lock: TreeLock, doing: str) -> None:
        phase.announce(lock, f"{self.label}: {doing}")

    def build(self, lock: TreeLock, version: str, site: Site | None = None) -> None:
        if not self.build_line:
            return
        result = self._require(lock, version, Stage.BUILD, "build", self.build_line, site)
        if not site:
            self.build_seconds = max(self.build_seconds, result.seconds)
            self.is_tree_built = True
            self.built_at = time.time_ns()

    def gate(self, lock: TreeLock, version: str, site: Site | None = None) -> CommandResult | None:
        if not self.gate_line:
            return None
        self.announce(lock, "gate")
        return self._require(lock, version, Stage.GATE, "gate", self.gate_line, site)

    def run_other(self, lock: TreeLock, name: str, command: str | list[str]) -> CommandResult:
        """The holdout or the profiler, in the user's tree."""
        self.announce(lock, name)
        return self._run(lock, name, command, None)

    def run_on_build(self, lock: TreeLock, version: str, name: str, command: str) -> CommandResult:
        """The same, after building the version on disk if the last build was another's."""
        if not self.is_tree_built:
            self.build(lock, version)
        return self.run_other(lock, name, command)

    @contextmanager
    def measuring(self, command: str) -> Iterator[None]:
        """For a while, another command stands for the metric."""
        usual = (self.metric_for, self.limited)
        self.metric_for = lambda _: command
        self.limited = ()
        try:
            yield
        finally:
            self.metric_for, self.limited = usual

    def checksum(self, lock: TreeLock, version: str) -> str:
        result = self._require(lock, version, Stage.GATE, "checksum", self.checksum_line)
        return result.stdout_digest

    def measure(self, lock: TreeLock, version: str, seed: int, site: Site | None = None) -> Reading:
        return self._read(self._run(lock, "metric", self.metric_for(version), site, seed), version)

    def measure_together(
        self, lock: TreeLock, seed: int, first: tuple[str, Site], second: tuple[str, Site]
    ) -> tuple[Reading, Reading]:
        """Run the metric on two versions at once, on one core."""
        core = cores.shared()

        def run(name: str, version: str, site: Site) -> Callable[[], CommandResult]:
            return partial(self._run, lock, name, self.metric_for(version), site, seed, core)

        one, other = core.run_both(run("metric", *first), run("metric-beside", *second))
        return self._read(one, first[0]), self._read(other, second[0])

    def _read(self, result: CommandResult, version: str) -> Reading:
        why = f"the metric failed: {result.summary}"
        if result.exit_code is None:
            raise CommandFailed(Stage.METRIC, why, result, version)
        try:
            found = metric.read(result, self.wanted)
        except NoReading as error:
            raise self._unreadable(error, result, version) from None
        if result.has_match:
            found = replace(found, correct=False)
        # A benchmark that finds a wrong answer may say so with its exit code as well.
        is_explained = found.explains_failure and 0 < result.exit_code < _SHELL_EXIT_CODES
        if not (result.passed or is_explained or found.correct is False):
            raise CommandFailed(Stage.METRIC, why, result, version)
        if self.wanted.reader is None:
            self.wanted = self.wanted.settled(found.reader, found.name, found.unit)
        return replace(
            found,
            seconds=result.seconds,
            cpu_seconds=result.cpu_seconds,
            peak_mb=result.peak_bytes / MEGABYTE,
            times_printed=metric.times_printed(result, self.wanted, self.limited),
        )

    def _unreadable(self, error: NoReading, result: CommandResult, version: str) -> CommandFailed:
        why = str(error)
        if not result.passed:
            why = f"the metric failed: {result.summary}"
        failure = CommandFailed(Stage.METRIC, why, result, version)
        choices = ""
        if isinstance(error, Unclear) and self.wanted.reader is None:
            choices = error.table()
        if result.passed:
            failure.output = choices or failure.output
        elif choices or not isinstance(error, Unclear):
            failure.output = text.lines(failure.output, f"No reading: {error}", choices)
        return failure

    def _require(
        self,
        lock: TreeLock,
        version: str,
        stage: Stage,
        name: str,
        command: str,
        site: Site | None = None,
    ) -> CommandResult:
        result = self._run(lock, name, command, site)
        if not result.passed:
            raise CommandFailed(stage, f"the {name} failed: {result.summary}", result, version)
        return result

    def _run(
        self,
        lock: TreeLock,
        name: str,
        command: str | list[str],
        site: Site | None,
        seed: int = FIXED_SEED,
        core: SharedCore | None = None,
    ) -> CommandResult:
        log = self.log_folder / f"{self.label.replace(' ', '-')}-{name}.log"
        is_metric = name.startswith("metric")
        variables = dict(site.variables) if site else {}
        variables[SEED_VARIABLE] = str(seed)
        if self.test_total:
            variables["ILOOP_TEST_TOTAL"] = str(self.test_total)
        with ExitStack() as stack:
            if is_metric and self.renews_temporary_folder:
                import tempfile

                variables["TMPDIR"] = stack.enter_context(tempfile.TemporaryDirectory())
            result = executor.current.run(
                self.permit,
                lock,
                command,
                timeout=2 * self.timeout if core else self.timeout,
                log=log,
                cancelled=self.cancelled,
                look_for=metric.WRONG_ANSWER if is_metric else None,
                variables=variables,
                see_through_pipes=name in ("build", "gate", "holdout"),
                folder=site.root if site else None,
                core=core,
                exact_memory=is_metric and "peak_mb" in self.limited,
            )
        if not site:
            return result
        # Whoever reads of an error must look for the file in the user's tree.
        places = (str(site.top), str(lock.project.top))
        return result._replace(
            stdout=result.stdout.replace(*places), stderr=result.stderr.replace(*places)
        )
