"""Reading and adding to the user's repository, without their hooks."""

from __future__ import annotations

import os
import tempfile

from iloop.record.merge import Changes, FileVersion, FileVersions, merge_all
from iloop.record.project import Project
from iloop.record.snapshots import LINK, git_mode
from iloop.system.git import Git, GitError, nul_joined


class Repository:
    """The user's repository. Paths here start at its top, and contents are as git stores them."""

    def __init__(self, project: Project) -> None:
        self._top = project.top
        self.git = self._git()

    def _git(self, **variables: str) -> Git:
        quiet = {
            "GIT_CONFIG_PARAMETERS": f"'core.hooksPath={os.devnull}'",
            "GIT_LITERAL_PATHSPECS": "1",
        }
        return Git(self._top, **quiet, **variables)

    def resolve(self, name: str) -> str | None:
        return self.git.maybe("rev-parse", "-q", "--verify", f"{name}^{{commit}}")

    def contains(self, commit: str, ancestor: str) -> bool:
        return self.git.maybe("merge-base", "--is-ancestor", ancestor, commit) is not None

    def version(self, commit: str | None, path: str) -> FileVersion | None:
        """A file in a commit, or with None in the index."""
        listing = ["ls-files", "--stage"]
        if commit:
            listing = ["ls-tree", commit]
        for record in self.git.records(*listing, "-z", "--", path):
            header, _, name = record.partition("\t")
            mode, *rest = header.split()
            if name == path and mode.startswith(("100", "120")):
                blob = rest[1] if commit else rest[0]
                return FileVersion(int(mode, 8), self.git.raw("cat-file", "blob", blob))
        return None

    def stored(self, path: str, on_disk: FileVersion | None) -> FileVersion | None:
        """A file after the line-end conversion and filters that `git add` would apply."""
        if not on_disk or on_disk.mode == LINK:
            return on_disk
        blob = self.git.text("hash-object", "-w", "--stdin", "--path", path, feed=on_disk.content)
        return FileVersion(git_mode(on_disk.mode), self.git.raw("cat-file", "blob", blob))

    def changes(self, before: str, after: str) -> Changes:
        paths = self.git.records("diff-tree", "-r", "-z", "--name-only", before, after)
        return {path: (self.version(before, path), self.version(after, path)) for path in paths}

    def stage(self, versions: FileVersions, git: Git | None = None) -> None:
        git = git or self.git
        if gone := [path for path, version in versions.items() if not version]:
            git.raw("update-index", "--force-remove", "-z", "--stdin", feed=nul_joined(gone))
        for path, version in versions.items():
            if version:
                blob = git.text("hash-object", "-w", "--stdin", feed=version.content)
                git.raw("update-index", "--add", "--cacheinfo", f"{version.mode:o}", blob, path)

    def commit(self, parent: str, changes: Changes, message: str) -> str:
        """A commit of these changes on a parent; the parent itself if it has them already."""
        present = {path: self.version(parent, path) for path in changes}
        merged = merge_all(changes, present.get)
        if merged == present:
            return parent
        with tempfile.TemporaryDirectory() as scratch:
            git = self._git(GIT_INDEX_FILE=os.path.join(scratch, "index"))
            git.raw("read-tree", parent)
            self.stage(merged, git)
            tree = git.text("write-tree")
        identity = {}
        if not self.git.maybe("var", "GIT_COMMITTER_IDENT"):
            for role in ("AUTHOR", "COMMITTER"):
                identity.update(
                    {f"GIT_{role}_NAME": "iloop", f"GIT_{role}_EMAIL": "iloop@localhost"}
                )
        command = ["commit-tree", "--no-gpg-sign", "-p", parent, tree]
        return self._git(**identity).text(*command, feed=f"{message}\n".encode())


def as_checked_out(project: Project, commit: str, path: str) -> bytes | None:
    """A file of a commit, as a checkout would write it; None if the commit has no such file."""
    try:
        return Git(project.root).raw("cat-file", "--filters", f"{commit}:{project.prefix}{path}")
    except GitError:
        return None
