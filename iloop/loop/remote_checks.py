"""CI as a loop's check, and --push."""

from __future__ import annotations

import shutil
from collections.abc import Callable
from contextlib import suppress
from itertools import filterfalse

from iloop import prompts
from iloop.ci import judging
from iloop.ci.judging import Report, Standard
from iloop.ci.remote import Remote
from iloop.loop.state import history
from iloop.loop.state.history import AcceptRow, IterationRow, LoopRow, ResumeRow, StartRow
from iloop.loop.state.loop import Loop
from iloop.proof import checks
from iloop.proof.checks import CI_CALL, CheckRun, CiFacts
from iloop.record import activity
from iloop.record.approvals import Context
from iloop.record.project import Project
from iloop.system import clock, secrets, text
from iloop.system.errors import IloopError, Problem
from iloop.system.process.result import CommandResult
from iloop.tree import objects, survey, versions


def standard(project: Project, loop: Loop, rows: list[LoopRow]) -> Standard:
    found = Standard("HEAD", left_out=loop.options.task_file)
    found.allow_fewer_tests = loop.options.allow_fewer_tests
    is_users = _users_files(project, rows)
    found.is_work = lambda path: not is_users(path)
    found.waived = {name for row in rows if isinstance(row, AcceptRow) for name in row.waived}
    for row in rows:
        if type(row) is StartRow or isinstance(row, AcceptRow):
            with suppress(IloopError):
                found.since = versions.load(project, row.version).survey.head or found.since
                found.is_the_start = type(row) is StartRow
    return found


def _users_files(project: Project, rows: list[LoopRow]) -> Callable[[str], bool]:
    """What the user left untracked or ignored stays theirs, whatever the model does to it."""
    if not (rows and isinstance(rows[0], StartRow) and rows[0].version):
        return lambda _: True
    start = versions.load(project, rows[0].version).survey
    theirs = {*start.untracked, *start.ignored}
    theirs.update(path for row in rows if isinstance(row, ResumeRow) for path in row.users_files)
    return lambda path: survey.is_under(path, theirs)


def run(
    context: Context, loop: Loop, command: str, timeout: float
) -> tuple[CheckRun, CommandResult]:
    """gh's own exit code proves nothing, so its call is left out and iloop asks instead."""
    context.permit.require_command(command)
    began = clock.now()
    if not CI_CALL.fullmatch(command.strip()):
        rest = command if "--json" in command else CI_CALL.sub("true", command)
        approved = context.also_allowing(rest)
        result = approved.run(rest, timeout, see_through_pipes=True)._replace(command=command)
        local = checks.judge(result)
        if not local.passed:
            return local, result

    wanted = standard(context.project, loop, history.rows_of(context.project, loop.progress.id))
    wanted.only_required = "--required" in command
    try:
        report = judging.look(context.project, wanted, context.cancelled)
    except IloopError as error:
        report = Report(judging.RED, str(error).rstrip("."), needs_user=True)
    run = CheckRun(command, report.exit_code, round(clock.now() - began, 3), flaky=report.flaky)
    run.ci = CiFacts(report.why, report.failed, report.failed_at_start, report.needs_user)
    run.objection = report.gone or report.lost_tests
    if report.lost_tests:
        run.exit_code, run.has_lost_tests = judging.GREEN, True
    return run, CommandResult(command, run.exit_code, run.seconds, report.details, "", "", None)


def offer(context: Context) -> str:
    """For the first prompt, if the project has CI that gh can see."""
    project = context.project
    if not (shutil.which("gh") and any(project.top.glob(".github/workflows/*.y*ml"))):
        return ""
    try:
        report = judging.look(project, Standard("HEAD", is_work=lambda _: False), context.cancelled)
    except IloopError:
        return ""
    return prompts.CI_OFFER.format(why=report.why, details=report.details).strip()


def require_ready_to_push(context: Context, left_by_model: dict[str, str], left_out: str) -> None:
    """Every change to a tracked file will be committed, so none may be the user's."""
    Remote(context.project, context.cancelled).require_own_branch()
    modified = survey.take(context.project).modified
    if theirs := {path for path, _ in modified.items() - left_by_model.items()} - {left_out}:
        raise IloopError(Problem.PUSH_WOULD_PUBLISH, files=sorted(theirs))


def push(context: Context, loop: Loop, rows: list[LoopRow], changed: list[str]) -> str:
    """Returns why the commit failed, which the model may be able to fix."""
    project = context.project
    now = survey.take(project)
    earlier = [path for row in rows if isinstance(row, IterationRow) for path in row.files]
    new = filterfalse(_users_files(project, rows), now.untracked.keys() & {*earlier, *changed})
    modes = {path: status.st_mode for path, status in objects.stats_on_disk(project, new).items()}
    public = [path for path, mode in modes.items() if not secrets.looks_private(path, mode)]
    paths = sorted({*now.modified, *public} - {loop.options.task_file})
    message = f"{text.one_line(secrets.masked(loop.task), 50)} (iloop, iteration {loop.iteration})"
    activity.announce(project, f"{loop.position}: pushing")
    remote = Remote(project, context.cancelled)
    remote.require_own_branch()
    if paths and (why := remote.commit(paths, message)):
        return why
    remote.push()
    return ""
