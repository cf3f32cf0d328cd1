"""From what the user typed to a task loop or a campaign."""

from __future__ import annotations

import os
import shlex
from dataclasses import dataclass
from pathlib import Path

from iloop.loop.state.loop import DEFAULT_PROMISE, Loop, LoopOptions
from iloop.loop.task import checklist
from iloop.optimize.campaign import runfile
from iloop.optimize.campaign.bindings import COMMAND_KEYS, Bindings, infer_mode, mode_of
from iloop.optimize.campaign.campaign import Campaign
from iloop.record import approvals
from iloop.record.project import Project
from iloop.system import places, settings, stored, text
from iloop.system.errors import IloopError
from iloop.system.settings import COUNT, SWITCH, TEXT, TEXTS, Option, Values

REPLACE = Option("replace", SWITCH, "--replace", "End this folder's live loop first")
TASK_OPTIONS = [
    *settings.options(LoopOptions),
    Option("no_promise", SWITCH, "--no-promise", "For open-ended work: no promise finishes it"),
    Option("task_file", TEXT, "--task-file F", "Read the task from a file, again each iteration"),
    REPLACE,
]
DEFAULT_BUDGET = 8
OPTIMIZE_OPTIONS = [
    *settings.options(Bindings),
    Option("unset", TEXTS, "--unset OPTION", "Drop a remembered option, such as build"),
    Option("budget", COUNT, "--budget N", "Experiments in this run; 0 is no limit", DEFAULT_BUDGET),
    Option("once", SWITCH, "--once", "A budget of 1"),
    *settings.options(LoopOptions),
    REPLACE,
]
_LONGEST_PROMISE = 200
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


def task_loop(task: str, given: Values, project: Project, folder: Path) -> Loop:
    """`folder` is where the user typed it."""
    options = loop_options(approvals.sealed(given))
    if not given.get("no_promise"):
        options.promise = options.promise or DEFAULT_PROMISE
    elif options.promise:
        raise IloopError(
            "--no-promise and --completion-promise contradict each other.", "Keep one."
        )
    promise = options.promise or ""
    if "promise>" in promise or len(promise) > _LONGEST_PROMISE:
        raise IloopError("--completion-promise takes a short text, without the <promise> tags.")
    loop = Loop(task=task, options=options)
    if options.task_file:
        _take_task_file(loop, folder / Path(options.task_file).expanduser(), project)
    if not loop.task.strip():
        raise IloopError('There is no task. Give one, as in: /iloop "get CI green"')
    checklist.require_short_enough(loop.task)
    return loop


def loop_options(values: Values) -> LoopOptions:
    """ILOOP_NOTIFY is read only here, so that it is shown and approved like a typed command."""
    options = settings.pick(LoopOptions, values)
    if options.no_review and (options.review or options.reviewer):
        raise IloopError("--no-review contradicts --review and --reviewer.", "Keep one.")
    options.notify = options.notify or os.environ.get("ILOOP_NOTIFY", "").strip()
    return options


def with_rooted_globs(values: Values, project: Project) -> Values:
    """In a glob, a leading slash is the project's root, but people paste absolute paths."""

    def rooted(glob: str) -> str:
        if glob.startswith(("/", "~/")):
            whole = os.path.realpath(os.path.expanduser(glob))
            if whole.startswith(f"{project.root}/"):
                return whole.removeprefix(str(project.root))
            return project.relative(Path(whole)) or glob
        return glob

    globs = {key: values[key] for key in ("protect", "editable_files", "ignore") if key in values}
    return {**values, **{key: list(map(rooted, each)) for key, each in globs.items()}}


def _take_task_file(loop: Loop, path: Path, project: Project) -> None:
    if not path.is_file():
        raise IloopError(f"--task-file: there is no file {path}.", "Check the name.")
    path = path.resolve()
    loop.options.task_file = project.relative(path) or str(path)
    checklist.copy_into_task(path, loop)
    if not loop.task.strip():
        raise IloopError(
            f"--task-file: {loop.options.task_file} is empty.",
            "Write the task in it, or a list of `- [ ]` items, and start again.",
        )
    commands = [item.command for item in checklist.read_items(path) if item.command]
    loop.options.item_checks = list(dict.fromkeys(commands))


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


def campaign_plan(project: Project, goal: str, given: Values, *, by_model: bool = False) -> Plan:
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
            raise IloopError(
                f"The campaign {campaign.name} belongs to {home.root}.",
                "Run this there, or choose another --name.",
            )
        return campaign_plan(home, goal, {**given, "campaign": campaign.name}, by_model=by_model)
    if campaign.exists and "campaign" in given and "campaign" not in in_file:
        in_file = {}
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


def campaign_again(campaign: Campaign, given: Values) -> Loop:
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
            raise IloopError("--minimize and --maximize contradict each other.", "Keep one.")
        if source.get("minimize") or source.get("maximize"):
            values.update({key: bool(source.get(key)) for key in ("minimize", "maximize")})
            return


def _unset(values: Values, given: Values) -> None:
    keys = {option.flag[2:]: option.key for option in OPTIMIZE_OPTIONS}
    for name in given.get("unset", []):
        key = keys.get(name.lstrip("-"))
        if key not in settings.keys(Bindings) or key == "campaign":
            raise IloopError(
                f"--unset takes an option that campaigns remember, such as build, not {name!r}."
            )
        if key not in given:
            values.pop(key, None)


def _options(values: Values, given: Values) -> LoopOptions:
    budgets = {given[key] for key in ("budget", "max_iterations") if key in given}
    if given.get("once"):
        budgets.add(1)
    if len(budgets) > 1:
        raise IloopError(f"The options ask for different budgets: {sorted(budgets)}.", "Keep one.")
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
        raise IloopError(
            "The user has to see the commands that they allow, and these are only in "
            f"{runfile.FILE}.",
            f"Run this again with: {as_flags(unseen)}",
        )
