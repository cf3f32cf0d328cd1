"""Keeping what the commands write in the user's tree true to the files there."""

from __future__ import annotations

from contextlib import suppress

from iloop.evaluate import inventory
from iloop.evaluate.commands import FIXED_SEED, CommandFailed, Commands
from iloop.evaluate.evaluator import Pairing
from iloop.optimize.state import CampaignState
from iloop.optimize.tree import CampaignTree
from iloop.record import aside, restore
from iloop.record.locks import TreeLock
from iloop.record.watch import Checkpoint
from iloop.stats.noise import MetricKind


def build_best(lock: TreeLock, tree: CampaignTree, commands: Commands) -> None:
    """Build the best version, which is on disk. Raises CommandFailed if that fails twice."""
    state = tree.campaign.require_state()
    needs_build = commands.builds and not commands.is_tree_built
    if not (needs_build or _has_wrong_results(lock, commands, state)):
        return
    best = tree.require_checkpoint()
    if needs_build:
        try:
            commands.build(lock, best.snapshot)
        except CommandFailed:
            commands.build(lock, best.snapshot)
    renew_results(lock, commands, state)
    disown_writes(lock, tree, best, "a build")


def renew_results(lock: TreeLock, commands: Commands, state: CampaignState) -> None:
    """Have what the metric writes in the user's tree, such as a model, be the best version's."""
    if _has_wrong_results(lock, commands, state):
        with suppress(CommandFailed):  # The next comparison will tell.
            commands.measure(lock, state.best_version, FIXED_SEED)


def _has_wrong_results(lock: TreeLock, commands: Commands, state: CampaignState) -> bool:
    is_expensive = state.profile.kind is MetricKind.EXPENSIVE
    if is_expensive and (state.pairing is Pairing.IN_PLACE or not commands.last_measured):
        return False  # Every discard would cost two runs. The final check makes up for it.
    if commands.last_measured == state.best_version:
        return False
    if not commands.last_measured:
        return commands.found_results_changed
    results = (inventory.stamp(lock.project.top / path) for path in commands.footprint.results)
    return any(not stamp.mode or stamp.changed_at >= commands.began_at for stamp in results)


def disown_writes(lock: TreeLock, tree: CampaignTree, best: Checkpoint, during: str) -> None:
    """What a command has just written is no part of the next experiment."""
    campaign = tree.campaign
    after = tree.watch.advance(lock, best)
    changed = tree.changed(best.snapshot, after.snapshot)
    if rewritten := [path for path in changed if path in campaign.setup.rewritten]:
        why = f"was written to during {during}, and iloop undid that"
        aside.save_and_notify(campaign.project, rewritten, why, routine=True)
        restore.switch(lock, campaign.snapshots, after.snapshot, best.snapshot, rewritten)
    if not tree.moved_head(best, after):
        Checkpoint(best.snapshot, after.survey).save(campaign.paths.checkpoint)
