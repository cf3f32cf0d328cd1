"""Writing a campaign from what was read."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from iloop.optimize import modes, strategy
from iloop.optimize.bindings import Bindings
from iloop.optimize.campaign import Campaign, Setup
from iloop.optimize.importers.source import Run, Source
from iloop.optimize.rows import Imported
from iloop.optimize.state import Status
from iloop.record.project import Project
from iloop.system import settings, text
from iloop.system.errors import IloopError

# Their instructions have the model commit, reset and log by hand.
_PREFACE = (
    "These notes were written for {tool}. iloop now measures, keeps, reverts, commits and logs: "
    "skip those steps, and follow the rest.\n\n"
)


def adopt(found: Source, given: dict[str, Any]) -> Campaign:
    """Flags override what was inferred; --protect adds to it."""
    bindings = _bindings(found, given)
    campaign = Campaign(Project(found.root), bindings.campaign)
    _refuse_taken(campaign)
    if missing := modes.of(bindings).missing_flags:
        raise IloopError(
            f"These files of {found.tool} do not say all that a campaign needs. "
            f"Import again with {' and '.join(map(_explained, missing))}."
        )
    better = "raise" if bindings.maximize else "lower"
    goal = given.get("goal") or found.goal or f"{better} {bindings.metric_name or 'the metric'}"
    notes = ""
    if found.notes:
        notes = _PREFACE.format(tool=found.tool) + found.notes
    campaign.project.hide_from_git()
    campaign.project.paths.local.mkdir(parents=True, exist_ok=True)  # Marks the project's root.
    with campaign.lock() as lock:
        _refuse_taken(campaign)
        campaign.setup = Setup(goal, bindings, notes, prefix=campaign.prefix_here)
        campaign.journal.path.unlink(missing_ok=True)  # Left by an import that was killed.
        campaign.journal.append(*_rows(found.runs))
        _keep_strategy(campaign, found.strategy)
        campaign.save_setup(lock)  # Last, because it is what makes the campaign exist.
        strategy.update(campaign)
    return campaign


def doubt(campaign: Campaign) -> str:
    """A warning if their keeps went the other way than the campaign will."""
    rows = (row for row in campaign.ledger_rows() if row.status in (Status.BASELINE, Status.KEEP))
    kept = [row.value for row in rows if row.value is not None]
    if campaign.bindings.maximize or not kept or kept[-1] <= kept[0]:
        return ""
    return (
        "Warning: their keeps raised the metric, but this campaign lowers it. If higher is "
        f"better: iloop optimize --name {campaign.name} --maximize"
    )


def _bindings(found: Source, given: dict[str, Any]) -> Bindings:
    inferred = {key: value for key, value in found.bindings.items() if value}
    protect = list(dict.fromkeys([*inferred.get("protect", []), *given.get("protect", [])]))
    return settings.pick(
        Bindings, {"campaign": found.name, **inferred, **given, "protect": protect}
    )


def _explained(flag: str) -> str:
    option = next(each for each in settings.options(Bindings) if each.flag == flag)
    return f"{option.usage} ({option.about.lower()})"


def _refuse_taken(campaign: Campaign) -> None:
    if campaign.exists:
        raise IloopError(
            f"There is already a campaign called {campaign.name}. Choose another with --name."
        )


def _keep_strategy(campaign: Campaign, theirs: str) -> None:
    """A strategy that already lies in the campaign's folder is somebody's work too."""
    ours = ""
    if campaign.paths.strategy.exists():
        ours = strategy.read(campaign)
    if theirs not in ours:
        strategy.write(campaign, f"{text.lines(ours, theirs)}\n")


def _rows(runs: list[Run]) -> Iterator[Imported]:
    number = 0
    for run in _baseline_first(runs):
        status = run.status
        if status is not Status.BASELINE:
            number += 1
        commit = ""
        reason = "imported"
        if run.commit.strip("-"):
            commit = text.one_line(run.commit, 64)
            reason += f" from {commit}"
        if run.remark:
            reason = f"{run.remark}; {reason}"
        yield Imported(
            number=number,
            status=status,
            value=run.value,
            description=text.one_line(run.description, 2000),
            reason=reason,
            parts=run.parts,
            source_commit=commit,
        )


def _baseline_first(runs: list[Run]) -> list[Run]:
    """Most tools log their baseline as the first keep, perhaps after some crashes."""
    for index, run in enumerate(runs):
        if run.status in (Status.BASELINE, Status.KEEP):
            return [replace(run, status=Status.BASELINE), *runs[:index], *runs[index + 1 :]]
    return runs
