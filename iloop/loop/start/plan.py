"""From flags, `loop.run.yaml` and what a campaign remembers, to an optimize loop."""

from __future__ import annotations

import os
import shlex
from dataclasses import dataclass

from iloop.loop.start.request import (
    DEFAULT_BUDGET,
    OPTIMIZE_OPTIONS,
    loop_options,
    with_rooted_globs,
)
from iloop.loop.state.loop import Loop, LoopOptions
from iloop.optimize.campaign import runfile
from iloop.optimize.campaign.bindings import COMMAND_KEYS, Bindings, infer_mode, mode_of
from iloop.optimize.campaign.campaign import Campaign
from iloop.record import approvals
from iloop.record.approvals import UNSANDBOXED_KEY
from iloop.record.project import Project
from iloop.system import places, settings, stored, text
from iloop.system.errors import IloopError, Problem
from iloop.system.settings import Values

_KEYS_OF_THE_FIGURE = ("metric_name", "metric_regex")

_KEYS_OF_THE_METRIC = (
    "mode",
    "metric_cmd",
    *_KEYS_OF_THE_FIGURE,
    "maximize",
    "minimize",
    "target",
    "min_gain",
    "holdout_metric_cmd",
    "db",
    "query_file",
    "indexes_file",
)


@dataclass
class Plan:
    campaign: Campaign
    loop: Loop
    bindings: Bindings
    loaded: str = ""
    """One line that confirms what was taken from loop.run.yaml."""

    @property
    def missing_flags(self) -> str:
        return " and ".join(mode_of(self.bindings).missing_flags)


def make(project: Project, goal: str, given: Values, *, by_model: bool = False) -> Plan:
    """Flags override the file, which overrides what the campaign remembers.

    `by_model` means that the model typed the command, which must then show all that would run.
    """
    goal = goal.strip()
    in_file = _applicable(runfile.load(project.root), given)
    name = given.get("campaign") or in_file.get("campaign")
    campaign = Campaign(project, name or _name_for(project, goal, {**in_file, **given}))
    home = campaign.at_home().project
    if home.root != project.root:
        if given.keys() & {"editable_files", "query_file", *COMMAND_KEYS}:
            raise IloopError(Problem.OTHER_FOLDER, name=campaign.name, folder=home.root)
        return make(home, goal, {**given, "campaign": campaign.name}, by_model=by_model)
    if campaign.exists and "campaign" in given and "campaign" not in in_file:
        in_file = {}
    if in_file.get(UNSANDBOXED_KEY) or (by_model and given.get(UNSANDBOXED_KEY)):
        raise IloopError(Problem.UNSANDBOXED_NOT_TYPED, file=runfile.FILE)
    as_written = in_file
    in_file = approvals.sealed(in_file)
    given = approvals.sealed(given)
    remembered = {}
    if campaign.exists:
        _require_seen(campaign, {**in_file, **given}, by_model)
        remembered = _applicable(_remembered(campaign), {**in_file, **given})
    if by_model:
        _require_spelt_out(as_written, remembered, given)
    values = {**remembered, **in_file, **given, "campaign": campaign.name}
    _choose_direction(values, [given, in_file])
    _unset(values, given)
    values = with_rooted_globs(values, project)
    bindings = settings.pick(Bindings, values)
    _make_paths_relative(project, bindings)
    infer_mode(bindings)
    task = goal or values.get("goal") or mode_of(bindings).default_goal
    planned = Plan(
        campaign, Loop(task=task, options=_options(values, given), bindings=bindings), bindings
    )
    if used := {key: value for key, value in in_file.items() if key not in given}:
        planned.loaded = f"Loaded {runfile.FILE}: {as_flags(used)}"
    return planned


def again(campaign: Campaign, given: Values) -> Loop:
    """Another run of an approved campaign, just as it is set up."""
    campaign.require_permit()
    values = {**_remembered(campaign), **approvals.sealed(given)}
    bindings = settings.pick(Bindings, values)
    return Loop(task=campaign.setup.goal, options=_options(values, given), bindings=bindings)


def as_flags(values: Values) -> str:
    words = []
    for option in OPTIMIZE_OPTIONS:
        items = values.get(option.key)
        if not isinstance(items, list):
            items = [items]
        for item in items:
            if item is True:
                words.append(option.flag)
            elif item is not None and item is not False and item != "":
                words += [option.flag, shlex.quote(str(option.kind.show(item)))]
    return text.visible(" ".join(words))


def _choose_direction(values: Values, sources: list[Values]) -> None:
    """The first source that gives a direction overrules the others."""
    for source in sources:
        if source.get("minimize") and source.get("maximize"):
            raise IloopError(Problem.CONTRADICTION, one="--minimize", other="--maximize")
        if source.get("minimize") or source.get("maximize"):
            values.update({key: bool(source.get(key)) for key in ("minimize", "maximize")})
            return


def _unset(values: Values, given: Values) -> None:
    keys = {option.flag[2:]: option.key for option in OPTIMIZE_OPTIONS}
    for name in given.get("unset", []):
        key = keys.get(name.lstrip("-"))
        if key not in settings.keys(Bindings) or key == "campaign":
            raise IloopError(Problem.BAD_UNSET, name=name)
        if key not in given:
            values.pop(key, None)


def _options(values: Values, given: Values) -> LoopOptions:
    budgets = {given[key] for key in ("budget", "max_iterations") if key in given}
    if given.get("once"):
        budgets.add(1)
    if len(budgets) > 1:
        raise IloopError(Problem.SEVERAL_BUDGETS, budgets=list(map(str, sorted(budgets))))
    options = loop_options(values)
    options.max_iterations = min(budgets, default=values.get("budget", DEFAULT_BUDGET))
    return options


def _remembered(campaign: Campaign) -> Values:
    """Patience belongs to one run, and so does a target once it is met."""
    bound = stored.dump(campaign.bindings)
    values = {key: bound[key] for key in settings.keys(Bindings) if key != "patience"}
    state = campaign.state()
    if state and state.has_reached(campaign.bindings.target):
        del values["target"]
    return {**values, "goal": campaign.setup.goal}


def _applicable(saved: Values, given: Values) -> Values:
    """Saved values, less those that were meant for another campaign or another metric."""

    def differs(key: str) -> bool:
        return key in given and key in saved and given[key] != saved[key]

    if differs("campaign"):
        return {}
    replaces_mode = "metric_cmd" in given and saved.get("mode") and not saved.get("metric_cmd")
    if differs("mode") or differs("metric_cmd") or replaces_mode:
        return {key: value for key, value in saved.items() if key not in _KEYS_OF_THE_METRIC}
    if any(key in given and given[key] != saved.get(key) for key in _KEYS_OF_THE_FIGURE):
        return {key: value for key, value in saved.items() if key not in _KEYS_OF_THE_FIGURE}
    return saved


def _name_for(project: Project, goal: str, values: Values) -> str:
    goal = goal or values.get("goal") or mode_of(settings.pick(Bindings, values)).default_goal
    name = text.slug(goal) or "campaign"
    namesake = Campaign(project, name)
    if namesake.at_home() is not namesake:
        return f"{name}-{places.key(project.prefix + goal)[:4]}"
    if namesake.exists and namesake.setup.goal != goal:
        return f"{name}-{places.key(goal)[:4]}"
    return name


def _make_paths_relative(project: Project, bindings: Bindings) -> None:
    for name in ("query_file", "indexes_file", "sandbox_root"):
        if path := getattr(bindings, name):
            setattr(bindings, name, os.path.normpath(path.removeprefix(f"{project.root}/")))


def _require_seen(campaign: Campaign, overrides: Values, by_model: bool) -> None:
    """Commands from the record hold only if the user approved them, or was shown them just now."""
    terms = campaign.bindings.terms
    if all(key in overrides for key in COMMAND_KEYS if key in terms):
        return
    if by_model or not campaign.approval.was_shown(terms):
        campaign.require_permit()


def _require_spelt_out(in_file: Values, remembered: Values, given: Values) -> None:
    unseen = {}
    sealed = approvals.sealed(in_file)
    for key in (*COMMAND_KEYS, "db"):
        if key in in_file and key not in given and sealed[key] != remembered.get(key):
            unseen[key] = in_file[key]
    if unseen:
        raise IloopError(Problem.UNSEEN_COMMANDS, file=runfile.FILE, flags=as_flags(unseen))
