"""A node's lasting copy of the project, which stands for the user's tree there."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from iloop.evaluate import inventory, leftovers
from iloop.evaluate.footprint import Footprint
from iloop.evaluate.inventory import FOLDER, Inventory
from iloop.evaluate.mirror import Mirror
from iloop.record import copies, layout, locks
from iloop.record.locks import Busy
from iloop.record.project import Project
from iloop.system import files, stored
from iloop.system.git import Git
from iloop.tree import objects, restore, survey
from iloop.tree.objects import FileEntry, Files
from iloop.tree.snapshots import Snapshots
from iloop.tree.survey import Survey

_COMMITTER = {
    f"GIT_{role}_{key}": value
    for role in ("AUTHOR", "COMMITTER")
    for key, value in (("NAME", "iloop"), ("EMAIL", "iloop@invalid"))
}


@dataclass
class Source:
    """What a node has to know of the user's tree."""

    key: str
    owner: Path
    top: Path
    prefix: str
    unwatched: str
    """A snapshot of the files that git does not ignore, and that are in no version."""
    ignored: list[str]
    """These are not sent. A node copies those that it has at the same place."""
    outputs: list[str]
    rewritten: list[str]
    footprint: Footprint
    tag: str
    """The nearest one to HEAD, for `git describe`."""


@dataclass
class _Manifest:
    paths: list[str] = stored.key("paths", factory=list)
    """The files that iloop may have written."""
    built: list[str] = stored.key("built_files", factory=list)
    """The files that builds have written, from the top of the work tree."""


@dataclass
class Replica:
    source: Source
    folder: Path
    project: Project
    snapshots: Snapshots
    _manifest: _Manifest = field(default_factory=_Manifest)
    _held_at: int = 0

    def __post_init__(self) -> None:
        self.snapshots.open()
        if self._manifest_file.exists():
            self._manifest = files.load(_Manifest, self._manifest_file)

    def hold(self, version: str) -> None:
        """Bring the files to this version. Builds stay, and what other commands left goes."""
        store = self.snapshots
        wanted = self._files_of(version)
        self._manifest.paths = sorted({*self._manifest.paths, *wanted})
        self._save()
        found = store.files(store.take(self._manifest.paths))
        due = [path for path in self._manifest.paths if found.get(path) != wanted.get(path)]
        restore.write(store, {path: wanted.get(path) for path in due})
        self._manifest.paths = sorted(wanted)
        self._mirror_ignored_files(set(map(self.project.from_top, wanted)))
        self._save()
        self._held_at = inventory.now(self.folder / ".clock")

    def commit(self, version: str) -> None:
        """Make this version HEAD. A gate that asks git for the files would otherwise check none."""
        project = self.project
        git = Git(project.top, **_COMMITTER)
        wanted = {
            project.from_top(path): FileEntry(objects.git_mode(entry.mode), entry.blob)
            for path, entry in self._files_of(version).items()
        }
        listed = objects.read_index(git)
        due = [path for path in {*listed, *wanted} if listed.get(path) != wanted.get(path)]
        if due or not git.maybe("rev-parse", "-q", "--verify", "HEAD"):
            objects.update_index(git, {path: wanted.get(path) for path in due})
            tree = git.text("write-tree")
            commit = git.text("commit-tree", "--no-gpg-sign", "-m", "The best version", tree)
            git.raw("update-ref", "HEAD", commit)
        if self.source.tag:
            git.raw("tag", "--force", "--no-sign", "-m", "As in your repository", self.source.tag)

    def note_build(self) -> Survey:
        """What a build has made or fetched stays for the next one."""
        listed = inventory.walk(self.project.top)
        built = {path for path, stamp in listed if stamp.changed_at >= self._held_at}
        self._manifest.built = sorted({*self._manifest.built, *built})
        self._save()
        return self.survey()

    def survey(self) -> Survey:
        Git(self.project.top).maybe("update-index", "-q", "--refresh")  # For quick surveys.
        return survey.take(self.project)

    def _files_of(self, version: str) -> Files:
        return {**self.snapshots.files(self.source.unwatched), **self.snapshots.files(version)}

    def _mirror_ignored_files(self, sent: set[str]) -> None:
        source = self.source
        project = self.project
        mirror = Mirror(source.top, project.top, self.folder / "copied", lambda _: True)
        built = {*source.footprint.built, *self._manifest.built}
        if not mirror.copied:
            built = set(self._manifest.built)  # The user's build is where the first one starts.
        outputs = set(source.outputs)

        def is_own(path: str) -> bool:
            return path in sent or path in built or path == ".git"

        def may_stay(path: str) -> bool:
            return leftovers.is_build(project.from_root(path), outputs) or "/site-packages/" in path

        mirror.update(self._ignored_files(), is_own, may_stay)

    def _ignored_files(self) -> Inventory:
        source = self.source
        shared = set(source.footprint.bulky)
        found: Inventory = {}
        for path in map(self.project.from_top, source.ignored):
            if path in shared and (source.top / path).exists():
                found[path] = inventory.SHARED
            elif os.path.isdir(source.top / path) and not os.path.islink(source.top / path):
                found[path] = FOLDER
                found.update(inventory.walk(source.top, shared, start=path))
            elif (stamp := inventory.stamp(source.top / path)).mode:
                found[path] = stamp
        return found

    @property
    def _manifest_file(self) -> Path:
        return self.folder / "manifest.json"

    def _save(self) -> None:
        files.save(self._manifest_file, self._manifest, durable=False)


@contextmanager
def claim(source: Source) -> Iterator[Replica]:
    """The first of this node's replicas that no other comparison is using."""
    all_replicas = layout.replicas(source.key)
    copies.claim(all_replicas, source.owner)
    for number in count():
        folder = all_replicas.resolve() / os.uname().nodename / str(number)
        with ExitStack() as stack:
            try:
                stack.enter_context(locks.holding(folder / layout.LOCK, wait=0))
            except Busy:
                continue
            store = folder / "snapshots"
            project = _repository(folder / "tree" / source.top.name, source.prefix, store)
            stack.enter_context(locks.tree(project))
            yield Replica(source, folder, project, Snapshots(project, store))
            return


def _repository(top: Path, prefix: str, store: Path) -> Project:
    (top / prefix).mkdir(parents=True, exist_ok=True)
    for stale in top.glob(".git/**/*.lock"):  # The last comparison may have been killed.
        stale.unlink()
    Git(top).raw("init", "-q")
    files.write(top / ".git/objects/info/alternates", f"{store}/objects\n", durable=False)
    return Project(top / prefix)
