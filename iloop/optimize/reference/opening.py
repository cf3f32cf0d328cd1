"""What the user is told when a campaign starts or goes on: its figure, and what is watched."""

from __future__ import annotations

from iloop.optimize.campaign import limits, named
from iloop.optimize.campaign.campaign import Campaign
from iloop.optimize.campaign.rows import Reference
from iloop.optimize.campaign.state import CampaignState
from iloop.readers.reading import GENERAL, REGEX, Reading
from iloop.stats import noise
from iloop.stats.figures import better_direction, figure
from iloop.stats.noise import NoiseProfile
from iloop.system import clock, text
from iloop.system.concerns import Concern
from iloop.tree import objects, scope
from iloop.tree.globs import Globs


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
        lines.append(Concern.UNUSUAL_DIRECTION.about(usual=usual, metric=reading.name))
    return text.lines(*lines)


def _about_reference(campaign: Campaign, state: CampaignState) -> str:
    reference = campaign.journal.last(Reference)
    if not reference:
        return ""
    if state.best_value != state.reference_value:  # Its figures would pass for the best's.
        return reference.method
    figures = ""
    if reference.figures:
        figures = text.one_line(f"Other figures: {limits.describe_figures(reference.figures)}", 400)
    return text.lines(reference.source, figures, reference.method)


def describe(campaign: Campaign) -> str:
    state = campaign.require_state()
    opening = "Baseline"
    if state.best_value != state.reference_value:
        opening = f"Best so far, after {text.counted(state.counts.experiments, 'experiment')}"
    held_out = Globs(campaign.setup.held_out)
    protected = sorted(
        (path for path in campaign.tracker.protected(state.best_version) if path not in held_out),
        key=lambda path: (path not in campaign.setup.named, path.count("/")),
    )
    new = "benchmark or runner configuration"
    if campaign.scope.edits_tests:
        new = "runner configuration, or test outside --edit"
    to_be_made = campaign.scope.edit.unmatched(campaign.snapshots.files(state.best_version))
    editable = campaign.tracker.editable(state.best_version) + [f"{it} (new)" for it in to_be_made]
    direction = better_direction(state.maximize)
    lines = [
        f"{opening}: {state.metric} {state.with_unit(state.best_value)} ({direction} is better); "
        f"{describe_noise(state.profile)}.",
        _about_reference(campaign, state),
        f"Editable: {text.some(editable, 8)}",
        f"Protected: {text.some(protected, 12) or 'no file yet'}, and any new {new}",
        *_describe_unwatched(campaign, state.best_version),
    ]
    if withheld := campaign.scope.withheld():
        lines.append(Concern.WITHHELD.about(files=withheld))
    if state.gate_tests and not campaign.bindings.allow_fewer_tests:
        lines.append(f"The gate is held to its counts: {state.gate_tests.summary}.")
    if breach := limits.breach(campaign.bindings.limits, state.limited):
        lines.append(Concern.BEYOND_LIMIT.about(breach=breach))
    if not (campaign.bindings.gate or state.expected):
        lines.append(Concern.NO_GATE.about())
    return text.lines(*lines)


def _describe_unwatched(campaign: Campaign, version: str) -> list[str]:
    project = campaign.project
    watched = campaign.snapshots.files(version)
    lines = []
    if generated := campaign.setup.generated:
        lines.append(f"Not watched, since the commands write them: {text.some(generated, 8)}")
    outside = {*named.find(campaign.bindings, project).outside}
    outside.update(scope.follow_links(project, watched).outside)
    lines.append(scope.describe_unwatched(sorted(outside)))
    unseen = [path for path in campaign.setup.named if path not in watched]
    unseen = [
        path for path in objects.modes_on_disk(project, unseen) if campaign.scope.is_protected(path)
    ]
    if unseen:
        lines.append(Concern.UNWATCHED.about(files=unseen))
    return lines
