"""Running git."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterable
from pathlib import Path

from iloop.system.errors import IloopError

# Set when iloop is called from a git hook or alias; they would point git at another repository.
_LOCATION_VARS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")
# These run in their own session: if they were killed along with iloop's process group, they
# would leave a lock file in the user's repository.
_LOCKING_COMMANDS = ("update-index", "update-ref")
_MAX_ERROR_LENGTH = 500


class GitError(IloopError):
    pass


class Git:
    def __init__(self, folder: Path, **variables: str) -> None:
        self.folder = folder
        inherited = {
            name: value for name, value in os.environ.items() if name not in _LOCATION_VARS
        }
        # Without optional locks, `git status` does not rewrite the user's index.
        self._env = {**inherited, "GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C", **variables}

    def raw(self, *arguments: str, feed: bytes = b"") -> bytes:
        try:
            process = subprocess.Popen(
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
            raise GitError(f"cannot run git: {error.filename} is missing. Install git.") from None
        with process:
            try:
                output, errors = process.communicate(feed)
            finally:
                process.terminate()  # Unlike SIGKILL, this lets an interrupted git drop its locks.
        if process.returncode:
            cause = " ".join(errors.decode(errors="replace").split())[:_MAX_ERROR_LENGTH]
            raise GitError(f"git {arguments[0]} failed: {cause}")
        return output

    def text(self, *arguments: str, feed: bytes = b"") -> str:
        return os.fsdecode(self.raw(*arguments, feed=feed)).strip()

    def maybe(self, *arguments: str) -> str | None:
        """The command's output, or None if it fails."""
        try:
            return self.text(*arguments)
        except GitError:
            return None

    def records(self, *arguments: str) -> list[str]:
        """The NUL-terminated records that a command prints when given `-z`."""
        return os.fsdecode(self.raw(*arguments)).split("\0")[:-1]


def nul_joined(records: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{record}\0" for record in records))


def locate(folder: Path) -> tuple[Path, Path] | None:
    """The top of the work tree around a folder, and its common git directory.

    This does not run git: every Stop hook needs the answer, and a plain loop works without git.
    """
    for top in (folder, *folder.parents):
        git_dir = top / ".git"
        if git_dir.is_file():
            git_dir = top / _first_line(git_dir).removeprefix("gitdir: ")
        if (git_dir / "commondir").is_file():
            git_dir = git_dir / _first_line(git_dir / "commondir")
        if (git_dir / "HEAD").exists():
            return top, git_dir.resolve()
    return None


def _first_line(path: Path) -> str:
    return os.fsdecode(path.read_bytes()).partition("\n")[0].strip()
