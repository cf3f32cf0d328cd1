"""Trying each check once when it is set, to learn what to expect of it."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from iloop import prompts
from iloop.concerns import Concern
from iloop.loop import changes, remote_checks
from iloop.loop.checks import SHORT_RUN, Evidence, execute
from iloop.loop.state import history, lifecycle, statefile
from iloop.loop.state.history import BindRow, StartRow
from iloop.loop.state.loop import DriverKind, Loop, LoopOptions
from iloop.loop.task import suggestions
from iloop.proof import checks
from iloop.proof.checks import CheckRun
from iloop.readers.excerpt import excerpt
from iloop.record import locks
from iloop.record.approvals import Context
from iloop.record.locks import WAIT_FOR_CHECK
from iloop.record.project import Project
from iloop.system import clock, text
from iloop.system.errors import IloopError, Problem
from iloop.system.git import GitError
from iloop.system.process.result import CommandResult

# Claude's Bash tool gives a command two minutes, unless it is asked for more.
_SECONDS_TO_BIND = 100
_LONGEST_EXCERPT = 1500


def at_start(context: Context, loop: Loop, row: StartRow) -> tuple[str, str]:
    """Put the first runs into the row. Returns what to tell the user, and the model."""
    project = context.project
    options = loop.options
    if (loop.commands or options.holdout) and not loop.bindings:
        row.version = _save_files(project)
    if options.checks and loop.bindings and loop.bindings.build:
        # What is built may be another version. If this fails, the baseline will say so.
        context.run(loop.bindings.build, loop.bindings.timeout)
    notes = [_about_having_none(project, loop)]
    feedback = []
    if loop.lacks_a_check and loop.driver.kind is DriverKind.SESSION and not loop.bindings:
        feedback.append(remote_checks.offer(context))
    for command in dict.fromkeys([*options.checks, *options.item_checks]):
        run, result = _try(context, loop, command, SHORT_RUN)
        row.checks.append(run)
        if command not in options.checks:
            continue  # An item's command may well need the item's work in order to run.
        if why := checks.why_it_cannot_run(result):
            notes.append(Concern.CANNOT_RUN.about(command=run.name, why=why))
            feedback.append(prompts.CANNOT_RUN.format(command=run.name, why=why))
        else:
            notes.append(_describe(run))
            feedback.append(text.lines(_describe(run), result.stdout) if run.ci else "")
    if options.holdout and not loop.bindings:
        holdout, result = _try(context, loop, options.holdout, SHORT_RUN)
        row.holdout_tests, row.holdout_failed = holdout.counts, holdout.has_failed
        if checks.why_it_cannot_run(result):
            notes.append(Concern.HOLDOUT_CANNOT_RUN.about(log=result.log))
    return text.lines(*notes), text.lines(*feedback)


def _save_files(project: Project) -> str:
    """This comes before the checks, which may rewrite some files, as `ruff --fix` does."""
    with suppress(GitError, OSError):
        return changes.save_now(project)
    return ""


def _try(
    context: Context, loop: Loop, command: str, longest: float
) -> tuple[CheckRun, CommandResult]:
    return execute(context, loop, command, min(loop.options.timeout or longest, longest))


def bind(
    project: Project, loop: Loop, commands: list[str], *, by_model: bool, replacing: str = ""
) -> str:
    """Add checks, or drop one. The user has typed this, or allowed the model's call of it."""
    if loop.bindings:
        raise IloopError(Problem.CHECK_OF_CAMPAIGN)
    if replacing and replacing not in loop.options.checks:
        known = text.some(loop.options.checks, 10) or "none yet"
        raise IloopError(Problem.NOT_A_CHECK, command=text.one_line(replacing), known=known)
    commands = [each for each in dict.fromkeys(commands) if each not in loop.options.checks]
    if not (commands or replacing):
        return "That is one of the loop's checks already."
    # Without this, the new approval would cover an edit of the state file as well.
    if not (permit := lifecycle.permit(project, loop)):
        raise IloopError(Problem.EDIT_NOT_APPROVED)

    with locks.tree(project, WAIT_FOR_CHECK):
        version = _save_files(project)
        context = Context(project, permit).also_allowing(*commands)
        lifecycle.approval(project).note_environment(loop.progress.id, commands)
        tried = [_try_for_binding(context, loop, command) for command in commands]
        with statefile.latest(project, loop) as latest:
            if not latest or latest.terms != loop.terms:
                raise IloopError(Problem.LOOP_CHANGED)
            _replace_check(latest.options, replacing, commands)
            row = BindRow.of(latest)
            row.version = version
            row.checks = [run for run, _ in tried]
            row.by_model = by_model
            history.journal(project).append(row)
            lifecycle.approval(project).grant(latest.terms)
            lifecycle.store(project, latest)

    lines = [replacing and f"Dropped the check: {text.visible(replacing)}"]
    for run, result in tried:
        lines += [f"Added the check: {text.visible(run.command)}", _describe(run)]
        if run.ci:
            lines += [result.stdout, prompts.CI_BOUND if by_model else ""]
        elif run.exit_code:
            lines.append(excerpt(result, _LONGEST_EXCERPT))
    if by_model:
        evidence = Evidence(history.rows_of(project, loop.progress.id))
        lines.append(evidence.describe_start(latest.options.checks))
    return text.lines(*lines)


def _replace_check(options: LoopOptions, old: str, new: list[str]) -> None:
    options.verify = [each for each in options.verify if each != old] + new
    if old == options.until:
        options.until = options.verify.pop(-len(new)) if new else None


def _try_for_binding(context: Context, loop: Loop, command: str) -> tuple[CheckRun, CommandResult]:
    root = context.project.root
    run, result = _try(context, loop, command, _SECONDS_TO_BIND)
    is_doubtful = run.exit_code and not (run.ci or run.errors or (run.tests and run.tests.total))
    if is_doubtful and Path.cwd() != root and not command.startswith("cd "):
        raise IloopError(Problem.CHECK_IN_WRONG_FOLDER, root=root, result=result.summary)
    if why := checks.why_it_cannot_run(result):
        raise IloopError(Problem.CHECK_CANNOT_RUN, command=run.name, why=why)
    return run, result


def _describe(run: CheckRun) -> str:
    name = run.name
    if run.ci:
        return f"Now, by {name}: {text.sentence(run.ci.why)}"
    if run.exit_code is None:
        return Concern.NO_FIRST_RESULT.about(command=name, time=clock.span(round(run.seconds)))
    if run.objection:
        return Concern.EMPTY_PASS.about(command=name, why=run.objection)
    if run.passed:
        no_counts = "" if run.tests or run.errors == 0 else Concern.NO_COUNTS.about(command=name)
        return text.lines(Concern.ALREADY_PASSES.about(command=name), no_counts)
    if run.tests and not run.tests.is_complete:
        return f"Now: {name} has {run.tests.summary}, and some tests did not run."
    if run.summary:
        return f"Now: {name} has {run.summary}."
    return Concern.NO_COUNTS.about(command=name)


def _about_having_none(project: Project, loop: Loop) -> str:
    if not loop.lacks_a_check or (loop.options.holdout and not loop.bindings):
        return ""
    if loop.driver.kind is DriverKind.SESSION and not loop.bindings:
        return "No check is set, so Claude will propose one for you to allow."
    likely = next(iter(suggestions.find(project)), "YOUR TEST COMMAND")
    likely = "iloop ci" if loop.options.push else likely
    return (
        "No check is set, so a promise is taken at the model's word. To have it proved, "
        f'add --verify "{likely}".'
    )
