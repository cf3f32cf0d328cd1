"""Holding a task loop to its checklist."""

from __future__ import annotations

from iloop import prompts
from iloop.loop.checks import Checks
from iloop.loop.state.history import LoopRow
from iloop.loop.state.loop import Loop
from iloop.loop.task import checklist
from iloop.loop.work import Assessment
from iloop.record.project import Project
from iloop.system import text
from iloop.system.concerns import Concern
from iloop.system.errors import IloopError


class Items:
    """The checklist as the file has it now, beside all the items that the loop has seen."""

    def __init__(self, project: Project, loop: Loop, rows: list[LoopRow]) -> None:
        self._loop = loop
        self._path = checklist.path_of(project, loop)
        self._problem = ""
        self._items = []
        try:
            self._items = checklist.read_items(self._path)
        except OSError as error:
            self._problem = f"{self._path.name}: {error.strerror}"
        except IloopError as error:
            self._problem = str(error)
        self.vanished, self.new = checklist.compare(checklist.known_labels(rows), self._items)

    @property
    def count(self) -> str:
        if not self._items:
            return ""
        return checklist.describe(self._items)

    @property
    def open(self) -> list[str]:
        return [item.label for item in self._items if not item.is_ticked]

    def assess(self, checks: Checks, assessment: Assessment) -> None:
        """Run the items' commands, and object to a promise while any item is open or gone."""
        commands = [item.command for item in self._items if item.command]
        approved = [each for each in commands if each in self._loop.commands]
        results = dict.fromkeys(commands, False)
        results.update({command: checks.run(command).passed for command in approved})
        reopened = [
            item for item in self._items if item.is_ticked and not results.get(item.command, True)
        ]
        if results:
            checklist.tick(self._path, results)
            self._items = checklist.read_items(self._path)
        notes = [assessment.feedback]
        if reopened:
            notes.append(prompts.REOPENED.format(items=text.some(item.words for item in reopened)))
        if failure := checks.failure([*(item.command for item in reopened), *approved]):
            notes += [f"{failure.why}.", failure.details]
        assessment.feedback = text.lines(*notes)
        if objection := self._objection():
            assessment.objection = assessment.objection or objection
            assessment.is_vetoed = True

    def _objection(self) -> str:
        name = self._path.name
        if self.vanished and self._problem:
            return f"the checklist cannot be read: {self._problem.rstrip('.')}"
        if self.vanished:
            return f"{name} has lost {text.some(self.vanished, 3)}"
        if self.open:
            return f"{name} has {text.counted(len(self.open), 'open item')}"
        return ""

    def instructions(self) -> str:
        lines = []
        if self.vanished:
            lines.append(prompts.VANISHED.format(items=text.some(self.vanished)))
        if self.open:
            item = text.one_line(self.open[0], 400)
            file = self._loop.options.task_file
            lines.append(prompts.NEXT_ITEM.format(file=file, count=self.count, item=item))
        commands = [item.command for item in self._items if item.command]
        if unapproved := [each for each in commands if each not in self._loop.commands]:
            lines.append(prompts.UNAPPROVED_ITEM.format(commands=text.some(unapproved, 3)))
        return text.lines(*lines)

    def warning(self) -> str:
        cap = self._loop.options.max_iterations
        if not 0 < cap < len(self.open):
            return ""
        return Concern.TOO_MANY_ITEMS.about(
            file=self._path.name, items=len(self.open), iterations=text.counted(cap, "iteration")
        )
