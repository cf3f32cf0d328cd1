"""Whether CI is green for exactly the files on disk."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from types import SimpleNamespace

from iloop import prompts
from iloop.ci.github import GitHub, Job, State, Unavailable
from iloop.ci.remote import Remote
from iloop.proof import checks
from iloop.proof.checks import CheckRun
from iloop.readers.excerpt import excerpt
from iloop.readers.runners import registry
from iloop.record.project import Project
from iloop.system import files, places, text
from iloop.system.git import Git
from iloop.system.stored import Json
from iloop.tree import survey

GREEN, RED, PENDING = 0, 1, 75
# Checks that have not started this long after a push are not going to.
_SECONDS_TO_START = 120
_COMMITS_SEARCHED = 10
_MOST_LOGS_SHOWN = 4
_CHARACTERS_OF_LOGS = 2000
_MOST_LOGS_COMPARED = 40
_BAD = (State.FAILED, State.CANCELLED)


@dataclass
class Standard:
    """What the checks are held to."""

    since: str = "HEAD^"
    """The checks that ran on this commit must still run, with their tests."""
    is_the_start: bool = True
    """False once the user has accepted a later commit's checks in its place."""
    is_work: Callable[[str], bool] = lambda _: True
    """Whether a file that git does not track should have been committed."""
    left_out: str = ""
    """A file whose changes need no commit."""
    waived: Collection[str] = ()
    only_required: bool = False
    allow_fewer_tests: bool = False


@dataclass
class Report:
    exit_code: int
    why: str
    details: str = ""
    failed: list[str] = field(default_factory=list)
    flaky: list[str] = field(default_factory=list)
    failed_at_start: bool = False
    gone: str = ""
    """Which jobs no longer run."""
    lost_tests: str = ""
    """Which tests were lost, if nothing else keeps it from being green."""
    needs_user: bool = False


def look(project: Project, standard: Standard, cancelled: Callable[[], bool]) -> Report:
    """Ask GitHub once. Raises IloopError if gh, a login or a remote is missing."""
    try:
        return _Look(project, standard, cancelled).report()
    except Unavailable as why:
        return Report(PENDING, str(why))


class _Look:
    def __init__(self, project: Project, standard: Standard, cancelled: Callable[[], bool]) -> None:
        self._project = project
        self._standard = standard
        self._remote = Remote(project, cancelled)
        self._github = GitHub(project, cancelled)
        self._branch, self._tip = self._remote.tip()
        self._commit = self._tip or self._before[0]  # An unpushed branch has its start's checks.

    def report(self) -> Report:
        report = self._of_pushed_commit() if self._commit else Report(RED, "")
        now = survey.take(self._project)
        changed = [*now.modified, *filter(self._standard.is_work, now.untracked)]
        if changed := [path for path in changed if path != self._standard.left_out]:
            why = f"the changes to {text.some(changed, 3)} are not committed"
        elif self._tip != self._remote.head:
            branch = self._remote.branch or "HEAD"
            why = f"{branch} is not pushed, or {self._remote.name} has another commit there"
        else:
            return report
        about_pushed = report.why and f"On the commit that is pushed, {report.why}."
        details = text.lines(about_pushed, report.details)
        return Report(RED, f"CI has not seen these files: {why}", details, report.failed)

    def _of_pushed_commit(self) -> Report:
        if bad := self._jobs(*_BAD):
            why = text.some(dict.fromkeys(f"{job.label} {job.state.value}" for job in bad))
            return Report(RED, why, self._explain(bad), _labels(bad))
        if unapproved := _labels(self._jobs(State.UNAPPROVED)):
            why = f"somebody has to approve {text.some(unapproved)} on GitHub"
            return Report(RED, why, needs_user=True)
        if running := _labels(self._jobs(State.RUNNING)):
            return Report(PENDING, f"GitHub is still running {text.some(running)}")
        return self._of_absent_jobs() or self._of_passes()

    def _of_absent_jobs(self) -> Report | None:
        """Every job that ran at the start, and every required one, has to have passed."""
        if self._pull_request and self._pull_request.get("mergeable") is False:
            why = (
                f"a merge conflict with {self._base} keeps the pull request's checks from starting"
            )
            return Report(RED, why, f"Merge {self._base} into this branch, and push.")

        passed = self._jobs(State.PASSED)
        settled = [job for job in self._all_jobs if job in passed or not self._counts(job)]
        keys, names = {job.key for job in settled}, {job.name for job in settled}
        ran = [job for job in self._at_start if job.name and job.state is not State.SKIPPED]
        never_ran = {job.name for job in self._at_start} - {job.name for job in ran}
        gone = [job for job in ran if job.key not in keys and self._counts(job)]
        gone += [Job(name, State.SKIPPED) for name in sorted(self._required - names - never_ran)]
        # Another service's status may come long before any workflow.
        has_workflows = any(self._project.top.glob(".github/workflows/*.y*ml"))
        has_begun = not has_workflows or any(job.workflow_id for job in self._all_jobs)
        if passed and has_begun and not gone:
            return None

        reported = {job.workflow_id or job.name for job in self._all_jobs}
        reported.update(job.name for job in self._all_jobs)
        may_yet_start = not gone or any(
            (job.workflow_id or job.name) not in reported for job in gone
        )
        listed = text.some(_labels(gone))
        if may_yet_start and self._seconds_since_change < _SECONDS_TO_START:
            return Report(PENDING, f"GitHub has not started {listed or 'CI'} yet")
        hint = "" if self._pull_request else "Some workflows run only for an open pull request."
        if gone:
            why = f"GitHub skipped or did not run {listed}"
            return Report(RED, why, hint, gone=why)
        if passed and (self._at_start or self._standard.only_required):
            return None  # No workflow ran at the start either.
        return Report(RED, "no workflow has passed on this commit", hint)

    def _of_passes(self) -> Report:
        passed = self._jobs(State.PASSED)
        report = Report(
            GREEN, f"{text.counted(len(passed), 'check')} passed on {self._commit[:10]}"
        )
        report.flaky = _labels(job for job in passed if job.has_failed_before)
        start, at_start = self._before[0], list(filter(self._counts, self._before[1]))
        has_failed = any(job.state is State.FAILED for job in at_start)
        report.failed_at_start = (
            has_failed and start != self._commit and self._standard.is_the_start
        )
        notes = [f"Flaky: {label} failed, then passed on this commit." for label in report.flaky]
        if start != self._commit:
            losses, unread = self._compare_tests(at_start, passed)
            if unread:
                notes.append(f"The tests of {text.some(unread)} were not counted: no log.")
            if losses:
                report.exit_code, report.why = RED, "; ".join(losses[:3])
                report.lost_tests = report.why
        report.details = text.lines(*notes)
        return report

    def _compare_tests(self, before: list[Job], now: list[Job]) -> tuple[list[str], list[str]]:
        """A sentence for each job that has lost tests, and the jobs whose logs have expired."""
        losses, unread = [], []
        earlier = {job.key: job for job in before if job.log_id}
        today = {job.key: job for job in now if job.key in earlier}
        for job in list(today.values())[:_MOST_LOGS_COMPARED]:
            label = job.label
            old, new = self._github.log(earlier[job.key]), self._github.log(job)
            if old is None or new is None:
                unread.append(label)
                continue
            known, tests = (registry.read(log.printed(), "") for log in (old, new))
            run = CheckRun(label, 0, tests=tests)
            allow_fewer = self._standard.allow_fewer_tests
            if known and (why := checks.objection(run, known, allow_fewer=allow_fewer)):
                losses.append(f"{label} passed, but {why}")
        return losses, unread

    def _explain(self, bad: list[Job]) -> str:
        # Failures come first, as one of them often has the rest of its matrix cancelled.
        bad = sorted(bad, key=lambda job: job.state is not State.FAILED)
        shown = list({job.label: job for job in bad}.values())[:_MOST_LOGS_SHOWN]
        on_base = {}
        if self._branch and self._base != self._branch:
            on_base = {job.key: job.state for job in self._github.jobs(self._base)}
        lines = []
        for job in shown:
            step = job.log_id and text.one_line(self._github.failed_step(job), 100)
            heading = f"{job.label} {job.state.value}" + (f", in the step {step}." if step else ".")
            if job.key in on_base:
                heading += f" On {self._base}, it {on_base[job.key].value}."
            lines += [heading, _quoted(job.remark)]
            if log := self._github.log(job):
                output = SimpleNamespace(stdout=log.failing_step(), stderr="", log="")
                lines.append(_quoted(excerpt(output, _CHARACTERS_OF_LOGS // len(shown))))
                lines.append(f"Whole log: {log.file}")
            elif job.log_id:
                lines.append("Its log has expired, or it never began.")
        return text.lines(prompts.LOGS_ARE_MATERIAL, *lines)

    def _counts(self, job: Job) -> bool:
        if self._standard.only_required and self._required and job.name not in self._required:
            return not job.name and job.state not in _BAD
        return job.label not in self._standard.waived

    @cached_property
    def _all_jobs(self) -> list[Job]:
        return self._github.jobs(self._commit)

    def _jobs(self, *states: State) -> list[Job]:
        """The jobs that count, and are in one of these states."""
        return [job for job in self._all_jobs if job.state in states and self._counts(job)]

    @cached_property
    def _before(self) -> tuple[str, list[Job]]:
        """The start, or the nearest commit before it that has checks; and those checks."""
        listed = ("--first-parent", f"-n{_COMMITS_SEARCHED}", self._standard.since)
        return self._first_with_checks(*listed)

    @cached_property
    def _at_start(self) -> list[Job]:
        """The jobs that must still run.

        If the start's jobs ran on another branch, only the failed ones count, since a deployment
        may run only there. The first commit with checks on this branch supplies the rest.
        """
        jobs = self._before[1]
        if jobs and all(job.branch in ("", self._branch) for job in jobs):
            return jobs
        _, first_here = self._first_with_checks(
            "--reverse", f"{self._standard.since}..{self._commit}"
        )
        return [job for job in jobs if job.state is State.FAILED] + first_here

    def _first_with_checks(self, *listed: str) -> tuple[str, list[Job]]:
        commits = (Git(self._project.root).maybe("rev-list", *listed, "--") or "").split()
        for commit in commits[:_COMMITS_SEARCHED]:
            if jobs := self._github.jobs(commit):
                is_here_too = any(job.branch == self._branch for job in jobs)
                return commit, [
                    it for it in jobs if not is_here_too or it.branch in ("", self._branch)
                ]
        return "", []

    @cached_property
    def _pull_request(self) -> Json | None:
        return self._github.pull_request(self._commit, self._remote.owner, self._branch)

    @cached_property
    def _base(self) -> str:
        pull_request = self._pull_request
        return pull_request["base"]["ref"] if pull_request else self._github.default_branch

    @cached_property
    def _required(self) -> set[str]:
        """The checks that a merge requires. Without a pull request they may never run."""
        return self._github.required(self._base) if self._pull_request else set()

    @property
    def _seconds_since_change(self) -> float:
        """The time since any job changed. One workflow may start only when another ends."""
        state = places.key(repr([self._commit, self._all_jobs]))
        note = self._project.paths.ci / f"seen-{state}"
        if not note.exists():
            files.write(note, str(time.time()), durable=False)
        return time.time() - float(note.read_text())


def _labels(jobs: Iterable[Job]) -> list[str]:
    return list(dict.fromkeys(job.label for job in jobs))


def _quoted(material: str) -> str:
    return "\n".join(f"| {line}" for line in material.splitlines())
