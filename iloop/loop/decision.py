"""What a round leads to. Nothing here does I/O or reads a clock."""

from __future__ import annotations

from dataclasses import replace

from iloop.loop.signals import Signals
from iloop.loop.state.history import EndReason
from iloop.loop.state.lifecycle import End, Pause
from iloop.loop.state.loop import HostLimits, Loop, Phase
from iloop.loop.work import Assessment, Round
from iloop.system import clock, text

_SECONDS_TO_COUNT = 1


def decide(
    loop: Loop,
    signals: Signals,
    assessment: Assessment,
    checks_passed: bool | None,
    host: HostLimits,
) -> End | Pause | None:
    """`checks_passed` is None if no check ran. None in return means that the loop goes on."""
    if signals.abort is not None:
        return End(EndReason.ABORTED, f"the model gave up: {signals.abort or 'no reason given'}")
    if assessment.pause:
        return assessment.pause
    if signals.pause is not None:
        return Pause(f"needs your answer: {signals.pause}".rstrip(": "), Phase.QUESTION)
    if may_finish(loop, signals, assessment, checks_passed):
        why = f"{text.some(loop.options.checks)} passed" if checks_passed else "the model promised"
        return assessment.done or End(EndReason.DONE, why)
    is_disproved = assessment.claims_done and checks_passed is False
    if assessment.end and not is_disproved:
        return assessment.end
    if reached := limit(loop, assessment.counts):
        return reached._replace(checks_pass=bool(checks_passed))
    return _stall(loop, assessment.counts, host)


def may_finish(
    loop: Loop, signals: Signals, assessment: Assessment, checks_passed: bool | None
) -> bool:
    if loop.options.until:
        is_due = signals.promised or not assessment.needs_promise
        return is_due and bool(checks_passed) and not assessment.is_vetoed
    return signals.promised and not assessment.objection and checks_passed is not False


def is_last_round(loop: Loop, round: Round, seconds: float) -> bool:
    """Whether a limit will be reached once this round is counted."""
    progress = replace(
        loop.progress,
        seconds=seconds + _SECONDS_TO_COUNT,
        tokens=loop.progress.tokens + round.tokens,
        cost_usd=loop.progress.cost_usd + round.cost_usd,
    )
    return limit(replace(loop, progress=progress), counts=True) is not None


def limit(loop: Loop, counts: bool) -> End | None:
    """The limit that has been reached, if any. `counts`: whether an iteration was just used."""
    options = loop.options
    if counts and 0 < options.max_iterations <= loop.iteration:
        if loop.bindings:
            return End(EndReason.BUDGET, f"the budget of {options.max_iterations} is spent")
        return _reached(EndReason.MAX_ITERATIONS, text.counted(options.max_iterations, "iteration"))
    if 0 < options.max_time <= loop.progress.seconds:
        return _reached(EndReason.MAX_TIME, clock.span(options.max_time))
    if loop.is_out_of_tokens():
        return _reached(EndReason.MAX_TOKENS, text.counted(options.max_tokens, "token"))
    if 0 < options.max_budget_usd <= loop.progress.cost_usd:
        return _reached(EndReason.MAX_BUDGET_USD, f"${options.max_budget_usd:g}")
    return None


def _reached(reason: EndReason, amount: str) -> End:
    return End(reason, f"the limit of {amount} was reached")


def _stall(loop: Loop, counts: bool, host: HostLimits) -> Pause | None:
    allowed = loop.options.max_stalls
    idle = loop.progress.idle_rounds
    same = loop.progress.same_rounds
    if 0 < allowed <= idle or 0 < host.idle_rounds <= idle:
        return Pause(f"stalled: {text.counted(idle, 'round')} without using a tool", counts=counts)
    if allowed and same >= max(allowed, 2):  # One round is always the same as itself.
        return Pause(f"stalled: {same} rounds of the same reply and the same files", counts=counts)
    return None
