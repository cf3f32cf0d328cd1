"""Asking GitHub about a commit's checks, and reading their logs."""

from __future__ import annotations

import json
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from enum import Enum
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from iloop.record.project import Project
from iloop.system import files, secrets, text
from iloop.system.errors import IloopError, Problem
from iloop.system.process import processes, shell
from iloop.system.process.result import CommandResult
from iloop.system.stored import Json

_SECONDS_FOR_A_REQUEST = 60
_PAGE = 50
# A run on a schedule, or one that was started by hand, is no check of its commit.
_EVENTS = ("push", "pull_request", "pull_request_target", "merge_group")
_GH_NOT_LOGGED_IN = 4
_NO_REMOTE = re.compile(r"(?i)no git remotes|none of the git remotes|not a git repository")
_NO_CONNECTION = re.compile(r"(?i)error connecting|dial |connection re|timeout|\bEOF\b")

# In the log of a job.
_TIME = re.compile(r"(?m)^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z ?")
# A step opens with its command and environment, folded away.
_STEP = re.compile(r"(?m)^##\[group\]Run ")
_END_OF_OPENING = "##[endgroup]\n"
_ERROR = "##[error]"
_CLEANING_UP = re.compile(r"(?m)^(?:Post job cleanup\.|Cleaning up orphan processes)$")
_MARK = re.compile(r"(?m)^##\[\w+\]")


class State(Enum):
    PASSED = "passed"
    FAILED = "failed"
    CANCELLED = "was cancelled, or timed out"
    SKIPPED = "was skipped"
    RUNNING = "is running"
    UNAPPROVED = "waits for approval"


# The meaning of each status and conclusion. Any other conclusion is a failure.
_STATES = {
    "success": State.PASSED,
    "skipped": State.SKIPPED,
    "neutral": State.SKIPPED,
    "cancelled": State.CANCELLED,
    "stale": State.CANCELLED,
    "action_required": State.UNAPPROVED,
    "waiting": State.UNAPPROVED,
    **dict.fromkeys(["queued", "in_progress", "pending", "requested"], State.RUNNING),
}
_HARMLESS = {State.PASSED, State.SKIPPED}


class Job(NamedTuple):
    """A check run, a commit status, or a workflow run whose state no check run explains."""

    name: str
    state: State
    workflow: str = ""
    branch: str = ""
    log_id: int = 0
    """Only the jobs of GitHub Actions have one."""
    remark: str = ""
    has_failed_before: bool = False
    """Whether it failed in an earlier attempt on the same commit."""
    workflow_id: int = 0

    @property
    def key(self) -> tuple[int, str]:
        """Identifies the job across commits. The name of a workflow's run may change."""
        return self.workflow_id, self.name

    @property
    def label(self) -> str:
        return " / ".join(filter(None, [self.workflow, self.name]))


class Log:
    """The log of a GitHub Actions job."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self._steps = _STEP.split(_CLEANING_UP.split(_TIME.sub("", file.read_text("utf-8")))[0])

    def printed(self) -> str:
        """What the job's steps printed."""
        return "\n".join(map(_output, self._steps))

    def failing_step(self) -> str:
        """The command and the output of the first step that failed, or else of the last step."""
        failed = [step for step in self._steps if f"{_ERROR}Process completed" in step]
        failed += [step for step in self._steps if _ERROR in step]
        step = failed[0] if failed else self._steps[-1]
        command = step.partition("\n")[0]
        return f"$ {command}\n{_output(step)}"


def _output(step: str) -> str:
    return _MARK.sub("", step.split(_END_OF_OPENING, 1)[-1])


class Unavailable(Exception):
    """GitHub cannot answer just now."""


class _Refused(IloopError):
    """There is no such thing, or the user may not see it."""


class GitHub:
    """The project's repository. A request raises IloopError if the user has to act."""

    def __init__(self, project: Project, cancelled: Callable[[], bool]) -> None:
        if not shutil.which("gh"):
            raise IloopError(Problem.NO_GH)
        self._project = project
        self._cancelled = cancelled
        self._base = "repos/{owner}/{repo}"
        about = self._get("")
        self._base = f"repos/{about['full_name']}"
        self.default_branch: str = about["default_branch"]

    def jobs(self, commit: str) -> list[Job]:
        """The latest attempt of each job on a commit, or on the tip of a branch."""
        path = f"/commits/{quote(commit, safe='')}"
        check_runs = list(self._pages(f"{path}/check-runs", "check_runs", filter="all"))
        sha = check_runs[0]["head_sha"] if check_runs else commit
        runs = list(self._pages("/actions/runs", "workflow_runs", head_sha=sha))
        statuses = self._pages(f"{path}/status", "statuses")
        others = [Job(each["context"], _state(each), remark=_remark(each)) for each in statuses]
        return _jobs_of_runs(runs, check_runs) + others

    def pull_request(self, commit: str, owner: str, branch: str) -> Json | None:
        """The branch's open pull request. One from a fork is found by the fork's `owner`."""
        head = quote(f"{owner}:{branch}", safe="")
        for path in (f"/commits/{commit}/pulls", f"/pulls?state=open&head={head}"):
            for each in self._maybe(path) or []:
                if each["state"] == "open" and each["head"]["ref"] == branch:
                    return dict(self._get(f"/pulls/{each['number']}"))
        return None

    def required(self, branch: str) -> set[str]:
        """The names of the checks that the branch's protection and rulesets ask for."""
        name = quote(branch, safe="")
        protection = (self._maybe(f"/branches/{name}") or {}).get("protection") or {}
        names = set((protection.get("required_status_checks") or {}).get("contexts") or [])
        for rule in self._maybe(f"/rules/branches/{name}?per_page=100") or []:
            if rule["type"] == "required_status_checks":
                names.update(it["context"] for it in rule["parameters"]["required_status_checks"])
        return names

    def failed_step(self, job: Job) -> str:
        steps = (self._maybe(f"/actions/jobs/{job.log_id}") or {}).get("steps") or []
        return next((step["name"] for step in steps if step.get("conclusion") == "failure"), "")

    def log(self, job: Job) -> Log | None:
        """The whole log of a job that has ended. None if it has expired."""
        if not job.log_id:
            return None
        file = self._project.paths.ci / f"job-{job.log_id}.log"
        if not file.exists():
            path = f"/actions/jobs/{job.log_id}/logs"
            try:
                # Logs are in colour, which a newer gh prints only if it is asked to.
                is_new = "--allow-escape-sequences" in self._run("--help").stdout
                content = self._request(path, *["--allow-escape-sequences"] * is_new)
            except _Refused:
                return None
            files.write(file, text.plain(content.replace("\r\n", "\n")), durable=False)
        return Log(file)

    def _pages(self, path: str, key: str, **query: str) -> Iterator[Json]:
        seen = 0
        for page in count(1):
            parameters = urlencode({**query, "per_page": _PAGE, "page": page})
            answer = self._maybe(f"{path}?{parameters}") or {key: []}
            yield from answer[key]
            seen += len(answer[key])
            if not answer[key] or seen >= answer["total_count"]:
                return

    def _maybe(self, path: str) -> Any:
        try:
            return self._get(path)
        except _Refused:
            return None

    def _get(self, path: str) -> Any:
        try:
            return json.loads(self._request(path))
        except ValueError:
            raise IloopError(Problem.GH_FAILED, why="its answer is not JSON") from None

    def _request(self, path: str, *flags: str) -> str:
        with tempfile.NamedTemporaryFile() as answer:
            result = self._run(*flags, self._base + path, log=Path(answer.name))
            if not result.passed:
                raise _error(result)
            if not result.is_cut:
                return result.stdout
            return answer.read().decode(errors="replace")

    def _run(self, *arguments: str, log: Path | None = None) -> CommandResult:
        env = {**processes.user_environment(), "GH_NO_UPDATE_NOTIFIER": "1", "NO_COLOR": "1"}
        for name in ("GH_FORCE_TTY", "CLICOLOR_FORCE", "GH_DEBUG"):
            env.pop(name, None)
        return shell.Command(
            ["gh", "api", *arguments],
            self._project.root,
            _SECONDS_FOR_A_REQUEST,
            env=env,
            log=log,
            cancelled=self._cancelled,
        ).run()


def _error(result: CommandResult) -> Exception:
    said = text.one_line(secrets.masked(result.stderr), 300).rstrip(".")
    found = re.search(r"HTTP (\d{3})", result.stderr)
    status = int(found[1]) if found else 0
    if result.exit_code == _GH_NOT_LOGGED_IN or status == 401:
        return IloopError(Problem.GH_LOGGED_OUT)
    if _NO_REMOTE.search(said):
        return IloopError(Problem.NOT_ON_GITHUB)
    if status == 429 or "rate limit" in said.lower():
        return Unavailable("GitHub's rate limit is reached")
    if status >= 500 or result.timed_out or (not status and _NO_CONNECTION.search(said)):
        return Unavailable(f"GitHub cannot be reached ({said or 'no answer'})")
    is_paid_feature = status == 403 and "upgrade" in said.lower()  # Rulesets are one.
    kind = _Refused if status in (404, 410, 422) or is_paid_feature else IloopError
    return kind(Problem.GH_FAILED, why=said)


def _jobs_of_runs(runs: list[Json], check_runs: list[Json]) -> list[Job]:
    """A workflow may run once for the push and once for the pull request. Both count."""
    by_suite = {run["check_suite_id"]: run for run in runs}
    ordered = sorted((run for run in runs if run["event"] in _EVENTS), key=lambda run: run["id"])
    latest = {(run["workflow_id"], run["event"], run["head_branch"]): run for run in ordered}
    # If iloop itself runs in a workflow, that run cannot end before iloop does.
    current = [run for run in latest.values() if str(run["id"]) != os.environ.get("GITHUB_RUN_ID")]

    jobs: dict[tuple[object, str], Job] = {}
    failed = set()
    for check in sorted(check_runs, key=lambda check: check["id"]):
        suite = (check.get("check_suite") or {}).get("id")
        run = by_suite.get(suite, {})
        if run:
            job = _job_in(run, check["name"], _state(check))._replace(log_id=check["id"])
        else:
            job = Job(check["name"], _state(check), remark=_remark(check))
        if not run or run in current:
            jobs[suite, job.name] = job._replace(has_failed_before=job.key in failed)
        if job.state is State.FAILED:
            failed.add(job.key)

    found = list(jobs.values())
    for run in current:
        own = {job.state for (suite, _), job in jobs.items() if suite == run["check_suite_id"]}
        state = _state(run)
        has_ended_badly = state in (State.FAILED, State.CANCELLED)
        is_explained = state in own or (has_ended_badly and own - _HARMLESS)
        if state not in _HARMLESS and not is_explained:
            found.append(_job_in(run, "", state)._replace(remark=_remark(run)))
    return found


def _job_in(run: Json, name: str, state: State) -> Job:
    workflow, branch = run.get("name") or "", run.get("head_branch") or ""
    return Job(name, state, workflow, branch, workflow_id=run["workflow_id"])


def _state(found: Json) -> State:
    """The state of a commit status, a check run or a workflow run."""
    word = found.get("state") or found["status"]
    return _STATES.get(found["conclusion"] if word == "completed" else word, State.FAILED)


def _remark(found: Json) -> str:
    words = found.get("description") or (found.get("output") or {}).get("summary")
    link = found.get("target_url") or found.get("details_url") or found.get("html_url")
    return text.one_line(" ".join(filter(None, [words, link])), 400)
