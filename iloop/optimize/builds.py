"""Keeping what the commands make of the best version current: its build, results and profile."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from iloop.concerns import Concern
from iloop.evaluate import inventory
from iloop.evaluate.commands import FIXED_SEED, CommandFailed, Commands
from iloop.evaluate.evaluator import Pairing
from iloop.optimize.campaign.campaign import Campaign
from iloop.optimize.campaign.state import CampaignState
from iloop.readers.reading import Reading
from iloop.stats.noise import MetricKind
from iloop.system import files, text
from iloop.tree import aside, restore
from iloop.tree.tracker import Checkpoint

_MOST_PROFILE_LINES = 12
_LONGEST_PROFILE_LINE = 110
_LONGEST_PROFILE = 800
# The heading of cProfile's, perf's, pprof's or node's table, before which the program has printed.
_HEADING = re.compile(r"(?m)^.{0,40}\b(?:ncalls|Overhead|flat%|ticks +total)")


def build_best(campaign: Campaign, commands: Commands) -> None:
    """Build the best version, which is on disk. Raises CommandFailed if that fails twice."""
    state = campaign.require_state()
    needs_build = commands.builds and not commands.is_tree_built
    if not (needs_build or _has_wrong_results(commands, state)):
        return
    with undoing_writes(campaign):
        if needs_build:
            try:
                commands.build(state.best_version)
            except CommandFailed:
                commands.build(state.best_version)
        renew_results(commands, state)


def renew_results(commands: Commands, state: CampaignState) -> None:
    """Have what the metric writes in the user's tree, such as a model, be the best version's."""
    if _has_wrong_results(commands, state):
        with suppress(CommandFailed):  # The next comparison will tell.
            commands.measure(state.best_version, FIXED_SEED)


def _has_wrong_results(commands: Commands, state: CampaignState) -> bool:
    is_expensive = state.profile.kind is MetricKind.EXPENSIVE
    if is_expensive and (state.pairing is Pairing.IN_PLACE or not commands.last_measured):
        return False  # Every discard would cost two runs. The final check makes up for it.
    if commands.last_measured == state.best_version:
        return False
    if not commands.last_measured:
        return commands.found_results_changed
    top = commands.context.project.top
    results = (inventory.stamp(top / path) for path in commands.footprint.results)
    return any(not stamp.mode or stamp.changed_at >= commands.began_at for stamp in results)


@contextmanager
def undoing_writes(campaign: Campaign) -> Iterator[None]:
    """Around commands that run on the best version. What they write is no part of an experiment."""
    tracker = campaign.tracker
    best = campaign.require_checkpoint()
    try:
        yield
    finally:
        after = tracker.look(best)
        changed = tracker.changed(best.snapshot, after.snapshot)
        if rewritten := [path for path in changed if path in campaign.setup.rewritten]:
            aside.save_and_notify(campaign.project, rewritten, Concern.UNDID_WRITES, routine=True)
            restore.switch(campaign.snapshots, after.snapshot, best.snapshot, rewritten)
        accept_outputs(campaign, best, after)


def accept_outputs(campaign: Campaign, best: Checkpoint, after: Checkpoint) -> None:
    """What commands write beyond the scope pauses nothing. What git brings meanwhile must."""
    if not campaign.tracker.moved_head(best, after):
        campaign.tracker.save(Checkpoint(best.snapshot, after.survey))


def take_profile(campaign: Campaign, commands: Commands, reading: Reading | None) -> str:
    """Profile the best version, which is on disk and built. Returns any warning."""
    campaign.paths.profile.unlink(missing_ok=True)
    command = campaign.bindings.profile
    if not command:
        plan = reading.fields.get("plan") if reading else None
        if isinstance(plan, list):
            _save_profile(campaign, text.lines("The query plan:", *map(str, plan)))
        return ""
    result = commands.run_other("profile", command)
    if not result.passed:
        return Concern.NO_PROFILE.about(why=result.summary, log=result.log)
    _save_profile(campaign, text.plain(result.stdout.strip() or result.stderr))
    return ""


def profile_lines(campaign: Campaign) -> str:
    if not campaign.paths.profile.exists():
        return ""
    return campaign.paths.profile.read_text("utf-8")


def _save_profile(campaign: Campaign, output: str) -> None:
    if heading := _HEADING.search(output):
        output = output[heading.start() :]
    output = output.replace(f"{campaign.project.root}/", "")
    lines = [line for line in output.splitlines() if line.strip()][:_MOST_PROFILE_LINES]
    lines = [re.sub(r"(?<=\S) {2,}", " ", line.rstrip())[:_LONGEST_PROFILE_LINE] for line in lines]
    table = text.clip(text.lines(*lines), _LONGEST_PROFILE)
    files.write(campaign.paths.profile, table, durable=False)
