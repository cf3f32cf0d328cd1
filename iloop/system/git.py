"""Running git."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from iloop.system.errors import IloopError, Problem

# Set when iloop is called from a git hook or alias; they would point git at another repository.
_LOCATION_VARS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")
# These run in their own session: if they were killed along with iloop's process group, they
# would leave a lock file in the user's repository.
_LOCKING_COMMANDS = ("update-index", "update-ref")
_MAX_ERROR_LENGTH = 500
_CHUNK = 1 << 20
# Large files are streamed instead of being mapped whole, and none of the user's hooks runs.
_SETTINGS = (
    "'core.bigFileThreshold=16m' 'core.packedGitWindowSize=16m' 'core.packedGitLimit=48m' "
    f"'core.hooksPath={os.devnull}'"
)


class GitError(IloopError):
    pass


class Git:
    def __init__(self, folder: Path, **variables: str) -> None:
        self.folder = folder
        self._env = {
            name: value for name, value in os.environ.items() if name not in _LOCATION_VARS
        }
        # Without optional locks, `git status` does not rewrite the user's index.
        self._env.update(GIT_OPTIONAL_LOCKS="0", LC_ALL="C", **variables)
        given = self._env.get("GIT_CONFIG_PARAMETERS", "")
        self._env["GIT_CONFIG_PARAMETERS"] = f"{given} {_SETTINGS}".strip()

    def raw(self, *arguments: str, feed: bytes = b"") -> bytes:
        with self._start(arguments) as process:
            try:
                printed, errors = process.communicate(feed)
            finally:
                process.terminate()  # Unlike SIGKILL, this lets an interrupted git drop its locks.
        _check(arguments, process.returncode, errors)
        return printed

    def chunks(self, *arguments: str) -> Iterator[bytes]:
        """What the command prints, a piece at a time. The caller may stop early."""
        with self._start(arguments) as process:
            assert process.stdout and process.stderr
            while chunk := process.stdout.read(_CHUNK):
                yield chunk
            errors = process.stderr.read()
        _check(arguments, process.returncode, errors)

    def _start(self, arguments: Sequence[str]) -> subprocess.Popen[bytes]:
        try:
            return subprocess.Popen(
                ["git", *arguments],
                cwd=self.folder,
                env=self._env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=arguments[0] in _LOCKING_COMMANDS,
                # With SIGXFSZ still ignored, git reports a file size limit and cleans up.
                restore_signals=False,
            )
        except FileNotFoundError as error:
            raise GitError(Problem.NO_GIT, program=error.filename) from None

    def text(self, *arguments: str, feed: bytes = b"") -> str:
        return os.fsdecode(self.raw(*arguments, feed=feed)).strip()

    def maybe(self, *arguments: str) -> str | None:
        """The command's output, or None if it fails."""
        try:
            return self.text(*arguments)
        except GitError:
            return None

    def resolve(self, name: str) -> str | None:
        """The id of the object with this name, if there is one."""
        return self.maybe("rev-parse", "-q", "--verify", name)

    def records(self, *arguments: str, feed: bytes = b"") -> list[str]:
        """The NUL-terminated records that a command prints when given `-z`."""
        return os.fsdecode(self.raw(*arguments, feed=feed)).split("\0")[:-1]


def _check(arguments: Sequence[str], exit_code: int, errors: bytes) -> None:
    if exit_code:
        cause = " ".join(errors.decode(errors="replace").split())[:_MAX_ERROR_LENGTH]
        raise GitError(Problem.GIT_FAILED, command=arguments[0], why=cause)


def nul_joined(records: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{record}\0" for record in records))


class WorkTree(NamedTuple):
    top: Path
    git_dir: Path
    """Shared by all work trees of the repository."""
    own_git_dir: Path
    """Where this work tree's HEAD and index are."""


def locate(folder: Path) -> WorkTree | None:
    """The work tree around a folder.

    This does not run git: every Stop hook needs the answer, and a plain loop works without git.
    """
    for top in (folder, *folder.parents):
        own = top / ".git"
        if own.is_file():
            own = top / _first_line(own).removeprefix("gitdir: ")
        shared = own
        if (own / "commondir").is_file():
            shared = own / _first_line(own / "commondir")
        if (shared / "HEAD").exists():
            return WorkTree(top, shared.resolve(), own.resolve())
    return None


def _first_line(path: Path) -> str:
    return os.fsdecode(path.read_bytes()).partition("\n")[0].strip()
