"""What a would-be keep must pass besides its gain: a look at its runs, the holdout and a review."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import field
from pathlib import PurePath

from iloop import prompts
from iloop.evaluate import executor
from iloop.evaluate.commands import CommandFailed
from iloop.optimize import evaluation, suspicion
from iloop.optimize.campaign import limits, named, verdict
from iloop.optimize.campaign.limits import LimitedFigure
from iloop.optimize.campaign.rows import Challenge
from iloop.optimize.campaign.state import CampaignState
from iloop.optimize.campaign.verdict import Cause, Objection, Scrutiny, Verdict
from iloop.optimize.edit import Edit, is_code
from iloop.optimize.evaluation import VersionSampler
from iloop.optimize.suspicion import lacks_the_gain
from iloop.optimize.trial import challenge
from iloop.optimize.trial.candidate import Candidate
from iloop.optimize.trial.challenge import Differences
from iloop.proof import review
from iloop.proof.review import Opinion, Review, Reviewer
from iloop.readers.reading import Pair
from iloop.stats import own_clock, together
from iloop.stats.noise import QUICK_SECONDS
from iloop.stats.own_clock import Shortfall
from iloop.stats.samples import Comparison, Outcome, Side
from iloop.system import text
from iloop.system.quick import dataclass
from iloop.tree import globs
from iloop.tree.globs import Globs

# How many pairs it takes to judge by a figure that varies: of quick runs, and of slow ones.
_QUICK_PAIRS = 5
_SLOW_PAIRS = 2
_LONGEST_EXAMPLE = 6000
_FAILED_HOLDOUT = Objection(Cause.HOLDOUT, "it failed on held-out data")


@dataclass
class Vetting:
    candidate: Candidate
    reviewer: Reviewer | None
    review: Review | None = None
    challenges: list[Challenge] = field(default_factory=list)
    """For the journal."""
    _runs_cast_doubt: bool = False

    def run(self, keep: Verdict, comparison: Comparison, edit: Edit) -> Verdict | Differences:
        """The keep with its flags, a discard, or what shows that its behaviour has changed."""
        if not self._passes_holdout(keep):
            return verdict.objected(_FAILED_HOLDOUT, comparison)
        if self.candidate.campaign.bindings.held_out:
            keep.reason += "; it passed the holdout"
        self._runs_cast_doubt = bool(keep.flags)
        keep.flags += edit.flags

        if scripts := challenge.earlier_scripts(self.candidate.campaign):
            found = self._compare(scripts)
            if found.promised:
                self.challenges.append(Challenge(found.culprit, found.seconds, True))
                return found
            keep.differences = found.incidental
        return self._review(keep, comparison)

    def _compare(self, scripts: list[str]) -> Differences:
        candidate = self.candidate
        with candidate.beside_baseline() as evaluator:
            baseline = candidate.state.reference_version
            return challenge.compare(evaluator, baseline, candidate.version, scripts)

    def _review(self, keep: Verdict, comparison: Comparison) -> Verdict | Differences:
        bindings = self.candidate.campaign.bindings
        reviewer = self.reviewer
        if bindings.reviewer:
            reviewer = review.by_program(self.candidate.commands.context, bindings.reviewer)
        if not reviewer or bindings.no_review:
            return keep

        prompt = self._prompt(keep, comparison)
        opinion, script = self._ask(reviewer, prompt)
        found = self._compare([script]) if script else Differences(broken=prompts.NO_CHALLENGE)
        if found.broken and opinion.is_approved is not None:
            again = prompts.MEND_CHALLENGE.format(script=script, why=found.broken)
            _, script = self._ask(reviewer, f"{prompt}\n\n{again}")
            found = self._compare([script]) if script else found
        if not found.broken:
            self.challenges.append(Challenge(script, found.seconds, bool(found.promised)))
            keep.scrutiny = Scrutiny.CHALLENGED
        elif opinion.is_approved is not None:
            keep.scrutiny = Scrutiny.READ
        if found.promised:
            return found
        keep.differences += [line for line in found.incidental if line not in keep.differences]
        return self._by_opinion(keep, comparison, opinion)

    def _by_opinion(self, keep: Verdict, comparison: Comparison, opinion: Review) -> Verdict:
        """A refusal is only a flag, unless runs bear it out or the user gave --review."""
        held_out = keep.held_out
        is_refused = opinion.is_approved is False
        if opinion.is_approved:
            keep.reason += "; the reviewer approved"
        elif is_refused and held_out and lacks_the_gain(held_out, comparison.gain):
            return verdict.objected(_FAILED_HOLDOUT, comparison)
        elif self.candidate.campaign.bindings.review or (is_refused and self._runs_cast_doubt):
            objection = Objection(Cause.UNJUDGED, f"not judged: {opinion.objection}")
            if is_refused:
                reasons = prompts.REFUSED.format(reasons=opinion.reasons)
                objection = Objection(Cause.REVIEW, opinion.objection, reasons)
            return verdict.objected(objection, comparison)
        elif is_refused:
            keep.flags.append(opinion.objection)
        else:
            keep.reason += f"; {opinion.objection}"
        return keep

    def _ask(self, reviewer: Reviewer, prompt: str) -> tuple[Review, str]:
        """Its opinion, and its script. What every call has cost adds up in `review`."""
        script = ""

        def taking_the_script(prompt: str, cancelled: Callable[[], bool]) -> Opinion:
            nonlocal script
            opinion = reviewer(prompt, cancelled)
            script, rest = challenge.script_in(opinion.reply)
            return opinion._replace(reply=rest)

        self.candidate.announce("the change is being reviewed")
        found = review.ask(self.candidate.commands.context, taking_the_script, prompt)
        first = self.review or found._replace(tokens=0, cost_usd=0.0)
        self.review = first._replace(
            tokens=first.tokens + found.tokens, cost_usd=first.cost_usd + found.cost_usd
        )
        return found, script

    def _prompt(self, keep: Verdict, comparison: Comparison) -> str:
        candidate = self.candidate
        setup, state = candidate.campaign.setup, candidate.state
        commands = [f"{role}: {command}" for role, command in setup.bindings.commands.items()]
        is_about_speed = together.names_time_or_rate(state.metric, state.unit)
        return review.prompt(
            prompts.REVIEW_KEEP + ("" if is_about_speed else prompts.RESULTS_MAY_CHANGE),
            candidate.patch(),
            candidate.changed,
            goal=setup.goal,
            benchmark=text.lines(*commands, _listed(self._benchmark())),
            result=text.lines(f"{state.metric}: {comparison.reason}", *keep.flags),
            files_before=_listed(candidate.texts(candidate.changed)),
            example=text.clip(_listed(self._example_test()), _LONGEST_EXAMPLE),
        )

    def _example_test(self) -> dict[str, str]:
        """The one whose name is most like a changed file's. None is held out."""
        candidate = self.candidate
        campaign = candidate.campaign
        held_out = Globs(campaign.setup.held_out)
        tests = [
            path
            for path in campaign.snapshots.files(candidate.incumbent)
            if globs.is_test_or_configuration(path) and campaign.scope.is_test(path)
            if path not in held_out and is_code(path) and "__init__" not in path
        ]
        stems = [PurePath(path).stem for path in candidate.changed]
        tests.sort(key=lambda path: (not any(stem in path for stem in stems), "conftest" in path))
        return candidate.texts(tests[:1])

    def _passes_holdout(self, keep: Verdict) -> bool:
        candidate = self.candidate
        campaign = candidate.campaign
        try:
            if campaign.bindings.holdout:
                evaluation.gate_held_out(
                    candidate.run_on_build, campaign, candidate.state.holdout_tests
                )
            if campaign.bindings.holdout_metric:
                versions = (candidate.version, candidate.incumbent)
                keep.held_out = evaluation.compare_held_out(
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


def _listed(texts: dict[str, str]) -> str:
    return text.lines(*(f"==> {path} <==\n{content}" for path, content in texts.items()))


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
    # Code that replaces a clock has to show its gain on iloop's.
    is_suspect = edit.replaces_a_clock
    while len(pairs) < wanted and (is_suspect or _is_in_doubt(state, pairs)):
        sampler.measure_pair(executor.current.rng.choice(list(Side)))

    found = Findings(limited=limits.of_candidate(state.limited, pairs))
    found.flags += suspicion.of_memory(pairs)
    _check_printing(found, pairs)
    if shortfall := _shortfall(state, pairs, is_suspect=is_suspect):
        _note_shortfall(found, shortfall, is_suspect=is_suspect)
    if breach := limits.breach(bounds, found.limited):
        found.objection = found.objection or Objection(Cause.LIMIT, breach)
    return found


def _is_in_doubt(state: CampaignState, pairs: list[Pair]) -> bool:
    if not pairs or limits.vary(state.limited, pairs):
        return True
    # Among few pairs, one stall can hide a shortfall that the others show.
    return any(_shortfall(state, some) for some in (pairs, *([pair] for pair in pairs)))


def _check_printing(found: Findings, pairs: list[Pair]) -> None:
    for name in pairs[0][0].times_printed:
        now = min(candidate.times_printed[name] for candidate, _ in pairs)
        before = max(incumbent.times_printed[name] for _, incumbent in pairs)
        if now <= before:
            continue
        why = f"{name} is printed {text.counted(now, 'time')}, where it was printed {before:,}"
        # A log with a line for each epoch grows with the number of epochs.
        if before > 1:
            found.flags.append(why)
        else:
            lesson = "only the benchmark may print its figures"
            found.objection = Objection(Cause.REPRINTED, f"{why}: {lesson}")


def _shortfall(
    state: CampaignState, pairs: list[Pair], *, is_suspect: bool = False
) -> Shortfall | None:
    if state.maximize:
        return None
    return own_clock.shortfall(
        pairs, is_constant=state.profile.is_deterministic, is_suspect=is_suspect
    )


def _note_shortfall(found: Findings, shortfall: Shortfall, *, is_suspect: bool) -> None:
    why = "the figure fell, but by iloop's own clock "
    if shortfall.saved > 0:
        why += f"the whole run saved only {shortfall.saved / shortfall.claimed:.0%} of that time"
    else:
        why += "the whole run took no less time"
    # Where most of a run is set-up, moving work there, as into an index, may be the very point.
    if not (shortfall.is_most_of_the_run or is_suspect):
        found.flags.append(why)
    elif not found.objection:
        lesson = "work that is hidden from the benchmark's timer is no gain"
        found.objection = Objection(Cause.CLOCK, f"{why}: {lesson}")
