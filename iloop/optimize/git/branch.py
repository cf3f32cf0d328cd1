"""Each keep as a commit on `iloop/<name>`, made without the user's HEAD, index or hooks."""

from __future__ import annotations

import os
import tempfile
from contextlib import suppress

from iloop.optimize.campaign import Campaign
from iloop.record.journal import Row
from iloop.record.merge import Changes, Conflict, Version, merge_all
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

    def version(self, commit: str | None, path: str) -> Version | None:
        """A file in a commit, or with None in the index."""
        listing = ["ls-tree", commit] if commit else ["ls-files", "--stage"]
        for record in self.git.records(*listing, "-z", "--", path):
            header, _, name = record.partition("\t")
            mode, *rest = header.split()
            if name == path and mode.startswith(("100", "120")):
                blob = rest[1] if commit else rest[0]
                return Version(int(mode, 8), self.git.raw("cat-file", "blob", blob))
        return None

    def stored(self, path: str, on_disk: Version | None) -> Version | None:
        """A file after the line-end conversion and filters that `git add` would apply."""
        if not on_disk or on_disk.mode == LINK:
            return on_disk
        blob = self.git.text("hash-object", "-w", "--stdin", "--path", path, feed=on_disk.content)
        return Version(git_mode(on_disk.mode), self.git.raw("cat-file", "blob", blob))

    def changes(self, before: str, after: str) -> Changes:
        paths = self.git.records("diff-tree", "-r", "-z", "--name-only", before, after)
        return {path: (self.version(before, path), self.version(after, path)) for path in paths}

    def stage(self, versions: dict[str, Version | None], git: Git | None = None) -> None:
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

    def replay(self, campaign: Campaign, tip: str, onto: str) -> str:
        """The campaign's commits that `onto` lacks, made again on top of it."""
        ours = ["-F", f"--grep={_trailer(campaign)}"]
        for commit in self.git.text("rev-list", "--reverse", *ours, f"{onto}..{tip}").split():
            message = self.git.text("show", "-s", "--no-show-signature", "--format=%B", commit)
            onto = self.commit(onto, self.changes(f"{commit}^", commit), message)
        return onto


def commit(campaign: Campaign, row: Row, snapshot: str) -> dict[str, str]:
    """Make a keep's commit. `advance` puts it on the branch once the keep is in the journal."""
    if not campaign.project.git_dir:
        return {}
    try:
        return {"commit": _commit(campaign, row, snapshot)}
    except Conflict as path:
        why = f"its change to {path} does not apply without your uncommitted work"
    except GitError as error:
        why = str(error)
    return {"uncommitted": why}


def _commit(campaign: Campaign, row: Row, snapshot: str) -> str:
    repository, prefix = Repository(campaign.project), campaign.project.prefix
    git, ref = repository.git, f"refs/heads/{campaign.branch}"
    head, tip = repository.resolve("HEAD"), repository.resolve(ref)
    if not head:
        raise GitError("the repository has no commit yet")
    if f"branch {ref}" in git.text("worktree", "list", "--porcelain").splitlines():
        raise GitError("that branch is checked out")
    if not tip and (
        git.text("for-each-ref", ref)
        or repository.resolve(ref.rpartition("/")[0])
        or repository.resolve("refs/heads/iloop")
    ):
        raise GitError("git allows no such branch beside one that you have")
    changes = {
        prefix + path: (
            repository.stored(prefix + path, old),
            repository.stored(prefix + path, new),
        )
        for path, (old, new) in campaign.snapshots.changes(
            row["before"], snapshot, row["files"]
        ).items()
    }
    message = f"{row['description']}\n\n{row['reason']}\n\n{_trailer(campaign)}{row['n']}"
    if not tip or repository.contains(head, tip):
        return repository.commit(head, changes, message)
    try:
        return repository.commit(tip, changes, message)
    except Conflict:
        # The work that it rests on may have been committed since the branch began.
        if git.text(
            "rev-list", "-F", f"--grep={_trailer(campaign)}", "--invert-grep", f"{head}..{tip}"
        ):
            raise
        return repository.commit(repository.replay(campaign, tip, head), changes, message)


def advance(campaign: Campaign, commit: str) -> None:
    git = Repository(campaign.project).git
    git.raw("update-ref", "-m", "iloop", f"refs/heads/{campaign.branch}", commit)


def unlock(campaign: Campaign) -> None:
    """Remove the lock of a git that was killed while it moved the campaign's own branch."""
    if campaign.project.git_dir:
        with suppress(OSError):
            (campaign.project.git_dir / f"refs/heads/{campaign.branch}.lock").unlink()


def as_checked_out(project: Project, commit: str, path: str) -> bytes | None:
    try:
        return Git(project.root).raw("cat-file", "--filters", f"{commit}:{project.prefix}{path}")
    except GitError:
        return None


def _trailer(campaign: Campaign) -> str:
    return f"Iloop-Experiment: {campaign.name} #"
