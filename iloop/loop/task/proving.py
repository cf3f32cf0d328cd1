"""Finding out what a task's passing checks prove, by running them on other versions.

                        The start's code                 Today's code
    The start's checks  the first run                    must pass, or they were weakened
    Today's checks      should fail, or prove nothing    have passed

The runs are in the user's tree, since checks install things and start services.
"""

from __future__ import annotations

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import starmap

from iloop.loop import changes
from iloop.loop.checks import Checks
from iloop.loop.state.history import BindRow, ResumeRow
from iloop.loop.task import suggestions
from iloop.loop.task.past import Past
from iloop.proof import check_files
from iloop.proof.check_files import CheckFiles
from iloop.proof.checks import CheckRun, is_ci
from iloop.system import files, text
from iloop.system.errors import IloopError
from iloop.system.process import shell_lines
from iloop.tree import globs, swapping, versions
from iloop.tree.objects import Change, Entries, FileEntry
from iloop.tree.versions import Difference

# A search of the source, or a program that is written out in the command itself.
_AD_HOC = re.compile(
    r"(?:! )?(?:git )?(?:[ef]?grep|rg|jq) [^&;]*$|\S*(?:python[\d.]*|node|ruby|perl) -[cep] "
)


@dataclass
class Doubts:
    """Why the work should be read, in words."""

    weakened: list[str] = field(default_factory=list)
    """These need a reviewer's approval or the user's."""
    others: list[str] = field(default_factory=list)
    only_user_may_accept: bool = False


class Prover:
    def __init__(self, checks: Checks) -> None:
        self._checks = checks
        self._evidence = checks.evidence
        self._project = checks.context.project
        self._loop = checks.loop
        self._past = Past(checks.rows)
        self._store = versions.store(self._project)
        self._disturbed: set[str] = set()
        self._with_old_checks: dict[str, CheckRun] = {}
        seen = changes.since_last_call(self._project)
        self._outputs = set(seen.files)
        self.version = seen.version
        self.needs_new_tests = False
        """Whether the start's code fails only with today's tests."""

    def start_run(self, command: str) -> CheckRun | None:
        """The check's run on the start's files. It is made now, if it timed out or came later."""
        if command not in self._evidence.start_run and self._since_start and not is_ci(command):
            at_start = {path: change.old for path, change in self._since_start.items()}
            runs = list(self._run_on(at_start, [command], "the start's files").values())
            self._checks.start_runs += runs
            self._evidence.add_start_runs(runs)
        return self._evidence.start_run.get(command)

    def doubts(self, runs: list[CheckRun]) -> Doubts:
        """Run the start's checks on today's code. If they pass, no test has been lost."""
        found = Doubts()
        remote = [run for run in runs if is_ci(run.command)]
        runs = [run for run in runs if run not in remote]
        had_losses = any(run.has_lost_tests for run in runs)
        if old_checks := self._old_checks():
            commands = [run.command for run in runs]
            self._with_old_checks = self._run_on(old_checks, commands, "the start's tests")
        for run in runs:
            self._compare(run, old_checks, found)
        for run in remote:
            # CI loses the tests that are lost here, and those have been dealt with.
            found.only_user_may_accept |= run.has_lost_tests and not had_losses
        was_red = any(run.was_ever_red for run in remote)
        if remote and (paths := self._unproved_for_ci(old_checks, was_red)):
            found.weakened.append(
                f"{text.some(paths, 3)} changed, and CI cannot be run without that change"
            )

        texts = {
            path: (self._text(old), self._text(new))
            for path, (old, new) in self._since_accepted.items()
        }
        if added := check_files.added_suppressions(texts):
            may_be_silenced = any(run.errors is not None or not run.tests for run in runs + remote)
            doubts = found.weakened if may_be_silenced else found.others
            doubts.append(f"suppressions were added: {text.some(added)}")
        had_errors = any(run.errors for run in self._evidence.first_run.values())
        if had_errors and (added := check_files.added_untyped(texts)):
            found.others.append(f"types were left open: {text.some(added)}")
        return found

    def _compare(self, run: CheckRun, old_checks: Entries, found: Doubts) -> None:
        name = run.name
        old = self._with_old_checks.get(run.command)
        if old and old.passed and run.has_lost_tests:
            found.others.append(f"with {name}, {run.objection}, though the start's tests pass")
            run.objection, run.has_lost_tests = "", False
        elif old and self._shows_weakening(old, run):
            failures = [each for each in old.failures if each not in run.failures]
            why = f"{name} fails without the new {text.some(old_checks, 3)}"
            if changed := [path for path, entry in old_checks.items() if entry]:
                why = f"{name} fails with the start's {text.some(changed, 3)}"
            why += f" ({text.some(failures, 10)})" if failures else ""
            may_go = self._loop.options.allow_fewer_tests
            are_tests = all(map(globs.may_affect_tests, old_checks))
            (found.others if may_go and are_tests else found.weakened).append(why)
            first = self._evidence.first_run[run.command]
            was_never_green = not (failures and set(failures).isdisjoint(first.failures))
            found.only_user_may_accept |= run.has_lost_tests and was_never_green
        elif run.has_lost_tests:
            found.only_user_may_accept = True

    def _unproved_for_ci(self, old_checks: Entries, was_red: bool) -> list[str]:
        """The changed files of CI's checks, apart from tests that can be vouched for here.

        A suite that passes here says nothing of a test that failed only in CI.
        """
        has_suite = any(old.tests for old in self._with_old_checks.values())

        def is_vouched_for(path: str) -> bool:
            old, new = (self._text(entry).splitlines() for entry in self._since_accepted[path])
            has_lost_lines = not set(old).issubset(new)
            return not old or (has_suite and not (was_red and has_lost_lines))

        return [path for path in old_checks if not (globs.is_test(path) and is_vouched_for(path))]

    def _shows_weakening(self, old: CheckRun, today: CheckRun) -> bool:
        if not today.passed_apart_from_losses:
            return not set(old.failures).issubset(today.failures)
        if old.tests or old.errors:
            return old.has_failed
        # A check that was bound later may need a script or a target that the start lacks.
        return not old.passed and old.command in self._evidence.start_run

    def verifying(self, commands: list[str]) -> list[str]:
        """Those of these passing checks that fail on the start's code. `doubts` comes first."""
        if not self._since_start:
            return []  # The start's code is today's, whatever the first run said.
        # Such a check is no test of the project's, and the model could write whatever it looks for.
        ad_hoc = {run.command for run in self._bound_by_model if _AD_HOC.match(run.command)}
        commands = [command for command in commands if command not in ad_hoc]
        found = list(filter(self._went_green, commands))
        if found and not self._loop.options.item_checks:
            return found
        unknown = [
            command
            for command in commands
            if not (command in found or is_ci(command))
            and (self._new_checks or not self._passed_at_start(command))
            and self._passes_with_the_starts_makefile(command)
        ]
        runs = self._run_on(self._old_code(), unknown, "the start's code")
        self.needs_new_tests = bool(self._new_checks) and not found
        return found + [command for command, run in runs.items() if self._evidence.is_fault(run)]

    def doubts_of(self, verifying: list[str]) -> list[str]:
        """The model may have chosen its own proof, and chosen it to be easy."""
        uncounted = {run.command for run in self._bound_by_model if not (run.summary or run.ci)}
        if verifying and uncounted.issuperset(verifying):
            return [f"the model chose {text.some(verifying)}, which counts no tests or errors"]
        texts = (map(self._text, change) for change in self._new_checks)
        if (
            verifying
            and self.needs_new_tests
            and not any(starmap(check_files.compares_a_result, texts))
        ):
            return ["no new line of the tests seems to compare a result with an expected one"]
        return []

    @property
    def _bound_by_model(self) -> list[CheckRun]:
        rows = (row for row in self._past.rows if isinstance(row, BindRow) and row.by_model)
        return [run for row in rows for run in row.checks]

    @cached_property
    def _new_checks(self) -> list[Change]:
        """Each file at the start, and with today's checks in it, if that differs."""
        changed = self._since_start.items()
        both = (
            Change(old, self._mixed(path, code=old, checks=new)) for path, (old, new) in changed
        )
        return [change for change in both if change.old != change.new]

    def _passes_with_the_starts_makefile(self, command: str) -> bool:
        """The start's code is run with its own Makefile, which must not be what fails."""
        changed = set(filter(check_files.is_build_file, self._since_start))
        if not any(path in self._check_files for path in changed):
            return True
        old = self._with_old_checks.get(command)
        return bool(old and old.passed) and self._since_accepted == self._since_start

    def _passed_at_start(self, command: str) -> bool:
        first = self._evidence.start_run.get(command)
        return bool(first and self._evidence.with_waivers(first).passed)

    def _went_green(self, command: str) -> bool:
        """Whether the very check that failed in its first run passes on today's code."""
        if facts := self._evidence.last_run[command].ci:
            return facts.failed_at_start
        first = self._evidence.start_run.get(command)
        if not (first and self._evidence.is_fault(first)):
            return False
        if first.tests and not first.tests.surely_ran:
            return False  # Nothing loaded, perhaps for want of an installation.
        if self._since_accepted != self._since_start or self._new_files_named_by(command):
            return False
        old = self._with_old_checks.get(command)
        return not old or old.passed

    def finish(self) -> None:
        """Rerun the checks that ran on other files, so that their outputs are today's again."""
        for run in self._checks.runs:
            if run.command in self._disturbed:
                self._checks.run_again(run.command)
        self._disturbed.clear()

    def has_changed_scripts_of(self, command: str) -> bool:
        scripts = set(shell_lines.named_paths(command))
        return any(path in scripts for path in self._since_accepted)

    @property
    def has_snapshots(self) -> bool:
        return bool(self._past.baseline and self.version)

    def patch(self) -> tuple[bytes, list[str]]:
        """The patch of all the work, and the files in it."""
        difference = Difference(self._project, self._past.baseline, self.version)
        return difference.patch(), list(difference.changes)

    def _run_on(self, entries: Entries, commands: list[str], which: str) -> dict[str, CheckRun]:
        if not (entries and commands):
            return {}
        self._disturbed.update(commands)
        with swapping.swapped(self._project, entries, self._outputs):
            return {each: self._checks.run_on_other_files(each, which) for each in commands}

    def _old_checks(self) -> Entries:
        named = {path for each in self._loop.commands for path in self._new_files_named_by(each)}
        entries = {
            path: self._mixed(path, code=new, checks=old)
            for path, (old, new) in self._since_accepted.items()
            if path not in named
        }
        return _differing(entries, self._since_accepted)

    def _old_code(self) -> Entries:
        entries = {
            path: old if check_files.is_build_file(path) else self._mixed(path, old, new)
            for path, (old, new) in self._since_start.items()
        }
        return _differing(entries, self._since_start)

    def _new_files_named_by(self, command: str) -> list[str]:
        """A check that names a new test or script cannot run without it."""
        named = {os.path.normpath(path) for path in shell_lines.named_paths(command)}
        new = (path for path, change in self._since_start.items() if not change.old)
        return [path for path in new if path in named and path in self._check_files]

    def _mixed(
        self, path: str, code: FileEntry | None, checks: FileEntry | None
    ) -> FileEntry | None:
        """A file with one version's code and another's checks."""
        if not check_files.is_shared(path):
            return checks if path in self._check_files else code
        if not code:
            return None  # Its tests cannot run without its code.
        content = check_files.combined(path, self._text(code), self._text(checks))
        if content == self._text(code):
            return code
        return FileEntry(code.mode, self._store.write(os.fsencode(content)))

    @cached_property
    def _check_files(self) -> CheckFiles:
        def texts(path: str) -> list[str]:
            if change := self._since_start.get(path):
                return [self._text(entry) for entry in change]
            with suppress(OSError, IloopError, ValueError):
                if (self._project.root / path).is_file():
                    return [files.read_text(self._project.root / path)]
            return []

        found = CheckFiles(self._loop.commands, texts)
        if self._loop.options.has_ci:
            for script, folder in suggestions.ci_scripts(self._project):
                found.follow(script, folder)
        return found

    def _text(self, entry: FileEntry | None) -> str:
        return os.fsdecode((entry and self._store.content(entry.blob)) or b"")

    @cached_property
    def _since_start(self) -> dict[str, Change]:
        return self._since(self._past.baseline)

    @cached_property
    def _since_accepted(self) -> dict[str, Change]:
        """The changes since the start that the user has neither accepted nor made."""
        found = self._since_start
        for row in self._past.rows:
            if not (isinstance(row, ResumeRow) and row.version):
                continue
            if row.accepts:
                found = self._since(row.version)
            elif theirs := set(row.users_files).intersection(found):
                later = self._since(row.version)
                found = {path: found[path] for path in found.keys() - theirs}
                found.update((path, later[path]) for path in theirs.intersection(later))
        return found

    def _since(self, version: str) -> dict[str, Change]:
        if not (version and self.version):
            return {}
        found = Difference(self._project, version, self.version).changes
        found.pop(self._loop.options.task_file, None)
        return found


def _differing(entries: Entries, changed: dict[str, Change]) -> Entries:
    return {path: entry for path, entry in entries.items() if entry != changed[path].new}
