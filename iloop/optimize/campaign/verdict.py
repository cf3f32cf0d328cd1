"""The rules that turn what was observed of an experiment into a verdict. Nothing here does I/O."""

from __future__ import annotations

from dataclasses import field, replace
from typing import NamedTuple

from iloop.evaluate.commands import CommandFailed, Stage
from iloop.optimize.campaign.limits import LimitedFigure
from iloop.optimize.campaign.state import CampaignState, Status
from iloop.stats.noise import NoiseProfile
from iloop.stats.samples import Comparison, Outcome
from iloop.system import stored, text
from iloop.system.quick import dataclass

BUILD_FIXES = 3


class Cause(stored.StrEnum):
    # It was not measured.
    UNJUDGED = "unjudged"
    PROTECTED = "protected"
    EMPTY = "empty"
    REPEAT = "repeat"
    SEED = "seed"  # Only in stored rows.
    TESTS = "tests"
    # A command failed.
    BUILD = "build"
    GATE = "gate"
    METRIC = "metric"
    TIMEOUT = "timeout"
    # The outcome of its comparison.
    BETTER = "better"
    PART_BETTER = "part_better"
    NO_WORSE = "no_worse"
    SAME = "same"
    WORSE = "worse"
    UNPROVEN = "unproven"
    # It measured well enough, but something else spoke against it.
    REPRINTED = "reprinted"
    CLOCK = "clock"
    LIMIT = "limit"
    HOLDOUT = "holdout"
    REVIEW = "review"
    # The user kept it.
    OVERRULED = "overruled"


OBJECTIONS = (Cause.REPRINTED, Cause.CLOCK, Cause.LIMIT, Cause.HOLDOUT, Cause.REVIEW)


class Scrutiny(stored.StrEnum):
    """What a reviewer made of a change."""

    NONE = "none"
    READ = "read"
    CHALLENGED = "challenged"
    """Its script ran on the baseline and on the change."""


class Objection(NamedTuple):
    cause: Cause
    why: str
    output: str = ""


@dataclass
class Verdict:
    status: Status
    cause: Cause
    reason: str
    output: str = ""
    comparison: Comparison | None = None
    profile: NoiseProfile | None = None
    """The best version's, if the measurements have renewed it."""
    flags: list[str] = field(default_factory=list)
    limited: list[LimitedFigure] = field(default_factory=list)
    """Of a keep."""
    held_out: Comparison | None = None
    differences: list[str] = field(default_factory=list)
    scrutiny: Scrutiny = Scrutiny.NONE


def withdrawn(why: str) -> Verdict:
    return Verdict(Status.DISCARD, Cause.UNJUDGED, f"not judged: {why}")


def without_measuring(
    changed: list[str], protected: list[str], repeats: int | None
) -> Verdict | None:
    """None if the experiment has to be measured. `repeats` is a discard of the same patch."""
    if protected:
        reason = f"it changed the protected {text.some(protected, 3)}, so it was not measured"
        return Verdict(Status.DISCARD, Cause.PROTECTED, reason)
    if not changed:
        reason = "no editable file changed, so nothing was measured"
        return Verdict(Status.DISCARD, Cause.EMPTY, reason)
    if repeats is not None:
        reason = f"the same patch as #{repeats}, so it was not measured"
        return Verdict(Status.DISCARD, Cause.REPEAT, reason)
    return None


def tests_lost(gate: CommandFailed) -> Verdict:
    reason = f"{gate.why}: every test must still run and pass"
    return Verdict(Status.DISCARD, Cause.TESTS, reason, gate.output)


def command_failed(
    failure: CommandFailed, red_gate: CommandFailed | None, fixes_used: int, fixes_allowed: int
) -> Verdict:
    """The build or the metric failed, or any command timed out. Only a build can be fixed."""
    cause = Cause.TIMEOUT if failure.timed_out else Cause(failure.stage.value)
    if failure.stage is Stage.BUILD and not failure.timed_out and fixes_used < fixes_allowed:
        reason = f"{failure.why} (fix {fixes_used + 1} of {fixes_allowed})"
        return Verdict(Status.REWORK, cause, reason, failure.output)
    reason = failure.why
    if red_gate:
        reason += f"; {red_gate.why}"
    return Verdict(Status.CRASH, cause, reason, failure.output)


def gate_failed(
    gate: CommandFailed, comparison: Comparison, fixes_used: int, fixes_allowed: int
) -> Verdict:
    """Only a change that improves the metric is worth fixing."""
    if not comparison.improved:
        return Verdict(Status.DISCARD, Cause.GATE, gate.why, gate.output, comparison)
    reason = f"{gate.why}, though the metric improved"
    if fixes_used >= fixes_allowed:
        return Verdict(Status.DISCARD, Cause.GATE, reason, gate.output, comparison)
    reason += f": {comparison.reason} (fix {fixes_used + 1} of {fixes_allowed})"
    return Verdict(Status.REWORK, Cause.GATE, reason, gate.output, comparison)


def measured(comparison: Comparison, profile: NoiseProfile, lines_saved: int) -> Verdict:
    status = Status.KEEP if comparison.keeps else Status.DISCARD
    reason = comparison.reason
    if comparison.outcome is Outcome.NO_WORSE:
        reason = f"{text.counted(lines_saved, 'line')} of code fewer; {reason}"
    return Verdict(status, Cause(comparison.outcome.value), reason, "", comparison, profile)


def objected(objection: Objection, comparison: Comparison) -> Verdict:
    reason = f"{objection.why}. The metric went {comparison.reason}"
    return Verdict(Status.DISCARD, objection.cause, reason, objection.output, comparison)


def overruled(number: int, comparison: Comparison, profile: NoiseProfile) -> Verdict:
    reason = f"#{number}, kept by the user: {comparison.reason}"
    return Verdict(Status.KEEP, Cause.OVERRULED, reason, "", comparison, profile)


def treat_as_no_change(comparison: Comparison) -> None:
    """For a change to comments alone, whose result no noise can have hidden."""
    if comparison.outcome is Outcome.UNPROVEN:
        comparison.outcome = Outcome.SAME
        comparison.reason = "only comments or layout changed, and that made no difference"


def state_after(before: CampaignState, verdict: Verdict, candidate: str) -> CampaignState:
    state = replace(before, counts=replace(before.counts))
    if verdict.status is Status.REWORK:
        if verdict.cause is Cause.BUILD:
            state.build_fixes += 1
        else:
            state.gate_fixes += 1
        return state
    state.counts = before.counts.after(verdict.status)
    state.build_fixes = 0
    state.gate_fixes = 0
    if verdict.cause is Cause.UNJUDGED:  # An idea that was never finished has not failed.
        state.counts.misses_in_a_row = before.counts.misses_in_a_row
    state.profile = verdict.profile or before.profile
    if verdict.comparison and verdict.status is Status.KEEP:
        state.best_value = verdict.comparison.candidate
        state.best_version = candidate
        state.limited = verdict.limited
    return state
