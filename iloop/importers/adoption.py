"""Making a campaign from what was read, and inferring what their files leave out."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import Any

from iloop.importers import source
from iloop.importers.source import Direction, Run, Source
from iloop.optimize.campaign import strategy
from iloop.optimize.campaign.bindings import Bindings, mode_of
from iloop.optimize.campaign.campaign import Campaign, Setup
from iloop.optimize.campaign.rows import Imported
from iloop.optimize.campaign.state import Status
from iloop.record.project import Project
from iloop.system import settings, text
from iloop.system.errors import IloopError, Problem

# Their instructions have the model commit, reset and log by hand.
_PREFACE = (
    "These notes were written for {tool}. iloop now measures, keeps, reverts, commits and logs: "
    "skip those steps, and follow the rest.\n\n"
)

# Words in the name of a figure that nobody wants more of.
_COST = (
    r"loss|bpb|bpc|ppl|perplexity|r?mse|mae|[wc]er|err|errors?|failures|warnings|cost"
    r"|time|runtime|latency|duration|seconds|[mμun]s|cycles|size|bytes|[kmg]b|memory|allocations"
)
# Words that turn a cost into something else, as in `bytes_per_second` or `time_saved`.
_NOT_A_COST = r"per|saved|reduction|gain|speedup|score|throughput"
# A run may be discarded for many reasons, and kept for simpler code if it is about as good.
# Either says less than a keep that clearly moved the figure.
_WEAK_VOTE = 1
_STRONG_VOTE = 2
_ABOUT_AS_GOOD = 0.01
# How notes ask for more or less of a metric, before its name and after it.
_WORDS = {
    Direction.HIGHER: ("highest|maximi[sz]e", "higher"),
    Direction.LOWER: ("lowest|minimi[sz]e", "lower"),
}


def adopt(found: Source, given: dict[str, Any]) -> tuple[Campaign, str]:
    """The new campaign, and what had to be inferred about its metric.

    Flags override what their files say; --protect adds to it.
    """
    bindings = _bindings(found, given)
    campaign = Campaign(Project(found.root), bindings.campaign)
    _refuse_taken(campaign)
    inference = _settle_direction(bindings, found)
    _refuse_incomplete(bindings, found.tool)
    notes = found.notes.strip()
    better = "raise" if bindings.maximize else "lower"
    goal = given.get("goal") or _goal_in(notes) or found.goal
    goal = goal or f"{better} {bindings.metric_name or 'the metric'}"
    if notes:
        notes = _PREFACE.format(tool=found.tool) + notes
    campaign.project.hide_from_git()
    campaign.project.paths.local.mkdir(parents=True, exist_ok=True)  # Marks the project's root.
    with campaign.lock():
        _refuse_taken(campaign)
        campaign.setup = Setup(goal, bindings, notes, prefix=campaign.prefix_here)
        campaign.journal.path.unlink(missing_ok=True)  # Left by an import that was killed.
        campaign.journal.append(*_rows(found.runs))
        _keep_strategy(campaign, found.strategy.strip())
        campaign.save_setup()  # Last, because it is what makes the campaign exist.
        strategy.update(campaign)
    return campaign, text.lines(_renaming(bindings, found), inference)


def _renaming(bindings: Bindings, found: Source) -> str:
    """A note for a --metric-name that their log lacks, which may be another metric altogether."""
    theirs = found.bindings.get("metric_name")
    if not theirs or source.key(theirs) == source.key(bindings.metric_name):
        return ""
    ours = text.one_line(bindings.metric_name)
    return f"{ours} is taken to be what they call {text.one_line(theirs)}. Check its direction."


def _settle_direction(bindings: Bindings, found: Source) -> str:
    """Set the direction if no flag did and there are grounds. Returns what was inferred."""
    if bindings.maximize and bindings.minimize:
        raise IloopError(Problem.CONTRADICTION, one="--minimize", other="--maximize")
    if _has_direction(bindings):
        return ""
    better = found.direction
    inference = ""
    inferred = _infer_direction(bindings.metric_name, found.runs, found.notes)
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
    options = {option.flag: option for option in settings.options(Bindings)}
    missing = [
        f"{options[flag].usage} ({options[flag].about.lower()})"
        for flag in mode_of(bindings).missing_flags
    ]
    if not _has_direction(bindings):
        metric = text.one_line(bindings.metric_name) or "figure"
        missing.append(f"--maximize or --minimize (whether a higher or lower {metric} is better)")
    if missing:
        raise IloopError(Problem.INCOMPLETE_IMPORT, tool=tool, flags=" and ".join(missing))


def _bindings(found: Source, given: dict[str, Any]) -> Bindings:
    inferred = {key: value for key, value in found.bindings.items() if value}
    protect = list(dict.fromkeys([*inferred.get("protect", []), *given.get("protect", [])]))
    name = found.name or source.slug(found.root.name)
    return settings.pick(Bindings, {"campaign": name, **inferred, **given, "protect": protect})


def _refuse_taken(campaign: Campaign) -> None:
    if campaign.exists:
        raise IloopError(Problem.NAME_TAKEN, name=campaign.name)


def _keep_strategy(campaign: Campaign, theirs: str) -> None:
    """Add their strategy to any that is already in the campaign's folder."""
    ours = ""
    if campaign.paths.strategy.exists():
        ours = strategy.read(campaign)
    if theirs not in ours:
        strategy.write(campaign, f"{text.lines(ours, theirs)}\n")


def _rows(runs: list[Run]) -> Iterator[Imported]:
    number = 0
    for run in runs:
        if run.status is not Status.BASELINE:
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
            status=run.status,
            value=run.value,
            description=text.one_line(run.description, 2000),
            reason=reason,
            parts=run.parts,
            source_commit=commit,
        )


def _goal_in(notes: str) -> str:
    """The first paragraph under a Goal or Objective heading, or after such a label."""
    # `## Goal` or `**Objective:**`.
    label = r"^(?:#+ *(?:goal|objective)\b[ :]*|\**(?:goal|objective)\**:\**)"
    # Consecutive lines, up to a blank, indented or heading line.
    paragraph = r"[^#\s].*(?:\n[^#\s].*)*"
    found = re.search(rf"{label}\s*({paragraph})", notes, re.IGNORECASE | re.MULTILINE)
    if not found:
        return ""
    goal = " ".join(found[1].split())
    if goal.count("**") % 2:  # The bold began before the label, as in `**Goal: be fast.**`.
        return goal.replace("**", "", 1)
    return goal


def _infer_direction(metric: str, runs: list[Run], notes: str) -> tuple[Direction, str] | None:
    """The direction and the grounds for it. None if there are none, or they disagree."""
    shown = _shown_by(runs)
    if noted := _noted(metric, notes):
        if len(noted) > 1 or shown not in (None, *noted):
            return None
        return noted[0], "their notes"
    is_cost = _has_word(metric, _COST) and not _has_word(metric, _NOT_A_COST)
    if is_cost and shown is Direction.HIGHER:
        return None
    if shown:
        return shown, "their keeps and discards"
    if is_cost:
        return Direction.LOWER, "the metric's name"
    return None


def _noted(metric: str, notes: str) -> list[Direction]:
    """The directions in phrases such as `the highest score` or `score (ms, lower is better)`."""
    if not metric:
        return []
    notes = re.sub(r"[*`]", "", notes)
    name = rf"(?<![\w-]){re.escape(metric)}(?![\w-])"
    noted = []
    for direction, (before, after) in _WORDS.items():
        # The phrase has to end with the name: `minimize score variance` is about something else.
        wanted = rf"\b(?:{before}) (?:the )?{name}(?! \w)"
        explained = rf"{name} *[(:,—–-] *(?:[^\s,()]+, )?{after} is better"
        if re.search(f"{wanted}|{explained}", notes, re.IGNORECASE):
            noted.append(direction)
    return noted


def _has_word(name: str, words: str) -> bool:
    name = name.replace("/", " per ").replace("µ", "μ")
    return any(re.fullmatch(words, word) for word in re.split(r"[\W_]+", name.lower()))


def _shown_by(runs: list[Run]) -> Direction | None:
    """The direction that a clear majority of the verdicts followed."""
    votes = dict.fromkeys(Direction, 0)
    best = None
    for run in runs:
        if best is not None and run.value is not None and run.value != best and not run.remark:
            agrees_with_higher = (run.value > best) == (run.status is Status.KEEP)
            direction = Direction.HIGHER if agrees_with_higher else Direction.LOWER
            votes[direction] += _weight(run.status, run.value, best)
        if run.status in (Status.BASELINE, Status.KEEP):
            best = run.value
    for direction, count in votes.items():
        against = sum(votes.values()) - count
        if count >= _STRONG_VOTE and count > 2 * against:
            return direction
    return None


def _weight(status: Status, value: float, best: float) -> int:
    if status is Status.KEEP:
        return _WEAK_VOTE if math.isclose(value, best, rel_tol=_ABOUT_AS_GOOD) else _STRONG_VOTE
    # A discard's 0 is often a placeholder for a run that gave no figure.
    return _WEAK_VOTE if status is Status.DISCARD and value != 0 else 0
