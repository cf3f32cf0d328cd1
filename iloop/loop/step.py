"""One step of a loop, which every driver takes when the model's turn ends."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from iloop.loop import briefing, control, decision, signals
from iloop.loop.checks import Checks
from iloop.loop.decision import Assessment, Round
from iloop.loop.signals import Signals
from iloop.loop.state import history, lifecycle, statefile
from iloop.loop.state.history import EndReason, EndRow, IterationRow, LoopRow, ReviewRow
from iloop.loop.state.lifecycle import BeginTurn, Continue, End, Ended, Pause, Paused, StepResult
from iloop.loop.state.loop import DriverKind, HostLimits, Loop, Progress
from iloop.loop.work import work_of
from iloop.record import locks
from iloop.record.approvals import Context, Permit
from iloop.record.project import Project
from iloop.system import clock, text
from iloop.system.errors import Cancelled
from iloop.system.process.result import never
from iloop.tree import aside
from iloop.tree.tracker import Control

_MOST_FILES_JOURNALED = 200
_LONGEST_QUESTION = 300
_LONGEST_CLOSING = 1000


class _Judged(NamedTuple):
    round: Round
    sent: Signals
    assessment: Assessment
    checks: Checks


def step(project: Project, loop: Loop, round: Round, host: HostLimits) -> StepResult:
    """The caller holds the tree lock.

    Raises Cancelled if the loop is paused or ended from outside before the round has counted, and
    GaveWay if it is to be taken again later.
    """
    context = lifecycle.context(project, loop, cancellation(project, loop))  # An end withdraws it.
    with locks.state(project):
        ended = lifecycle.complete_interrupted_end(project, loop)
    if ended:
        return _finish(project, loop, context, ended)
    if not context:
        return lifecycle.pause_for_approval(project, loop)

    sent = signals.read(round.reply, loop.options.promise)
    checks = Checks(context, loop)
    assessment = work_of(project, loop).assess(checks, round, sent)
    assessment.counts &= round.counts
    assessment.tell_user(control.take_notices(project))
    if checks.obstacle:
        assessment.pause = Pause(checks.obstacle)
    _explain(loop, assessment, checks, sent)

    # The user may have cancelled, paused or edited the loop while those commands ran.
    result = None
    with statefile.latest(project, loop) as latest:
        if latest and latest.active and latest.terms == loop.terms:
            result = _act(project, latest, _Judged(round, sent, assessment, checks), host)
    if not result:
        aside.notify(project, assessment.notice)
    if latest and latest.terms != loop.terms:
        return lifecycle.pause_for_approval(project, latest)
    if isinstance(result, Ended):
        return _finish(project, loop, context, result)
    if not result:
        raise Cancelled
    return result


def _act(project: Project, loop: Loop, judged: _Judged, host: HostLimits) -> StepResult:
    round, sent, assessment, checks = judged
    # Journaled only along with what follows from it, so that a kill cannot have it counted again.
    rows = _count(loop, judged)
    loop = lifecycle.transition(loop, BeginTurn(loop.driver.turn.prompt_id), clock.now()) or loop
    decided = decision.decide(loop, sent, assessment, checks.passed, host)
    if isinstance(decided, End):
        ended = lifecycle.end(project, loop, decided, *rows)
        lines = [assessment.notice, ended.message]
        if not loop.bindings:
            lines.reverse()
        if checks.runs and assessment.status and ended.reason is not EndReason.DONE:
            lines.append(text.capitalized(f"{assessment.status}."))
        if ended.reason.is_a_limit and not loop.bindings:
            lines.append(history.HOW_TO_GO_ON)
        return Ended(ended.reason, text.lines(*lines))
    if decided:
        paused = lifecycle.pause(project, loop, decided, *rows)
        lines = [assessment.notice, paused.message]
        return Paused(text.lines(*(reversed(lines) if assessment.offer else lines)))
    if assessment.counts:
        loop.iteration += 1
    loop.status = assessment.status or "working"
    correction = text.lines(briefing.correction(loop, sent), round.note)
    prompt = briefing.prompt(
        project,
        loop,
        host,
        full=loop.driver.kind is DriverKind.RUN,
        feedback=assessment.feedback,
        correction=correction,
        unjournaled=rows,
    )
    headline = briefing.headline(loop, assessment.feedback, correction)
    loop.progress.mark_hints_as_sent()
    lifecycle.store(project, loop)
    history.journal(project).append(*rows)
    return Continue(prompt, assessment.notice, headline)


def _explain(loop: Loop, assessment: Assessment, checks: Checks, sent: Signals) -> None:
    """Add to the status and the feedback why the loop is not done, and how far it has come."""
    failure = checks.failure(loop.options.checks)
    has_passed = loop.options.until and checks.passed
    reasons = []
    if assessment.objection and (sent.promised or (assessment.is_vetoed and has_passed)):
        reasons.append(assessment.objection)
    if failure:
        reasons.append(failure.why)
    verdict = ""
    if reasons:
        opening = "promise refused" if sent.promised else "not done"
        verdict = f"{opening}: {'; '.join(reasons).rstrip('.')}"
    verdict = "; ".join(filter(None, [verdict, assessment.progress]))
    assessment.status = "; ".join(filter(None, [assessment.status, verdict]))
    if reasons:
        verdict = text.capitalized(verdict)
    assessment.feedback = text.lines(
        verdict and f"{verdict}.",
        assessment.advice,
        assessment.feedback,
        failure and failure.details,
    )


def _count(loop: Loop, judged: _Judged) -> list[LoopRow]:
    """Add the round to the loop's totals. Returns its rows for the journal."""
    round, sent, assessment, checks = judged
    progress = loop.progress
    seconds_before = progress.seconds
    loop.count_time(clock.now())
    loop.driver = round.driver
    loop.charge(round.tokens, round.cost_usd)
    if round.counts:
        progress.retries = 0
        progress.sent_hints = []
        _count_stalls(progress, round, assessment)
    progress.take_back_hints()
    row = IterationRow(
        loop_id=progress.id,
        iteration=loop.iteration,
        seconds=float(f"{progress.seconds - seconds_before:.3f}"),
        tokens=round.tokens,
        cost_usd=round.cost_usd,
        files=assessment.files[:_MOST_FILES_JOURNALED],
        status=assessment.status,
        checks=checks.runs,
        version=assessment.version,
        new_items=assessment.new_items,
        vanished_items=assessment.vanished_items,
        losses=assessment.losses,
        offer=assessment.offer,
        start_checks=checks.start_runs,
        trouble=text.one_line(round.trouble, 300),
    )
    if sent.pause is not None:
        row.question = text.one_line(sent.pause, _LONGEST_QUESTION) or "(nothing in particular)"
    elif assessment.offer and assessment.pause:
        row.question = text.one_line(assessment.pause.why, _LONGEST_QUESTION)
    if not loop.bindings:
        row.closing_words = _closing_words(round.reply)
    if not assessment.review:
        return [row]
    loop.charge(assessment.review.tokens, assessment.review.cost_usd)
    return [ReviewRow(progress.id, loop.iteration, *assessment.review), row]


def _count_stalls(progress: Progress, round: Round, assessment: Assessment) -> None:
    signature = round.signature(assessment.signature)
    is_repeat = signature == progress.last_round and not assessment.may_hide_work
    progress.idle_rounds = progress.idle_rounds + 1 if round.used_tools is False else 0
    progress.same_rounds = progress.same_rounds + 1 if is_repeat else 1
    progress.last_round = signature


def _closing_words(reply: list[str]) -> str:
    words = text.plain("".join(reply[-1:])[-4 * _LONGEST_CLOSING :]).strip()
    if len(words) <= _LONGEST_CLOSING:
        return words
    return f"…{words[-_LONGEST_CLOSING:]}"


def end_if_spent(project: Project, loop: Loop) -> Ended | None:
    """End the loop if rounds that did not count have used up its time or money."""
    context = lifecycle.context(project, loop, cancellation(project, loop))
    loop.count_time(clock.now())
    reached = decision.limit(loop, counts=False)
    if not reached:
        return None

    if context and not loop.bindings:
        checks = Checks(context, loop)
        checks.may_wait = False
        checks.run_all()
        reached = reached._replace(checks_pass=bool(checks.passed))
    with statefile.latest(project, loop) as latest:
        if not latest:
            return None
        ended = lifecycle.end(project, latest, reached)
    return _finish(project, loop, context, ended)


def _finish(project: Project, loop: Loop, context: Context | None, ended: Ended) -> Ended:
    message = ended.message
    try:
        if context:
            closing = work_of(project, loop).on_finish(context._replace(cancelled=never))
        else:
            skipped = "Its commands are not the ones you approved, so nothing more was run."
            closing = text.lines(skipped, control.after_cancel(project, loop))
        message = text.without_repeats(text.lines(message, closing))
    finally:
        lifecycle.send_end(project, context.permit if context else Permit({}), message)
    return Ended(ended.reason, message)


def cancellation(project: Project, loop: Loop) -> Callable[[], bool]:
    """A cheap test of whether the user has cancelled, paused or replaced this loop."""
    last_read = None

    def cancelled() -> bool:
        nonlocal last_read
        try:
            written = project.paths.state_file.stat().st_mtime_ns
        except FileNotFoundError:
            return not statefile.exists(project)
        if written != last_read:
            with suppress(statefile.Damaged):  # The user may yet fix it.
                latest = statefile.load(project)
                if not (latest and latest.active and latest.progress.id == loop.progress.id):
                    return True
            last_read = written
        return False

    return cancelled


def stopped_meanwhile(project: Project, loop: Loop) -> StepResult:
    """The result of a step during which the loop was paused or ended from outside."""
    with statefile.latest(project, loop) as latest:
        if not latest:
            lifecycle.end_if_removed(project)
    if latest:
        control.settle(project, loop, Control.INTERRUPTED)
        return Paused(text.lines(f"Loop {latest.status}", control.take_notices(project)))

    row = history.journal(project).last(EndRow)
    message = history.describe_end(row) if row else "Cancelled."
    return Ended(EndReason.CANCELLED, text.lines(message, control.after_cancel(project, loop)))
