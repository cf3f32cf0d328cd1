"""Keeping what the commands write in the user's tree true to the files there."""

from __future__ import annotations

from contextlib import suppress

from iloop.evaluate import inventory
from iloop.evaluate.commands import FIXED_SEED, CommandFailed, Commands
from iloop.evaluate.evaluator import Pairing
from iloop.optimize.campaign import Campaign
from iloop.optimize.state import CampaignState
from iloop.record import aside, restore
from iloop.record.project import Project
from iloop.stats.noise import MetricKind
from iloop.tree.tracker import Checkpoint


def build_best(campaign: Campaign, commands: Commands) -> None:
    """Build the best version, which is on disk. Raises CommandFailed if that fails twice."""
    state = campaign.require_state()
    needs_build = commands.builds and not commands.is_tree_built
    if not (needs_build or _has_wrong_results(campaign.project, commands, state)):
        return
    best = campaign.require_checkpoint()
    if needs_build:
        try:
            commands.build(best.snapshot)
        except CommandFailed:
            commands.build(best.snapshot)
    renew_results(campaign.project, commands, state)
    undo_writes(campaign, best, "a build")


def renew_results(project: Project, commands: Commands, state: CampaignState) -> None:
    """Have what the metric writes in the user's tree, such as a model, be the best version's."""
    if _has_wrong_results(project, commands, state):
        with suppress(CommandFailed):  # The next comparison will tell.
            commands.measure(state.best_version, FIXED_SEED)


def _has_wrong_results(project: Project, commands: Commands, state: CampaignState) -> bool:
    is_expensive = state.profile.kind is MetricKind.EXPENSIVE
    if is_expensive and (state.pairing is Pairing.IN_PLACE or not commands.last_measured):
        return False  # Every discard would cost two runs. The final check makes up for it.
    if commands.last_measured == state.best_version:
        return False
    if not commands.last_measured:
        return commands.found_results_changed
    results = (inventory.stamp(project.top / path) for path in commands.footprint.results)
    return any(not stamp.mode or stamp.changed_at >= commands.began_at for stamp in results)


def undo_writes(campaign: Campaign, best: Checkpoint, during: str) -> None:
    """What a command has just written is no part of the next experiment."""
    after = campaign.tracker.look(best)
    changed = campaign.tracker.changed(best.snapshot, after.snapshot)
    if rewritten := [path for path in changed if path in campaign.setup.rewritten]:
        why = f"was written to during {during}, and iloop undid that"
        aside.save_and_notify(campaign.project, rewritten, why, routine=True)
        restore.switch(campaign.snapshots, after.snapshot, best.snapshot, rewritten)
    if not campaign.tracker.moved_head(best, after):
        campaign.tracker.save(Checkpoint(best.snapshot, after.survey))
