"""What a round leads to. Nothing here does I/O or reads a clock."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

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
    after = replace(loop, progress=replace(loop.progress))
    after.progress.seconds = seconds + _SECONDS_TO_COUNT
    after.charge(round.tokens, round.cost_usd)
    return limit(after, counts=True) is not None


class Limit(NamedTuple):
    reason: EndReason
    """Its value is also the key of the option."""
    allowed: float
    used: float
    show: Callable[[Any], str]

    @property
    def flag(self) -> str:
        return f"--{self.reason.replace('_', '-')}"

    @property
    def is_spent(self) -> bool:
        return 0 < self.allowed <= self.used


def limits(loop: Loop, iterations_used: int) -> list[Limit]:
    options, used = loop.options, loop.progress
    iterations, tokens = (partial(text.counted, noun=noun) for noun in ("iteration", "token"))
    return [
        Limit(EndReason.MAX_ITERATIONS, options.max_iterations, iterations_used, iterations),
        Limit(EndReason.MAX_TIME, options.max_time, used.seconds, clock.span),
        Limit(EndReason.MAX_TOKENS, options.max_tokens, used.tokens, tokens),
        Limit(EndReason.MAX_BUDGET_USD, options.max_budget_usd, used.cost_usd, "${:g}".format),
    ]


def limit(loop: Loop, counts: bool) -> End | None:
    """The limit that has been reached, if any. `counts` says whether an iteration was just used."""
    for each in limits(loop, loop.iteration if counts else 0):
        if each.is_spent and each.reason is EndReason.MAX_ITERATIONS and loop.bindings:
            return End(EndReason.BUDGET, f"the budget of {each.allowed} is spent")
        if each.is_spent:
            return End(each.reason, f"the limit of {each.show(each.allowed)} was reached")
    return None


def _stall(loop: Loop, counts: bool, host: HostLimits) -> Pause | None:
    allowed = loop.options.max_stalls
    idle = loop.progress.idle_rounds
    same = loop.progress.same_rounds
    if 0 < allowed <= idle or 0 < host.idle_rounds <= idle:
        return Pause(f"stalled: {text.counted(idle, 'round')} without using a tool", counts=counts)
    if allowed and same >= max(allowed, 2):  # One round is always the same as itself.
        return Pause(f"stalled: {same} rounds of the same reply and the same files", counts=counts)
    return None
