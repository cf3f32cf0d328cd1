"""The work of a task loop."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from iloop import prompts
from iloop.loop import changes
from iloop.loop.signals import Signals
from iloop.loop.state import Loop
from iloop.loop.work import Review, Round
from iloop.record.project import Project
from iloop.system import files, text

if TYPE_CHECKING:
    from iloop.record.protection import Protection


class TaskWork:
    def __init__(self, project: Project, loop: Loop) -> None:
        self._project, self._loop = project, loop
        self._protection: Protection | None = None
        if loop.rules.protect:
            from iloop.record import protection

            self._protection = protection.Protection(project, loop.rules.protect)

    def begin(self) -> str:
        changes.since_last_look(self._project)
        if not self._protection:
            return ""
        changed = self._protection.changed() if self._loop.progress.id else []
        self._loop.progress.accepted = sorted({*self._loop.progress.accepted, *changed})[:20]
        idle = self._protection.begin()
        return text.lines(
            f"Protected files changed meanwhile, and stay as they are now: {text.some(changed)}."
            if changed
            else "",
            f"Note: --protect {text.some(idle)} matches no file yet." if idle else "",
        )

    def review(self, round: Round, signals: Signals, cancelled: Callable[[], bool]) -> Review:
        review = self._undo_protected()
        review.files, review.tree = changes.since_last_look(self._project)
        return review

    def after_checks(self) -> str:
        changes.since_last_look(self._project)
        if self._protection:
            self._protection.accept()
        return ""

    def shelve(self, why: str) -> str:
        return self._undo_protected().notice

    def conclude(self) -> str:
        accepted = text.some(self._loop.progress.accepted)
        return f"Note: protected files changed during a pause: {accepted}." if accepted else ""

    def farewell(self) -> str:
        if self._protection:
            with suppress(files.Busy), self._project.tree_lock():
                if changed := self._protection.changed():
                    return f"Protected files were changed, and stay so: {text.some(changed)}."
        return ""

    def background(self) -> str:
        return ""

    def instructions(self, *, full: bool, advise: bool) -> str:
        protocol = prompts.PROTOCOL if full else prompts.PROTOCOL_BRIEF
        return text.lines(protocol, _advice(self._loop) if advise else "")

    def denial(self, path: str) -> str | None:
        if self._protection and path in self._protection.globs:
            return prompts.DENIED_PROTECTED.format(path=path)
        return None

    def _undo_protected(self) -> Review:
        changed, way_back = self._protection.enforce() if self._protection else ([], "")
        if not changed:
            return Review()
        undone = prompts.UNDONE.format(paths=text.clip(text.some(changed, 3), 60))
        return Review(
            status=f"protected files undone: {text.some(changed)}",
            feedback=undone,
            notice=f"Undid changes to protected files: {text.some(changed)}. {way_back}",
            objection="protected files were changed",
        )


def _advice(loop: Loop) -> str:
    cap = loop.rules.max_iterations
    if cap and loop.iteration > max(cap - 2, 1):
        return prompts.LAST_ROUNDS
    if loop.iteration >= 8:
        return prompts.ROOT_CAUSE
    return prompts.CHANGE_APPROACH if loop.iteration >= 4 else ""
