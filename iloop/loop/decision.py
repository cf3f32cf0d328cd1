"""What a round leads to. Nothing here does I/O or reads a clock."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from iloop.loop.signals import Signals
from iloop.loop.state.history import EndReason, Offer
from iloop.loop.state.lifecycle import End, Pause
from iloop.loop.state.loop import Driver, HostLimits, Loop, Phase
from iloop.system import clock, places, text
from iloop.system.process.result import never
from iloop.system.quick import dataclass

if TYPE_CHECKING:
    from iloop.optimize.trial.trial import Tried
    from iloop.proof.review import Review, Reviewer


_SECONDS_TO_COUNT = 1


class Round(NamedTuple):
    """What the model did with one prompt, as its driver saw it."""

    reply: list[str]
    driver: Driver
    reviewer: Reviewer | None
    used_tools: bool | None = None
    """None when the driver cannot tell."""
    tokens: int = 0
    cost_usd: float = 0.0
    note: str = ""
    """For the next prompt."""
    can_fix: bool = True
    """Whether the same proposer gets to see the verdict, and could act on it."""
    trouble: str = ""
    """What went wrong with it, such as a timeout."""
    counts: bool = True
    """False if trouble kept it from getting anywhere. Its signals and the checks still hold."""
    has_input: Callable[[], bool] = never
    """Whether the user has typed something that waits for the turn to end."""
    has_subagent: bool = False
    """Whether one is still at work, and may yet change the files."""
    tried: Tried | None = None
    """The verdict on its experiment, if a node has given one."""

    def signature(self, of_files: str) -> str:
        """The same for two rounds with the same reply and the same files."""
        return places.key(ascii([of_files, self.reply]))


@dataclass
class Begun:
    """What a start or a resume has found on disk."""

    notice: str
    version: str = ""
    new_items: list[str] = field(default_factory=list)
    ticked_items: dict[str, str] = field(default_factory=dict)
    """The command of each ticked item, by its label."""
    vanished_items: list[str] = field(default_factory=list)
    changed_files: list[str] = field(default_factory=list)
    """The files that have changed since the last checkpoint."""
    held_out: list[str] | None = None


@dataclass
class Assessment:
    """What the loop's work makes of a round."""

    status: str = ""
    progress: str = ""
    """How far the loop has come, for the status and the model alike."""
    feedback: str = ""
    """For the model. Its first line is the verdict."""
    advice: str = ""
    """For the model, in view of the progress."""
    notice: str = ""
    """For the user."""
    objection: str = ""
    """Why no promise can count in this round."""
    is_vetoed: bool = False
    """Whether the objection holds against a passing --until too."""
    pause: Pause | None = None
    end: End | None = None
    counts: bool = True
    """Whether the round uses up an iteration."""
    files: list[str] = field(default_factory=list)
    signature: str = ""
    """A signature of the files, for noticing a stall."""
    may_hide_work: bool = False
    """Whether there may have been changes that the signature does not show."""
    version: str = ""
    new_items: list[str] = field(default_factory=list)
    vanished_items: list[str] = field(default_factory=list)
    losses: list[str] = field(default_factory=list)
    review: Review | None = None
    offer: Offer | None = None
    needs_promise: bool = False
    """Whether --until has passed all along, and so says nothing of the work."""
    done: End | None = None
    """How a task ends, if it may finish in this round."""

    @property
    def claims_done(self) -> bool:
        return bool(self.end and self.end.reason is EndReason.DONE)

    def tell_user(self, *notices: str) -> None:
        self.notice = text.lines(self.notice, *notices)

    def veto(self, objection: str, feedback: str) -> None:
        self.objection = objection
        self.is_vetoed = True
        self.feedback = text.lines(self.feedback, feedback)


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
            budget = text.counted(int(each.allowed), "experiment")
            return End(EndReason.BUDGET, f"the budget of {budget} is spent")
        if each.is_spent:
            return End(each.reason, f"the limit of {each.show(each.allowed)} was reached")
    return None


def _stall(loop: Loop, counts: bool, host: HostLimits) -> Pause | None:
    allowed = loop.options.max_stalls
    idle = loop.progress.idle_rounds
    same = loop.progress.same_rounds
    if 0 < allowed <= idle or 0 < host.idle_rounds <= idle:
        return Pause(f"stalled: {text.counted(idle, 'turn')} without using a tool", counts=counts)
    if allowed and same >= max(allowed, 2):  # One round is always the same as itself.
        return Pause(f"stalled: {same} turns with the same reply and the same files", counts=counts)
    return None
