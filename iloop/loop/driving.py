"""One driver at a time for a campaign, whichever work tree it is in."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from iloop.loop.state import statefile
from iloop.loop.state.loop import Loop, Phase
from iloop.optimize import swap
from iloop.optimize.campaign.campaign import Campaign
from iloop.record import layout, locks
from iloop.record.project import Project
from iloop.system.errors import IloopError, Problem
from iloop.tree import aside


class LiveLoop(NamedTuple):
    project: Project
    loop: Loop

    @property
    def is_driven(self) -> bool:
        return self.loop.is_underway and not self.loop.driver.is_dead


def live_loop(campaign: Campaign) -> LiveLoop | None:
    """The campaign's loop, running or paused, in whichever work tree. A running one comes first."""
    found = [each for each in _all_loops(campaign.project) if each.loop.campaign == campaign.name]
    return max(found, key=lambda each: each.is_driven, default=None)


def driving_loop(campaign: Campaign) -> LiveLoop | None:
    found = live_loop(campaign)
    return found if found and found.is_driven else None


def _all_loops(project: Project) -> list[LiveLoop]:
    found = []
    for other in project.in_every_work_tree():
        with suppress(statefile.Damaged):
            if loop := statefile.load(other):
                found.append(LiveLoop(other, loop))
    return found


def project_with_loop(project: Project) -> Project:
    """Where this work tree's loop is; else the one worktree of iloop's own that has a loop."""
    project = project.with_latest_loop()
    if statefile.exists(project):
        return project
    own_folder = layout.own_worktrees().resolve()
    found = [each.project for each in _all_loops(project)]
    found = [each for each in found if each.root.is_relative_to(own_folder)]
    if len(found) > 1:
        roots = ", ".join(str(each.root) for each in found)
        raise IloopError(Problem.SEVERAL_LOOPS, folders=roots)
    return found[0] if found else project


def require_free_for_tick(campaign: Campaign) -> None:
    """A schedule may take over from its own last tick, but not from a loop that the user paused."""
    found = live_loop(campaign)
    if found and (found.loop.options.max_iterations != 1 or found.loop.phase is Phase.PAUSED):
        raise IloopError(Problem.HAS_LOOP, name=campaign.name, folder=found.project.root)


def require_not_driven_elsewhere(campaign: Campaign) -> None:
    for found in _all_loops(campaign.project):
        is_elsewhere = found.project.top != campaign.project.top
        if is_elsewhere and found.loop.campaign == campaign.name and found.is_driven:
            raise IloopError(Problem.LOOP_RUNNING, folder=found.project.root)


@contextmanager
def by_hand(campaign: Campaign, say: Callable[[str], None]) -> Iterator[None]:
    """Lock the tree for a command that no loop may run beside. `say` gets notices about files."""
    project = campaign.project.with_latest_loop()
    loop = statefile.load(project)
    if loop and loop.active:
        raise IloopError(Problem.LOOP_RUNNING, folder=project.root)
    require_not_driven_elsewhere(campaign)
    with locks.tree(campaign.project, wait=5):
        say(swap.recover(campaign.project))
        try:
            yield
        finally:
            with suppress(OSError):
                say(aside.take_notices(campaign.project))
