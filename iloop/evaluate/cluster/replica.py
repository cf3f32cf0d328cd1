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
from iloop.record import layout, locks, restore, survey
from iloop.record.locks import Busy, Lock, TreeLock
from iloop.record.project import Project
from iloop.record.snapshots import Snapshots
from iloop.record.survey import Survey
from iloop.system import files, stored
from iloop.system.git import Git

# A folder with more entries is linked whole.
_MOST_LINKS = 5000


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
    """The other files and ignored folders that were there after the last build."""


@dataclass
class Replica:
    source: Source
    folder: Path
    lock: TreeLock
    snapshots: Snapshots
    _manifest: _Manifest = field(default_factory=_Manifest)

    @property
    def project(self) -> Project:
        return self.lock.project

    def begin(self) -> None:
        """Remove what the runs of earlier candidates left behind."""
        self.snapshots.open(self.lock)
        if self._manifest_file.exists():
            self._manifest = files.load(_Manifest, self._manifest_file)
        for path in self._manifest.links:
            _remove(self.project.root / path)
        self._manifest.links = []
        outputs = set(self.source.outputs)
        known = {*self._manifest.paths, *self._manifest.built, *outputs}
        for entry in _loose(survey.take(self.project)) - known:
            if not (survey.is_tool_cache(entry.rstrip("/")) or leftovers.is_build(entry, outputs)):
                _remove(self.project.root / entry)
        self._save()

    def hold(self, version: str) -> None:
        """Bring the files to this version. Builds stay."""
        store = self.snapshots
        wanted = {**store.files(self.source.unwatched), **store.files(version)}
        self._manifest.paths = sorted({*self._manifest.paths, *wanted})
        self._save()
        found = store.files(store.take(self.lock, self._manifest.paths))
        due = [path for path in self._manifest.paths if found.get(path) != wanted.get(path)]
        restore.write(self.lock, store, {path: wanted.get(path) for path in due})
        self._manifest.paths = sorted(wanted)
        self._bring_ignored()

    def note_build(self) -> Survey:
        """What a build has made or fetched stays for the next one."""
        now = survey.take(self.project)
        self._manifest.built = sorted(_loose(now).difference(self._manifest.paths))
        self._save()
        return now

    def _bring_ignored(self) -> None:
        source = self.source
        project = self.project
        outputs = set(map(project.from_top, source.outputs))
        copier = mirror.Mirror(source.top, project.top, set(), outputs)
        for entry in source.ignored:
            path = project.from_top(entry)
            theirs = source.top / path
            ours = project.top / path
            if os.path.lexists(ours) or not (theirs.exists() and ours.parent.is_dir()):
                continue
            if path in outputs or survey.is_tool_cache(path):
                with suppress(mirror.TooLarge):
                    copier.copy(path)
                continue
            self._manifest.links.append(entry)
            self._save()
            _link(theirs, ours)
        self._save()

    @property
    def _manifest_file(self) -> Path:
        return self.folder / "manifest.json"

    def _save(self) -> None:
        files.save(self._manifest_file, self._manifest, durable=False)


@contextmanager
def claim(source: Source) -> Iterator[Replica]:
    """The first of this node's replicas that no other comparison is using."""
    for number in count():
        folder = (layout.replicas(source.key) / os.uname().nodename / str(number)).resolve()
        with ExitStack() as stack:
            layout.replicas(source.key).mkdir(mode=0o700, parents=True, exist_ok=True)
            try:
                stack.enter_context(Lock(Project(folder)).held(folder / "lock", wait=0, busy=""))
            except Busy:
                continue
            top = folder / "tree" / source.top.name
            (top / source.prefix).mkdir(parents=True, exist_ok=True)
            Git(top).raw("init", "-q")  # So that the project's ignore rules hold.
            project = Project(top / source.prefix)
            lock = stack.enter_context(locks.tree(project))
            replica = Replica(source, folder, lock, Snapshots(project, folder / "snapshots"))
            replica.begin()
            yield replica
            return


def _loose(now: Survey) -> set[str]:
    return {*now.untracked, *now.ignored}


def _link(theirs: Path, ours: Path) -> None:
    """A folder's entries are linked one by one, so that what a run adds stays in the replica."""
    if theirs.is_dir() and not mirror.is_environment(theirs):
        with os.scandir(theirs) as entries:
            is_small = len(list(islice(entries, _MOST_LINKS))) < _MOST_LINKS
        if is_small:
            mirror.link_inside(theirs, ours, set())
            return
    ours.symlink_to(theirs)


def _remove(place: Path) -> None:
    if place.is_dir() and not place.is_symlink():
        shutil.rmtree(place)
    else:
        place.unlink(missing_ok=True)
