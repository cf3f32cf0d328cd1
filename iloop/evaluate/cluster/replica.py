"""A node's lasting copy of the project, which stands for the user's tree there."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count, islice
from pathlib import Path

from iloop.evaluate import leftovers, mirror
from iloop.record import layout, locks, objects, restore, survey
from iloop.record.locks import Busy, Lock, TreeLock
from iloop.record.objects import FileEntry, Files
from iloop.record.project import Project
from iloop.record.snapshots import Snapshots
from iloop.record.survey import Survey
from iloop.system import files, stored
from iloop.system.git import Git

_COMMITTER = {
    f"GIT_{role}_{key}": value
    for role in ("AUTHOR", "COMMITTER")
    for key, value in (("NAME", "iloop"), ("EMAIL", "iloop@invalid"))
}


@dataclass
class Source:
    """What a node has to know of the user's tree."""

    key: str
    top: Path
    prefix: str
    unwatched: str
    """A snapshot of the files that git does not ignore, and that are in no version."""
    ignored: list[str]
    """These are not sent. A node uses those that it has at the same place."""
    outputs: list[str]
    rewritten: list[str]


@dataclass
class _Manifest:
    paths: list[str] = stored.key("paths", factory=list)
    """The files that iloop may have written."""
    links: list[str] = stored.key("links", factory=list)
    built: list[str] = stored.key("built", factory=list)
    """The other files that were there after the last build."""


@dataclass
class Replica:
    source: Source
    folder: Path
    lock: TreeLock
    snapshots: Snapshots
    _manifest: _Manifest = field(default_factory=_Manifest)

    def __post_init__(self) -> None:
        self.snapshots.open(self.lock)
        if self._manifest_file.exists():
            self._manifest = files.load(_Manifest, self._manifest_file)
        for entry in self._manifest.links:  # What they lead to may have changed.
            _remove(self.project.root / entry)
        self._manifest.links = []

    @property
    def project(self) -> Project:
        return self.lock.project

    def hold(self, version: str) -> None:
        """Bring the files to this version. Builds stay, and what other commands left goes."""
        store = self.snapshots
        wanted = self._files_of(version)
        self._manifest.paths = sorted({*self._manifest.paths, *wanted})
        self._save()
        found = store.files(store.take(self.lock, self._manifest.paths))
        due = [path for path in self._manifest.paths if found.get(path) != wanted.get(path)]
        restore.write(self.lock, store, {path: wanted.get(path) for path in due})
        self._manifest.paths = sorted(wanted)
        self._remove_leftovers()
        self._bring_ignored()
        self._save()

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

    def note_build(self) -> Survey:
        """What a build has made or fetched stays for the next one."""
        Git(self.project.top).maybe("update-index", "-q", "--refresh")  # For quick surveys.
        now = survey.take(self.project)
        self._manifest.built = sorted(self._loose(now))
        self._save()
        return now

    def _files_of(self, version: str) -> Files:
        return {**self.snapshots.files(self.source.unwatched), **self.snapshots.files(version)}

    def _remove_leftovers(self) -> None:
        outputs = set(self.source.outputs)
        for entry in self._loose(survey.take(self.project)).difference(self._manifest.built):
            if not leftovers.is_build(entry, outputs):
                _remove(self.project.root / entry)

    def _loose(self, now: Survey) -> set[str]:
        """The files and folders that are in no version, apart from the baseline's outputs."""
        project = self.project
        # Unlike a survey, this lists new folders, even empty ones.
        new = Git(project.top).records("ls-files", "-zo", "--directory", "--exclude-standard")
        loose = {*now.untracked, *now.ignored, *map(project.from_root, new)}
        for entry in [each for each in loose if each.endswith("/")]:
            if not _is_cache(entry) and _is_small(project.root / entry):
                inside = leftovers.files_in(project.root / entry)
                loose.update(os.path.relpath(file.path, project.root) for file in inside)
        outputs = set(self.source.outputs)
        needed = {*self._manifest.paths, *outputs}
        needed |= {f"{folder}/" for path in needed for folder in Path(path).parents}
        return {
            entry
            for entry in loose - needed
            if not (survey.is_under(entry, outputs) or _is_cache(entry))
        }

    def _bring_ignored(self) -> None:
        source = self.source
        project = self.project
        outputs = set(map(project.from_top, source.outputs))
        copier = mirror.Mirror(source.top, project.top, set(), outputs)
        for entry in source.ignored:
            path = project.from_top(entry)
            theirs = source.top / path
            ours = project.top / path
            if os.path.lexists(ours) or not theirs.exists():
                continue
            ours.parent.mkdir(parents=True, exist_ok=True)
            if path in outputs or survey.is_tool_cache(path):
                with suppress(mirror.TooLarge):
                    copier.copy(path)
                continue
            self._manifest.links.append(entry)
            if theirs.is_dir():
                self._save()  # Half of a folder must not pass for the whole.
            _link(theirs, ours)

    @property
    def _manifest_file(self) -> Path:
        return self.folder / "manifest.json"

    def _save(self) -> None:
        files.save(self._manifest_file, self._manifest, durable=False)


@contextmanager
def claim(source: Source) -> Iterator[Replica]:
    """The first of this node's replicas that no other comparison is using."""
    all_replicas = layout.replicas(source.key)
    all_replicas.mkdir(mode=0o700, parents=True, exist_ok=True)  # They may hold secrets.
    for number in count():
        folder = all_replicas.resolve() / os.uname().nodename / str(number)
        with ExitStack() as stack:
            try:
                stack.enter_context(Lock(Project(folder)).held(folder / "lock", wait=0, busy=""))
            except Busy:
                continue
            store = folder / "snapshots"
            project = _repository(folder / "tree" / source.top.name, source.prefix, store)
            lock = stack.enter_context(locks.tree(project))
            yield Replica(source, folder, lock, Snapshots(project, store))
            return


def _repository(top: Path, prefix: str, store: Path) -> Project:
    (top / prefix).mkdir(parents=True, exist_ok=True)
    for stale in top.glob(".git/**/*.lock"):  # The last comparison may have been killed.
        stale.unlink()
    Git(top).raw("init", "-q")
    files.write(top / ".git/objects/info/alternates", f"{store}/objects\n", durable=False)
    return Project(top / prefix)


def _is_cache(entry: str) -> bool:
    return survey.is_tool_cache(entry.rstrip("/"))


def _is_small(folder: Path) -> bool:
    """Any other is taken for a data set or an environment, and is not looked through."""
    if not folder.is_dir() or mirror.is_environment(folder):
        return False
    most = leftovers.MOST_IN_A_FOLDER
    return len(list(islice(leftovers.files_in(folder), most))) < most


def _link(theirs: Path, ours: Path) -> None:
    """File by file, so that what a run adds stays in the replica."""
    if _is_small(theirs):
        _link_files(theirs, ours)
    else:
        ours.symlink_to(theirs)


def _link_files(theirs: Path, ours: Path) -> None:
    ours.mkdir()
    for entry in theirs.iterdir():
        if entry.is_dir() and not entry.is_symlink():
            _link_files(entry, ours / entry.name)
        else:
            (ours / entry.name).symlink_to(entry)


def _remove(place: Path) -> None:
    if place.is_dir() and not place.is_symlink():
        shutil.rmtree(place)
    else:
        place.unlink(missing_ok=True)
