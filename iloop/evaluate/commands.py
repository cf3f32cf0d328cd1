"""Running a campaign's build, gate, checksum and metric on the files in a work tree."""

from __future__ import annotations

import shlex
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from iloop.evaluate import executor, inventory, leftovers, mirror
from iloop.evaluate.footprint import Footprint
from iloop.readers import metric
from iloop.readers.excerpt import excerpt
from iloop.readers.quantity import NoReading
from iloop.readers.reading import CLOCK, Reading, Unclear, Wanted
from iloop.record import activity
from iloop.record.approvals import Context
from iloop.record.project import Project
from iloop.stats.together import Unsuitable
from iloop.system import clock, stored, text
from iloop.system.files import MEGABYTE
from iloop.system.process import cores, processes
from iloop.system.process.cores import SharedCore
from iloop.system.process.result import CommandResult
from iloop.system.quick import dataclass

# From here up, an exit code is the shell's: the program could not run, or was killed.
_SHELL_EXIT_CODES = 126
# For every command but the metric, since a checksum must come out the same each time.
FIXED_SEED = 0
SEED_VARIABLE = "ILOOP_SEED"
# Where one of these is set, tools such as Vitest leave out their tables.
_SIGNS_OF_AGENTS = {
    "AGENT",
    "AI_AGENT",
    "AUGMENT_AGENT",
    "CLAUDECODE",
    "CLAUDE_CODE",
    "CODEX_SANDBOX",
    "CODEX_THREAD_ID",
    "COPILOT_AGENT",
    "COPILOT_CLI",
    "CURSOR_AGENT",
    "GEMINI_CLI",
    "GOOSE_PROVIDER",
    "OPENCODE",
    "REPL_ID",
}
# A file that is touched after each run of the metric in the user's tree.
_MEASURED = ".measured"
_SECONDS_FOR_A_SCRIPT = 60
# Of a process's memory and of a file, in kilobytes. A limit that is lower already stays.
_LIMITS = "ulimit -d 4000000 2>/dev/null; ulimit -f 1000000 2>/dev/null"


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
        self.seconds = 0.0
        self.in_its_own_words = why
        """The same in one line, with the last thing that the command said."""
        if result:
            self.output = excerpt(result)
            self.timed_out = result.timed_out
            self.seconds = result.seconds
            if said := (result.stderr.strip() or result.stdout.strip()).splitlines():
                self.in_its_own_words = f"{why.rstrip('.')} ({text.one_line(said[-1], 160)})"


class Place(NamedTuple):
    """A copy of the work tree to run a command in."""

    top: Path
    root: Path
    variables: dict[str, str]
    original: Path
    """The top of the user's tree."""

    @classmethod
    def of_copy(cls, project: Project, top: Path) -> Place:
        return cls(top, top / project.prefix, mirror.variables(project.top, top), project.top)


@dataclass
class Commands:
    """Each method runs on a version, which is in the user's tree unless a place is given."""

    context: Context
    build_line: str
    gate_line: str
    checksum_line: str
    metric_for: Callable[[str], str | list[str]]
    """Given a version, the metric command as `Context.run` takes it."""
    wanted: Wanted
    test_total: int
    """The baseline's number of tests, which `iloop measure pass-rate` then holds to; or 0."""
    timeout: float
    label: str
    """What the commands are run for, such as `experiment 7`."""
    log_folder: Path
    limited: Sequence[str] = ()
    """The names of the figures that have a limit."""
    renews_temporary_folder: bool = False
    """Whether each run of the metric gets an empty TMPDIR."""
    stand_in: str = ""
    """Another command that is measured in place of the metric."""
    footprint: Footprint = field(default_factory=Footprint)
    outputs: set[str] = field(default_factory=set)
    """The untracked and ignored files and folders that the baseline's commands wrote to."""
    runs: int = 0
    run_seconds: float = 0.0
    """How long the last run of the metric took."""
    expected_runs: int = 0
    """How many runs of the metric there usually are, if that is known."""

    # What has happened in the user's tree. The times are by `inventory.now`.
    began_at: int = 0
    build_began_at: int = 0
    built_at: int = 0
    build_seconds: float = 0.0
    """How long the slowest build has taken."""
    last_build: CommandResult | None = None
    is_tree_built: bool = False
    """Whether the last build was of the files that are there now."""
    last_measured: str = ""
    """The version whose run of the metric was the last there, and so wrote the results."""
    left_at: int = 0
    """When the last command before ours had ended there, or else when ours began."""
    found_products_changed: bool = False
    """Whether, before our first command, somebody had changed data that a build works on."""
    found_results_changed: bool = False
    """Whether somebody had run the metric there by then, on who knows what version."""

    @property
    def builds(self) -> bool:
        """Whether a version needs more than its files before it can be measured."""
        return bool(self.build_line) or self.footprint.gate_builds

    @property
    def marker(self) -> Path:
        """A file that is touched after each command in the user's tree."""
        return self.log_folder / ".clock"

    def announce(self, doing: str, detail: str = "") -> None:
        activity.announce(self.context.project, f"{self.label}: {doing}", detail)

    def build(self, version: str, *, gate_follows: bool = False) -> None:
        """Where it is the gate that builds what the metric reads, that is run too."""
        self._begin()
        seconds = 0.0
        if self.builds or self.footprint.built:
            self.build_began_at = inventory.now(self.marker)
        if self.build_line:
            self.announce("build")
            self.last_build = self._require(version, Stage.BUILD, "build", self.build_line)
            self.built_at = inventory.now(self.marker)
            seconds = self.last_build.seconds
        if self.footprint.gate_builds and not gate_follows:
            self.announce("building with the gate")
            seconds += self._run("gate-as-build", self.gate_line).seconds
        self.build_seconds = max(self.build_seconds, seconds)
        self.is_tree_built = True

    def build_copy(self, version: str, place: Place) -> None:
        if self.build_line:
            self.announce("build")
            self._require(version, Stage.BUILD, "build", self.build_line, place)

    def gate(self, version: str) -> CommandResult | None:
        if not self.gate_line:
            return None
        self.announce("gate")
        result = self._require(version, Stage.GATE, "gate", self.gate_line)
        if self.footprint.gate_builds:
            self.build_seconds = max(self.build_seconds, result.seconds)
        return result

    def run_other(self, name: str, command: str | list[str]) -> CommandResult:
        """The holdout or the profiler, in the user's tree."""
        self.announce(name)
        return self._run(name, command)

    def run_on_build(self, version: str, name: str, command: str) -> CommandResult:
        """The same, after building the version on disk if the last build was another's."""
        if not self.is_tree_built:
            self.build(version)
        return self.run_other(name, command)

    def run_script(self, script: str, place: Place | None = None) -> CommandResult:
        """A reviewer's script. It is a model's code, like what the gate runs, with those rights."""
        import tempfile

        self.announce("running the reviewer's script")
        top = place.top if place else self.context.project.top
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "script").write_text(f"{script}\n", "utf-8", "replace")
            Path(scratch, "tmp").mkdir()
            command = f'{_LIMITS}; "$0" {shlex.quote(scratch)}/script'
            variables = {SEED_VARIABLE: str(FIXED_SEED), "TMPDIR": f"{scratch}/tmp"}
            result = self.context.also_allowing(command).run(
                command,
                min(self.timeout or _SECONDS_FOR_A_SCRIPT, _SECONDS_FOR_A_SCRIPT),
                place.root if place else None,
                env={
                    **processes.user_environment(),
                    **(place.variables if place else {}),
                    **variables,
                },
            )
        stdout, stderr = (
            stream.replace(scratch, "<tmp>").replace(str(top), "<project>")
            for stream in (result.stdout, result.stderr)
        )
        return result._replace(command="the script", stdout=stdout, stderr=stderr)

    @contextmanager
    def measuring(self, command: str) -> Iterator[None]:
        """For a while, another command stands for the metric."""
        usual = (self.stand_in, self.limited)
        self.stand_in = command
        self.limited = ()
        try:
            yield
        finally:
            self.stand_in, self.limited = usual

    def checksum(self, version: str) -> str:
        result = self._require(version, Stage.GATE, "checksum", self.checksum_line)
        return result.stdout_digest

    def measure(self, version: str, seed: int, place: Place | None = None) -> Reading:
        if not place:
            if self.stand_in and self.footprint.results and self.last_measured != version:
                # It may read what the metric wrote, such as a model.
                self._run("metric", self.metric_for(version), seed=seed)
            self.last_measured = version
        self._announce_runs(1)
        result = self._run("metric", self.stand_in or self.metric_for(version), place, seed)
        self.run_seconds = result.seconds
        return self._read(result, version)

    def measure_together(
        self, seed: int, first: tuple[str, Place], second: tuple[str, Place]
    ) -> tuple[Reading, Reading]:
        """Run the metric on two versions at once, on one core."""
        core = cores.shared()

        def run(name: str, version: str, place: Place) -> Callable[[], CommandResult]:
            command = self.stand_in or self.metric_for(version)
            return partial(self._run, name, command, place, seed, core)

        self._announce_runs(2)
        one, other = core.run_both(run("metric", *first), run("metric-beside", *second))
        try:
            return self._read(one, first[0]), self._read(other, second[0])
        except CommandFailed as failure:
            raise Unsuitable(f"with two runs at once, {failure.in_its_own_words}") from None

    def _announce_runs(self, count: int) -> None:
        detail = f"run {self.runs + 1}"
        if self.runs < self.expected_runs:
            detail += f" of about {self.expected_runs}"
            if seconds := round((self.expected_runs - self.runs) * self.run_seconds):
                detail += f", {clock.span(seconds)} to go"
        self.runs += count
        self.announce("measuring", detail)

    def _begin(self) -> None:
        if self.began_at:
            return
        left_at = inventory.stamp(self.marker).changed_at
        for path in self.footprint.products:
            stamp = inventory.stamp(self.context.project.top / path)
            is_data = not (stamp.mode & stat.S_IXUSR or leftovers.is_build(path, set()))
            self.found_products_changed |= is_data and stamp.modified_at > left_at
        results = (
            inventory.stamp(self.context.project.top / path) for path in self.footprint.results
        )
        measured_at = inventory.stamp(self.log_folder / _MEASURED).changed_at
        self.found_results_changed = any(stamp.modified_at > measured_at for stamp in results)
        self.began_at = inventory.now(self.marker)
        self.left_at = left_at or self.began_at

    def _read(self, result: CommandResult, version: str) -> Reading:
        why = f"the metric failed: {result.summary}"
        if result.exit_code is None:
            raise CommandFailed(Stage.METRIC, why, result, version)
        try:
            found = Reading(1000 * result.seconds, "time", unit="ms", reader=CLOCK)
            if self.wanted.reader != CLOCK:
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
        self, version: str, stage: Stage, name: str, command: str, place: Place | None = None
    ) -> CommandResult:
        result = self._run(name, command, place)
        if not result.passed:
            raise CommandFailed(stage, f"the {name} failed: {result.summary}", result, version)
        return result

    def _run(
        self,
        name: str,
        command: str | list[str],
        place: Place | None = None,
        seed: int = FIXED_SEED,
        core: SharedCore | None = None,
    ) -> CommandResult:
        log = self.log_folder / f"{self.label.replace(' ', '-')}-{name}.log"
        is_metric = name.startswith("metric")
        self._begin()
        variables = {**processes.user_environment(), **(place.variables if place else {})}
        if is_metric:
            variables = {name: it for name, it in variables.items() if name not in _SIGNS_OF_AGENTS}
        variables[SEED_VARIABLE] = str(seed)
        if self.test_total:
            variables["ILOOP_TEST_TOTAL"] = str(self.test_total)
        with ExitStack() as stack:
            if is_metric and self.renews_temporary_folder:
                import tempfile

                variables["TMPDIR"] = stack.enter_context(tempfile.TemporaryDirectory())
            result = executor.current.run(
                self.context,
                command,
                timeout=2 * self.timeout if core else self.timeout,
                log=log,
                look_for=metric.WRONG_ANSWER if is_metric else None,
                env=variables,
                see_through_pipes=name in ("build", "gate", "holdout"),
                folder=place.root if place else None,
                core=core,
                exact_memory=is_metric and "peak_mb" in self.limited,
            )
        if not place:
            self.marker.touch()
            if is_metric:
                (self.log_folder / _MEASURED).touch()
            return result
        # Whoever reads of an error must look for the file in the user's tree.
        tops = (str(place.top), str(place.original))
        return result._replace(
            stdout=result.stdout.replace(*tops), stderr=result.stderr.replace(*tops)
        )
