"""The branch on the remote: what it holds, and pushing to it. The user's git hooks do run."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Callable

from iloop.record.project import Project
from iloop.system import secrets, text
from iloop.system.errors import IloopError, Problem
from iloop.system.git import Git, nul_joined
from iloop.system.process import processes, shell
from iloop.system.process.result import CommandResult

_SECONDS_TO_ASK = 60
_SECONDS_TO_PUSH = 600


class Remote:
    def __init__(self, project: Project, cancelled: Callable[[], bool]) -> None:
        self._project = project
        self._cancelled = cancelled
        self._git = Git(project.root)
        self.head = self._git.resolve("HEAD") or ""
        self.branch = self._git.maybe("symbolic-ref", "-q", "--short", "HEAD") or ""
        remotes = (self._git.maybe("remote") or "").split()
        if not (self.head and remotes):
            raise IloopError(Problem.NO_REMOTE)
        own = f"branch.{self.branch}"
        keys = (f"{own}.pushRemote", "remote.pushDefault", f"{own}.remote")
        chosen = [self._git.maybe("config", key) for key in keys]
        self.name = next(name for name in (*chosen, "origin", *remotes) if name in remotes)
        self._upstream = self._git.maybe("config", f"{own}.merge") or ""

    def tip(self) -> tuple[str, str]:
        """The branch of the remote that this one is pushed to, and its commit. Empty if none."""
        own = f"refs/heads/{self.branch}"
        asked = self._ask(*filter(None, [own, self._upstream]) if self.branch else ["refs/heads/*"])
        listed = asked.stdout
        if not asked.passed:  # It may need a password that only the user can type.
            form = "--format=%(objectname)\trefs/heads/%(refname:lstrip=3)"
            listed = self._git.text("for-each-ref", form, f"refs/remotes/{self.name}")
        tips = dict(line.split("\t")[::-1] for line in listed.splitlines() if "\t" in line)
        others = [self._upstream] if self.branch else tips
        at_head = [ref for ref in others if tips.get(ref) == self.head]
        ref = own if own in tips else next(iter(at_head), "")
        return ref.removeprefix("refs/heads/"), tips.get(ref, "")

    @property
    def owner(self) -> str:
        """The `acme` in `git@github.com:acme/shop.git`."""
        url = self._git.text("remote", "get-url", "--push", self.name)
        return "".join(re.split(r"[:/]", url.rstrip("/"))[-2:-1])

    def require_own_branch(self) -> None:
        if not self.branch:
            raise IloopError(Problem.PUSH_NEEDS_BRANCH, found="a detached HEAD")
        asked = self._ask("HEAD")
        if not asked.passed:
            raise IloopError(Problem.REMOTE_UNREACHABLE, remote=self.name, why=_said(asked))
        default = re.findall(r"(?m)^ref: refs/heads/(.+)\tHEAD$", asked.stdout)
        if self.branch in (default or ["main", "master"]):
            raise IloopError(Problem.PUSH_NEEDS_BRANCH, found=f"{self.branch}, the default one")
        if not self._git.maybe("var", "GIT_COMMITTER_IDENT"):
            raise IloopError(Problem.PUSH_NEEDS_NAME)

    def commit(self, paths: list[str], message: str) -> str:
        """Commit these files, and nothing else that is staged. Returns why it failed, if it did."""
        with tempfile.NamedTemporaryFile() as listing:
            listing.write(nul_joined(f":(literal){path}" for path in paths))
            listing.flush()
            chosen = [f"--pathspec-from-file={listing.name}", "--pathspec-file-nul"]
            present = [path for path in paths if os.path.lexists(self._project.root / path)]
            self._git.raw("update-index", "--add", "-z", "--stdin", feed=nul_joined(present))
            result = self._run(_SECONDS_TO_PUSH, "commit", "-q", "--only", "-m", message, *chosen)
        return "" if result.passed else _said(result)

    def push(self) -> None:
        refspec = f"HEAD:refs/heads/{self.branch}"
        result = self._run(_SECONDS_TO_PUSH, "push", "-q", "--no-follow-tags", self.name, refspec)
        if not result.passed:
            raise IloopError(Problem.PUSH_FAILED, why=_said(result))

    def _ask(self, *refs: str) -> CommandResult:
        url = self._git.text("remote", "get-url", "--push", self.name)
        return self._run(_SECONDS_TO_ASK, "ls-remote", "--symref", "--", url, *refs)

    def _run(self, timeout: float, *arguments: str) -> CommandResult:
        env = {**processes.user_environment(), "GIT_TERMINAL_PROMPT": "0"}
        command = ["git", *arguments]
        return shell.Command(
            command, self._project.root, timeout, env=env, cancelled=self._cancelled
        ).run()


def _said(result: CommandResult) -> str:
    output = secrets.masked(f"{result.stdout}\n{result.stderr}".strip())
    return text.one_line(output[-600:], 600) or "it gave no answer in time"
