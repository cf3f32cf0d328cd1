"""What the user is told of a campaign: how it starts, and what it has come to."""

from __future__ import annotations

from collections.abc import Iterator

from iloop.concerns import Concern
from iloop.optimize import suspicion
from iloop.optimize.campaign import limits, named
from iloop.optimize.campaign.campaign import Campaign
from iloop.optimize.campaign.rows import Experiment, HeldOutSideBySide, Reference, SideBySide
from iloop.optimize.campaign.state import CampaignState
from iloop.optimize.landing import branch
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
from iloop.system.errors import IloopError, Problem
from iloop.tree import objects, scope
from iloop.tree.globs import Globs

_KEEPS_SHOWN = 8
_HUGE_GAIN = 10  # In percent.


def describe(campaign: Campaign, about_last_check: str = "") -> str:
    state = campaign.require_state()
    held = campaign.held_keeps()
    lines = [f"{campaign.name}: {headline(campaign, state)}.", held_out_gain(campaign, state)]
    lines += [about_last_check, f"{state.counts.describe()}."]
    if len(held) > _KEEPS_SHOWN:
        lines.append("  …")
    listed = {keep.number: _describe_keep(keep) for keep in held[-_KEEPS_SHOWN:]}
    if earlier := [number for number in listed if number <= state.reference_at]:
        baseline = state.with_unit(state.reference_value)
        listed[earlier[-1]] += f"\n  Then your files measured {baseline}, as a new baseline."
    lines += listed.values()
    lines += [missing_from_branch(campaign), *suspicion.describe_flags(campaign, held)]
    if command := landing_command(campaign, held):
        lines.append(f"Land it: {command}")
    return text.lines(*lines)


def _describe_keep(keep: Experiment) -> str:
    before = f"{figure(keep.comparison.incumbent)} → " if keep.comparison else ""
    return f"  #{keep.number} {keep.description} ({before}{figure(keep.state.best_value)})"


def headline(campaign: Campaign, state: CampaignState) -> str:
    row = campaign.side_by_side(state)
    if not row:
        return state.describe()
    old = state.reference_value
    new = state.best_value
    gain = _gain(row)
    if factor := describe_factor(old, new, state.maximize):
        gain += f", {factor}"
    start = f"the baseline after #{state.reference_at}" if state.reference_at else "the baseline"
    change = f"{state.label} {figure(old)} → {state.with_unit(new)}"
    return f"{change}, {gain}, in fresh runs beside {start}"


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
        gain += f" (95% interval: {describe_interval(row.comparison.interval)})"
    return gain


def landing_command(campaign: Campaign, held: list[Experiment]) -> str:
    """Empty if all these keeps have landed, or there is no repository to land them in."""
    if not campaign.project.git_dir:
        return ""
    landed = branch.landed_ids(campaign, held, "HEAD")
    if all(keep.id in landed for keep in held):
        return ""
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
    return str(IloopError(Problem.UNJUDGED_EDIT, files=paths, name=campaign.name))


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
    if is_tool or not quantity.alone(reading.source.removeprefix(f"{reading.name}:").strip()):
        lines.append(f"{opening}: {text.one_line(reading.source, 200)}")
    if reading.higher_is_better and maximize:
        lines.append(f"A higher {reading.name} is better. If not, give --minimize.")
    elif reading.higher_is_better is (not maximize):
        usual = better_direction(not maximize)
        lines.append(Concern.UNUSUAL_DIRECTION.about(usual=usual, metric=reading.name))
    return text.lines(*lines)


def describe_start(campaign: Campaign) -> str:
    """The figure comes first, then whatever casts doubt on it, and then the files."""
    state, bindings = campaign.require_state(), campaign.bindings
    measured = campaign.journal.last(Reference)
    opening = "Baseline"
    details = []
    if measured:
        details = [measured.source, limits.figures_line(measured.figures, 400), measured.method]
    if state.best_value != state.reference_value:
        opening = f"Best so far, after {text.counted(state.counts.experiments, 'experiment')}"
        details = details[-1:]  # The baseline's figures would pass for the best's.
    direction = better_direction(state.maximize)
    lines = [
        f"{opening}: {state.label} {state.with_unit(state.best_value)} ({direction} is better); "
        f"{describe_noise(state.profile)}."
    ]
    if not (bindings.gate or state.expected):
        lines.append(Concern.NO_GATE.about())
    if breach := limits.breach(bindings.limits, state.limited):
        lines.append(Concern.BEYOND_LIMIT.about(breach=breach))
    if state.gate_tests and not bindings.allow_fewer_tests:
        lines.append(f"Gate: {state.gate_tests.summary}. No experiment may lose a test.")
    return text.lines(*lines, *details, *_describe_files(campaign, state.best_version))


def _describe_files(campaign: Campaign, version: str) -> Iterator[str]:
    project, setup, tracker = campaign.project, campaign.setup, campaign.tracker
    watched = campaign.snapshots.files(version)
    to_be_made = [f"{each} (new)" for each in campaign.scope.edit.unmatched(watched)]
    yield f"Editable: {text.some(tracker.editable(version) + to_be_made, 8)}"

    held_out = Globs(setup.held_out)
    protected = [path for path in tracker.protected(version) if path not in held_out]
    protected.sort(key=lambda path: (path not in setup.named, path.count("/")))
    new = "benchmark or runner configuration"
    if campaign.scope.edits_tests:
        new = "runner configuration, or test outside --edit"
    yield f"Protected: {text.some(protected, 12) or 'no file yet'}, and any new {new}"

    if setup.generated:
        yield f"Not watched, since the commands write them: {text.some(setup.generated, 8)}"
    outside = {*named.find(campaign.bindings.commands.values(), project).outside}
    yield scope.describe_unwatched(
        sorted({*outside, *scope.follow_links(project, watched).outside})
    )
    unseen = objects.stats_on_disk(project, (path for path in setup.named if path not in watched))
    if unwatched := list(filter(campaign.scope.is_protected, unseen)):
        yield Concern.UNWATCHED.about(files=unwatched)
    if withheld := campaign.scope.withheld():
        yield Concern.WITHHELD.about(files=withheld)
