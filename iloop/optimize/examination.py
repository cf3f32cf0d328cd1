"""Building, gating and measuring the candidate that is on disk."""

from __future__ import annotations

import random
from dataclasses import replace

from iloop.evaluate import commands as bench
from iloop.evaluate.commands import Bench, Duel, Failure, Unjudged
from iloop.optimize import code_size as smallness
from iloop.optimize import verdict
from iloop.optimize.state import Standing
from iloop.optimize.verdict import Verdict
from iloop.readers.reading import NoReading, Reading
from iloop.record import restore
from iloop.stats.comparison import compare


def examine(runner: Bench, duel: Duel, standing: Standing, *, thorough: bool) -> Verdict:
    """Leaves the candidate on disk."""
    restore.touch(runner.tree.campaign.snapshots, duel.candidate, duel.paths)
    result = _verdict(runner, duel, standing, thorough)
    if not duel.candidate_is_shown:
        duel.show(True)
    return result


def _verdict(runner: Bench, duel: Duel, standing: Standing, thorough: bool) -> Verdict:
    campaign, gate = runner.tree.campaign, None
    saved = smallness.lines_saved(campaign.snapshots, duel.incumbent, duel.candidate, duel.paths)
    is_smaller = bool(saved) and not campaign.bindings.mode
    rule = replace(bench.rule(runner.tree, standing), accept_no_worse=is_smaller, thorough=thorough)
    try:
        if campaign.bindings.build_cmd:
            runner.announce("build")
            runner.build()
        gate = _gate(runner, standing)
        comparison = compare(
            standing.profile, rule, lambda side: run_side(duel, side), random.Random()
        )
    except NoReading as error:
        return verdict.failed(Failure("metric", str(error)), standing, gate)
    except Failure as failure:
        return verdict.failed(failure, standing, gate)
    if duel.wrong_answer:
        gate = gate or Failure("gate", f"the gate failed: {duel.wrong_answer}")
    return verdict.measured(comparison, gate, standing, campaign.bindings.reworks, saved)


def _gate(runner: Bench, standing: Standing) -> Failure | None:
    """A red gate is returned, not raised: the metric decides whether mending it is worth a try."""
    try:
        runner.gate(standing.expected)
    except Failure as failure:
        if failure.timed_out:
            raise
        return failure
    return None


def run_side(duel: Duel, candidate: bool, second_try: bool = False) -> Reading:
    try:
        return duel.measure(candidate)
    except Failure as failure:
        if candidate:
            raise
        if second_try:  # No fault of the experiment: the benchmark or the machine is unwell.
            raise Unjudged(f"on the version to compare with, too, {failure.why}") from None
        return run_side(duel, candidate, second_try=True)
