"""A task loop's history."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial

from iloop.concerns import Concern
from iloop.loop import changes
from iloop.loop.state import history, statefile
from iloop.loop.state.history import IterationRow, ResumeRow, ReviewRow
from iloop.loop.task import summary
from iloop.loop.task.past import START, Past
from iloop.record import locks
from iloop.record.project import Project
from iloop.report.campaign_history import describe_spending
from iloop.report.history import Entry, Findings, Restoration, Table
from iloop.system import clock, text
from iloop.system.errors import IloopError, Problem
from iloop.tree import restore, versions
from iloop.tree.globs import Globs
from iloop.tree.objects import Change, FileEntry, git_mode
from iloop.tree.versions import Difference

_MOST_ROWS_REPORTED = 100


class TaskHistory:
    noun = "iteration"

    def __init__(self, project: Project, loop_id: str) -> None:
        self.project = project
        self.journal = history.journal(project)
        self.page = project.paths.task_page(loop_id)
        self._loop_id = loop_id
        self._past = Past(history.all_rows(project, loop_id))
        self.name = self._past.name
        self.goal = self._past.start.task

    def table(self) -> Table:
        rows = [
            (it.iteration, clock.span(it.seconds), it.tokens, checks(it), text.some(it.files, 4))
            for it in self._past.iterations
        ]
        return Table(["#", "time", "tokens", "checks", "files changed"], rows)

    def closing(self) -> str:
        past = self._past
        ending = history.describe_end(past.end) if past.end else ""
        return text.lines(f"Task {self.name}: {self.goal}", past.trend.describe(), ending)

    def entries(self, number: int | None = None) -> Iterator[Entry]:
        past = self._past
        if number == START:
            facts = {run.command: run.outcome for run in past.evidence.first_run.values()}
            yield Entry(START, "baseline", f"The start: {self.goal}", "", "", facts)
            return

        for row in past.iterations if number is None else past.rounds(number):
            is_last_round = row is past.rounds(row.iteration)[-1]
            facts = {run.command: run.outcome for run in row.checks}
            facts.update(
                ("review", it.reasons) for it in past.reviews if it.iteration == row.iteration
            )
            yield Entry(
                number=row.iteration,
                status=_status(row),
                heading=f"Iteration {row.iteration}: {row.status or _status(row)}",
                description=text.some(row.files) or "no change",
                reason=row.status or checks(row),
                facts=facts,
                output=row.closing_words,
                patch=partial(self._patch, row.iteration) if is_last_round else None,
            )

    def _patch(self, number: int, _most_bytes: int) -> bytes:
        versions = (self._past.version_before(number), self._past.version_after(number))
        try:
            with self._lock():
                return Difference(self.project, *versions).patch() or b"No file changed."
        except IloopError as error:
            return f"There is no patch. {error}".encode()

    def findings(self) -> Findings:
        past = self._past
        header, rows = self.table()
        found = Findings(
            figures=history.describe_end(past.end) if past.end else "The loop has not ended.",
            evidence=past.trend.describe(),
            caveats=summary.of_checks(past),
            changes=Table(header, rows[-_MOST_ROWS_REPORTED:]),
            counts=text.counted(len({row.iteration for row in past.iterations}), self.noun),
        )
        spent: list[IterationRow | ReviewRow] = [*past.iterations, *past.reviews]
        found.cost = ", ".join(
            describe_spending(sum(row.tokens for row in spent), sum(row.cost_usd for row in spent))
        )
        with suppress(IloopError), self._lock():
            found.caveats += summary.of_files(Difference(self.project, past.baseline, self._last()))
        if len(rows) > _MOST_ROWS_REPORTED:
            found.caveats.append(f"Not listed: the first {len(rows) - _MOST_ROWS_REPORTED:,}.")
        return found

    def diff(self, since: str | None) -> tuple[bytes, str]:
        """Up to the files as they are now, unless a later loop has worked on those."""
        start = self._past.version_after(self._past.number(since or "baseline"))
        is_latest = next(history.starts(self.project)).loop_id == self._loop_id
        with self._lock():
            end = changes.save_now(self.project) if is_latest else self._last()
            found = Difference(self.project, start, end)
            patch = found.patch()
        if found.unknown:
            return patch, f"Not shown, as no snapshot holds them: {text.some(found.unknown)}"
        return patch, "" if patch else "No file has changed."

    @contextmanager
    def restoring(self, which: str) -> Iterator[Restoration]:
        past = self._past
        number = past.number(which)
        with self._lock():
            now = changes.save_now(self.project)
            found = Difference(self.project, now, past.version_after(number))
            users = {
                path for row in past.rows if isinstance(row, ResumeRow) for path in row.users_files
            }
            spared = self._spared(users, set(found.changes))
            due = {
                path: _entry(found.changes[path]) for path in found.changes if path not in spared
            }

            notes = []
            if past.end:
                users.update(Difference(self.project, self._last(), now).changes)
            if shared := sorted(users & due.keys()):
                notes.append(Concern.UNDID_USERS_EDITS.about(files=shared))
            if left := sorted(spared & found.changes.keys()):
                notes.append(f"Left alone, as protected or not this loop's work: {text.some(left)}")
            if found.unknown:
                notes.append(f"Left alone, as no snapshot holds them: {text.some(found.unknown)}")
            if due and found.has_commits:
                notes.append("The commits since then stay, so `git status` shows what was undone.")

            label = "the start" if number == START else f"iteration {number}"
            yield Restoration(label, found.store, due, notes, partial(restore.write, found.store))

    def _spared(self, users: set[str], differing: set[str]) -> set[str]:
        """The files that a restore leaves alone, because they are not this loop's work."""
        project, past = self.project, self._past
        spared = users - {path for row in past.iterations for path in row.files}
        live = statefile.load(project)
        if live and live.progress.id == self._loop_id:
            protected = Globs(live.options.protect, project.ignores_case)
            return spared | {live.options.task_file, *filter(protected.__contains__, differing)}
        if live and live.active:
            raise IloopError(Problem.LOOP_RUNNING, folder=project.root)

        baseline = versions.load(project, past.baseline)
        for name in {*past.versions, self._last()}:
            differing -= versions.may_differ(project, baseline, versions.load(project, name))
        return spared | differing

    def _last(self) -> str:
        """The files as the loop last saw them."""
        with suppress(OSError):
            if name := self.project.paths.last_version(self._loop_id).read_text():
                return name
        return "".join(self._past.versions[-1:])

    def _lock(self) -> AbstractContextManager[None]:
        return locks.tree(self.project, locks.WAIT_FOR_CHECK)


def checks(row: IterationRow) -> str:
    return "; ".join(f"{text.one_line(run.command, 40)}: {run.outcome}" for run in row.checks)


def _status(row: IterationRow) -> str:
    if not row.checks:
        return "unchecked"
    return "passed" if all(run.passed for run in row.checks) else "failed"


def _entry(change: Change) -> FileEntry | None:
    """What to write for a change. The file keeps any permissions that git does not record."""
    old, new = change
    if old and new and git_mode(old.mode) == git_mode(new.mode):
        return FileEntry(old.mode, new.blob)
    return new
