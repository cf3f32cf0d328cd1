"""What the user is told when a campaign starts or goes on: its figure, and what is watched."""

from __future__ import annotations

from iloop.optimize import limits, named, other_figures
from iloop.optimize.campaign import Campaign
from iloop.optimize.rows import Reference
from iloop.optimize.state import CampaignState
from iloop.optimize.tree import CampaignTree
from iloop.readers.reading import GENERAL, REGEX, Reading
from iloop.record import disk, links
from iloop.stats import noise
from iloop.stats.figures import better_direction, figure
from iloop.stats.noise import NoiseProfile
from iloop.system import clock, text


def describe_noise(profile: NoiseProfile) -> str:
    if profile.is_deterministic:
        return "deterministic, so any gain can be detected"
    if profile.uses_seed:
        return (
            f"it varies with ILOOP_SEED (± {figure(profile.deviation)}, "
            f"{clock.span(profile.seconds)} a run), so versions are compared seed by seed"
        )
    return (
        f"{profile.kind} (± {figure(profile.deviation)}, {clock.span(profile.seconds)} a run), so "
        f"gains of about {figure(noise.detectable_gain(profile), 2)}% or more can be detected"
    )


def describe_source(reading: Reading, maximize: bool) -> str:
    """The line that was read, so that the user can see at once if it is the wrong one."""
    is_tool = reading.reader not in (GENERAL, REGEX)
    opening = f"Read from {reading.reader}" if is_tool else "Read from"
    lines = [f"{opening}: {text.one_line(reading.source, 200)}"]
    if reading.higher_is_better and maximize:
        lines.append(f"A higher {reading.name} is better. If not, give --minimize.")
    elif reading.higher_is_better is (not maximize):
        usual = better_direction(not maximize)
        lines.append(f"Warning: a {usual} {reading.name} is usually better.")
    return text.lines(*lines)


def _about_reference(campaign: Campaign, state: CampaignState) -> str:
    reference = campaign.journal.last(Reference)
    if not reference:
        return ""
    if state.best_value != state.reference_value:  # Its figures would pass for the best's.
        return reference.method
    figures = ""
    if reference.figures:
        figures = text.one_line(f"Other figures: {other_figures.describe(reference.figures)}", 400)
    return text.lines(reference.source, figures, reference.method)


def describe(campaign: Campaign) -> str:
    state = campaign.require_state()
    tree = CampaignTree(campaign)
    opening = "Baseline"
    if state.best_value != state.reference_value:
        opening = f"Best so far, after {text.counted(state.counts.experiments, 'experiment')}"
    protected = sorted(
        (path for path in tree.protected(state.best_version) if path not in tree.scope.held_out),
        key=lambda path: (path not in campaign.setup.named, path.count("/")),
    )
    new = "test or runner configuration"
    if tree.scope.edits_tests:
        new = "runner configuration, or test outside --edit"
    direction = better_direction(state.maximize)
    lines = [
        f"{opening}: {state.metric} {state.with_unit(state.best_value)} ({direction} is better); "
        f"{describe_noise(state.profile)}.",
        _about_reference(campaign, state),
        f"Editable: {text.some(tree.editable(state.best_version), 8)}",
        f"Protected: {text.some(protected, 12) or 'no file yet'}, and any new {new}",
        *_describe_unwatched(tree, state.best_version),
    ]
    if withheld := tree.scope.withheld():
        lines.append(
            f"Note: a command names {text.some(withheld)}, so only its exact "
            "path in --edit lets it change."
        )
    if state.gate_tests and not campaign.bindings.allow_fewer_tests:
        lines.append(f"The gate is held to its counts: {state.gate_tests.summary}.")
    if breach := limits.breach(campaign.bindings.limits, state.limited):
        lines.append(f"Warning: {breach} already, so only a change that mends that can be kept.")
    if not (campaign.bindings.gate or state.expected):
        lines.append("Warning: there is no --gate, so a change that breaks the code can be kept.")
    return text.lines(*lines)


def _describe_unwatched(tree: CampaignTree, version: str) -> list[str]:
    campaign = tree.campaign
    project = campaign.project
    watched = campaign.snapshots.files(version)
    lines = []
    if generated := campaign.setup.generated:
        lines.append(f"Not watched, since the commands write them: {text.some(generated, 8)}")
    outside = {*named.find(campaign.bindings, project).outside}
    outside.update(links.follow(project, watched).outside)
    lines.append(links.describe_unwatched(sorted(outside)))
    unseen = [path for path in campaign.setup.named if path not in watched]
    unseen = [path for path in disk.modes(project, unseen) if tree.scope.is_protected(path)]
    if unseen:
        lines.append(
            f"Warning: a command names {text.some(unseen, 8)}, which git ignores or is a tool's "
            "own, so it is not watched. --protect with its path changes that, for an ignored file."
        )
    return lines
