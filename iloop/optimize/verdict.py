"""The rules that turn what was observed into a verdict. Pure."""

from __future__ import annotations

from dataclasses import dataclass, replace

from iloop.evaluate.commands import Failure
from iloop.optimize.state import Standing
from iloop.record.journal import Row
from iloop.stats.comparison import Comparison
from iloop.system import text

BUILD_FIXES = 3
CRASHES_IN_A_ROW = 5
_GAINS = ("better", "part_better")


@dataclass
class Verdict:
    status: str
    """keep, discard or crash; or rework, when the edit stays to be mended."""
    cause: str
    """One word for programs, such as unproven, gate or protected."""
    reason: str
    output: str = ""
    comparison: Comparison | None = None


def unmeasured(changed: list[str], protected: list[str], repeats: int | None) -> Verdict | None:
    if protected:
        return Verdict(
            "discard", "protected", f"void: it changed protected {text.some(protected, 3)}"
        )
    if not changed:
        return Verdict("discard", "empty", "no editable file changed, so nothing was measured")
    if repeats is not None:
        return Verdict("discard", "repeat", f"the same patch as #{repeats}, so it was not measured")
    return None


def failed(failure: Failure, standing: Standing, gate: Failure | None = None) -> Verdict:
    if failure.stage == "build" and not failure.timed_out and standing.build_fixes < BUILD_FIXES:
        tries = f"fix {standing.build_fixes + 1} of {BUILD_FIXES}"
        return Verdict("rework", "build", f"{failure.why} ({tries})", failure.output)
    cause = "timeout" if failure.timed_out else failure.stage
    reason = f"{failure.why}; {gate.why}" if gate else failure.why
    return Verdict("crash", cause, reason, failure.output)


def measured(
    comparison: Comparison, gate: Failure | None, standing: Standing, reworks: int, lines_saved: int
) -> Verdict:
    if gate:
        improved = comparison.outcome in _GAINS
        if improved and standing.gate_fixes < reworks:
            tries = f"fix {standing.gate_fixes + 1} of {reworks}"
            reason = f"{gate.why}, though the metric improved: {comparison.reason} ({tries})"
            return Verdict("rework", "gate", reason, gate.output, comparison)
        reason = f"{gate.why}, though the metric improved" if improved else gate.why
        return Verdict("discard", "gate", reason, gate.output, comparison)
    reason = comparison.reason
    if comparison.outcome == "no_worse":
        reason = f"{text.counted(lines_saved, 'line')} of code fewer; {reason}"
    return Verdict(
        "keep" if comparison.keeps else "discard", comparison.outcome, reason, "", comparison
    )


def gained_but_broke(row: Row) -> bool:
    return bool(row["cause"] == "gate" and row.get("comparison", {}).get("outcome") in _GAINS)


def standing_after(before: Standing, result: Verdict, candidate: str) -> Standing:
    standing, comparison = replace(before, tally=replace(before.tally)), result.comparison
    if result.status == "rework":
        standing.build_fixes += result.cause == "build"
        standing.gate_fixes += result.cause == "gate"
        return standing
    standing.tally, standing.build_fixes, standing.gate_fixes = (
        before.tally.after(result.status),
        0,
        0,
    )
    if result.cause == "unjudged":  # An idea that was never finished has not failed.
        standing.tally.misses_in_a_row = before.tally.misses_in_a_row
    if comparison and result.cause != "gate":
        standing.profile = comparison.profile
    if comparison and result.status == "keep":
        standing.best, standing.snapshot = comparison.candidate, candidate
    return standing
