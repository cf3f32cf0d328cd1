"""The work of a task loop.

Every Stop imports this, so what only some loops need is imported where it is used.
"""

from __future__ import annotations

import re
import shlex
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from iloop import prompts
from iloop.loop import changes, decision, history
from iloop.loop.checks import Checks
from iloop.loop.driver import DriverKind
from iloop.loop.rows import LoopRow, ResumeRow, StartRow
from iloop.loop.signals import Signals
from iloop.loop.state import Loop
from iloop.loop.work import Assessment, Begun, Guarded, Round
from iloop.record import locks
from iloop.record.approvals import Permit
from iloop.record.locks import TreeLock
from iloop.record.project import Project
from iloop.system import clock, text
from iloop.system.errors import IloopError

if TYPE_CHECKING:
    from iloop.loop.task.items import Items
    from iloop.loop.task.past import Past
    from iloop.record.protection import Protection

_MOST_ACCEPTED = 20
# The iterations from which the prompt gives each piece of advice.
_CHANGE_APPROACH_FROM = 4
_ROOT_CAUSE_FROM = 8


class TaskWork:
    def __init__(self, project: Project, loop: Loop, unjournaled: Sequence[LoopRow] = ()) -> None:
        self._project = project
        self._loop = loop
        self._unjournaled = unjournaled
        self._has_run_holdout = False

    @cached_property
    def _protection(self) -> Protection | None:
        patterns = self._loop.options.protect
        if self._loop.options.holdout:
            from iloop.record import held_out_files

            patterns = [*patterns, *held_out_files.patterns(self._project, self.held_out_files())]
        if not patterns:
            return None
        from iloop.record.protection import Protection

        return Protection(self._project, patterns)

    def _rows(self) -> list[LoopRow]:
        return [*history.rows_of(self._project, self._loop.progress.id), *self._unjournaled]

    def _past(self) -> Past:
        from iloop.loop.task.past import Past

        return Past(self._rows())

    @cached_property
    def _items(self) -> Items | None:
        if not self._loop.options.task_file:
            return None
        from iloop.loop.task.items import Items

        return Items(self._project, self._loop, self._rows())

    def begin(self, lock: TreeLock, permit: Permit) -> Begun:
        seen = changes.since_last_call(lock, afresh=True)
        begun = Begun(text.lines(self._about_unsaved(seen), self._protect(lock)), seen.version)
        begun.changed_files = seen.files
        if items := self._items:
            self._loop.status = "; ".join(filter(None, [self._loop.status, items.count]))
            begun.notice = text.lines(begun.notice, items.warning())
            begun.new_items = items.new
            begun.vanished_items = items.vanished
        return begun

    def _about_unsaved(self, seen: changes.Changes) -> str:
        from iloop.record import versions

        if not seen.version:
            return (
                f"Warning: no snapshot could be taken, so there is no way back: {seen.why_unsaved}"
            )
        version = versions.load(self._project, seen.version)
        if version.survey.is_partial:
            return (
                f"Note: outside git, snapshots hold only the first {versions.MOST_FILES:,} files."
            )
        if version.unsaved:
            names = text.some(version.unsaved, 3)
            return f"Note: too much is uncommitted, or unreadable, so snapshots leave out {names}."
        return ""

    def _protect(self, lock: TreeLock) -> str:
        if not self._protection:
            return ""
        progress = self._loop.progress
        lines = []
        is_resumed = bool(progress.id)
        if is_resumed and (changed := self._protection.changed(lock)):
            progress.accepted = sorted({*progress.accepted, *changed})[:_MOST_ACCEPTED]
            names = text.some(changed)
            lines.append(f"Protected files changed meanwhile, and stay as they are now: {names}.")
        return text.lines(*lines, self._protection.begin(lock))

    def assess(
        self,
        lock: TreeLock,
        permit: Permit,
        round: Round,
        signals: Signals,
        cancelled: Callable[[], bool],
    ) -> Assessment:
        progress = self._loop.progress
        assessment = self._undo_protected(lock)
        seen = changes.since_last_call(lock)
        assessment.files = seen.files
        assessment.signature = seen.signature
        assessment.version = seen.version
        if seen.version and seen.files:
            self._thin_out_large_files()
        if seen.why_unsaved and seen.files:
            unsaved = f"Warning: this iteration has no snapshot: {seen.why_unsaved}"
            assessment.notice = text.lines(assessment.notice, unsaved)
        if round.signature(seen.signature) == progress.last_round:
            began = time.time() - (clock.now() - progress.counted_at)
            assessment.may_hide_work = changes.may_have_missed_some(
                self._project, seen.survey, began
            )
        if committed := self._committed_protected(seen):
            names = text.some(committed, 3)
            assessment.feedback = text.lines(
                assessment.feedback, prompts.COMMITTED.format(paths=names)
            )
            if not set(committed).isdisjoint(seen.files):
                assessment.notice = text.lines(assessment.notice, _about_commit(committed))
                assessment.objection = "a change to protected files was committed"
        return assessment

    def check(
        self,
        lock: TreeLock,
        checks: Checks,
        round: Round,
        signals: Signals,
        assessment: Assessment,
    ) -> None:
        if self._items:
            assessment.new_items = self._items.new
            assessment.vanished_items = self._items.vanished
        if signals.abort is not None:
            return
        if self._items:
            self._items.assess(checks, assessment)
        if signals.pause is None:
            self._prove(lock, checks, round, signals, assessment)
        else:
            self._put_losses_to_user(lock, checks, signals.pause, assessment)
        if checks.runs or self._has_run_holdout or (self._items and self._items.count):
            # What the checks wrote is not the model's doing.
            changes.since_last_call(lock)
            if self._protection:
                self._protection.accept_changes(lock)
        self._add_progress(checks, assessment)

    def _prove(
        self,
        lock: TreeLock,
        checks: Checks,
        round: Round,
        signals: Signals,
        assessment: Assessment,
    ) -> None:
        loop = self._loop
        if loop.options.until or (signals.promised and not assessment.objection):
            checks.run_all()
        if checks.may_have_changed:
            checks.run_test_suites()  # For the trend.
        if decision.is_last_round(loop, round, loop.seconds):
            checks.run_all()
        if not decision.success(loop, signals, assessment, checks.passed):
            return
        if loss := self._loss_in_source(lock, checks):
            assessment.objection = loss
            assessment.is_vetoed = True
            assessment.feedback = text.lines(assessment.feedback, prompts.TESTS_MUST_STAY)
        elif loop.options.holdout:
            self._run_holdout(lock, checks, assessment)
        if loop.options.review and not assessment.is_vetoed:
            from iloop.loop.task.review import review

            review(lock, loop, round.reviewer, checks, assessment)

    def _run_holdout(self, lock: TreeLock, checks: Checks, assessment: Assessment) -> None:
        from iloop.loop.task import holdout

        self._has_run_holdout = True
        assessment.passed_holdout = holdout.passes(lock, self._loop, checks)
        if not assessment.passed_holdout:
            assessment.objection = "the holdout failed"
            assessment.is_vetoed = True
            assessment.feedback = text.lines(assessment.feedback, prompts.HOLDOUT_FAILED)

    def _loss_in_source(self, lock: TreeLock, checks: Checks) -> str:
        if self._loop.options.allow_fewer_tests or not checks.runs:
            return ""
        from iloop.loop.task import losses

        return losses.in_source(lock, checks)

    def _put_losses_to_user(
        self, lock: TreeLock, checks: Checks, question: str, assessment: Assessment
    ) -> None:
        # A slow suite must not hold up a question about something else.
        was_refused = any(run.objection for run in checks.evidence.last_run.values())
        is_about_tests = was_refused or bool(re.search("(?i)test|spec|skip|suite", question))
        checks.run_test_suites(slow_ones_too=is_about_tests)
        refused = [run for run in checks.runs if run.objection]
        losses = [f"{text.one_line(run.command, 80)}: {run.objection}" for run in refused]
        if in_source := self._loss_in_source(lock, checks):
            losses.append(in_source)
        if assessment.vanished_items:
            losses.append(f"gone from the checklist: {text.some(assessment.vanished_items)}")
        if losses:
            assessment.losses = losses
            opening = "Your answer also accepts this, unless it says no:"
            assessment.notice = text.lines(assessment.notice, opening, *(f"  {x}" for x in losses))

    def _add_progress(self, checks: Checks, assessment: Assessment) -> None:
        parts = []
        if self._items:
            parts.append(self._items.count)
        if self._loop.commands:
            from iloop.loop.task.trend import Trend

            trend = Trend(checks.rows, checks.evidence)
            trend.add(self._loop.iteration, checks.runs)
            parts.append(trend.describe())
            if trend.has_worsened:
                assessment.advice = prompts.GO_BACK
            elif checks.passed and not assessment.objection:
                assessment.advice = prompts.CHECKS_PASS
        assessment.progress = "; ".join(filter(None, parts))

    def discard_unfinished(self, lock: TreeLock, permit: Permit, why: str) -> str:
        return self._undo_protected(lock).notice

    def on_finish(self, lock: TreeLock, permit: Permit) -> str:
        from iloop.loop.task import summary

        lines = summary.of_checks(self._past())
        if self._items and self._items.open:
            lines.append(f"{self._items.count}. Still open: {text.some(self._items.open, 3)}")
        if accepted := self._loop.progress.accepted:
            lines.append(f"Note: protected files changed during a pause: {text.some(accepted)}.")
        return text.lines(*lines, self._about_files(lock))

    def on_cancel(self) -> str:
        with suppress(locks.Busy), locks.tree(self._project) as lock:
            lines = []
            if self._protection and (changed := self._protection.changed(lock)):
                lines.append(f"Protected files were changed, and stay so: {text.some(changed)}.")
            return text.lines(*lines, self._about_files(lock))
        return ""

    def _about_files(self, lock: TreeLock) -> str:
        from iloop.loop.task import summary
        from iloop.record.difference import Difference
        from iloop.system import launcher

        past = self._past()
        # The loop has ended already, and must be reported even if its snapshots cannot be read.
        with suppress(IloopError, OSError):
            seen = changes.since_last_call(lock)
            difference = Difference(lock, past.baseline, seen.version)
            lines = [*summary.of_files(difference), _about_commit(self._committed_protected(seen))]
            if difference.changes:
                back_to = "best" if past.trend.has_worsened else "baseline"
                iloop = self._project.in_shell(launcher.for_terminal())
                lines += [f"See it: {iloop} diff", f"Go back: {iloop} restore {back_to}"]
            return text.lines(*lines)
        return ""

    def instructions(self, *, full: bool, advise: bool) -> str:
        loop = self._loop
        lines = [prompts.PROTOCOL_BRIEF]
        if full:
            notes = self.own_notes().relative_to(self._project.root)
            lines = [prompts.PROTOCOL.format(notes=notes)]
        # Under `iloop run`, nobody is there to allow a command.
        if loop.lacks_a_check and loop.driver.kind is DriverKind.SESSION:
            lines.append(self._ask_for_check() if full else prompts.BIND_BRIEF)
        if self._items:
            lines.append(self._items.instructions())
        if advise:
            lines.append(_advice(loop))
        return text.lines(*lines)

    def _ask_for_check(self) -> str:
        from iloop.loop.task import suggestions

        found = suggestions.find(self._project)
        if not found:
            return prompts.BIND
        offers = [f"- {text.one_line(command)} (from {found[command]})" for command in found]
        return text.lines(prompts.BIND, prompts.OFFERS, *offers)

    def notes(self) -> str:
        from iloop.loop.task import memory

        return memory.recall(self._past(), self.own_notes())

    def held_out_files(self) -> list[Path]:
        from iloop.record import held_out_files

        options = self._loop.options
        visible = [*options.checks, shlex.quote(options.task_file)]
        found = held_out_files.find(self._project, [options.holdout], visible)
        # The command may run the very file that the task is about.
        about = {word.rstrip(".") for word in re.findall(r"[\w./-]+", self._loop.task)}
        return [path for path in found if self._project.relative(path) not in about]

    def held_out_records(self) -> list[Path]:
        return []

    def guarded(self) -> Guarded | None:
        checkpoint = self._protection and self._protection.checkpoint()
        if not (self._protection and checkpoint):
            return None
        return Guarded(self._protection.watch, checkpoint)

    def own_notes(self) -> Path:
        return self._project.paths.task_notes(self._loop.progress.id)

    def protects(self, path: str) -> bool:
        return bool(self._protection and path in self._protection.globs)

    def denial(self, path: str) -> str | None:
        if self.protects(path):
            return prompts.DENIED_PROTECTED.format(path=path)
        return None

    def _thin_out_large_files(self) -> None:
        from iloop.record import versions

        project = self._project
        store = versions.store(project)

        def needed() -> set[str]:
            """Those of the user's own versions, in every loop, and of this loop's best."""
            starts = history.journal(project).oldest_first(StartRow, ResumeRow)
            names = {row.version for row in starts}
            past = self._past()
            if past.trend.best is not None:
                names.add(past.version_after(past.trend.best))
            names = {name for name in names if project.paths.version(name).exists()}
            snapshots = (versions.load(project, name).snapshot for name in names)
            return {blob for snapshot in snapshots for blob in store.blobs(snapshot)}

        store.large_files.thin_out(needed)

    def _undo_protected(self, lock: TreeLock) -> Assessment:
        if not self._protection:
            return Assessment()
        changed, way_back = self._protection.undo_changes(lock)
        if not changed:
            return Assessment()
        return Assessment(
            status=f"protected files undone: {text.some(changed)}",
            feedback=prompts.UNDONE.format(paths=text.clip(text.some(changed, 3), 60)),
            notice=f"Undid changes to protected files: {text.some(changed)}. {way_back}",
            objection="protected files were changed",
        )

    def _committed_protected(self, seen: changes.Changes) -> list[str]:
        if not (self._protection and seen.survey):
            return []
        from iloop.record import versions

        begun = history.last_start(self._project, self._loop)
        if not (begun and self._project.paths.version(begun.version).exists()):
            return []
        start = versions.load(self._project, begun.version)
        return self._protection.committed(start.survey, seen.survey)


def _about_commit(paths: list[str]) -> str:
    if not paths:
        return ""
    return (
        f"Warning: a commit holds a change to the protected {text.some(paths)}. The checks ran "
        "without that change, so do not push before it is reverted."
    )


def _advice(loop: Loop) -> str:
    cap = loop.options.max_iterations
    if cap and loop.iteration > max(cap - 2, 1):
        return prompts.LAST_ROUNDS
    if loop.iteration >= _ROOT_CAUSE_FROM:
        return prompts.ROOT_CAUSE
    if loop.iteration >= _CHANGE_APPROACH_FROM:
        return prompts.CHANGE_APPROACH
    return ""
