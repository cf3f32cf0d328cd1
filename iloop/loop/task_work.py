"""The work of a task loop."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from iloop import prompts
from iloop.loop import changes
from iloop.loop.signals import Signals
from iloop.loop.state import Loop
from iloop.loop.work import Assessment, Round
from iloop.record import locks
from iloop.record.approvals import Permit
from iloop.record.locks import TreeLock
from iloop.record.project import Project
from iloop.system import text

if TYPE_CHECKING:
    from iloop.record.protection import Protection

_MOST_ACCEPTED = 20
# The iterations from which the prompt gives each piece of advice.
_CHANGE_APPROACH_FROM = 4
_ROOT_CAUSE_FROM = 8


class TaskWork:
    def __init__(self, project: Project, loop: Loop) -> None:
        self._project = project
        self._loop = loop
        self._protection: Protection | None = None
        if loop.options.protect:
            from iloop.record import protection

            self._protection = protection.Protection(project, loop.options.protect)

    def begin(self, lock: TreeLock, permit: Permit) -> str:
        changes.since_last_call(self._project)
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
        assessment = self._undo_protected(lock)
        assessment.files, assessment.signature = changes.since_last_call(self._project)
        return assessment

    def after_checks(self, lock: TreeLock, permit: Permit) -> str:
        changes.since_last_call(self._project)
        if self._protection:
            self._protection.accept_changes(lock)
        return ""

    def discard_unfinished(self, lock: TreeLock, permit: Permit, why: str) -> str:
        return self._undo_protected(lock).notice

    def on_finish(self, lock: TreeLock, permit: Permit) -> str:
        if accepted := self._loop.progress.accepted:
            return f"Note: protected files changed during a pause: {text.some(accepted)}."
        return ""

    def on_cancel(self) -> str:
        if self._protection:
            with suppress(locks.Busy), locks.tree(self._project) as lock:
                if changed := self._protection.changed(lock):
                    return f"Protected files were changed, and stay so: {text.some(changed)}."
        return ""

    def instructions(self, *, full: bool, advise: bool) -> str:
        protocol = prompts.PROTOCOL if full else prompts.PROTOCOL_BRIEF
        if advise:
            return text.lines(protocol, _advice(self._loop))
        return protocol

    def notes(self) -> str:
        return ""

    def protects(self, path: str) -> bool:
        return bool(self._protection and path in self._protection.globs)

    def denial(self, path: str) -> str | None:
        if self.protects(path):
            return prompts.DENIED_PROTECTED.format(path=path)
        return None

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


def _advice(loop: Loop) -> str:
    cap = loop.options.max_iterations
    if cap and loop.iteration > max(cap - 2, 1):
        return prompts.LAST_ROUNDS
    if loop.iteration >= _ROOT_CAUSE_FROM:
        return prompts.ROOT_CAUSE
    if loop.iteration >= _CHANGE_APPROACH_FROM:
        return prompts.CHANGE_APPROACH
    return ""
