"""Deciding how a task ends: verified, reviewed or unverified, or not yet."""

from __future__ import annotations

from dataclasses import dataclass

from iloop import prompts
from iloop.loop.checks import Checks
from iloop.loop.state.history import EndReason, Offer, Proof
from iloop.loop.state.lifecycle import End, Pause
from iloop.loop.state.loop import Loop, Phase
from iloop.loop.task import checklist, consent
from iloop.loop.task.items import Items
from iloop.loop.task.past import Past
from iloop.loop.task.proving import Doubts, Prover
from iloop.loop.work import Assessment, Round
from iloop.proof import holdout, review
from iloop.proof.review import Review
from iloop.record import activity
from iloop.system import files, text
from iloop.system.concerns import Concern

_NO_EVIDENCE = "no check fails on the start's code"
_NO_CHECK = "no check was set"
_LONGEST_CLOSING = 3000


@dataclass
class Finishing:
    """For a round in which the model has promised, or --until has passed."""

    loop: Loop
    round: Round
    checks: Checks
    past: Past
    items: Items | None
    assessment: Assessment

    def run(self, *, is_promised: bool) -> None:
        prover = Prover(self.checks, self.loop, self.past)
        if not (is_promised or self._has_until_failed(prover)):
            self.assessment.needs_promise = True
            prover.finish()
            return

        runs = [run for run in self.checks.runs if run.passed or run.passed_with_fewer_tests]
        doubts = prover.doubts(runs)
        verifying = []
        if not doubts.only_user_may_accept:
            verifying = prover.verifying([run.command for run in runs])
        prover.finish()
        if doubts.only_user_may_accept or not self.checks.pass_apart_from_losses:
            return
        if self.loop.options.holdout:
            if not self._passes_holdout():
                self.assessment.veto("the holdout failed", prompts.HOLDOUT_FAILED)
                return
            verifying += ["the holdout"] if self.past.start.holdout_failed else []
        doubts.others += prover.doubts_of(verifying) + self._about_items(verifying)
        self._conclude(prover, verifying, doubts)

    def _has_until_failed(self, prover: Prover) -> bool:
        until = self.loop.options.until
        if not until or until in self.checks.evidence.ever_failed:
            return True
        first = prover.start_run(until)
        return bool(first and first.was_ever_red)

    def _passes_holdout(self) -> bool:
        options = self.loop.options
        self._announce("running the holdout")
        result = self.checks.context.run(options.holdout, options.timeout, see_through_pipes=True)
        known = self.past.start.holdout_tests
        return holdout.passes(result, known, allow_fewer=options.allow_fewer_tests)

    def _about_items(self, verifying: list[str]) -> list[str]:
        if unproved := self.items.unproved(verifying) if self.items else []:
            return [f"only the model's word stands for {text.some(unproved)}"]
        plans = checklist.named_in_task(self.checks.context.project, self.loop)
        return [f"{path} still has open boxes" for path in plans]

    def _conclude(self, prover: Prover, verifying: list[str], doubts: Doubts) -> None:
        assessment = self.assessment
        lack = _NO_EVIDENCE if self.checks.runs or self.loop.options.holdout else _NO_CHECK
        reasons = [*(doubts.weakened or ([] if verifying else [lack])), *doubts.others]
        was_refused = any(row.is_approved is False for row in self.past.reviews)
        if was_refused and not reasons:
            reasons.append("the reviewer refused an earlier version")
        found = self._review(prover, reasons) if reasons or self.loop.options.review else None
        is_approved = bool(found and found.is_approved)
        if found and found.is_approved is False:
            rest = prompts.REVIEWED.format(reasons=found.reasons)
            is_said = found.reasons.rstrip(".") in found.objection
            assessment.veto(found.objection, "" if is_said else rest)
            return
        if found and not is_approved and self.loop.options.review:
            assessment.pause = Pause(f"{found.objection}, so the work is not accepted yet")
            return
        if doubts.weakened and not is_approved:
            if self.checks.passed is not False:
                why = f"the checks may have been weakened: {doubts.weakened[0]}"
                assessment.pause = Pause(why, Phase.QUESTION)
                consent.put_to_user(assessment, doubts.weakened, Offer(covers_check_files=True))
            return

        for run in self.checks.runs:
            run.objection, run.has_lost_tests = "", False
        stands = not doubts.weakened and (is_approved or not was_refused)
        if verifying and stands:
            tests = "with today's tests, " if prover.needs_new_tests else ""
            why = f"{tests}the start's code fails {text.some(verifying)}, and today's passes"
            self._end(Proof.VERIFIED, why, [] if is_approved else reasons)
        elif is_approved:
            self._end(Proof.REVIEWED, f"the reviewer approved, though {reasons[0]}", reasons[1:])
        else:
            self._end(Proof.UNVERIFIED, f"{reasons[0]}, so it is the model's word", reasons[1:])

    def _end(self, proof: Proof, why: str, remarks: list[str]) -> None:
        self.assessment.done = End(EndReason.DONE, why, proof=proof)
        notes = (Concern.DOUBT.about(why=each) for each in remarks)
        self.assessment.notice = text.lines(self.assessment.notice, *notes)

    def _review(self, prover: Prover, reasons: list[str]) -> Review | None:
        """None if there is no reviewer to be had."""
        options, context = self.loop.options, self.checks.context
        reviewer = self.round.reviewer
        if options.reviewer:
            reviewer = review.by_program(context, options.reviewer)
        if not reviewer or options.no_review or self.past.has_used_up_refusals:
            return None
        if not prover.has_snapshots:
            self.assessment.review = Review(reasons="no snapshot of the files could be taken")
        elif prover.has_changed_scripts_of(options.reviewer):
            self.assessment.review = Review(reasons="the loop has changed the reviewer's script")
        if self.assessment.review:
            return self.assessment.review

        first = self.checks.evidence.first_run
        results = [
            f"{run.command}: {run.outcome} (at first: {first[run.command].outcome})"
            for run in self.checks.runs
        ]
        prompt = review.prompt(
            prompts.REVIEW,
            *prover.patch(),
            task=text.lines(*self.past.answers, self.loop.task, *self._plans()),
            results=text.lines(*results) or "There is no check.",
            reasons=text.lines(*map(text.sentence, reasons)) or prompts.REVIEW_ASKED,
            closing=text.clip("".join(self.round.reply[-1:]), _LONGEST_CLOSING),
        )
        self._announce("the work is being reviewed")
        self.assessment.review = review.ask(context, reviewer, prompt)
        return self.assessment.review

    def _plans(self) -> list[str]:
        project = self.checks.context.project
        named = checklist.named_in_task(project, self.loop, even_if_done=True)
        return [f"\n{path}:\n{files.read_text(project.root / path)}" for path in named]

    def _announce(self, doing: str) -> None:
        activity.announce(self.checks.context.project, f"{self.loop.position}: {doing}")
