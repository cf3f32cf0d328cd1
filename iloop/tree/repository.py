"""The user's repository. Paths here start at its top, and contents are as git stores them."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from iloop.record.project import Project
from iloop.system.git import Git, GitError, nul_joined
from iloop.tree import objects
from iloop.tree.merge import Conflict
from iloop.tree.objects import Entries, Files, ObjectStore
from iloop.tree.snapshots import Snapshots

# While each of these is unfinished, git has a file or folder of that name, or a reference.
_OPERATIONS = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "sequencer": "cherry-pick or revert",
    "BISECT_LOG": "bisect",
}


def unfinished_operation(project: Project) -> str:
    """The name of the git operation that the work tree is in the middle of, if any."""
    folder = project.own_git_dir
    if not folder:
        return ""
    has_reftable = (folder / "reftable").exists()  # There, a reference is no file.
    for name, operation in _OPERATIONS.items():
        if (folder / name).exists():
            return operation
        if has_reftable and name.endswith("_HEAD") and Git(project.top).resolve(name):
            return operation
    return ""


class Repository(ObjectStore):
    def __init__(self, project: Project) -> None:
        self._project = project
        super().__init__(Git(project.top, GIT_LITERAL_PATHSPECS="1"))

    @contextmanager
    def _scratch(self) -> Iterator[Git]:
        """A git with an empty index and an empty work tree, which are thrown away."""
        # These would tie the index to the user's work tree, or leave files in their repository.
        settings = ("sparseCheckout", "splitIndex", "fsmonitor", "untrackedCache")
        off = " ".join(f"'core.{name}=false'" for name in settings)
        given = os.environ.get("GIT_CONFIG_PARAMETERS", "")
        with tempfile.TemporaryDirectory() as scratch:
            work_tree = Path(scratch, "tree")
            work_tree.mkdir()
            yield Git(
                work_tree,
                GIT_DIR=str(self._project.own_git_dir),
                GIT_WORK_TREE=str(work_tree),
                GIT_INDEX_FILE=f"{scratch}/index",
                GIT_CONFIG_PARAMETERS=f"{given} {off}".strip(),
            )

    def resolve(self, name: str) -> str | None:
        return self.git.resolve(f"{name}^{{commit}}")

    def in_commit(self, commit: str, paths: Iterable[str]) -> Entries:
        paths = list(paths)
        only = paths if len(paths) < objects.MOST_ARGUMENTS else []
        found = objects.read_tree(self.git, commit, only) if paths else {}
        return {path: found.get(path) for path in paths}

    def in_index(self, paths: Iterable[str]) -> Entries:
        found = objects.read_index(self.git)
        return {path: found.get(path) for path in paths}

    def left_out_by_sparse_checkout(self) -> set[str]:
        records = self.git.records("ls-files", "-z", "-t")
        return {record[2:] for record in records if record.startswith("S")}

    def ignored(self, paths: list[str]) -> list[str]:
        """Those of the paths that git ignores and does not track."""
        with suppress(GitError):  # It exits 1 if there is none.
            git = Git(self._project.top)
            return git.records("check-ignore", "-z", "--stdin", feed=nul_joined(paths))
        return []

    def convert(self, source: ObjectStore, files: Files, present: Entries) -> Files:
        """What `git add` would store for these files, with `present` in the index.

        Line ends, filters and modes depend on attributes, settings and the index together, so
        git itself adds the files, in a stand-in for the work tree.
        """
        if not files:
            return {}
        with self._scratch() as git:
            self._stand_in(git.folder, files)
            for path, entry in files.items():
                source.export(entry, git.folder / path)
            known = {path: present[path] for path in files if present[path]}
            if known:
                objects.update_index(git, known)
            git.raw("update-index", "--add", "--replace", "-z", "--stdin", feed=nul_joined(files))
            return objects.read_index(git)

    def check_out(self, files: Files, target: Snapshots) -> Files:
        """What a checkout would write for these files, saved in another store."""
        if not files:
            return {}
        with self._scratch() as git:
            self._stand_in(git.folder, files)
            objects.update_index(git, dict(files))
            git.raw("checkout-index", "--all")
            return {path: target.import_file(git.folder / path) for path in files}

    def _stand_in(self, tree: Path, files: Files) -> None:
        """Make the folders of these files, with links to all else in them: filters may need it."""
        folders = {folder.as_posix() for path in files for folder in Path(path).parents}
        taken = {path.casefold() for path in (*files, *folders, ".git")}
        for folder in sorted(folders):
            (tree / folder).mkdir(exist_ok=True)
            real = self._project.top / folder
            for name in os.listdir(real) if real.is_dir() else []:
                path = os.path.normpath(f"{folder}/{name}")
                if path.casefold() in taken:
                    continue
                if name == ".gitattributes":  # Git does not follow a link of this name.
                    shutil.copyfile(real / name, tree / path)
                else:
                    os.symlink(f"{real}/{name}", f"{tree}/{path}")

    def commit(self, parent: str, entries: Entries, message: str, *, sign: bool) -> str:
        """A commit that changes these files. It is on no branch yet."""
        tree = self._tree_with(parent, entries)
        identity = {}
        if not self.git.maybe("var", "GIT_COMMITTER_IDENT"):
            for role in ("AUTHOR", "COMMITTER"):
                identity[f"GIT_{role}_NAME"] = "iloop"
                identity[f"GIT_{role}_EMAIL"] = "iloop@localhost"
        git = Git(self._project.top, **identity)
        signing = "--gpg-sign" if sign else "--no-gpg-sign"
        return git.text("commit-tree", signing, "-p", parent, tree, feed=f"{message}\n".encode())

    def _tree_with(self, parent: str, entries: Entries) -> str:
        """Only the folders of these files are read and written, however large the repository."""
        files = {Path(path): entry for path, entry in entries.items()}
        # For each folder, its names and their mode, type and id.
        folders: dict[Path, dict[str, str]] = {it: {} for path in files for it in path.parents}
        only = [f"{it}/" for it in folders] if len(folders) < objects.MOST_ARGUMENTS else []
        for record in self.git.records("ls-tree", "-zt" if only else "-ztr", parent, "--", *only):
            header, _, name = record.partition("\t")
            path = Path(name)
            if path.parent in folders and path not in (folders if " tree " in header else files):
                folders[path.parent][path.name] = header

        def put(path: Path, header: str) -> None:
            if path.name in folders[path.parent]:  # A file and a folder want the same place.
                raise Conflict(str(path))
            folders[path.parent][path.name] = header

        for path, entry in files.items():
            if entry:
                put(path, f"{objects.git_mode(entry.mode):o} blob {entry.blob}")
        for depth in range(max(len(it.parts) for it in folders), 0, -1):
            level = [it for it in folders if len(it.parts) == depth and folders[it]]
            for folder, tree in zip(level, self._write_trees([folders[it] for it in level])):
                put(folder, f"040000 tree {tree}")
        return self._write_trees([folders[Path()]])[0]

    def _write_trees(self, trees: list[dict[str, str]]) -> list[str]:
        records = []
        for tree in trees:
            records += [*(f"{header}\t{name}" for name, header in tree.items()), ""]
        # A partial clone lacks some of the objects.
        command = ("mktree", "-z", "--batch", "--missing")
        return self.git.text(*command, feed=nul_joined(records)).split()

    def changed(self, before: str, after: str) -> list[str]:
        return self.git.records("diff-tree", "-r", "-z", "--name-only", before, after)

    @property
    def signs_commits(self) -> bool:
        return self.git.maybe("config", "--type=bool", "commit.gpgSign") == "true"
