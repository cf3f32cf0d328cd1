"""Keeping the build in the user's tree true to the files there."""

from __future__ import annotations

from iloop.evaluate.commands import CommandFailed, Commands
from iloop.optimize.tree import CampaignTree
from iloop.record import aside, restore
from iloop.record.locks import TreeLock
from iloop.record.watch import Checkpoint


def build_best(lock: TreeLock, tree: CampaignTree, commands: Commands) -> None:
    """Build the best version, which is on disk. Raises CommandFailed if that fails twice."""
    if not commands.build_line:
        return
    best = tree.require_checkpoint()
    commands.announce(lock, "building the best version")
    try:
        commands.build(lock, best.snapshot)
    except CommandFailed:
        commands.build(lock, best.snapshot)
    disown_writes(lock, tree, best, "a build")


def disown_writes(lock: TreeLock, tree: CampaignTree, best: Checkpoint, during: str) -> None:
    """What a command has just written is no part of the next experiment."""
    campaign = tree.campaign
    after = tree.watch.advance(lock, best)
    changed = tree.changed(best.snapshot, after.snapshot)
    if rewritten := [path for path in changed if path in campaign.setup.rewritten]:
        why = f"was written to during {during}, and iloop undid that"
        aside.save_and_notify(campaign.project, rewritten, why)
        restore.switch(lock, campaign.snapshots, after.snapshot, best.snapshot, rewritten)
    if not tree.moved_head(best, after):
        Checkpoint(best.snapshot, after.survey).save(campaign.paths.checkpoint)
