"""Evaluating versions in the user's own tree, by swapping the files that differ."""

from __future__ import annotations

from iloop.evaluate.evaluator import Job, SavedMeanwhile
from iloop.readers.reading import Reading
from iloop.record import aside, restore
from iloop.system.result import CommandResult


class InPlaceEvaluator:
    """After a kill or an exception, the caller's swap note brings the user's version back."""

    is_together = False

    def __init__(self, job: Job) -> None:
        self._job = job
        self._lock = job.lock
        self._commands = job.commands
        self._snapshots = job.original.snapshots
        self._on_disk = job.original.version
        self.swap_seconds = job.commands.build_seconds
        self._leftovers = job.leftovers
        self._runs = 0
        self._pairs = 0

    def prepare(self, version: str) -> None:
        self._announce_build()
        self._build(version)

    def gate(self, version: str) -> CommandResult | None:
        assert version == self._on_disk
        return self._commands.gate(self._lock, version)

    def checksum(self, version: str) -> str:
        assert version == self._on_disk
        return self._commands.checksum(self._lock, version)

    def measure(self, version: str, seed: int) -> Reading:
        self._announce_run()
        if version != self._on_disk:
            self._build(version)
        else:
            self._hold_back_leftovers()
        return self._commands.measure(self._lock, version, seed)

    def measure_pair(self, first: str, second: str, seed: int) -> tuple[Reading, Reading]:
        self._announce_pair()
        return self._measure_cold(first, seed), self._measure_cold(second, seed)

    def finish(self) -> None:
        if self._leftovers:
            self._leftovers.look_once_more()
            self._hold_back_leftovers()
            self._leftovers.bring_back()
        if self._on_disk != self._job.original.version:
            self._swap_in(self._job.original.version)

    def discard_copies(self) -> None:
        pass

    def _announce_build(self) -> None:
        if self._commands.build_line:
            self._commands.announce(self._lock, "build")

    def _announce_run(self) -> None:
        self._runs += 1
        self._commands.announce(self._lock, f"measuring, run {self._runs}")

    def _announce_pair(self) -> None:
        self._pairs += 1
        self._commands.announce(self._lock, f"measuring, pair {self._pairs}")

    def _measure_cold(self, version: str, seed: int) -> Reading:
        """Both sides must pay alike for cold caches, even if one is run twice in a row."""
        self._build(version)
        return self._commands.measure(self._lock, version, seed)

    def _build(self, version: str) -> None:
        was_on_disk = version == self._on_disk
        self._swap_in(version)
        if was_on_disk:
            restore.touch(self._lock, self._snapshots, version, self._job.paths)
        self._hold_back_leftovers()
        self._commands.build(self._lock, version)

    def _hold_back_leftovers(self) -> None:
        original = self._job.original
        is_comparing = (self._runs or self._pairs) and self._job.other != original.version
        if is_comparing and self._leftovers:
            self._leftovers.hold_back(self._snapshots_have, self._commands.built_at)

    def _snapshots_have(self, path: str) -> bool:
        versions = (self._job.original.version, self._job.other)
        return any(path in self._snapshots.files(version) for version in versions)

    def _swap_in(self, version: str) -> None:
        snapshots = self._snapshots
        self._commands.is_tree_built = False
        altered = restore.switch(self._lock, snapshots, self._on_disk, version, self._job.paths)
        self._on_disk = version
        saved_by_user = [path for path in altered if path not in self._job.original.rewritten]
        if saved_by_user:
            raise SavedMeanwhile(saved_by_user)
        if altered:
            # Probably a formatter's work, but it could be the user's.
            why = "was written to during a measurement, and iloop undid that"
            aside.save_and_notify(self._lock.project, altered, why)
            as_found = snapshots.take(self._lock, {*snapshots.files(version), *altered})
            restore.switch(self._lock, snapshots, as_found, version, altered)
