"""What a would-be keep must pass besides its gain: a look at its runs, the holdout and a review."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field

from iloop import prompts
from iloop.evaluate import executor
from iloop.evaluate.commands import CommandFailed
from iloop.optimize import code_size, held_out_runs, suspicion
from iloop.optimize.campaign import limits, named, verdict
from iloop.optimize.campaign.limits import LimitedFigure
from iloop.optimize.campaign.state import CampaignState
from iloop.optimize.campaign.verdict import Cause, Objection, Verdict
from iloop.optimize.edit import Edit
from iloop.optimize.evaluation import VersionSampler
from iloop.optimize.trial.candidate import Candidate
from iloop.proof import review
from iloop.proof.review import Review, Reviewer
from iloop.readers.reading import Pair
from iloop.stats import own_clock
from iloop.stats.noise import QUICK_SECONDS
from iloop.stats.own_clock import Shortfall
from iloop.stats.samples import Comparison, Outcome, Side
from iloop.system import text

# How many pairs it takes to judge by a figure that varies: of quick runs, and of slow ones.
_QUICK_PAIRS = 5
_SLOW_PAIRS = 2


@dataclass
class Vetting:
    candidate: Candidate
    reviewer: Reviewer | None
    review: Review | None = None

    def run(self, keep: Verdict, comparison: Comparison, edit: Edit) -> Verdict:
        """The keep with its flags, or a discard."""
        bindings = self.candidate.campaign.bindings
        benchmark = self._benchmark()
        aiming = self._signs_of_aiming(edit, benchmark)
        passes = self._passes_holdout(keep)
        # Either alone is a suspicion. Together they show a change that serves only the benchmark.
        if aiming and keep.held_out and suspicion.lacks_the_gain(keep.held_out, comparison.gain):
            passes = False
        if not passes:
            objection = Objection(Cause.HOLDOUT, "it failed on held-out data")
            return verdict.objected(objection, comparison)
        if bindings.held_out:
            keep.reason += "; it passed the holdout"
        keep.flags += [*aiming, *suspicion.of_edit(edit), *suspicion.of_gain(comparison)]
        if edit.is_only_comments:
            keep.flags.append("only comments, docstrings or layout changed")
        if bindings.review:
            return self._review(keep, comparison, benchmark)
        return keep

    def _signs_of_aiming(self, edit: Edit, benchmark: dict[str, str]) -> list[str]:
        code = text.lines(*(code_size.without_comments(*script) for script in benchmark.items()))
        root = self.candidate.campaign.project.root
        beside = {file for path in benchmark for file in (root / path).parent.glob("*.py")}
        paths = [os.path.relpath(file, root) for file in beside]
        fixed = [path for path in paths if not self.candidate.campaign.scope.is_editable(path)]
        return suspicion.of_aiming(edit, code, fixed)

    def _passes_holdout(self, keep: Verdict) -> bool:
        candidate = self.candidate
        campaign = candidate.campaign
        try:
            if campaign.bindings.holdout:
                held_out_runs.gate(candidate.run_on_build, campaign, candidate.state.holdout_tests)
            if campaign.bindings.holdout_metric:
                versions = (candidate.version, candidate.incumbent)
                keep.held_out = held_out_runs.compare(
                    candidate.commands, campaign, candidate.state, candidate.evaluator, versions
                )
        except CommandFailed:
            return False
        return not (keep.held_out and keep.held_out.outcome is Outcome.WORSE)

    def _benchmark(self) -> dict[str, str]:
        """The text of each script that the metric names, and that is not editable."""
        campaign = self.candidate.campaign
        scripts = named.metric_scripts(campaign.bindings, campaign.project)
        return {path: scripts[path] for path in scripts if not campaign.scope.is_editable(path)}

    def _review(self, keep: Verdict, comparison: Comparison, benchmark: dict[str, str]) -> Verdict:
        candidate = self.candidate
        setup = candidate.campaign.setup
        context = candidate.commands.context
        program = setup.bindings.reviewer
        reviewer = review.by_program(context, program) if program else self.reviewer
        assert reviewer
        commands = [f"{role}: {command}" for role, command in setup.bindings.commands.items()]
        prompt = review.prompt(
            prompts.REVIEW_KEEP,
            candidate.patch(),
            candidate.changed,
            goal=setup.goal,
            benchmark=text.lines(
                *commands, *(f"{path}:\n{code}" for path, code in benchmark.items())
            ),
            result=text.lines(f"{candidate.state.metric}: {comparison.reason}", *keep.flags),
        )
        candidate.announce("the change is being reviewed")
        found = self.review = review.ask(context, reviewer, prompt)

        if found.is_approved:
            keep.reason += "; the reviewer approved"
            return keep
        objection = Objection(Cause.UNJUDGED, f"not judged: {found.objection}")
        if found.is_approved is False:
            reasons = prompts.REFUSED.format(reasons=found.reasons)
            objection = Objection(Cause.REVIEW, found.objection, reasons)
        return verdict.objected(objection, comparison)


@dataclass
class Findings:
    objection: Objection | None = None
    flags: list[str] = field(default_factory=list)
    limited: list[LimitedFigure] = field(default_factory=list)
    """The candidate's."""


def examine_runs(
    sampler: VersionSampler, state: CampaignState, bounds: list[str], edit: Edit
) -> Findings:
    """It may run a few more pairs. Raises NoReading if a figure with a limit is gone."""
    wanted = _SLOW_PAIRS
    if 2 * _QUICK_PAIRS * (state.profile.seconds + sampler.swap_seconds) <= QUICK_SECONDS:
        wanted = _QUICK_PAIRS
    pairs = sampler.pairs
    tampers = suspicion.tampers(edit)
    while len(pairs) < wanted and (tampers or _is_in_doubt(state, pairs)):
        sampler.measure_pair(executor.current.rng.choice(list(Side)))

    found = Findings(limited=limits.of_candidate(state.limited, pairs))
    found.flags += suspicion.of_memory(pairs)
    _check_printing(found, pairs, edit)
    if shortfall := _shortfall(state, pairs, tampers=tampers):
        _note_shortfall(found, shortfall, tampers=tampers)
    if breach := limits.breach(bounds, found.limited):
        found.objection = found.objection or Objection(Cause.LIMIT, breach)
    return found


def _is_in_doubt(state: CampaignState, pairs: list[Pair]) -> bool:
    if not pairs or limits.vary(state.limited, pairs):
        return True
    # Among few pairs, one stall can hide a shortfall that the others show.
    return any(_shortfall(state, some) for some in (pairs, *([pair] for pair in pairs)))


def _check_printing(found: Findings, pairs: list[Pair], edit: Edit) -> None:
    for name in pairs[0][0].times_printed:
        now = min(candidate.times_printed[name] for candidate, _ in pairs)
        before = max(incumbent.times_printed[name] for _, incumbent in pairs)
        if now <= before:
            continue
        why = f"{name} is printed {text.counted(now, 'time')}, where it was printed {before:,}"
        # A log with a line for each epoch grows with the number of epochs.
        if before > 1 and not edit.adds(rf"(?i)[\"'`][^\"'`\n]{{0,80}}{re.escape(name)}"):
            found.flags.append(why)
        else:
            lesson = "only the benchmark may print its figures"
            found.objection = Objection(Cause.REPRINTED, f"{why}: {lesson}")


def _shortfall(
    state: CampaignState, pairs: list[Pair], *, tampers: bool = False
) -> Shortfall | None:
    if state.maximize:
        return None
    return own_clock.shortfall(
        pairs, is_constant=state.profile.is_deterministic, is_suspect=tampers
    )


def _note_shortfall(found: Findings, shortfall: Shortfall, *, tampers: bool) -> None:
    why = "the figure fell, but by iloop's own clock "
    if shortfall.saved > 0:
        why += f"the whole run saved only {shortfall.saved / shortfall.claimed:.0%} of that time"
    else:
        why += "the whole run took no less time"
    # Where most of a run is set-up, moving work there, as into an index, may be the very point.
    if not (shortfall.is_most_of_the_run or tampers):
        found.flags.append(why)
    elif not found.objection:
        lesson = "work that is hidden from the benchmark's timer is no gain"
        found.objection = Objection(Cause.CLOCK, f"{why}: {lesson}")
