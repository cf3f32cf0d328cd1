"""The work of a task loop.

Every Stop imports this, so what only some loops need is imported where it is used.
"""

from __future__ import annotations

import re
import shlex
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from iloop import prompts
from iloop.concerns import Concern
from iloop.loop import changes, decision
from iloop.loop.checks import Checks, GaveWay
from iloop.loop.decision import Assessment, Begun, Round
from iloop.loop.signals import Signals
from iloop.loop.state import history
from iloop.loop.state.history import LoopRow, ResumeRow, StartRow
from iloop.loop.state.lifecycle import Pause
from iloop.loop.state.loop import DriverKind, Loop
from iloop.record.approvals import Context
from iloop.record.project import Project
from iloop.system import clock, files, text
from iloop.system.errors import IloopError
from iloop.tree import survey
from iloop.tree.tracker import Control, Fate

if TYPE_CHECKING:
    from iloop.loop.task.items import Items
    from iloop.loop.task.past import Past
    from iloop.tree.tracker import Tracker

_MOST_ACCEPTED = 20
# The iterations from which the prompt gives each piece of advice.
_CHANGE_APPROACH_FROM = 4
_ROOT_CAUSE_FROM = 8


class TaskWork:
    def __init__(self, project: Project, loop: Loop, unjournaled: Sequence[LoopRow] = ()) -> None:
        self._project = project
        self._loop = loop
        self._unjournaled = unjournaled
        self._changed: list[str] = []

    @cached_property
    def _tracker(self) -> Tracker | None:
        project = self._project
        patterns = self._loop.options.protect
        if self._loop.options.holdout:
            from iloop.proof import holdout

            patterns = [*patterns, *holdout.patterns(project, self.held_out_files())]
        if not patterns:
            return None

        from iloop.tree.scope import Scope
        from iloop.tree.snapshots import Snapshots
        from iloop.tree.tracker import Tracker

        snapshots = Snapshots(project, project.paths.loop_snapshots)
        return Tracker(snapshots, Scope(patterns, project.ignores_case), project.paths.protected)

    def tracker(self) -> Tracker | None:
        return self._tracker

    @cached_property
    def _rows(self) -> list[LoopRow]:
        return [*history.rows_of(self._project, self._loop.progress.id), *self._unjournaled]

    @cached_property
    def _past(self) -> Past:
        from iloop.loop.task.past import Past

        return Past(self._rows)

    @cached_property
    def _items(self) -> Items | None:
        if not self._loop.options.task_file:
            return None
        from iloop.loop.task.items import Items

        return Items(self._project, self._loop, self._rows, self._changed)

    def begin(self, context: Context) -> Begun:
        options = self._loop.options
        if options.push:
            from iloop.loop import remote_checks

            last = self._rows and changes.last_seen(self._project)
            left_by_model = last.survey.modified if last else {}
            remote_checks.require_ready_to_push(context, left_by_model, options.task_file)
        seen = changes.since_last_call(self._project, afresh=True)
        begun = Begun(text.lines(self._about_unsaved(seen), self._protect()), seen.version)
        begun.changed_files = seen.files
        begun.held_out = self.held_out_files()
        if items := self._items:
            self._loop.status = "; ".join(filter(None, [self._loop.status, items.count]))
            begun.notice = text.lines(begun.notice, items.describe())
            begun.ticked_items = items.ticked
            begun.new_items = items.new
            begun.vanished_items = items.vanished
        elif not self._rows:
            from iloop.loop.task import checklist

            plans = checklist.named_in_task(self._project, self._loop)
            begun.notice = text.lines(begun.notice, *(Concern.PLAN.about(file=it) for it in plans))
        return begun

    def _about_unsaved(self, seen: changes.Changes) -> str:
        from iloop.tree import versions

        if not seen.version:
            return Concern.NO_WAY_BACK.about(why=seen.why_unsaved)
        version = versions.load(self._project, seen.version)
        if version.survey.is_partial:
            return Concern.TOO_MANY_FILES.about(most=versions.MOST_FILES)
        if version.unsaved:
            names = text.some(version.unsaved, 3)
            return Concern.NOT_IN_SNAPSHOTS.about(files=names)
        return ""

    def _protect(self) -> str:
        """Protect the files as they are now. Returns what the user should know about that."""
        tracker = self._tracker
        if not tracker:
            return ""

        from iloop.tree import scope

        lines = []
        progress = self._loop.progress
        is_resumed = bool(self._rows)
        if is_resumed and (changed := tracker.unsettled()):
            progress.accepted = sorted({*progress.accepted, *changed})[:_MOST_ACCEPTED]
            lines.append(f"Protected files changed meanwhile, and stay so: {text.some(changed)}.")

        checkpoint = tracker.begin()
        protected = tracker.protected(checkpoint.snapshot)
        targets = scope.follow_links(self._project, protected)
        if targets.inside:
            checkpoint.snapshot = tracker.snapshots.take([*protected, *targets.inside])
        tracker.save(checkpoint)

        lines.append(scope.describe_unwatched(targets.outside))
        if unmatched := tracker.scope.protect.unmatched(protected):
            lines.append(Concern.PROTECTS_NOTHING.about(globs=unmatched))
        return text.lines(*lines)

    def assess(self, checks: Checks, round: Round, signals: Signals) -> Assessment:
        if self._project.paths.swap_note.exists():
            from iloop.optimize import swap

            swap.finish_interrupted(self._project)
        before_round = changes.last_seen(self._project)
        assessment = self._look_at_files(round)
        if signals.abort is not None:
            return assessment

        checks.version, checks.changed_files = assessment.version, assessment.files
        checks.may_wait, checks.has_input = signals.pause is None, round.has_input
        if self._loop.options.push:
            self._push(checks, assessment)
        try:
            if not assessment.pause:
                self._run_checks(checks, round, signals, assessment)
        except GaveWay:
            changes.rewind(self._project, before_round)
            raise
        if checks.runs or self._loop.options.holdout or (self._items and self._items.count):
            # What the checks wrote is not the model's doing.
            changes.since_last_call(self._project)
            if self._tracker and (last := self._tracker.checkpoint()):
                self._tracker.save(self._tracker.look(last))
        self._add_progress(checks, assessment)
        return assessment

    def _look_at_files(self, round: Round) -> Assessment:
        """Undo any change to protected files, and save the rest as a version."""
        project, progress = self._project, self._loop.progress
        found = Assessment()
        if undone := self._tracker and self._tracker.settle(Control.MODEL)[Fate.UNDO]:
            found.status = f"protected files undone: {text.some(undone)}"
            found.feedback = prompts.UNDONE.format(paths=text.clip(text.some(undone, 3), 60))
            found.objection = "protected files were changed"

        seen = changes.since_last_call(project)
        found.files = self._changed = seen.files
        found.signature, found.version = seen.signature, seen.version
        if seen.files and seen.version:
            self._thin_out_large_files()
        elif seen.files:
            found.tell_user(Concern.NO_SNAPSHOT.about(why=seen.why_unsaved))
        if round.signature(seen.signature) == progress.last_round:
            began = time.time() - (clock.now() - progress.counted_at)
            found.may_hide_work = changes.may_have_missed_some(project, seen.survey, began)

        if committed := self._committed_protected(seen):
            reminder = prompts.COMMITTED.format(paths=text.some(committed, 3))
            found.feedback = text.lines(found.feedback, reminder)
            if not set(committed).isdisjoint(seen.files):
                found.tell_user(Concern.PROTECTED_COMMITTED.about(files=committed))
                found.objection = "a change to protected files was committed"
        if self._items:
            found.new_items, found.vanished_items = self._items.new, self._items.vanished
        return found

    def _push(self, checks: Checks, assessment: Assessment) -> None:
        from iloop.loop import remote_checks

        try:
            if why := remote_checks.push(checks.context, self._loop, checks.rows, self._changed):
                assessment.veto("the commit failed", prompts.COMMIT_FAILED.format(why=why))
        except IloopError as error:
            assessment.pause = Pause(str(error))
        assessment.version = checks.version = changes.since_last_call(self._project).version

    def _run_checks(
        self, checks: Checks, round: Round, signals: Signals, assessment: Assessment
    ) -> None:
        options = self._loop.options
        if self._items:
            self._items.assess(checks, assessment)
        if signals.pause is not None:
            from iloop.loop.task import consent

            consent.at_models_pause(checks, self._items, signals.pause, assessment)
            return

        if round.has_subagent and (signals.promised or options.until):
            assessment.veto("a subagent is still at work", prompts.SUBAGENT_AT_WORK)
        if options.until or (signals.promised and not assessment.objection):
            checks.run_all()
        if checks.changed_files or not checks.version:
            checks.run_counting_ones()  # For the trend.
        # Without this, a model that waits for CI would spend a round on each look.
        if options.has_ci or decision.is_last_round(self._loop, round, self._loop.seconds):
            checks.run_all()
        if decision.may_finish(self._loop, signals, assessment, checks.pass_apart_from_losses):
            from iloop.loop.task import consent

            finishing = consent.Finishing(checks, round, self._items, assessment)
            finishing.run(is_promised=signals.promised)

    def _add_progress(self, checks: Checks, assessment: Assessment) -> None:
        parts = []
        if self._items:
            parts.append(self._items.count)
        if self._loop.commands:
            from iloop.loop.task.past import Trend

            trend = Trend(checks.rows, checks.evidence)
            trend.add(self._loop.iteration, checks.runs)
            parts.append(trend.describe())
            if trend.has_worsened:
                assessment.advice = prompts.GO_BACK
            elif assessment.needs_promise:
                assessment.advice = prompts.ONLY_A_GUARD
            elif checks.passed and not assessment.objection:
                assessment.advice = prompts.CHECKS_PASS
        assessment.progress = "; ".join(filter(None, parts))

    def withdraw(self, context: Context, why: str) -> None:
        """A task has no experiments, and its unfinished work stays."""

    def on_finish(self, context: Context) -> str:
        from iloop.loop.task import summary

        lines = summary.of_checks(self._past)
        if self._items and self._items.open:
            lines.append(f"{self._items.count}. Still open: {text.some(self._items.open, 3)}")
        if accepted := self._loop.progress.accepted:
            lines.append(Concern.PROTECTED_CHANGED.about(files=accepted))
        return text.lines(*lines, self.on_cancel())

    def on_cancel(self) -> str:
        """Says which files the loop has changed, and how to go back."""
        from iloop.loop.task import summary
        from iloop.tree.versions import Difference

        past = self._past
        # The loop has ended already, and must be reported even if its snapshots cannot be read.
        with suppress(IloopError, OSError):
            seen = changes.since_last_call(self._project)
            files.write(self._project.paths.last_version(self._loop.progress.id), seen.version)
            difference = Difference(self._project, past.baseline, seen.version)
            lines = summary.of_files(difference)
            if committed := self._committed_protected(seen):
                lines.append(Concern.PROTECTED_COMMITTED.about(files=committed))
            if difference.changes:
                back_to = "best" if past.trend.has_worsened else "baseline"
                lines += [
                    f"See it: {self._project.command(f'diff {past.name}')}",
                    f"Go back: {self._project.command(f'restore {back_to} {past.name}')}",
                ]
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
        if full and loop.options.checks:
            lines.append(self._past.evidence.describe_start(loop.options.checks))
        if full and (loop.options.push or loop.options.has_ci):
            lines.append(prompts.PUSHED_FOR_YOU if loop.options.push else prompts.CI_BOUND)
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
        from iloop.loop.task import summary

        return summary.recall(self._past, self.own_notes())

    def held_out_files(self) -> list[str]:
        options = self._loop.options
        if not options.holdout:
            return []
        for row in self._rows:
            if isinstance(row, StartRow) and row.held_out is not None:
                return row.held_out

        from iloop.proof import holdout

        visible = [*options.checks, shlex.quote(options.task_file)]
        found = holdout.hidden_paths(self._project, [options.holdout], visible)
        # The holdout may run the very file that the task is about. That is never a folder.
        spelt_out = {
            word.rstrip(".") for word in re.findall(r"[\w./-]*[./][\w./-]+", self._loop.task)
        }
        root = self._project.root
        return [path for path in found if not (path in spelt_out and (root / path).is_file())]

    def held_out_records(self) -> list[Path]:
        return []

    def own_notes(self) -> Path:
        return self._project.paths.task_notes(self._loop.progress.id)

    def denial(self, path: str) -> str | None:
        if self._tracker and self._tracker.scope.is_protected(path):
            return prompts.DENIED_PROTECTED.format(path=path)
        return None

    def _thin_out_large_files(self) -> None:
        from iloop.tree import versions

        project = self._project
        store = versions.store(project)

        def needed() -> set[str]:
            """The blobs of the user's own versions, in every loop, and of this loop's best."""
            starts = history.journal(project).oldest_first(StartRow, ResumeRow)
            names = {row.version for row in starts}
            past = self._past
            if past.trend.best is not None:
                names.add(past.version_after(past.trend.best))
            names = {name for name in names if project.paths.version(name).exists()}
            snapshots = (versions.load(project, name).snapshot for name in names)
            return {blob for snapshot in snapshots for blob in store.blobs(snapshot)}

        store.large_files.thin_out(needed)

    def _committed_protected(self, seen: changes.Changes) -> list[str]:
        """Protected files that a commit since the start has made unlike those on disk."""
        if not (self._tracker and seen.survey):
            return []
        from iloop.tree import versions

        starts = (row for row in self._rows if isinstance(row, StartRow))
        begun = [row.version for row in starts if type(row) in (StartRow, ResumeRow)]
        if not (begun and self._project.paths.version(begun[-1]).exists()):
            return []
        start = versions.load(self._project, begun[-1])
        committed = set(survey.committed_between(self._project, start.survey, seen.survey))
        return sorted(
            filter(self._tracker.scope.is_protected, committed & seen.survey.dirty.keys())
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
