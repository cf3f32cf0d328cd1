"""Writing a campaign from what was read."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from iloop.importers import direction, source
from iloop.importers.source import Direction, Run, Source
from iloop.optimize.campaign import modes, strategy
from iloop.optimize.campaign.bindings import Bindings
from iloop.optimize.campaign.campaign import Campaign, Setup
from iloop.optimize.campaign.rows import Imported
from iloop.optimize.campaign.state import Status
from iloop.record.project import Project
from iloop.system import settings, text
from iloop.system.errors import IloopError

# Their instructions have the model commit, reset and log by hand.
_PREFACE = (
    "These notes were written for {tool}. iloop now measures, keeps, reverts, commits and logs: "
    "skip those steps, and follow the rest.\n\n"
)


def adopt(found: Source, given: dict[str, Any]) -> tuple[Campaign, str]:
    """The new campaign, and what had to be inferred about its metric.

    Flags override what their files say; --protect adds to it.
    """
    bindings = _bindings(found, given)
    campaign = Campaign(Project(found.root), bindings.campaign)
    _refuse_taken(campaign)
    inference = _settle_direction(bindings, found)
    _refuse_incomplete(bindings, found.tool)
    better = "raise" if bindings.maximize else "lower"
    goal = given.get("goal") or found.goal or f"{better} {bindings.metric_name or 'the metric'}"
    notes = ""
    if found.notes:
        notes = _PREFACE.format(tool=found.tool) + found.notes
    campaign.project.hide_from_git()
    campaign.project.paths.local.mkdir(parents=True, exist_ok=True)  # Marks the project's root.
    with campaign.lock():
        _refuse_taken(campaign)
        campaign.setup = Setup(goal, bindings, notes, prefix=campaign.prefix_here)
        campaign.journal.path.unlink(missing_ok=True)  # Left by an import that was killed.
        campaign.journal.append(*_rows(found.runs))
        _keep_strategy(campaign, found.strategy)
        campaign.save_setup()  # Last, because it is what makes the campaign exist.
        strategy.update(campaign)
    return campaign, text.lines(_renaming(bindings, found), inference)


def _renaming(bindings: Bindings, found: Source) -> str:
    """A name that their log lacks is taken for a new name of their metric, which it may not be."""
    theirs = found.bindings.get("metric_name")
    if not theirs or source.key(theirs) == source.key(bindings.metric_name):
        return ""
    ours = text.one_line(bindings.metric_name)
    return f"{ours} is taken to be what they call {text.one_line(theirs)}. Check its direction."


def _settle_direction(bindings: Bindings, found: Source) -> str:
    """Set the direction if no flag did and there are grounds. Returns what was inferred."""
    if bindings.maximize and bindings.minimize:
        raise IloopError("--minimize and --maximize contradict each other.", "Keep one.")
    if _has_direction(bindings):
        return ""
    better = found.direction
    inference = ""
    inferred = direction.infer(bindings.metric_name, found.runs, found.notes)
    if inferred and not better:
        better, grounds = inferred
        inference = f"{better.name.capitalize()} is better, to judge by {grounds}."
    bindings.maximize = better is Direction.HIGHER
    bindings.minimize = better is Direction.LOWER
    return inference


def _has_direction(bindings: Bindings) -> bool:
    """A mode's ready-made metric has a direction of its own."""
    return bindings.maximize or bindings.minimize or bool(bindings.mode)


def _refuse_incomplete(bindings: Bindings, tool: str) -> None:
    missing = [_explained(flag) for flag in modes.of(bindings).missing_flags]
    if not _has_direction(bindings):
        metric = text.one_line(bindings.metric_name) or "figure"
        missing.append(f"--maximize or --minimize (whether a higher or lower {metric} is better)")
    if missing:
        raise IloopError(
            f"These files of {tool} do not say all that a campaign needs. "
            f"Import again with {' and '.join(missing)}."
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
            f"There is already a campaign called {campaign.name}.", "Choose another with --name."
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
    for run in runs:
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
