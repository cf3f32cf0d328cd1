"""A project: the folder that iloop was started in, and the repository around it."""

from __future__ import annotations

import os
import re
import shlex
import unicodedata
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from iloop.record import layout
from iloop.system import files, git, places


class Project:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        # The fields of `git.WorkTree`. Outside git, the project is its own top.
        self.top = self.root
        self.git_dir: Path | None = None
        self.own_git_dir: Path | None = None
        if located := git.locate(self.root):
            self.top, self.git_dir, self.own_git_dir = located
        # The project's path inside its work tree: empty, or ending in a slash.
        self.prefix = ""
        if self.root != self.top:
            self.prefix = f"{self.root.relative_to(self.top).as_posix()}/"
        self.key = self._key()
        self.paths = layout.ProjectPaths(self.root, self.git_dir, self.own_git_dir, self.key)

    @classmethod
    def around(cls, folder: Path) -> Project:
        """The nearest folder at or above this one where iloop has been used, or else this one."""
        folder = folder.resolve()
        for candidate in (folder, *folder.parents):
            if candidate == Path.home() and candidate != folder:
                break
            project = cls(candidate)
            if project.paths.state_file.exists() or project.paths.local.is_dir():
                return project
            if (candidate / ".git").exists():
                if project.paths.loops.exists():
                    return project
                break
        return cls(folder)

    def _key(self) -> str:
        """Tells this work tree from others of its repository, wherever the repository is moved."""
        home = self.root
        if self.git_dir:
            home = self.git_dir.parent
        if self.root.is_relative_to(home):
            return places.key(self.root.relative_to(home))
        return places.key(self.root)

    @property
    def has_history(self) -> bool:
        return self.paths.state_file.exists() or self.paths.record.exists()

    @property
    def may_have_loop(self) -> bool:
        """True even while an editor saves the state file, or after an unreported `rm` of it."""
        return self.paths.state_file.exists() or self.paths.last_state.exists()

    @cached_property
    def ignores_case(self) -> bool:
        """Whether the disk takes `a` and `A` for the same name, as a Mac's does."""
        with suppress(OSError), os.scandir(self.root) as entries:
            for entry in entries:
                if entry.name.isascii() and entry.name.swapcase() != entry.name:
                    other = os.lstat(self.root / entry.name.swapcase())
                    return os.path.samestat(entry.stat(follow_symlinks=False), other)
        return False

    def spelling(self) -> Spelling:
        return Spelling(self.root, self.ignores_case)

    def from_root(self, path: str) -> str:
        """A path that starts at the top, as the project's root sees it. A final slash stays."""
        if path.startswith(self.prefix) and path != self.prefix:
            return path[len(self.prefix) :]
        shared = self.prefix
        upwards = ""
        while not path.startswith(shared):
            shared = shared[: shared.rfind("/", 0, -1) + 1]
            upwards += "../"
        return upwards + path[len(shared) :] or "./"

    def from_top(self, path: str) -> str:
        return os.path.normpath(self.prefix + path)

    @property
    def original_top(self) -> Path | None:
        """The user's work tree, if this is a copy of it that the process was given to work in."""
        if os.environ.get("ILOOP_WORKSPACE") == str(self.top):
            return Path(os.environ["ILOOP_TREE"])
        return None

    def relative(self, file: Path) -> str | None:
        """An absolute path as the project's root sees it; None if it is outside the work tree."""
        if not file.is_relative_to(self.top):
            return None
        return os.path.relpath(file, self.root)

    @property
    def is_where_user_is(self) -> bool:
        """`claude -w` works in a linked work tree, while the user's shell stays where it was."""
        is_linked = self.own_git_dir != self.git_dir
        if "CLAUDE_PROJECT_DIR" in os.environ or "CLAUDECODE" in os.environ:
            began_in = os.environ.get("CLAUDE_PROJECT_DIR") or "."
            return not is_linked and Path(began_in).resolve() == self.root
        return Path.cwd() == self.root

    def for_shell(self, path: str) -> str:
        """A file of the project, as the user can paste it into their own shell."""
        if self.is_where_user_is:
            return shlex.quote(path)
        return shlex.quote(str(self.root / path))

    def command(self, arguments: str) -> str:
        """A call of iloop that must run in the project, as the user can paste it."""
        from iloop.system import launcher

        line = f"{launcher.for_terminal()} {arguments}"
        if self.is_where_user_is or self.own_git_dir == self.git_dir:
            return line
        return f"cd {shlex.quote(str(self.root))} && {line}"

    def with_latest_loop(self) -> Project:
        """The project of this work tree that has the live loop, or else had the last one."""
        if self.paths.state_file.exists():
            return self
        latest = self
        with suppress(OSError):
            folder = self.top / os.fsdecode(self.paths.loop_pointer.read_bytes()).removesuffix("\n")
            if folder != self.root and folder.is_dir():
                latest = Project(folder)
        return latest if latest.top == self.top else self

    def mark_as_latest(self) -> None:
        if self.git_dir:
            files.write(self.paths.loop_pointer, os.fsencode(f"{self.prefix}\n"), durable=False)

    def last_worked_on(self) -> str | None:
        """The name of a campaign, or an empty one for a task loop. None if nothing is known."""
        with suppress(OSError):
            return self.paths.latest.read_text("utf-8")
        return None

    def work_on(self, campaign: str) -> None:
        if self.last_worked_on() != campaign:
            files.write(self.paths.latest, campaign, durable=False)

    def in_every_work_tree(self) -> list[Project]:
        """For this work tree and then each other one, the project that has its latest loop."""
        if not self.git_dir:
            return [self]
        tops = [self.git_dir.parent]
        for pointer in sorted(self.git_dir.glob("worktrees/*/gitdir")):
            dot_git = pointer.parent / pointer.read_text("utf-8", "surrogateescape").strip()
            tops.append(dot_git.parent)
        others = [Project(top / self.prefix) for top in tops if top.resolve() != self.top]
        projects = [self, *(other for other in others if other.git_dir == self.git_dir)]
        return [project.with_latest_loop() for project in projects]

    def hide_from_git(self, *patterns: str) -> None:
        """Keep iloop's files out of `git status` without touching a tracked file.

        The patterns begin with a slash, which stands for the project's root.
        """
        if not self.git_dir:
            # There may be a repository here later.
            for folder in (self.paths.local, self.root / layout.VIEWS_FOLDER):
                if not (folder / ".gitignore").exists():
                    files.write(folder / ".gitignore", "*\n", durable=False)
            return
        prefix = re.sub(r"([*?\[\\])", r"\\\1", self.prefix)
        rules = layout.HIDDEN_FROM_GIT + [f"/{prefix}{pattern[1:]}" for pattern in patterns]
        exclude = self.git_dir / "info/exclude"
        present = []
        if exclude.exists():
            present = exclude.read_bytes().splitlines()
        missing = [rule for rule in rules if rule.encode() not in present]
        if missing:
            exclude.parent.mkdir(exist_ok=True)
            with exclude.open("ab") as file:
                file.write("\n".join(["", "# iloop", *missing, ""]).encode())


class Spelling:
    """Finds how paths under a root are spelt on disk. It lists each folder once."""

    def __init__(self, root: Path, ignore_case: bool) -> None:
        self._root = root
        self._ignore_case = ignore_case
        self._folders: dict[str, dict[str, str]] = {}

    def of(self, path: str) -> str:
        """The parts that do not exist stay as they are given."""
        if not self._ignore_case or not path:
            return path
        folder, name = os.path.split(path)
        folder = self.of(folder)
        on_disk = self._names(folder).get(_folded(name), name)
        if _composed(on_disk) == _composed(name):  # Git composes accents that a Mac keeps apart.
            on_disk = name
        return os.path.join(folder, on_disk)

    def _names(self, folder: str) -> dict[str, str]:
        if folder not in self._folders:
            self._folders[folder] = {}
            with suppress(OSError):
                names = os.listdir(self._root / folder)
                self._folders[folder] = {_folded(name): name for name in names}
        return self._folders[folder]


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def _folded(name: str) -> str:
    return _composed(name).casefold()
