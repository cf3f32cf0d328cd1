"""`iloop run`: the driver that gives each iteration a fresh context."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import closing

from iloop.agents import headless
from iloop.agents.headless import Answer, Trouble
from iloop.claude import turns
from iloop.loop import briefing, control, outcome, starting, statefile, step, work
from iloop.loop.outcome import Continue, Outcome, Pause
from iloop.loop.state import Loop, Seat
from iloop.loop.work import Round
from iloop.optimize import experiment, recovery
from iloop.optimize.campaign import Campaign
from iloop.record import phase
from iloop.record.project import Project
from iloop.report import views
from iloop.run import authorship, backoff, proposer
from iloop.run.parallel import Crew
from iloop.run.proposer import Launch
from iloop.run.single import Solo
from iloop.system import clock, errors, processes, text
from iloop.system.errors import Cancelled

_FAILURES_IN_A_ROW = 3


class Runner:
    def __init__(
        self, project: Project, wanted: Loop, launch: Launch, say: Callable[[str], None]
    ) -> None:
        self._project, self._loop, self._say = project, wanted, say
        self._seat = Seat(driver="run", pid=os.getpid(), machine=processes.machine())
        self._session = f"run-{os.urandom(4).hex()}"
        self._campaign = Campaign(project, wanted.campaign) if wanted.campaign else None
        self._team: Crew | Solo = Solo(project, launch)
        if self._campaign and launch.parallel > 1:
            self._team = Crew(Campaign(project, self._campaign.name), launch)
        self._failures = self._waits = 0
        self._is_in_round = False

    def run(self, *, replace: bool = False) -> Outcome:
        headless.program()
        result = self._begin(replace)
        self._say(result.message)
        try:
            while isinstance(result, Continue):
                result = self._round(result.prompt)
        except Cancelled:
            latest = statefile.load(self._project)
            if self._is_in_round and latest and latest.belongs_to(self._session):
                self._shelve("you paused its round")
            result = step.stopped_meanwhile(self._project, self._loop)
            self._say(result.message)
        except (KeyboardInterrupt, Exception) as error:
            self._halt(
                errors.explain(error) if isinstance(error, Exception) else "it was interrupted"
            )
            raise
        finally:
            self._team.close()
        return result

    def _begin(self, replace: bool) -> Outcome:
        project, wanted = self._project, self._loop
        paused = None if replace else statefile.load(project)
        if paused and paused.is_underway:
            starting.refuse_second(project)
        if paused and paused.seat.driver == "run":
            if paused.campaign and authorship.is_proposers(Campaign(project, paused.campaign)):
                with project.tree_lock(wait=15):
                    experiment.withdraw(
                        Campaign(project, paused.campaign), "its run was killed", "run"
                    )
            if (paused.task, paused.rules, paused.bindings) == (
                wanted.task,
                wanted.rules,
                wanted.bindings,
            ):
                return self._resume()
        wanted.session_id, wanted.seat = self._session, self._seat
        return starting.start(project, wanted, replace=replace)

    def _resume(self) -> Outcome:
        result = starting.resume(self._project, self._session, self._seat, approve=False)
        self._loop = statefile.load(self._project) or self._loop
        return result

    def _latest(self) -> Loop:
        with statefile.current(self._project, self._loop) as loop:
            if not (loop and loop.active and loop.belongs_to(self._session)):
                raise Cancelled
        self._loop = loop
        return loop

    def _round(self, prompt: str) -> Outcome:
        project, loop = self._project, self._latest()
        if not outcome.is_approved(project, loop):
            return self._report(outcome.hold_for_approval(project, loop))
        result: Outcome = Continue(prompt)
        troubles, self._is_in_round = [], True
        with project.tree_lock(wait=-1):
            phase.announce(project, f"{loop.position}: Claude is working")
            with closing(
                self._team.propose(loop, prompt, step.cancellation(project, loop))
            ) as answers:
                for answer, has_changed in answers:
                    if answer.denials and not (answer.trouble or has_changed):
                        answer.trouble = Trouble("fatal", proposer.describe_denials(answer))
                    if answer.trouble:
                        troubles.append(answer.trouble)
                        self._charge(answer, answer.trouble)
                    elif not isinstance(result := self._step(answer), Continue):
                        return result
        self._is_in_round = False
        return self._cope(troubles) or result

    def _step(self, answer: Answer) -> Outcome:
        if answer.denials:
            self._say(f"Warning: {proposer.describe_denials(answer)}")
        loop = self._latest()
        round = Round(answer.reply, self._seat, answer.used_tools, answer.tokens, answer.cost_usd)
        result = step.step(self._project, loop, round._replace(can_mend=self._team.can_mend))
        self._failures = self._waits = 0
        if isinstance(result, Continue) and not self._campaign:
            self._say(f"{loop.position}: {self._latest().status}")
        return self._report(result)

    def _report(self, result: Outcome) -> Outcome:
        self._say(result.message)
        if self._campaign:
            views.refresh(Campaign(self._project, self._campaign.name))
        return result

    def _charge(self, answer: Answer, trouble: Trouble) -> None:
        """A round that led nowhere spends no iteration, but its money is gone."""
        control.charge(self._project, self._loop, answer.tokens, answer.cost_usd, trouble.why)
        if trouble.kind != "fatal":
            self._say(trouble.why)

    def _cope(self, troubles: list[Trouble]) -> Outcome | None:
        why = {trouble.kind: trouble.why for trouble in troubles}
        if "fatal" in why:
            return self._halt(why["fatal"])
        if not why:
            return None
        loop = self._latest()
        self._shelve("its round failed")
        with self._project.tree_lock(wait=-1):
            if ended := step.finish_if_spent(self._project, loop):
                return self._report(ended)
        if "busy" in why:
            return self._wait_out(why["busy"])
        self._failures += "failed" in why
        if self._failures >= _FAILURES_IN_A_ROW:
            return self._halt(f"{self._failures} rounds in a row failed; {why['failed']}")
        return (
            Continue(briefing.prompt(self._project, loop, full=True)) if "failed" in why else None
        )

    def _wait_out(self, why: str) -> Outcome:
        """The loop is paused meanwhile, so that what the user changes in that time is theirs."""
        delay = backoff.delay(self._waits)
        if delay is None:
            return self._halt(f"the API stayed unavailable: {why}")
        self._waits += 1
        self._team.close()
        waiting = f"{text.one_line(why, 120)}; trying again in {clock.span(delay)}"
        turns.halt(self._project, self._loop, waiting, "retry")
        self._say(f"Trying again in {clock.span(delay)}.")
        if not backoff.sleep(self._project, self._loop, delay):
            raise Cancelled
        result = self._resume()
        return result if isinstance(result, Continue) else self._report(result)

    def _shelve(self, why: str) -> None:
        project, loop = self._project, self._loop
        if outcome.is_approved(project, loop):
            with project.tree_lock(wait=-1):
                recovery.recover(project)
                if self._team.made_the_edit_on_disk():
                    self._say(work.of(project, loop).shelve(why))

    def _halt(self, why: str) -> Pause:
        loop = statefile.load(self._project)
        if not (loop and loop.belongs_to(self._session)):
            return Pause("")
        paused = Pause(turns.halt(self._project, loop, why))
        if loop.active:
            self._shelve("its round was cut short")
        self._say(paused.message)
        return paused
