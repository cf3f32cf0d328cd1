"""Finding the history that a command means, and log, show and restore for either kind."""

from __future__ import annotations

from contextlib import suppress

from iloop.loop.state import history, statefile
from iloop.loop.state.history import LOOP_ROWS
from iloop.optimize.campaign.campaign import Campaign
from iloop.record.project import Project
from iloop.report.campaign_history import CampaignHistory
from iloop.report.history import HELD_OUT, Entry, History
from iloop.report.task_history import TaskHistory
from iloop.stats import tables
from iloop.system import text
from iloop.system.errors import IloopError
from iloop.tree import aside, objects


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
    return CampaignHistory(Campaign.find(here, None))


def _named(here: Project, name: str) -> History:
    project = here.with_latest_loop()
    tasks = task_names(project)
    if name in tasks and name not in project.paths.campaign_names():
        return TaskHistory(project, tasks[name])
    if tasks and not Campaign.all(here):
        raise IloopError(
            f"No task loop is named {text.one_line(name)}.", f"There are: {text.some(tasks, 20)}."
        )
    return CampaignHistory(Campaign.find(here, name))


def task_names(project: Project) -> dict[str, str]:
    """The id of each task loop by its name, newest first."""
    tasks = (row for row in history.starts(project) if not row.campaign)
    return {row.name or row.loop_id: row.loop_id for row in tasks}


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


def restore(found: History, which: str) -> str:
    project = found.project
    with found.restoring(which) as plan:
        on_disk = objects.entries_on_disk(project, plan.entries)
        due = {path: entry for path, entry in plan.entries.items() if entry != on_disk[path]}
        plan.store.require_contents(due)
        way_back = aside.save(project, due)
        if due:
            plan.write(due)
        plan.notes.append(aside.take_notices(project))

    lines = [] if due else [f"The files are already as in {plan.label}."]
    if written := [path for path in due if due[path]]:
        lines.append(f"Restored {text.some(written)} to {plan.label}.")
    if removed := [path for path in due if not due[path]]:
        lines.append(f"Removed {text.some(removed)}, which {plan.label} did not have.")
    return text.lines(*lines, way_back and f"What was there is saved. {way_back}", *plan.notes)
