"""`iloop run`: the driver that gives each iteration a fresh context."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

from iloop.agents import headless
from iloop.agents.agent import Answer, Trouble, TroubleKind
from iloop.loop import briefing, control, starting, statefile, step, stopping
from iloop.loop.driver import Driver, DriverKind, HostLimits
from iloop.loop.kinds import work_of
from iloop.loop.results import Continue, Paused, StepResult
from iloop.loop.state import Loop, ResumesOn
from iloop.loop.task import taskfile
from iloop.loop.work import Pause, Round
from iloop.optimize import experiment, recovery
from iloop.optimize.campaign import Campaign
from iloop.record import locks, phase
from iloop.record.locks import FOREVER, TreeLock
from iloop.report import views
from iloop.run import authorship, backoff
from iloop.run.parallel import ParallelProposers
from iloop.run.proposer import Proposer, Proposers
from iloop.run.single import SingleProposer
from iloop.system import clock, failures, processes, text
from iloop.system.errors import Cancelled

_FAILURES_IN_A_ROW = 3
# No host forces this size, but it keeps each fresh context small.
_LIMITS = HostLimits(prompt_characters=9600, idle_rounds=0)


class Runner:
    def __init__(self, proposer: Proposer, wanted: Loop, say: Callable[[str], None]) -> None:
        self._project = proposer.project
        self._agent = proposer.agent
        self._loop = wanted
        self._say = say
        self._driver = Driver(DriverKind.RUN, os.getpid(), processes.machine())
        self._session = f"run-{os.urandom(4).hex()}"
        self._proposers: Proposers = SingleProposer(proposer)
        if wanted.campaign and proposer.options.parallel > 1:
            self._proposers = ParallelProposers(proposer, Campaign(self._project, wanted.campaign))
        self._failures = 0
        self._waits = 0
        self._is_in_round = False

    def run(self, *, replace: bool = False) -> StepResult:
        result = self._begin(replace)
        self._say(result.message)
        try:
            while isinstance(result, Continue):
                result = self._round(result.prompt)
        except Cancelled:
            latest = statefile.load(self._project)
            if self._is_in_round and latest and latest.belongs_to(self._session):
                self._discard_unfinished("you paused its round")
            result = step.stopped_meanwhile(self._project, self._loop)
            self._say(result.message)
        except KeyboardInterrupt:
            self._pause("it was interrupted")
            raise
        except Exception as error:
            self._pause(failures.explain(error))
            raise
        finally:
            self._proposers.close()
        return result

    def _begin(self, replace: bool) -> StepResult:
        wanted = self._loop
        old = None if replace else statefile.load(self._project)
        if old and old.is_underway:
            starting.require_no_loop(self._project)
        if old and old.driver.kind is DriverKind.RUN:
            if old.campaign:
                self._withdraw_edit_of_killed_run(Campaign(self._project, old.campaign))
            taskfile.refresh(self._project, old)
            if _is_same_request(old, wanted):
                return self._resume()
        wanted.session_id = self._session
        wanted.driver = self._driver
        return starting.start(self._project, wanted, _LIMITS, replace=replace)

    def _withdraw_edit_of_killed_run(self, campaign: Campaign) -> None:
        if authorship.is_proposers(campaign):
            permit = campaign.require_permit()
            with locks.tree(self._project, starting.WAIT_FOR_CHECK) as lock:
                experiment.withdraw(lock, permit, campaign, "its run was killed", DriverKind.RUN)

    def _resume(self) -> StepResult:
        result = starting.resume(self._project, self._session, self._driver, _LIMITS, approve=False)
        self._loop = statefile.load(self._project) or self._loop
        return result

    def _latest(self) -> Loop:
        with statefile.latest(self._project, self._loop) as (_, loop):
            if not (loop and loop.active and loop.belongs_to(self._session)):
                raise Cancelled
        self._loop = loop
        return loop

    def _round(self, prompt: str) -> StepResult:
        project = self._project
        loop = self._latest()
        if not stopping.permit(project, loop):
            return self._report(stopping.pause_for_approval(project, loop))
        result: StepResult = Continue(prompt)
        troubles = []
        self._is_in_round = True
        with locks.tree(project, FOREVER) as lock:
            phase.announce(lock, f"{loop.position}: {self._agent.name} is working")
            cancelled = step.cancellation(project, loop)
            with closing(self._proposers.propose(lock, loop, prompt, cancelled)) as proposals:
                for answer, changed_files in proposals:
                    if answer.denials and not (answer.trouble or changed_files):
                        why = self._agent.describe_denials(answer.denials)
                        answer.trouble = Trouble(TroubleKind.FATAL, why)
                    if answer.trouble:
                        troubles.append(answer.trouble)
                        self._charge(answer, answer.trouble)
                        continue
                    result = self._step(lock, answer)
                    if not isinstance(result, Continue):
                        return result
        self._is_in_round = False
        return self._handle_troubles(troubles) or result

    def _step(self, lock: TreeLock, answer: Answer) -> StepResult:
        if answer.denials:
            self._say(f"Warning: {self._agent.describe_denials(answer.denials)}")
        loop = self._latest()
        round = Round(
            reply=answer.reply,
            driver=self._driver,
            reviewer=headless.opinion,
            used_tools=answer.used_tools,
            tokens=answer.tokens,
            cost_usd=answer.cost_usd,
            can_fix=self._proposers.can_fix,
        )
        result = step.step(lock, loop, round, _LIMITS)
        self._failures = 0
        self._waits = 0
        if isinstance(result, Continue) and not loop.campaign:
            self._say(f"{loop.position}: {self._latest().status}")
        return self._report(result)

    def _report(self, result: StepResult) -> StepResult:
        self._say(result.message)
        if self._loop.campaign:
            views.refresh(Campaign(self._project, self._loop.campaign))
        return result

    def _charge(self, answer: Answer, trouble: Trouble) -> None:
        """A round that led nowhere spends no iteration, but its money is gone."""
        control.charge(self._project, self._loop, answer.tokens, answer.cost_usd, trouble.why)
        if trouble.kind is not TroubleKind.FATAL:
            self._say(trouble.why)

    def _handle_troubles(self, troubles: list[Trouble]) -> StepResult | None:
        """None if the run can go on as if there had been none."""
        why = {trouble.kind: trouble.why for trouble in troubles}
        if not why:
            return None
        if TroubleKind.FATAL in why:
            return self._pause(why[TroubleKind.FATAL])
        loop = self._latest()
        self._discard_unfinished("its round failed")
        with locks.tree(self._project, FOREVER) as lock:
            if ended := step.end_if_spent(lock, loop):
                return self._report(ended)
        if TroubleKind.BUSY in why:
            return self._wait_out(why[TroubleKind.BUSY])
        if TroubleKind.FAILED not in why:
            return None
        self._failures += 1
        if self._failures >= _FAILURES_IN_A_ROW:
            cause = why[TroubleKind.FAILED]
            return self._pause(f"{self._failures} rounds in a row failed; {cause}")
        return Continue(briefing.prompt(self._project, loop, _LIMITS, full=True))

    def _wait_out(self, why: str) -> StepResult:
        """The loop is paused meanwhile, so that what the user changes in that time is theirs."""
        delay = backoff.delay(self._waits)
        if delay is None:
            return self._pause(f"the API stayed unavailable: {why}")
        self._waits += 1
        self._proposers.close()
        waiting = f"{text.one_line(why, 120)}; trying again in {clock.span(delay)}"
        control.pause_after_mishap(self._project, self._loop, Pause(waiting, ResumesOn.RETRY))
        self._say(f"Trying again in {clock.span(delay)}.")
        if not backoff.sleep(self._project, self._loop, delay):
            raise Cancelled
        result = self._resume()
        if isinstance(result, Continue):
            return result
        return self._report(result)

    def _discard_unfinished(self, why: str) -> None:
        permit = stopping.permit(self._project, self._loop)
        if not permit:
            return
        with locks.tree(self._project, FOREVER) as lock:
            self._say(recovery.recover(lock))
            if self._proposers.made_the_edit_on_disk():
                self._say(work_of(self._project, self._loop).discard_unfinished(lock, permit, why))

    def _pause(self, why: str) -> Paused:
        loop = statefile.load(self._project)
        if not (loop and loop.belongs_to(self._session)):
            return Paused("")
        message = control.pause_after_mishap(self._project, loop, Pause(why))
        if loop.active:
            self._discard_unfinished("its round was cut short")
        self._say(message)
        return Paused(message)


def _is_same_request(old: Loop, wanted: Loop) -> bool:
    """The old loop may have gained checks since it was started, and its task file new items."""
    verify = old.options.verify[: len(wanted.options.verify)]
    as_started = replace(old.options, verify=verify, item_checks=wanted.options.item_checks)
    return (old.task, old.bindings, as_started) == (wanted.task, wanted.bindings, wanted.options)
