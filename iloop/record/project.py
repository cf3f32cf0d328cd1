"""A project: the folder that iloop was started in, and the repository around it."""

from __future__ import annotations

import re
from pathlib import Path

from iloop.record import layout
from iloop.system import git, places


class Project:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        # The top of the work tree, and the git directory that all work trees share.
        self.top = self.root
        self.git_dir: Path | None = None
        if located := git.locate(self.root):
            self.top, self.git_dir = located
        self.key = self._key()
        self.paths = layout.ProjectPaths(self.root, self.git_dir, self.key)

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
    def prefix(self) -> str:
        """The project's path inside its work tree: empty, or ending in a slash."""
        if self.root == self.top:
            return ""
        return f"{self.root.relative_to(self.top).as_posix()}/"

    def in_every_work_tree(self) -> list[Project]:
        """This project, then the same folder in the repository's other work trees."""
        if not self.git_dir:
            return [self]
        tops = [self.git_dir.parent]
        for pointer in sorted(self.git_dir.glob("worktrees/*/gitdir")):
            dot_git = pointer.parent / pointer.read_text("utf-8", "surrogateescape").strip()
            tops.append(dot_git.parent)
        others = [Project(top / self.prefix) for top in tops if top.resolve() != self.top]
        return [self, *(other for other in others if other.git_dir == self.git_dir)]

    def hide_from_git(self, *patterns: str) -> None:
        """Keep iloop's files out of `git status` without touching a tracked file.

        The patterns begin with a slash, which stands for the project's root.
        """
        if not self.git_dir:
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
