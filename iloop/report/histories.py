"""Finding the history that a command means, and log, show and restore for either kind."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial

from iloop.loop.state import history, statefile
from iloop.loop.state.history import LOOP_ROWS
from iloop.optimize.campaign.campaign import Campaign
from iloop.record import locks
from iloop.record.project import Project
from iloop.report.campaign_history import CampaignHistory
from iloop.report.history import HELD_OUT, Entry, History, Restoration
from iloop.report.task_history import TaskHistory
from iloop.stats import tables
from iloop.system import text
from iloop.system.errors import IloopError, Problem
from iloop.tree import aside, objects, versions
from iloop.tree.objects import Entries
from iloop.tree.restore import write


def find(here: Project, name: str | None) -> History:
    """With no name: the live loop's, or else that of whatever was last worked on here."""
    project = here.with_latest_loop()
    if name:
        return _named(here, name)

    with suppress(statefile.Damaged):
        if live := statefile.load(project):
            if live.campaign:
                return CampaignHistory(Campaign(project, live.campaign))
            if history.last_row(project, live):
                return TaskHistory(project, live.progress.id)

    start = next(history.starts(project), None)
    if start and not start.campaign:
        last_row = history.journal(project).last(*LOOP_ROWS) or start
        recency = (project.last_worked_on() == "", last_row.at)
        if all(each.recency < recency for each in Campaign.all(project)):
            return TaskHistory(project, start.loop_id)
    if not (start or Campaign.all(project)):
        raise IloopError(Problem.NEVER_RAN)
    return CampaignHistory(Campaign.find(here, None))


def _named(here: Project, name: str) -> History:
    project = here.with_latest_loop()
    tasks = task_names(project)
    if name in tasks:
        return TaskHistory(project, tasks[name])
    campaigns = project.paths.campaign_names()
    if tasks and not any(f"/{each}".endswith(f"/{name}") for each in campaigns):
        known = text.some([*campaigns, *tasks], 20)
        raise IloopError(Problem.NO_SUCH_LOOP, name=[name], known=known)
    return CampaignHistory(Campaign.find(here, name))


def task_names(project: Project) -> dict[str, str]:
    """The id of each task loop by its name, newest first. A campaign has the right to its own."""
    taken = ("", *project.paths.campaign_names())
    tasks = (row for row in history.starts(project) if not row.campaign)
    return {row.loop_id if row.name in taken else row.name: row.loop_id for row in tasks}


def log(found: History) -> str:
    lines = [tables.aligned(*found.table()), found.closing()]
    if torn := text.some(map(str, found.journal.torn_lines())):
        lines.append(f"Skipped line {torn} of {found.journal.path}: it was cut off by a crash.")
    return text.lines(*lines)


def show(found: History, number: int) -> str:
    return "\n\n".join(map(_in_full, found.entries(number)))


def _in_full(entry: Entry) -> str:
    facts = [
        f"{label}: {fact}" for label, fact in entry.facts.items() if fact and label != HELD_OUT
    ]
    patch = entry.patch(-1) if entry.patch else b""
    return text.lines(
        entry.heading, *facts, entry.output, patch.decode(errors="replace").rstrip("\n")
    )


@contextmanager
def restoring_copies(project: Project, name: str) -> Iterator[Restoration]:
    """Of files that iloop has saved aside."""
    with locks.tree(project, locks.WAIT_FOR_CHECK):
        store = versions.store(project)
        store.open()
        folder = project.paths.aside / name
        copies = aside.saved_in(project, folder)
        if not copies:
            raise IloopError(Problem.NO_SUCH_COPY, name=name)
        entries: Entries = dict.fromkeys(aside.absent_in(project, folder))
        entries.update((path, store.import_file(copy)) for path, copy in copies.items())
        yield Restoration("the saved copy", store, entries, [], partial(write, store))


def restore(project: Project, restoring: AbstractContextManager[Restoration]) -> str:
    with restoring as plan:
        on_disk = objects.entries_on_disk(project, plan.entries)
        due = {path: entry for path, entry in plan.entries.items() if entry != on_disk[path]}
        plan.store.require_contents(due)
        way_back = aside.save(project, due)
        if due:
            plan.write(due)
        plan.notes.append(aside.take_notices(project))

    lines = [] if due else [f"The files already match {plan.label}."]
    if written := [path for path in due if due[path]]:
        lines.append(f"Restored {text.some(written)} to {plan.label}.")
    if removed := [path for path in due if not due[path]]:
        lines.append(f"Removed {text.some(removed)}, which {plan.label} does not have.")
    return text.lines(
        *lines, way_back and f"What was there is saved aside. {way_back}", *plan.notes
    )
