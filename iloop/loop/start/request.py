"""From what the user typed to a task loop."""

from __future__ import annotations

import os
from pathlib import Path

from iloop.loop.state.loop import DEFAULT_PROMISE, Loop, LoopOptions
from iloop.loop.task import checklist
from iloop.optimize.campaign.bindings import Bindings
from iloop.record import approvals
from iloop.record.project import Project
from iloop.system import settings
from iloop.system.errors import IloopError, Problem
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


def task_loop(task: str, given: Values, project: Project, folder: Path) -> Loop:
    """`folder` is where the user typed it."""
    options = loop_options(approvals.sealed(given))
    if not given.get("no_promise"):
        options.promise = options.promise or DEFAULT_PROMISE
    elif options.promise:
        raise IloopError(Problem.CONTRADICTION, one="--no-promise", other="--completion-promise")
    promise = options.promise or ""
    if "promise>" in promise or len(promise) > _LONGEST_PROMISE:
        raise IloopError(Problem.BAD_PROMISE)
    loop = Loop(task=task, options=options)
    if options.task_file:
        _take_task_file(loop, folder / Path(options.task_file).expanduser(), project)
    if not loop.task.strip():
        raise IloopError(Problem.NO_TASK)
    checklist.require_short_enough(loop.task)
    return loop


def loop_options(values: Values) -> LoopOptions:
    """ILOOP_NOTIFY is read only here, so that it is shown and approved like a typed command."""
    options = settings.pick(LoopOptions, values)
    if options.no_review and (options.review or options.reviewer):
        other = "--review" if options.review else "--reviewer"
        raise IloopError(Problem.CONTRADICTION, one="--no-review", other=other)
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
        raise IloopError(Problem.NO_TASK_FILE, file=path)
    path = path.resolve()
    loop.options.task_file = project.relative(path) or str(path)
    checklist.copy_into_task(path, loop)
    if not loop.task.strip():
        raise IloopError(Problem.EMPTY_TASK_FILE, file=loop.options.task_file)
    commands = [item.command for item in checklist.read_items(path) if item.command]
    loop.options.item_checks = list(dict.fromkeys(commands))
