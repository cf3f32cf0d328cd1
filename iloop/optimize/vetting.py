"""What a would-be keep must pass besides the measurement: the holdout, and a review."""

from __future__ import annotations

import os
from dataclasses import dataclass

from iloop import prompts
from iloop.evaluate.commands import CommandFailed
from iloop.optimize import code_size, held_out_runs, named, suspicion, verdict
from iloop.optimize.candidate import Candidate
from iloop.optimize.edit import Edit
from iloop.optimize.verdict import Cause, Objection, Verdict
from iloop.proof import review
from iloop.proof.review import Review, Reviewer
from iloop.stats.samples import Comparison, Outcome
from iloop.system import text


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
        assert self.reviewer
        candidate = self.candidate
        setup = candidate.campaign.setup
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
        candidate.announce("a fresh Claude is reviewing the change")
        found = self.review = review.ask(candidate.commands.context, self.reviewer, prompt)

        if found.is_approved:
            keep.reason += "; the reviewer approved"
            return keep
        objection = Objection(Cause.UNJUDGED, f"not judged: {found.objection}")
        if found.is_approved is False:
            reasons = prompts.REFUSED.format(reasons=found.reasons)
            objection = Objection(Cause.REVIEW, found.objection, reasons)
        return verdict.objected(objection, comparison)
