"""The rounds of `iloop run`: asking a proposer, taking the step, and handling trouble."""

from __future__ import annotations

import os
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace

from iloop import prompts
from iloop.agents.agent import Answer, Denial, Trouble, TroubleKind
from iloop.loop import control, handover, step
from iloop.loop.decision import Round
from iloop.loop.start import starting
from iloop.loop.state import history, lifecycle, statefile
from iloop.loop.state.history import StartRow
from iloop.loop.state.lifecycle import Continue, Pause, Paused, StepResult
from iloop.loop.state.loop import Driver, DriverKind, HostLimits, Loop, Phase
from iloop.loop.task import checklist
from iloop.optimize import swap
from iloop.optimize.campaign.campaign import Campaign
from iloop.record import locks
from iloop.record.locks import FOREVER
from iloop.record.project import Project
from iloop.report import views
from iloop.run import backoff
from iloop.run.proposer import Proposed, Proposer
from iloop.system import failures, settings, text
from iloop.system.errors import Cancelled
from iloop.system.process import processes
from iloop.system.settings import Values
from iloop.tree import aside
from iloop.tree.tracker import Control

# The run pauses after this many rounds that had the same kind of trouble, and no progress.
_FRUITLESS_ROUNDS = 3
# For a new loop to take the tree, once a run has given way to it.
_SECONDS_TO_GIVE_WAY = 2
# No host forces this size, but it keeps each fresh context small.
_LIMITS = HostLimits(prompt_characters=9600, idle_rounds=0)


class Runner:
    def __init__(self, proposer: Proposer, wanted: Loop, say: Callable[[str], None]) -> None:
        self._proposer = proposer
        self._project = proposer.project
        self._agent = proposer.agent
        self._loop = wanted
        self._say = say
        self._driver = Driver(DriverKind.RUN, os.getpid(), processes.machine())
        self._session = f"run-{os.urandom(4).hex()}"
        self._fruitless: Counter[TroubleKind] = Counter()
        self._denials: list[Denial] = []
        self._warnings: set[str] = set()
        self._is_in_round = False

    def run(self, typed: Collection[str]) -> StepResult:
        """`typed` are the keys of the options that the user gave."""
        result = self._begin(typed)
        self._say(result.message)
        try:
            while isinstance(result, Continue):
                result = self._round_or_give_way(result.prompt)
        except Cancelled:
            if self._is_in_round:
                self._discard_unfinished("you paused the run")
            result = step.stopped_meanwhile(self._project, self._loop)
            self._say(result.message)
        except KeyboardInterrupt:
            self._pause("it was interrupted")
            raise
        except Exception as error:
            self._pause(failures.explain(error))
            raise
        finally:
            self._stop_proposers()
        return result

    def _stop_proposers(self) -> None:
        try:
            self._proposer.close()
            self._say(control.take_notices(self._project))
        finally:
            self._say(self._proposer.spending.settle(self._project, self._loop))

    def _begin(self, typed: Collection[str]) -> StepResult:
        wanted = self._loop
        self._proposer.require_measurable(wanted.options)
        replace = "replace" in typed
        old = None if replace else statefile.load(self._project)
        if old and old.is_underway:
            starting.require_no_loop(self._project)
        if old and old.driver.kind is DriverKind.RUN:
            self._settle_killed_round(old)
            checklist.refresh(self._project, old)
            if _is_same_request(self._project, old, wanted):
                limits = starting.adjustable(wanted.options)
                limits = {key: limits[key] for key in limits if key in typed}
                self._proposer.require_measurable(settings.updated(old.options, limits))
                return self._resume(limits)
        wanted.session_id = self._session
        wanted.driver = self._driver
        return starting.start(self._project, wanted, _LIMITS, replace=replace)

    def _settle_killed_round(self, old: Loop) -> None:
        project = self._project
        if project.paths.proposed_edit.exists():
            is_agents = self._proposer.is_own_edit(old)
            with locks.tree(project, locks.WAIT_FOR_CHECK):
                how = Control.BROKEN_OFF if is_agents else Control.UNSEEN
                handover.cut_short(project, old, how, "its run was killed")
                project.paths.proposed_edit.unlink()
                self._say(aside.take_notices(project))

    def _resume(self, options: Values) -> StepResult:
        result = starting.resume(
            self._project, self._session, self._driver, _LIMITS, approve=False, options=options
        )
        self._loop = statefile.load(self._project) or self._loop
        return result

    def _latest(self) -> Loop:
        with statefile.latest(self._project, self._loop) as loop:
            if not (loop and loop.active and loop.belongs_to(self._session)):
                raise Cancelled
        self._loop = loop
        return loop

    def _own_loop(self) -> Loop | None:
        loop = statefile.load(self._project)
        return loop if loop and loop.belongs_to(self._session) else None

    def _is_to_go_on(self) -> bool:
        loop = self._own_loop()
        return bool(loop and loop.phase is Phase.RETRYING)

    def _round_or_give_way(self, prompt: str) -> StepResult:
        """A start with --replace needs the tree, and may yet be refused."""
        try:
            return self._round(prompt)
        except Cancelled:
            if not self._is_to_go_on():
                raise
        self._say("Giving way to a new loop. If that does not start, this one goes on.")
        self._discard_unfinished("a new loop was to replace it")
        self._is_in_round = False
        self._stop_proposers()
        time.sleep(_SECONDS_TO_GIVE_WAY)
        return self._go_on()

    def _round(self, prompt: str) -> StepResult:
        project = self._project
        loop = self._latest()
        if not lifecycle.permit(project, loop):
            return self._report(lifecycle.pause_for_approval(project, loop))
        result: StepResult = Continue(prompt)
        troubles: dict[TroubleKind, Trouble] = {}
        self._is_in_round = True
        with locks.tree(project, FOREVER):
            cancelled = step.cancellation(project, loop)
            with closing(self._proposer.propose(loop, prompt, cancelled)) as proposals:
                for proposed in proposals:
                    trouble = self._tell_of_trouble(proposed)
                    if trouble and not _made_progress(proposed):
                        troubles[trouble.kind] = trouble
                    else:
                        self._fruitless.clear()
                        self._denials.clear()
                    result = self._take(proposed, trouble) or result
                    if not isinstance(result, Continue):
                        return result
        self._is_in_round = False
        return self._handle_troubles(troubles) or result

    def _tell_of_trouble(self, proposed: Proposed) -> Trouble | None:
        """Returns the worst of what went wrong with a round."""
        answer = proposed.answer
        if answer.warning not in self._warnings:
            self._warnings.add(answer.warning)
            self._say(answer.warning)
        if answer.stopped_tasks:
            self._say(
                f"Stopped what {self._agent.name} left running: {text.some(answer.stopped_tasks)}"
            )
        trouble = proposed.obstacle or answer.trouble
        if trouble and trouble.kind in (TroubleKind.FAILED, TroubleKind.CLASH):
            self._say(trouble.why)
        if not answer.denials:
            return trouble
        self._denials += answer.denials
        denied = f"{self._agent.name} was denied {_names(answer.denials)}"
        self._say(text.lines(f"{denied}.", self._agent.how_to_allow(answer.denials)))
        return trouble or Trouble(TroubleKind.DENIED, denied)

    def _take(self, proposed: Proposed, trouble: Trouble | None) -> StepResult | None:
        """Whatever went wrong, the model may have finished, so signals and checks come first."""
        answer = proposed.answer
        never_began = answer.is_broken_off and not (answer.reply or answer.used_tools)
        if trouble and (proposed.obstacle or never_began):
            control.charge(self._project, self._loop, answer.tokens, answer.cost_usd, trouble.why)
            return None
        round = Round(
            reply=answer.reply,
            driver=self._driver,
            reviewer=self._proposer.reviewer(self._loop),
            used_tools=answer.used_tools,
            tokens=answer.tokens,
            cost_usd=answer.cost_usd,
            note=_note_for_next_round(answer),
            can_fix=self._proposer.can_fix,
            trouble=trouble.why if trouble else "",
            counts=not trouble or _made_progress(proposed),
            tried=proposed.tried,
        )
        with self._proposer.spending.judging(self._project, self._loop, answer):
            loop = self._latest()
            result = step.step(self._project, loop, round, _LIMITS)
        if isinstance(result, Continue) and not loop.campaign:
            self._say(f"{loop.position}: {self._latest().status}")
        return self._report(result)

    def _report(self, result: StepResult) -> StepResult:
        self._say(result.message)
        if self._loop.campaign:
            views.refresh(Campaign(self._project, self._loop.campaign))
        return result

    def _handle_troubles(self, troubles: dict[TroubleKind, Trouble]) -> StepResult | None:
        """Pause or wait after a round that got nowhere. None if the run simply goes on."""
        if not troubles:
            return None
        if fatal := troubles.get(TroubleKind.FATAL):
            return self._pause(fatal.why)
        with locks.tree(self._project, FOREVER):
            if ended := step.end_if_spent(self._project, self._latest()):
                return self._report(ended)
        self._fruitless.update(troubles.keys())
        if busy := troubles.get(TroubleKind.BUSY):
            return self._wait_out(busy)
        if why := why_stuck(self._fruitless, troubles):
            paused = self._pause(why)
            self._say(self._agent.how_to_allow(self._denials))
            return paused
        return None

    def _wait_out(self, trouble: Trouble) -> StepResult:
        """The loop is paused meanwhile, so that what the user changes in that time is theirs."""
        earlier_tries = self._fruitless[TroubleKind.BUSY] - 1
        pause = backoff.pause(trouble.why, earlier_tries, trouble.ends_at)
        if pause.phase is not Phase.RETRYING:
            return self._pause(pause.why)
        self._stop_proposers()
        self._say(control.interrupt(self._project, self._loop, pause, None))
        if not backoff.sleep(self._project, self._loop):
            raise Cancelled
        return self._go_on()

    def _go_on(self) -> StepResult:
        """After a wait, unless a loop that is starting just now takes this one's place."""
        with self._holding_tree():
            if not self._is_to_go_on():
                raise Cancelled
            result = self._resume({})
        return result if isinstance(result, Continue) else self._report(result)

    @contextmanager
    def _holding_tree(self) -> Iterator[Loop | None]:
        """Yields this run's loop. If that is gone, the lock may be another's for hours."""
        with ExitStack() as stack:
            while self._own_loop():
                with suppress(locks.Busy):
                    stack.enter_context(locks.tree(self._project))
                    break
            yield self._own_loop()

    def _discard_unfinished(self, why: str) -> None:
        project = self._project
        with self._holding_tree() as loop:
            if not loop:
                return
            self._say(swap.recover(project))
            if self._proposer.may_undo_edit(self._loop):
                handover.cut_short(project, self._loop, Control.BROKEN_OFF, why)
                self._say(aside.take_notices(project))

    def _pause(self, why: str) -> Paused:
        loop = self._own_loop()
        if not loop:
            return Paused("")
        message = control.interrupt(self._project, loop, Pause(why), None)
        if loop.active:
            self._discard_unfinished("it was cut short")
        self._say(message)
        return Paused(message)


def why_stuck(fruitless: Counter[TroubleKind], troubles: dict[TroubleKind, Trouble]) -> str:
    """Why to pause, if one of this round's troubles has come up too often."""
    for kind in (TroubleKind.DENIED, TroubleKind.FAILED):
        if kind in troubles and fruitless[kind] >= _FRUITLESS_ROUNDS:
            return f"{fruitless[kind]} tries changed nothing; {troubles[kind].why}"
    return ""


def _made_progress(proposed: Proposed) -> bool:
    return proposed.changed_files and not (proposed.obstacle or proposed.answer.is_broken_off)


def _names(denials: list[Denial]) -> str:
    return text.some(dict.fromkeys(map(str, denials)), 3)


def _note_for_next_round(answer: Answer) -> str:
    notes = []
    if answer.denials:
        notes.append(prompts.WAS_DENIED.format(calls=_names(answer.denials)))
    if answer.trouble and answer.trouble.kind is TroubleKind.FAILED:
        notes.append(prompts.WAS_CUT_SHORT)
    if answer.stopped_tasks:
        notes.append(prompts.WAS_STOPPED.format(tasks=text.some(answer.stopped_tasks, 3)))
    return text.lines(*notes)


def _is_same_request(project: Project, old: Loop, wanted: Loop) -> bool:
    """The old loop's checks may have changed since it was started, and its task file's items."""
    as_started = replace(old.options, item_checks=wanted.options.item_checks)
    as_started.notify = wanted.options.notify
    rows = history.rows_of(project, old.progress.id)
    all_terms = [row.terms for row in rows if isinstance(row, StartRow)]
    checks = (wanted.options.until, wanted.options.verify)
    if checks in ((terms.get("until"), terms.get("verify", [])) for terms in all_terms):
        as_started.until, as_started.verify = checks
    if not old.campaign:  # A campaign loses nothing when a run with other limits takes over.
        as_started = settings.updated(as_started, starting.adjustable(wanted.options))
    return (old.task, old.bindings, as_started) == (wanted.task, wanted.bindings, wanted.options)
