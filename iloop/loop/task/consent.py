"""Accepting a task's work: by its checks, by a reviewer, or on the user's word.

Only the user can accept lost tests, or waive a failing test or an open item.
"""

from __future__ import annotations

import re

from iloop import prompts
from iloop.concerns import Concern
from iloop.loop.checks import Checks
from iloop.loop.decision import Assessment, Round
from iloop.loop.state import history
from iloop.loop.state.history import AcceptRow, EndReason, IterationRow, Offer, Proof, ResumeRow
from iloop.loop.state.lifecycle import End, Pause
from iloop.loop.state.loop import Loop, Phase
from iloop.loop.task import checklist
from iloop.loop.task.items import Items
from iloop.loop.task.past import Past
from iloop.loop.task.proving import Doubts, Prover
from iloop.proof import holdout, review
from iloop.proof.review import Review
from iloop.record import locks
from iloop.record.project import Project
from iloop.system import files, text
from iloop.system.errors import IloopError, Problem

_YES = re.compile(r"(?i)\s*yes[.!]?\s*")
_ABOUT_CHECKS = re.compile(r"(?i)test|spec|skip|suite|check|fail")
_MOST_LISTED = 20
_NO_EVIDENCE = "no check fails on the start's code"
_NO_CHECK = "no check was set"
_LONGEST_CLOSING = 3000
# An item counts as named by a question that has this share of its words.
_SHARE_OF_WORDS = 0.6


class Finishing:
    """Decides how a task ends, in a round in which the model has promised or --until passed."""

    def __init__(
        self, checks: Checks, round: Round, items: Items | None, assessment: Assessment
    ) -> None:
        self.checks = checks
        self.round = round
        self.items = items
        self.assessment = assessment
        self.loop = checks.loop
        self.past = Past(checks.rows)
        self.prover = Prover(checks)

    def run(self, *, is_promised: bool) -> None:
        prover = self.prover
        if not (is_promised or self._has_until_failed()):
            self.assessment.needs_promise = True
            prover.finish()
            return

        runs = [run for run in self.checks.runs if run.passed_apart_from_losses]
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
        self._conclude(verifying, doubts)

    def _has_until_failed(self) -> bool:
        until = self.loop.options.until
        if not until or until in self.checks.evidence.ever_failed:
            return True
        first = self.prover.start_run(until)
        return bool(first and first.was_ever_red)

    def _passes_holdout(self) -> bool:
        options = self.loop.options
        self.checks.announce("running the holdout")
        result = self.checks.context.run(options.holdout, options.timeout, see_through_pipes=True)
        known = self.past.start.holdout_tests
        return holdout.passes(result, known, allow_fewer=options.allow_fewer_tests)

    def _about_items(self, verifying: list[str]) -> list[str]:
        if unproved := self.items.unproved(verifying) if self.items else []:
            return [f"no check confirms {text.some(unproved)}"]
        plans = checklist.named_in_task(self.checks.context.project, self.loop)
        return [f"{path} still has open boxes" for path in plans]

    def _conclude(self, verifying: list[str], doubts: Doubts) -> None:
        assessment = self.assessment
        lack = _NO_EVIDENCE if self.checks.runs or self.loop.options.holdout else _NO_CHECK
        if lack == _NO_EVIDENCE and not self.prover.has_snapshots:
            lack = "there is no snapshot of the start's code to run the checks on"
        reasons = [*(doubts.weakened or ([] if verifying else [lack])), *doubts.others]
        was_refused = any(row.is_approved is False for row in self.past.reviews)
        if was_refused and not reasons:
            reasons.append("the reviewer refused an earlier version")
        found = self._review(reasons) if reasons or self.loop.options.review else None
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
                _put_to_user(assessment, doubts.weakened, Offer(covers_check_files=True))
            return

        for run in self.checks.runs:
            run.objection, run.has_lost_tests = "", False
        stands = not doubts.weakened and (is_approved or not was_refused)
        if verifying and stands:
            tests = "with today's tests, " if self.prover.needs_new_tests else ""
            why = f"{tests}the start's code fails {text.some(verifying)}, and today's passes"
            self._end(Proof.VERIFIED, why, [] if is_approved else reasons)
        elif is_approved:
            self._end(Proof.REVIEWED, f"the reviewer approved, though {reasons[0]}", reasons[1:])
        elif was_refused:
            why = "the reviewer refused it and never approved, so it is the model's word"
            self._end(Proof.UNVERIFIED, why, reasons)
        else:
            self._end(Proof.UNVERIFIED, f"{reasons[0]}, so it is the model's word", reasons[1:])

    def _end(self, proof: Proof, why: str, remarks: list[str]) -> None:
        self.assessment.done = End(EndReason.DONE, why, proof=proof)
        self.assessment.tell_user(*(Concern.DOUBT.about(why=each) for each in remarks))

    def _review(self, reasons: list[str]) -> Review | None:
        """None if there is no reviewer to be had."""
        options, context = self.loop.options, self.checks.context
        reviewer = self.round.reviewer
        if options.reviewer:
            reviewer = review.by_program(context, options.reviewer)
        if not reviewer or options.no_review or self.past.has_used_up_refusals:
            return None
        if not self.prover.has_snapshots:
            self.assessment.review = Review(reasons="no snapshot of the files could be taken")
        elif self.prover.has_changed_scripts_of(options.reviewer):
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
            *self.prover.patch(),
            task=text.lines(*self.past.answers, self.loop.task, *self._plans()),
            results=text.lines(*results) or "There is no check.",
            reasons=text.lines(*map(text.sentence, reasons)) or prompts.REVIEW_ASKED,
            closing=text.clip("".join(self.round.reply[-1:]), _LONGEST_CLOSING),
        )
        self.checks.announce("the work is being reviewed")
        self.assessment.review = review.ask(context, reviewer, prompt)
        return self.assessment.review

    def _plans(self) -> list[str]:
        project = self.checks.context.project
        named = checklist.named_in_task(project, self.loop, even_if_done=True)
        return [f"\n{path}:\n{files.read_text(project.root / path)}" for path in named]


def at_models_pause(
    checks: Checks, items: Items | None, question: str, assessment: Assessment
) -> None:
    """Work out what the user could accept, and show it to them."""
    evidence, prover = checks.evidence, Prover(checks)
    # A slow suite must not hold up a question about something else.
    was_refused = any(run.objection for run in evidence.last_run.values())
    is_about_checks = was_refused or bool(_ABOUT_CHECKS.search(question))
    checks.run_counting_ones(slow_ones_too=is_about_checks)
    if is_about_checks:
        checks.run_all()
    for run in checks.runs:
        if run.failures and is_about_checks:
            prover.start_run(run.command)
    weakened = prover.doubts(checks.runs).weakened
    prover.finish()

    refused = [run for run in checks.runs if run.objection and not run.errors]
    losses = [f"{run.name}: {run.objection}" for run in refused] + weakened
    if assessment.vanished_items:
        losses.append(f"gone from the checklist: {text.some(assessment.vanished_items, 20)}")
    tests, still_open = evidence.waivable_tests, items.open if items else []
    named = [name for name in tests if _is_named(_last_part(name), question)]
    named += [label for label in still_open if _has_most_words(question, label)]
    unnamed = [] if named or losses else [*tests, *still_open]
    covers = bool(weakened) or any(run.ci for run in refused)
    if losses or named or unnamed:
        _put_to_user(assessment, losses, Offer(named, unnamed, covers_check_files=covers))


def _last_part(test: str) -> str:
    """`test_login` of `tests/test_db.py::test_login[admin]`, or of `test_db.Users.test_login`."""
    return re.split(r"::| > | › |(?<=\w)\.(?=\w+$)", re.sub(r"\[.*| \(.*\)$", "", test))[-1]


def _is_named(name: str, question: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", question))


def _has_most_words(question: str, label: str) -> bool:
    words = set(re.findall(r"\w{3,}", checklist.split(label)[0].casefold()))
    shared = words.intersection(re.findall(r"\w{3,}", question.casefold()))
    return bool(words) and len(shared) >= _SHARE_OF_WORDS * len(words)


def _put_to_user(assessment: Assessment, losses: list[str], offer: Offer) -> None:
    assessment.losses, assessment.offer = losses, offer
    if offer.unnamed:
        opening = "If these need not be done, `iloop accept` or /iloop:accept waives them:"
    else:
        opening = 'To accept this, answer just "yes", or use /iloop:accept or `iloop accept`:'
    listed = _describe(losses, offer.waives or offer.unnamed)
    assessment.notice = text.lines(opening, *(f"  {each}" for each in listed), assessment.notice)


def _describe(losses: list[str], waived: list[str]) -> list[str]:
    return [*losses, f"going without {text.some(waived, _MOST_LISTED)}"] if waived else losses


def accept(project: Project, loop: Loop, names: list[str]) -> str:
    """`iloop accept`: what the last pause has put to the user, or else the named things."""
    if loop.bindings:
        raise IloopError(Problem.ACCEPT_IN_CAMPAIGN)
    with locks.state(project):
        past = Past(history.rows_of(project, loop.progress.id))
        waivable = list(past.evidence.waivable_tests)
        waivable += Items(project, loop, past.rows).open if loop.options.task_file else []
        if names:
            row = _row(loop, [], [each for name in names for each in _matching(name, waivable)])
        elif (asked := past.unanswered) and (asked.losses or asked.offer):
            row = _accepting(loop, asked, unnamed_too=True)
        else:
            raise IloopError(Problem.NOTHING_TO_ACCEPT, choices=_how_to_waive(waivable))
        history.journal(project).append(row)
    return row.answer


def _matching(name: str, waivable: list[str]) -> list[str]:
    found = [each for each in waivable if name in (each, _last_part(each))]
    found = found or [each for each in waivable if _is_named(name, each)]
    if not (name.strip() and found):
        raise IloopError(Problem.CANNOT_WAIVE, name=[name], choices=_how_to_waive(waivable))
    return found


def _how_to_waive(waivable: list[str]) -> str:
    if not waivable:
        return ""
    return f"`iloop accept NAME` waives any of these: {text.some(waivable, _MOST_LISTED)}"


def _accepting(loop: Loop, asked: IterationRow, *, unnamed_too: bool) -> AcceptRow:
    offer = asked.offer or Offer(covers_check_files=True)
    row = _row(loop, asked.losses, offer.waives + (offer.unnamed if unnamed_too else []))
    row.accepts = True
    row.version = asked.version if offer.covers_check_files else ""
    row.dropped_items = asked.vanished_items
    return row


def _row(loop: Loop, losses: list[str], waived: list[str]) -> AcceptRow:
    row = AcceptRow.of(loop)
    row.waived = waived
    row.answer = f"Accepted: {'; '.join(_describe(losses, waived))}."
    return row


def take_answer(project: Project, loop: Loop, row: ResumeRow, removed: list[str]) -> str:
    """Act on what the user said at a resume. `removed` are the items gone during the pause."""
    past = Past(history.rows_of(project, loop.progress.id))
    asked = past.unanswered
    lines = []
    by_model = past.iterations[-1].vanished_items if past.iterations else []
    row.dropped_items = [item for item in removed if item not in by_model]
    if row.dropped_items:
        lines.append(f"You have dropped from the checklist: {text.some(row.dropped_items)}.")

    listed = _describe(asked.losses, asked.offer.waives if asked.offer else []) if asked else []
    if asked and listed and _YES.fullmatch(row.answer):
        accepted = _accepting(loop, asked, unnamed_too=False)
        history.journal(project).append(accepted)
        lines.append(accepted.answer)
    elif listed:
        lines.append(f"Not accepted: {'; '.join(listed)}.")
    return text.lines(*lines)
