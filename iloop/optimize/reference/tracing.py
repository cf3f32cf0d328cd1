"""Learning a campaign's footprint, from what its commands read and write at the baseline."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

from iloop.evaluate import inventory, mirror
from iloop.evaluate.commands import FIXED_SEED, Commands
from iloop.evaluate.footprint import Access, Footprint, Tracer
from iloop.evaluate.inventory import Reads
from iloop.optimize.campaign import named
from iloop.optimize.campaign.campaign import Campaign
from iloop.record import layout
from iloop.system import clock, text
from iloop.system.concerns import Concern
from iloop.system.errors import IloopError
from iloop.tree import restore
from iloop.tree.tracker import Checkpoint

T = TypeVar("T")


class Tracing:
    """The baseline runs each of its commands through `follow`, and then calls `footprint`."""

    def __init__(self, campaign: Campaign, commands: Commands, on_disk: Checkpoint) -> None:
        project = campaign.project
        self._campaign = campaign
        self._commands = commands
        self._version = on_disk.snapshot
        self._editable = campaign.tracker.editable(on_disk.snapshot)
        self._sources = set(map(project.from_top, self._editable))
        self._watched = set(map(project.from_top, campaign.snapshots.files(on_disk.snapshot)))
        self._tracer = Tracer(
            project.top,
            commands.marker,
            self._sources,
            map(project.from_top, on_disk.survey.ignored),
            partial(named.places_outside, campaign.bindings, project),
        )
        self._stages = {name: Access() for name in ("build", "gate", "first run", "later runs")}
        self._sees_reads = inventory.records_reads(project.paths.local)
        self.doubt = ""
        """Why copies of the project cannot be shown to measure the right files."""
        self.warnings: list[Concern] = []
        self._touch_sources()

    @property
    def written(self) -> list[str]:
        """Every file in the work tree that a command has written."""
        return [path for path in self._tracer.written if not os.path.isabs(path)]

    def follow(self, stage: str, run: Callable[[], T]) -> T:
        original = mirror.original_of(self._campaign.project.top)
        at_home = Reads(original, self._sources) if original else None
        self._stages[stage], result = self._trace(run)
        if original and at_home and stage != "later runs":
            self._refuse_a_leak(original, at_home.seen() - self._stages[stage].read, run)
        return result

    def footprint(self, *, has_run_again: bool) -> Footprint:
        """It may build and run once more, to tell what is made from the editable files."""
        commands, version = self._commands, self._version
        build, gate, first, later = self._stages.values()
        results = later.written if has_run_again else first.written
        read = first.read | later.read if self._sees_reads else self._tracer.written
        made_once = (build.written | gate.written | first.written) - results
        footprint = Footprint(results=sorted(results), places=sorted(self._tracer.places))
        built = set(results)
        used = made_once & read
        by_metric = set(results)
        if used:
            self._touch_sources()
            began = clock.now()
            rebuild, _ = self._trace(partial(commands.build, version))
            rerun, _ = self._trace(partial(commands.measure, version, FIXED_SEED))
            by_metric |= rerun.written
            built |= rebuild.written | rerun.written
            if from_gate := (used & gate.written) - built:
                regate, _ = self._trace(partial(commands.gate, version))
                footprint.gate_builds = not from_gate.isdisjoint(regate.written)
                built |= regate.written if footprint.gate_builds else set()
            footprint.rebuild_seconds = round(clock.now() - began, 1)
        built &= made_once | results
        products = used & built
        footprint.built = sorted(built)
        footprint.products = sorted(products)
        footprint.installed = sorted(filter(_is_installed, self._tracer.written))
        outside = filter(os.path.isabs, (products | (by_metric & built)) - later.appended)
        footprint.outside = sorted({*outside, *footprint.installed})
        footprint.bulky = self._tracer.bulky_inputs(layout.workspaces())
        self._judge_dependence(footprint, read | first.read)
        return footprint

    def _judge_dependence(self, footprint: Footprint, read_by_metric: set[str]) -> None:
        commands = self._commands
        build, gate = self._stages["build"], self._stages["gate"]
        if not (self._sees_reads and inventory.records_reads(layout.workspaces())):
            self.doubt = "this disk records no access times, which would show what a copy reads"
            return
        footprint.sees_reads = True
        from_sources = self._sources | build.written
        if commands.gate_line and from_sources.isdisjoint(gate.read):
            self.warnings.append(Concern.GATE_READS_NOTHING)
        if footprint.products or not from_sources.isdisjoint(read_by_metric):
            return
        self.doubt = "the metric read no editable file, and nothing built from one"
        # A build that goes by content has nothing to do at the baseline, and so shows nothing.
        if commands.build_line and build.read and not build.written:
            return
        footprint.gate_builds = not (commands.build_line or from_sources.isdisjoint(gate.read))
        self.warnings.append(Concern.METRIC_READS_NOTHING)

    def _trace(self, run: Callable[[], T]) -> tuple[Access, T]:
        with self._tracer.following() as access:
            result = run()
        access.written -= self._watched
        return access, result

    def _refuse_a_leak(self, original: Path, leaked: set[str], run: Callable[[], object]) -> None:
        """In a worktree, a command that reads the user's own files would see no experiment."""
        if not leaked:
            return
        at_home = Reads(original, leaked)  # Once more, since the user may have opened them.
        run()
        if leaked := at_home.seen():
            raise IloopError(
                f"The commands read {text.some(sorted(leaked), 3)} from {original}, and not from "
                "the worktree.",
                "Have them use relative paths, or run without --worktree.",
            )

    def _touch_sources(self) -> None:
        """A build with nothing to do would not show what it writes."""
        restore.touch(self._campaign.snapshots, self._version, self._editable)


def _is_installed(path: str) -> bool:
    return os.path.isabs(path) and "/site-packages/" in path
