"""The items of a task's plan from round to round, and the checks that tick them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from iloop import prompts
from iloop.concerns import Concern
from iloop.loop.checks import Checks
from iloop.loop.decision import Assessment
from iloop.loop.state.history import (
    WORK_ROWS,
    AcceptRow,
    IterationRow,
    LoopRow,
    ResumeRow,
    StartRow,
)
from iloop.loop.state.loop import Loop
from iloop.loop.task.checklist import (
    Item,
    compare,
    path_of,
    read_items,
    tick,
)
from iloop.record.project import Project
from iloop.system import text
from iloop.system.errors import IloopError


def known_labels(rows: Iterable[LoopRow]) -> list[str]:
    """Every item that the loop has seen, except those that the user let go."""
    known: Counter[str] = Counter()
    for row in rows:
        if isinstance(row, WORK_ROWS):
            known.update(row.new_items)
        if isinstance(row, ResumeRow):
            known.subtract(row.dropped_items)
    return list(known.elements())


class Items:
    """The checklist as the file has it now, beside all the items that the loop has seen."""

    def __init__(
        self, project: Project, loop: Loop, rows: list[LoopRow], changed: Iterable[str] = ()
    ) -> None:
        """`changed` are the files that have changed since the last of the rows."""
        self._loop = loop
        self._project = project
        known = known_labels(rows)
        self._path = path_of(project, loop)
        if not self._path.exists():
            earlier = [path for row in rows if isinstance(row, IterationRow) for path in row.files]
            self._path = self._where_moved([*earlier, *changed], known) or self._path
        self._problem = ""
        self._items = []
        try:
            self._items = read_items(self._path)
        except OSError as error:
            self._problem = f"{self._path.name}: {error.strerror}"
        except IloopError as error:
            self._problem = str(error)

        self._waived = {each for row in rows if isinstance(row, AcceptRow) for each in row.waived}
        self._done_before = {it for row in rows if type(row) is StartRow for it in row.done_items}
        vanished, self.new = compare(known, self._items)
        self.vanished = [each for each in vanished if each not in self._done_before | self._waived]

    def _where_moved(self, paths: list[str], known: list[str]) -> Path | None:
        """The file that has the most of the known items."""
        held: Counter[Path] = Counter()
        for path in (self._project.root / each for each in dict.fromkeys(paths)):
            if path.suffix == self._path.suffix and path.is_file() and path.stat().st_size:
                with suppress(OSError, IloopError):
                    vanished, _ = compare(known, read_items(path))
                    held[path] = len(known) - len(vanished)
        return max(+held, key=held.__getitem__, default=None)

    @property
    def _due(self) -> list[Item]:
        """The items that the user has not waived."""
        return [item for item in self._items if item.label not in self._waived]

    @property
    def ticked(self) -> dict[str, str]:
        return {item.label: item.command for item in self._items if item.is_ticked}

    def unproved(self, verifying: list[str]) -> list[str]:
        """The items that this loop has ticked without a command of their own that shows it."""
        uses = Counter(item.command for item in self._items)
        return [
            item.words
            for item in self._due
            if item.label not in self._done_before
            and not (item.command in verifying and uses[item.command] == 1)
        ]

    @property
    def count(self) -> str:
        """Such as `2/5 items`."""
        ticked = sum(item.is_ticked for item in self._items)
        return f"{ticked}/{text.counted(len(self._items), 'item')}" if self._items else ""

    @property
    def open(self) -> list[str]:
        return [item.label for item in self._due if not item.is_ticked]

    def assess(self, checks: Checks, assessment: Assessment) -> None:
        """Run the items' commands, and object to a promise while any item is open or gone."""
        commands = [item.command for item in self._due if item.command]
        approved = [each for each in commands if each in self._loop.commands]
        results = dict.fromkeys(commands, False)
        results.update({command: checks.run(command).passed for command in approved})
        reopened = [
            item for item in self._items if item.is_ticked and not results.get(item.command, True)
        ]
        for command in approved:
            # A command that passed all along, or that several items share, shows no item's work.
            shows_work = commands.count(command) == 1 and checks.evidence.was_red(command)
            if results.get(command) and not shows_work:
                del results[command]
        if results:
            tick(self._path, results)
            self._items = read_items(self._path)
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
            file = self._project.relative(self._path) or self._path
            lines.append(prompts.NEXT_ITEM.format(file=file, count=self.count, item=item))
        commands = [item.command for item in self._items if item.command]
        if unapproved := [each for each in commands if each not in self._loop.commands]:
            lines.append(prompts.UNAPPROVED_ITEM.format(commands=text.some(unapproved, 3)))
        return text.lines(*lines)

    def describe(self) -> str:
        """For the user, at a start or a resume."""
        name, cap = self._path.name, self._loop.options.max_iterations
        if not self._items:
            return Concern.NO_ITEMS.about(file=name)
        commands = sum(bool(item.command) for item in self._items)
        found = f"{name} has {text.counted(len(self._items), 'item')}: {len(self.open):,} open"
        found += f", {commands:,} with a command." if commands else "."
        if not 0 < cap < len(self.open):
            return found
        iterations = text.counted(cap, "iteration")
        return text.lines(found, Concern.TOO_MANY_ITEMS.about(iterations=iterations))
