"""Running a campaign's commands, on one version of the files or on two in turn."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from iloop.optimize.state import Standing
from iloop.optimize.tree import Tree
from iloop.readers import reading
from iloop.readers.reading import NoReading, Reading
from iloop.readers.scan import BARE
from iloop.record import phase, restore
from iloop.stats.comparison import Rule
from iloop.stats.noise import NOISY
from iloop.system import shell, text
from iloop.system.shell import Result

CODE_TIE_BREAKERS = ("max_nesting", "loc")
_SQL_MIN_GAIN = 3.0
_SQL_GATE = {
    "hash": "the query returns other rows",
    "columns": "the columns have other names",
    "ordered": "the ORDER BY is gone",
    "ordered_hash": "the rows come in another order",
    "setup_effects": "the setup script does more than make indexes",
    "reads_tables": "the query reads no table",
}


class Failure(Exception):
    """A command let an experiment down. `stage` is build, gate or metric."""

    def __init__(self, stage: str, why: str, result: Result | None = None) -> None:
        super().__init__(why)
        self.stage, self.why = stage, why
        self.output = result.excerpt() if result else ""
        self.timed_out = bool(result and result.exit_code is None)


class Unjudged(Exception):
    """Something other than the experiment stands in the way of a verdict."""


class Disturbed(Unjudged):
    """Somebody saved a file while it was being measured."""

    def __init__(self, paths: list[str]) -> None:
        super().__init__(f"{text.some(paths, 3)} was saved during the measurement")


class Bench:
    """Runs the commands on whatever is on disk."""

    def __init__(self, tree: Tree, label: str, cancelled: Callable[[], bool]) -> None:
        self.tree, self._label, self._cancelled = tree, label, cancelled
        self._campaign, self._bindings = tree.campaign, tree.campaign.bindings

    def announce(self, doing: str) -> None:
        phase.announce(self._campaign.project, f"{self._label}: {doing}")

    def build(self) -> float:
        return (
            self._require("build", self._bindings.build_cmd).seconds
            if self._bindings.build_cmd
            else 0
        )

    def gate(self, expected: dict[str, Any]) -> None:
        if self._bindings.gate_cmd:
            self.announce("gate")
            self._require("gate", self._bindings.gate_cmd)
        if "checksum" in expected and self.checksum() != expected["checksum"]:
            raise Failure("gate", "the output of --checksum differs from the baseline's")

    def checksum(self) -> str:
        return self._require("gate", self._bindings.checksum_cmd, "checksum").stdout_digest

    def read(self, snapshot: str, standing: Standing | None) -> Reading:
        bindings = self._bindings
        editable = self.tree.editable(snapshot) if bindings.mode == "code" else []
        result = self._run("metric", bindings.metric_line(editable))
        name = bindings.metric_name or None
        if not name and standing and standing.metric != BARE:
            name = standing.metric  # So that new chatter cannot make it ambiguous.
        try:
            found = _parse(result, name)
            # A benchmark that finds a wrong answer may say so with its exit code as well.
            if result.passed or (found.correct is False and result.exit_code):
                found = found.in_unit(standing.unit) if standing else found
                return replace(found, seconds=result.seconds)
        except NoReading as error:
            if result.passed:
                raise Failure("metric", str(error), result) from None
        raise Failure("metric", f"the metric failed: {result.summary}", result)

    def _require(self, stage: str, command: str, log: str = "") -> Result:
        result = self._run(log or stage, command)
        if not result.passed:
            raise Failure(stage, f"the {log or stage} failed: {result.summary}", result)
        return result

    def _run(self, name: str, command: str) -> Result:
        log = self._campaign.folder / "output" / f"{self._label.replace(' ', '-')}-{name}.log"
        root, timeout = self._campaign.project.root, self._bindings.timeout
        return shell.run(command, root, timeout, log=log, cancelled=self._cancelled)


class Duel:
    """Measures two versions by turns. The candidate is on disk, and built, to begin with."""

    def __init__(self, bench: Bench, standing: Standing, incumbent: str, candidate: str) -> None:
        self._bench, self._standing = bench, standing
        self._campaign = bench.tree.campaign
        self.incumbent, self.candidate = incumbent, candidate
        self._versions = {False: incumbent, True: candidate}
        self.paths = bench.tree.changed(incumbent, candidate)
        self.candidate_is_shown, self._runs = True, 0
        self.last: Reading | None = None
        self.wrong_answer = self.saved_aside = ""

    def measure(self, candidate: bool) -> Reading:
        is_noisy = self._standing.profile.kind == NOISY
        self._runs += 1
        count = f"pair {(self._runs + 1) // 2}" if is_noisy else f"run {self._runs}"
        if self._runs % 2 or not is_noisy:
            self._bench.announce(f"measuring, {count}")
        # Under noise both sides must pay alike for cold caches, even twice in a row.
        if is_noisy or candidate != self.candidate_is_shown:
            self.show(candidate)
            self._bench.build()
        found = self._bench.read(self._versions[candidate], self._standing)
        if candidate:
            self.last = found
            self.wrong_answer = self.wrong_answer or wrong_answer(found, self._standing.expected)
        return found

    def show(self, candidate: bool) -> None:
        snapshots, target = self._campaign.snapshots, self._versions[candidate]
        was_shown, self.candidate_is_shown = self.candidate_is_shown, candidate
        foreign = restore.switch(snapshots, self._versions[was_shown], target, self.paths)
        if saved := [path for path in foreign if path not in self._campaign.setup.rewritten]:
            raise Disturbed(saved)
        if foreign:
            self.saved_aside = restore.set_aside(self._campaign.project, foreign)
            restore.switch(
                snapshots, snapshots.take({*snapshots.files(target), *foreign}), target, foreign
            )
        if was_shown == candidate:
            restore.touch(snapshots, target, self.paths)


def rule(tree: Tree, standing: Standing) -> Rule:
    bindings = tree.campaign.bindings
    default = _SQL_MIN_GAIN if bindings.mode == "sql" else None
    return Rule(
        maximize=bindings.maximize,
        min_gain=default if bindings.min_gain is None else bindings.min_gain,
        tie_breakers=CODE_TIE_BREAKERS if standing.profile.ties else (),
    )


def expectations(found: Reading) -> dict[str, Any]:
    """What a candidate's SQL measurement must repeat of the baseline's."""
    if "hash" not in found.fields or "median_ms" not in found.fields:
        return {}
    free = [flag for flag in ("ordered", "reads_tables") if not found.fields.get(flag)]
    free += ["ordered_hash"] if "ordered" in free else []
    return {key: found.fields[key] for key in _SQL_GATE if key in found.fields and key not in free}


def wrong_answer(found: Reading, expected: dict[str, Any]) -> str:
    if found.correct is False:
        return "the metric printed `correctness: FAIL`"
    if "correctness" in expected and found.correct is None:
        return "the metric no longer prints `correctness:`"
    broken = (
        key for key in _SQL_GATE if key in expected and found.fields.get(key) != expected[key]
    )
    return _SQL_GATE.get(next(broken, ""), "")


def _parse(result: Result, name: str | None) -> Reading:
    try:
        return reading.parse(result.stdout, name)
    except NoReading:
        if result.stdout.strip() and not name:
            raise
        return reading.parse(text.lines(result.stdout, result.stderr), name)
