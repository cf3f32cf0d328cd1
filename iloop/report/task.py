"""Views of a task loop: its log, one iteration, and its changes."""

from __future__ import annotations

from iloop.loop import changes, history
from iloop.loop.rows import IterationRow, StartRow
from iloop.loop.task.past import Past
from iloop.loop.task.trend import START
from iloop.optimize.campaign import Campaign
from iloop.record import locks
from iloop.record.difference import Difference
from iloop.record.project import Project
from iloop.report import log, tables
from iloop.system import clock, text
from iloop.system.errors import IloopError

HEADER = ["#", "time", "tokens", "checks", "files changed"]


def meant(here: Project, name: str | None) -> Project | None:
    """The project of the task loop that a command is about: no NAME, and no later campaign."""
    project = here.with_latest_loop()
    journal = history.journal(project)
    start = journal.last(StartRow)
    if name or not start or start.campaign:
        return None
    written = journal.path.stat().st_mtime
    if all(each.worked_at < written for each in Campaign.all(project)):
        return project
    return None


def past_of(project: Project) -> Past:
    return Past(list(history.latest_loop(project))[::-1])


def title(past: Past) -> str:
    return next(text.one_line(row.task) for row in past.rows if isinstance(row, StartRow))


def table(past: Past) -> list[list[object]]:
    return [
        [row.iteration, clock.span(row.seconds), row.tokens, checks(row), text.some(row.files, 4)]
        for row in past.iterations
    ]


def checks(row: IterationRow) -> str:
    return "; ".join(f"{text.one_line(run.command, 40)}: {run.outcome}" for run in row.checks)


def ending(past: Past) -> str:
    if not past.end:
        return ""
    return history.describe_end(past.end)


def describe_log(project: Project) -> str:
    past = past_of(project)
    return text.lines(
        title(past),
        tables.aligned(HEADER, table(past)),
        past.trend.describe(),
        ending(past),
        log.torn_lines(history.journal(project)),
    )


def iteration(project: Project, number: int) -> str:
    past = past_of(project)
    if number == START:
        runs = past.evidence.first_run.values()
        return text.lines(f"The start: {title(past)}", *(f"{r.command}: {r.outcome}" for r in runs))
    lines = []
    for row in past.rounds(number):
        lines.append(f"Iteration {number}: {row.status or 'no verdict'}")
        lines += [f"{run.command}: {run.outcome}" for run in row.checks]
        lines.append(row.closing_words)
    lines += [f"Review: {row.reasons}" for row in past.reviews if row.iteration == number]
    try:
        with locks.tree_as_guest(project) as lock:
            patch = Difference(
                lock, past.version_before(number), past.version_after(number)
            ).patch()
    except IloopError as error:
        return text.lines(*lines, f"There is no patch. {error}")
    return text.lines(*lines, patch.decode(errors="replace").rstrip("\n") or "No file changed.")


def diff(project: Project, since: str) -> tuple[bytes, str]:
    """The patch up to the files as they are now, and a note on what it lacks."""
    past = past_of(project)
    with locks.tree_as_guest(project) as lock:
        found = Difference(lock, past.version_after(past.number(since)), changes.save_now(lock))
        patch = found.patch()
    if found.unknown:
        return patch, f"Not shown, as no snapshot holds them: {text.some(found.unknown)}"
    return patch, "" if patch else "No file has changed."
