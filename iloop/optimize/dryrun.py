"""Running a campaign's commands on the files as they stand, to learn how they behave."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from iloop.evaluate import commands as bench
from iloop.evaluate.commands import CODE_TIE_BREAKERS, Bench, Failure
from iloop.optimize.state import Standing
from iloop.optimize.tree import Tree
from iloop.readers.reading import Reading
from iloop.record import restore, survey
from iloop.record.watch import Checkpoint
from iloop.stats import noise as calibration
from iloop.stats.noise import Profile

# A timeout raised for a slow gate or a cluster's queue must not buy hours of paired runs.
_TIME_FOR_PAIRS = 600


def calibrate(
    runner: Bench, snapshot: str, earlier: Standing | None
) -> tuple[Reading, Profile, dict[str, Any]]:
    bindings = runner.tree.campaign.bindings
    build_seconds = runner.build()
    runner.gate({})
    expected: dict[str, Any] = {}
    if bindings.checksum_cmd:
        expected["checksum"] = runner.checksum()
        if runner.checksum() != expected["checksum"]:
            raise Failure("gate", "--checksum prints something else on every run")
    readings: list[Reading] = []

    def read() -> Reading:
        runner.announce(f"measuring, run {len(readings) + 1}")
        found = runner.read(snapshot, earlier)
        found = found.in_unit(readings[0].unit) if readings else found
        if wrong := bench.wrong_answer(found, bench.expectations(readings[0]) if readings else {}):
            raise Failure("gate", f"with nothing changed, {wrong}")
        readings.append(replace(found, seconds=found.seconds + build_seconds))
        return readings[-1]

    unused = [first := read()]
    expected.update(bench.expectations(first))
    if (
        earlier and earlier.profile.kind == calibration.EXPENSIVE
    ):  # Its deviation is taken only once.
        return (
            first,
            replace(
                earlier.profile, value=first.value, parts=first.parts, samples=[first.value], age=0
            ),
            expected,
        )
    by_ties = bindings.mode == "code" and all(key in first.fields for key in CODE_TIE_BREAKERS)
    ties = CODE_TIE_BREAKERS if by_ties else ()
    allowed = min(bindings.timeout or _TIME_FOR_PAIRS, _TIME_FOR_PAIRS)
    profile = calibration.calibrate(lambda: unused.pop() if unused else read(), allowed, ties)
    return first, profile, expected


def learn_what_commands_write(
    runner: Bench, before: Checkpoint, times: dict[str, str]
) -> Checkpoint:
    """A file written once may be a save of the user's, so an old one must be written twice."""
    tree, setup = runner.tree, runner.tree.campaign.setup
    snapshots = tree.campaign.snapshots
    after = tree.watch.advance(before)
    made = snapshots.files(after.snapshot).keys() - times.keys()
    written = made | _written(tree, times)
    if written:
        first, times = after, file_times(tree, after.snapshot)
        runner.build()
        runner.gate({})
        runner.read(first.snapshot, None)
        after = tree.watch.advance(first)
        again = written & _written(tree, times)
        altered = set(snapshots.changed(first.snapshot, after.snapshot))
        # A test that a formatter rewrites to the same bytes stays protected.
        outputs = {path for path in again if path in made | altered or path in setup.named}
        setup.rewritten = sorted(filter(tree.scope.is_editable, again - made))
        setup.generated = sorted(outputs.difference(setup.rewritten))
    setup.generated += tree.strays(before, after)
    kept = snapshots.files(after.snapshot).keys() - setup.generated
    return Checkpoint(snapshots.take(kept), after.survey)


def file_times(tree: Tree, snapshot: str) -> dict[str, str]:
    campaign = tree.campaign
    if campaign.bindings.build_cmd:  # A build with nothing to do would not show what it writes.
        restore.touch(campaign.snapshots, snapshot, tree.editable(snapshot))
    root = campaign.project.root
    return {path: survey.by_time(root / path) for path in campaign.snapshots.files(snapshot)}


def _written(tree: Tree, times: dict[str, str]) -> set[str]:
    root = tree.campaign.project.root
    return {path for path, time in times.items() if survey.by_time(root / path) != time}
