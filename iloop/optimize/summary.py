"""What the user is told of a campaign: how it starts, and what it has come to."""

from __future__ import annotations

from iloop.concerns import Concern
from iloop.optimize import suspicion
from iloop.optimize.campaign import limits, named
from iloop.optimize.campaign.campaign import Campaign
from iloop.optimize.campaign.rows import Experiment, HeldOutSideBySide, Reference, SideBySide
from iloop.optimize.campaign.state import CampaignState, Status
from iloop.readers import quantity
from iloop.readers.reading import GENERAL, REGEX, Reading
from iloop.stats import noise
from iloop.stats.figures import (
    better_direction,
    describe_factor,
    describe_gain,
    describe_interval,
    figure,
    percent,
)
from iloop.stats.noise import MetricKind, NoiseProfile
from iloop.system import clock, launcher, text
from iloop.tree import objects, scope
from iloop.tree.globs import Globs

_KEEPS_SHOWN = 8
_HUGE_GAIN = 10  # In percent.


def describe(campaign: Campaign) -> str:
    state = campaign.require_state()
    held = campaign.held_keeps()
    keeps = held[-_KEEPS_SHOWN:]
    lines = [f"{campaign.name}: {headline(campaign, state)}.", held_out_gain(campaign, state)]
    lines.append(f"{state.counts.describe()}.")
    if keeps:
        lines.append(_trajectory(campaign, keeps, len(held)))
    for keep in keeps:
        line = f"  #{keep.number} {keep.description}"
        if keep.why_uncommitted:
            line += f" (not on {campaign.branch}: {keep.why_uncommitted})"
        lines.append(line)
    lines += suspicion.describe_flags(campaign, held)
    if keeps and campaign.project.git_dir:
        lines.append(f"Land it: {landing_command(campaign)}")
    return text.lines(*lines)


def headline(campaign: Campaign, state: CampaignState) -> str:
    row = campaign.side_by_side(state)
    if not row:
        return state.describe()
    old = state.reference_value
    new = state.best_value
    gain = _gain(row)
    if factor := describe_factor(old, new, state.maximize):
        gain += f", {factor}"
    start = "baseline"
    if state.reference_at:
        start = f"the baseline after #{state.reference_at}"
    return (
        f"{state.label} {figure(old)} → {state.with_unit(new)}, "
        f"{start} against the best, side by side: {gain}"
    )


def held_out_gain(campaign: Campaign, state: CampaignState) -> str:
    held_out = campaign.side_by_side(state, HeldOutSideBySide)
    visible = campaign.side_by_side(state)
    if not (held_out and visible):
        return ""
    beside = describe_gain(visible.comparison.gain)
    return f"On held-out data: {_gain(held_out)}, against {beside} on the visible data."


def _gain(row: SideBySide) -> str:
    gain = describe_gain(row.comparison.gain)
    if row.comparison.interval:
        gain += f" (95%: {describe_interval(row.comparison.interval)})"
    return gain


def landing_command(campaign: Campaign) -> str:
    return f"{launcher.for_terminal()} land {campaign.name}"


def missing_from_branch(campaign: Campaign) -> str:
    numbers = [f"#{keep.number}" for keep in campaign.keeps() if keep.why_uncommitted]
    if not numbers:
        return ""
    listed = text.some(reversed(numbers))
    return f"Kept on disk but not on {campaign.branch}: {listed}. `iloop show N` says why."


def unjudged_edit(campaign: Campaign) -> str:
    if campaign.project.paths.swap_note.exists() or not (paths := campaign.unjudged()):
        return ""
    return (
        f"An unjudged edit is on disk: {text.some(paths)}. `iloop step {campaign.name}` judges it, "
        f"and `iloop restore best {campaign.name}` sets it aside."
    )


def _trajectory(campaign: Campaign, keeps: list[Experiment], total: int) -> str:
    """Each figure that the best has had since just before the first of these keeps."""
    steps: list[str] = []
    best = ""
    for row in campaign.journal.oldest_first(Reference, Experiment, SideBySide):
        before = best
        if isinstance(row, SideBySide):
            best = figure(row.comparison.candidate)
        elif isinstance(row, (Reference, Experiment)):
            best = figure(row.state.best_value)
        if isinstance(row, Experiment):
            if row.status is Status.KEEP and row.number >= keeps[0].number:
                steps = [*(steps or [before]), best]
        elif steps and best != before:
            why = "measured again" if isinstance(row, SideBySide) else "new baseline"
            steps.append(f"{best} ({why})")
    if total > len(keeps):
        steps.insert(0, "…")
    return f"Trajectory: {' → '.join(steps)}"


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


def advice_on_precision(profile: NoiseProfile, first: Reading) -> str:
    last_place = noise.rounding(profile.samples)
    step = percent(last_place, profile.value)
    is_count = last_place == 1 and not quantity.is_time(first.name, first.unit)
    if step > noise.NOISY_MIN_GAIN and not is_count:
        return Concern.ROUNDED.about(step=figure(step, 2))
    if profile.uses_seed or noise.detectable_gain(profile) <= _HUGE_GAIN:
        return ""
    if profile.kind is MetricKind.EXPENSIVE:
        return Concern.TOO_SLOW_TO_PAIR.about()
    return Concern.TOO_NOISY.about()


def describe_source(reading: Reading, maximize: bool) -> str:
    """The line that was read, so that the user can see at once if it is the wrong one."""
    is_tool = reading.reader not in (GENERAL, REGEX)
    opening = f"Read from {reading.reader}" if is_tool else "Read from"
    lines = []
    if is_tool or not quantity.alone(reading.source.strip()):
        lines.append(f"{opening}: {text.one_line(reading.source, 200)}")
    if reading.higher_is_better and maximize:
        lines.append(f"A higher {reading.name} is better. If not, give --minimize.")
    elif reading.higher_is_better is (not maximize):
        usual = better_direction(not maximize)
        lines.append(Concern.UNUSUAL_DIRECTION.about(usual=usual, metric=reading.name))
    return text.lines(*lines)


def describe_start(campaign: Campaign) -> str:
    state = campaign.require_state()
    measured = campaign.journal.last(Reference)
    opening = "Baseline"
    details = []
    if measured:
        details = [measured.source, limits.figures_line(measured.figures, 400), measured.method]
    if state.best_value != state.reference_value:
        opening = f"Best so far, after {text.counted(state.counts.experiments, 'experiment')}"
        details = details[-1:]  # The baseline's figures would pass for the best's.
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
        f"{opening}: {state.label} {state.with_unit(state.best_value)} ({direction} is better); "
        f"{describe_noise(state.profile)}.",
        *details,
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
    outside = {*named.find(campaign.bindings.commands.values(), project).outside}
    outside.update(scope.follow_links(project, watched).outside)
    lines.append(scope.describe_unwatched(sorted(outside)))
    unseen = [path for path in campaign.setup.named if path not in watched]
    unseen = [
        path for path in objects.stats_on_disk(project, unseen) if campaign.scope.is_protected(path)
    ]
    if unseen:
        lines.append(Concern.UNWATCHED.about(files=unseen))
    return lines
