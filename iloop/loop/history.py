"""Questions that the journal of loops answers."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, count

from iloop.loop.rows import LOOP_ROWS, EndReason, EndRow, LoopRow, ResumeRow, StartRow
from iloop.loop.state import Loop
from iloop.record.journal import Journal
from iloop.record.project import Project
from iloop.system import clock, text

HOW_TO_GO_ON = "To go on, type /iloop:resume in Claude Code. It takes new limits as options."
_OPENINGS = {
    EndReason.DONE: "Done",
    EndReason.ABORTED: "Aborted",
    EndReason.CANCELLED: "Cancelled",
    EndReason.REPLACED: "Replaced",
}


def journal(project: Project) -> Journal:
    return Journal(project.paths.loop_journal)


def last_row(project: Project, loop: Loop) -> LoopRow | None:
    """The journal's last row, if it is of this loop."""
    row = journal(project).last(*LOOP_ROWS)
    if row and row.loop_id == loop.progress.id:
        return row
    return None


def latest_loop(project: Project) -> Iterator[LoopRow]:
    """The rows of the live loop or else the last one, newest first."""
    for row in journal(project).newest_first(*LOOP_ROWS):
        yield row
        if type(row) is StartRow:
            return


def rows_of(project: Project, loop_id: str) -> list[LoopRow]:
    """Oldest first. There are none unless it is the latest loop."""
    if not loop_id:
        return []
    rows = [row for row in latest_loop(project) if row.loop_id == loop_id]
    return rows[::-1]


def starts(project: Project) -> Iterator[StartRow]:
    """The row with which each loop began, newest first."""
    return journal(project).newest_first(StartRow, mentioning=f'"{StartRow.TYPE}"')


def all_rows(project: Project, loop_id: str) -> list[LoopRow]:
    """Of any loop, oldest first."""
    rows = journal(project).newest_first(*LOOP_ROWS, mentioning=loop_id)
    return [row for row in rows if row.loop_id == loop_id][::-1]


def new_name(project: Project, task: str) -> str:
    """For a task loop. No earlier one has it, nor any campaign."""
    taken = {row.name for row in starts(project)}.union(project.paths.campaign_names())
    base = text.slug(task) or "task"
    numbered = (f"{base}-{number}" for number in count(2))
    return next(name for name in chain([base], numbered) if name not in taken)


def last_start(project: Project, loop: Loop) -> StartRow | None:
    """The row with which the loop was started or last resumed."""
    row = journal(project).last(StartRow, ResumeRow)
    if row and row.loop_id == loop.progress.id:
        return row
    return None


def describe_end(row: EndRow) -> str:
    opening = _OPENINGS.get(row.reason, "Stopped")
    length = f"{text.counted(row.iteration, 'iteration')} and {clock.span(round(row.seconds))}"
    message = f"{opening} after {length}: {text.sentence(text.one_line(row.why, 600))}"
    if not row.is_task_loop or row.reason in _OPENINGS:
        return message
    if row.checks_pass:
        return f"{message} The checks pass, but no promise was accepted."
    return f"{message} The task is NOT finished."
