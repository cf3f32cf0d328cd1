"""One step of a loop, which every driver takes when the model's turn ends."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

from iloop.loop import briefing, decision, history, notices, signals, statefile, stopping
from iloop.loop.checks import LONGEST_PENDING, Checks
from iloop.loop.driver import DriverKind, HostLimits
from iloop.loop.kinds import work_of
from iloop.loop.results import Continue, Ended, Paused, StepResult
from iloop.loop.rows import CheckRun, EndReason, EndRow, IterationRow, LoopRow
from iloop.loop.signals import Signals
from iloop.loop.state import Loop, Progress
from iloop.loop.work import Assessment, End, Pause, Round, Work
from iloop.record import aside, locks
from iloop.record.approvals import Permit
from iloop.record.locks import StateLock, TreeLock
from iloop.record.project import Project
from iloop.system import clock, text
from iloop.system.errors import Cancelled

_MOST_FILES_JOURNALED = 200
_LONGEST_QUESTION = 300
_LONGEST_CLOSING = 1000


def step(lock: TreeLock, loop: Loop, round: Round, host: HostLimits) -> StepResult:
    """Raises Cancelled if the loop is paused or ended from outside before the round has counted."""
    project = lock.project
    work = work_of(project, loop)
    permit = stopping.permit(project, loop)  # Now, because an end withdraws the approval.
    with locks.state(project) as state_lock:
        ended = stopping.complete_interrupted_end(state_lock, loop)
    if ended:
        return _finish(lock, permit, work, ended)
    if not permit:
        return stopping.pause_for_approval(project, loop)

    sent = signals.read(round.reply, loop.options.promise)
    cancelled = cancellation(project, loop)
    checks = Checks(lock, permit, loop, cancelled)
    assessment = work.assess(lock, permit, round, sent, cancelled)
    checks.version = assessment.version
    checks.changed_files = assessment.files
    if assessment.counts and not assessment.pause:
        work.check(lock, checks, round, sent, assessment)
    assessment.counts &= round.counts
    if aside.has_notices(project):
        assessment.notice = text.lines(assessment.notice, aside.take_notices(lock))
    if checks.gave_up_waiting:
        assessment.pause = Pause(f"--until has been pending for {clock.span(LONGEST_PENDING)}")
    _explain(loop, assessment, checks, sent)

    # The user may have cancelled, paused or edited the loop while those commands ran.
    result = None
    with statefile.latest(project, loop) as (state_lock, latest):
        if latest and latest.active and latest.terms == loop.terms:
            result = _act(state_lock, latest, round, sent, assessment, checks, host)
    if latest and latest.terms != loop.terms:
        return stopping.pause_for_approval(project, latest)
    if isinstance(result, Ended):
        return _finish(lock, permit, work, result)
    if not result:
        raise Cancelled
    return result


def _act(
    lock: StateLock,
    loop: Loop,
    round: Round,
    sent: Signals,
    assessment: Assessment,
    checks: Checks,
    host: HostLimits,
) -> StepResult:
    # Journaled only along with what follows from it, so that a kill cannot have it counted again.
    rows = _count(loop, round, sent, assessment, checks.runs)
    decided = decision.decide(loop, sent, assessment, checks.passed, host)
    if isinstance(decided, End):
        ended = stopping.end(lock, loop, decided, *rows)
        lines = [assessment.notice, ended.message]
        if checks.runs and assessment.status and ended.reason is not EndReason.DONE:
            lines.append(f"Last: {assessment.status}.")
        if ended.reason.is_a_limit and not loop.bindings:
            lines.append(history.HOW_TO_GO_ON)
        return Ended(ended.reason, text.lines(*lines))
    if decided:
        if decided.counts:
            loop.iteration += 1
            loop.progress.is_unbegun = True
        paused = stopping.pause(lock, loop, decided, *rows)
        return Paused(text.lines(assessment.notice, paused.message))
    if assessment.counts:
        loop.iteration += 1
    loop.status = assessment.status or "working"
    correction = text.lines(briefing.correction(loop, sent), round.note)
    prompt = briefing.prompt(
        lock.project,
        loop,
        host,
        full=loop.driver.kind is DriverKind.RUN,
        feedback=assessment.feedback,
        correction=correction,
        unjournaled=rows,
    )
    headline = briefing.headline(loop, assessment.feedback, correction)
    loop.progress.mark_hints_as_sent()
    statefile.save(lock, loop)
    history.journal(lock.project).append(*rows)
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
        verdict = verdict[0].upper() + verdict[1:]
    assessment.feedback = text.lines(
        verdict and f"{verdict}.",
        assessment.advice,
        assessment.feedback,
        failure and failure.details,
    )


def _count(
    loop: Loop, round: Round, sent: Signals, assessment: Assessment, runs: list[CheckRun]
) -> list[LoopRow]:
    progress = loop.progress
    seconds_before = progress.seconds
    loop.count_time()
    loop.driver = round.driver
    progress.tokens += round.tokens
    progress.cost_usd += round.cost_usd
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
        checks=runs,
        version=assessment.version,
        new_items=assessment.new_items,
        vanished_items=assessment.vanished_items,
        losses=assessment.losses,
        trouble=text.one_line(round.trouble, 300),
    )
    if sent.pause is not None:
        row.question = text.one_line(sent.pause, _LONGEST_QUESTION) or "(nothing in particular)"
    if not loop.bindings:
        row.closing_words = _closing_words(round.reply)
    if not assessment.review:
        return [row]
    progress.tokens += assessment.review.tokens
    progress.cost_usd += assessment.review.cost_usd
    return [assessment.review, row]


def _count_stalls(progress: Progress, round: Round, assessment: Assessment) -> None:
    if round.used_tools is False:
        progress.idle_rounds += 1
    else:
        progress.idle_rounds = 0
    signature = round.signature(assessment.signature)
    if signature == progress.last_round and not assessment.may_hide_work:
        progress.same_rounds += 1
    else:
        progress.same_rounds = 1
    progress.last_round = signature


def _closing_words(reply: list[str]) -> str:
    words = text.plain("".join(reply[-1:])[-4 * _LONGEST_CLOSING :]).strip()
    if len(words) <= _LONGEST_CLOSING:
        return words
    return f"…{words[-_LONGEST_CLOSING:]}"


def end_if_spent(lock: TreeLock, loop: Loop) -> Ended | None:
    """End the loop if rounds that did not count have used up its time or money."""
    project = lock.project
    permit = stopping.permit(project, loop)
    loop.count_time()
    reached = decision.limit(loop, counts=False)
    if not reached:
        return None
    if permit and not loop.bindings:
        checks = Checks(lock, permit, loop, cancellation(project, loop))
        checks.run_all()
        reached = reached._replace(checks_pass=bool(checks.passed))
    with statefile.latest(project, loop) as (state_lock, latest):
        if not latest:
            return None
        ended = stopping.end(state_lock, latest, reached)
    return _finish(lock, permit, work_of(project, loop), ended)


def _finish(lock: TreeLock, permit: Permit | None, work: Work, ended: Ended) -> Ended:
    message = ended.message
    try:
        if permit:
            closing = work.on_finish(lock, permit)
        else:
            skipped = "Its commands are not the ones you approved, so nothing more was run."
            closing = text.lines(skipped, work.on_cancel())
        unsaid = [line for line in closing.splitlines() if line not in message.splitlines()]
        message = text.lines(message, *unsaid)
    finally:
        notices.of_end(lock.project, permit or Permit({}), message)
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
            with suppress(statefile.Damaged):  # The user may yet mend it.
                latest = statefile.load(project)
                if not (latest and latest.active and latest.progress.id == loop.progress.id):
                    return True
            last_read = written
        return False

    return cancelled


def stopped_meanwhile(project: Project, loop: Loop) -> StepResult:
    """The result of a step during which the loop was paused or ended from outside."""
    with statefile.latest(project, loop) as (lock, latest):
        if latest:
            return Paused(f"Loop {latest.status}")
        stopping.end_if_removed(lock)
    message = "Cancelled."
    if row := history.journal(project).last(EndRow):
        message = history.describe_end(row)
    return Ended(EndReason.CANCELLED, text.lines(message, work_of(project, loop).on_cancel()))
