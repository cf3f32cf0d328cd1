"""One step of a loop, which every driver takes when the model's turn ends."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

from iloop import prompts
from iloop.loop import briefing, checks, decision, history, signals, statefile, stopping
from iloop.loop.driver import DriverKind, HostLimits
from iloop.loop.kinds import work_of
from iloop.loop.results import Continue, Ended, Paused, StepResult
from iloop.loop.rows import EndReason, EndRow, IterationRow
from iloop.loop.signals import Signals
from iloop.loop.state import Loop
from iloop.loop.work import Assessment, End, Round, Work
from iloop.readers.excerpt import excerpt
from iloop.record import aside, locks
from iloop.record.approvals import Permit
from iloop.record.locks import StateLock, TreeLock
from iloop.record.project import Project
from iloop.system import places, text
from iloop.system.errors import Cancelled
from iloop.system.result import CommandResult

_MOST_FILES_JOURNALED = 200


def step(lock: TreeLock, loop: Loop, round: Round, host: HostLimits) -> StepResult:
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
    results = []
    try:
        assessment = work.assess(lock, permit, round, sent, cancelled)
        if assessment.counts and not (sent.leaving or assessment.pause):
            claims_done = (sent.promised or assessment.claims_done) and not assessment.objection
            results = checks.run(lock, permit, loop, claims_done, cancelled)
    except Cancelled:
        return stopped_meanwhile(project, loop)
    if results:
        assessment.notice = text.lines(assessment.notice, work.after_checks(lock, permit))
    if aside.has_notices(project):
        assessment.notice = text.lines(assessment.notice, aside.take_notices(lock))
    _explain_refusal(assessment, results, sent.promised)

    # The user may have cancelled, paused or edited the loop while those commands ran.
    result = None
    with statefile.latest(project, loop) as (state_lock, latest):
        if latest and latest.active and latest.terms == loop.terms:
            result = _act(state_lock, latest, round, sent, assessment, results, host)
    if latest and latest.terms != loop.terms:
        return stopping.pause_for_approval(project, latest)
    if isinstance(result, Ended):
        return _finish(lock, permit, work, result)
    return result or stopped_meanwhile(project, loop)


def _act(
    lock: StateLock,
    loop: Loop,
    round: Round,
    sent: Signals,
    assessment: Assessment,
    results: list[CommandResult],
    host: HostLimits,
) -> StepResult:
    # Journaled only along with what follows from it, so that a kill cannot have it counted again.
    row = _count(loop, round, assessment, results)
    checks_passed = results[-1].passed if results else None
    decided = decision.decide(loop, sent, assessment, checks_passed, host)
    if isinstance(decided, End):
        ended = stopping.end(lock, loop, decided, row)
        lines = [assessment.notice, ended.message]
        if results and ended.reason is not EndReason.DONE:
            lines.append(f"Last: {assessment.status}.")
        return Ended(ended.reason, text.lines(*lines))
    if decided:
        if decided.counts:
            loop.iteration += 1
        paused = stopping.pause(lock, loop, decided, row)
        return Paused(text.lines(assessment.notice, paused.message))
    if assessment.counts:
        loop.iteration += 1
    loop.status = assessment.status or "working"
    prompt = briefing.prompt(
        lock.project,
        loop,
        host,
        full=loop.driver.kind is DriverKind.RUN,
        feedback=assessment.feedback,
        correction=briefing.correction(loop, sent) or round.note,
    )
    loop.progress.hints = []
    statefile.save(lock, loop)
    history.journal(lock.project).append(row)
    return Continue(prompt, assessment.notice)


def _explain_refusal(assessment: Assessment, results: list[CommandResult], promised: bool) -> None:
    """Add to the status and the feedback why the loop is not done, if it was thought to be."""
    output = ""
    if results and not results[-1].passed:
        why = results[-1].summary
        output = excerpt(results[-1])
    elif promised and assessment.objection:
        why = assessment.objection
    else:
        return
    if promised:
        status = f"promise refused: {why}"
        feedback = prompts.REFUSED.format(why=why)
    else:
        status = f"not done: {why}"
        feedback = prompts.NOT_YET.format(why=why)
    assessment.status = "; ".join(filter(None, [assessment.status, status]))
    assessment.feedback = text.lines(assessment.feedback, feedback, output)


def _count(
    loop: Loop, round: Round, assessment: Assessment, results: list[CommandResult]
) -> IterationRow:
    progress = loop.progress
    seconds_before = progress.seconds
    loop.count_time()
    loop.driver = round.driver
    progress.tokens += round.tokens
    progress.cost_usd += round.cost_usd
    progress.retries = 0
    if round.used_tools is False:
        progress.idle_rounds += 1
    else:
        progress.idle_rounds = 0
    signature = places.key(ascii([assessment.signature, round.reply]))
    if signature == progress.last_round:
        progress.same_rounds += 1
    else:
        progress.same_rounds = 1
    progress.last_round = signature
    return IterationRow(
        loop_id=progress.id,
        iteration=loop.iteration,
        seconds=float(f"{progress.seconds - seconds_before:.3f}"),
        tokens=round.tokens,
        cost_usd=round.cost_usd,
        files=assessment.files[:_MOST_FILES_JOURNALED],
        status=assessment.status,
        checks=[{"command": each.command, "exit_code": each.exit_code} for each in results],
    )


def end_if_spent(lock: TreeLock, loop: Loop) -> Ended | None:
    """End the loop if rounds that did not count have used up its time or money."""
    project = lock.project
    permit = stopping.permit(project, loop)
    with statefile.latest(project, loop) as (state_lock, latest):
        if not latest:
            return None
        latest.count_time()
        reached = decision.limit(latest, counts=False)
        if not reached:
            return None
        ended = stopping.end(state_lock, latest, reached)
    return _finish(lock, permit, work_of(project, loop), ended)


def _finish(lock: TreeLock, permit: Permit | None, work: Work, ended: Ended) -> Ended:
    if permit:
        closing = work.on_finish(lock, permit)
    else:
        skipped = "Its commands are not the ones you approved, so nothing more was run."
        closing = text.lines(skipped, work.on_cancel())
    return Ended(ended.reason, text.lines(ended.message, closing))


def cancellation(project: Project, loop: Loop) -> Callable[[], bool]:
    """A cheap test of whether the user has cancelled, paused or replaced this loop."""
    last_read = None

    def cancelled() -> bool:
        nonlocal last_read
        try:
            written = project.paths.state_file.stat().st_mtime_ns
        except FileNotFoundError:
            return True
        if written != last_read:
            with suppress(statefile.Damaged):  # Perhaps an editor is halfway through saving it.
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
