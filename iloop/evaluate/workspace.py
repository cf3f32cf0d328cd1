"""A workspace: a lasting copy of the work tree, which holds one version and its build."""

from __future__ import annotations

import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from iloop.evaluate import leftovers, mirror
from iloop.evaluate.commands import CommandFailed, Site
from iloop.evaluate.mirror import Mirror
from iloop.record import disk, survey
from iloop.record.snapshots import Snapshots
from iloop.record.survey import Survey
from iloop.system import files, processes, stored
from iloop.system.errors import IloopError

_REDIRECT = Path(__file__).with_name("redirect")
# The coarsest clock of a disk.
_TICK_NS = 2_000_000_000
# A syntax error in any language, and a harmless word to a script that reads it.
_GARBAGE = ")iloop-probe(\n"


@dataclass
class Original:
    """The user's tree, as workspaces copy it."""

    snapshots: Snapshots
    version: str
    survey: Survey
    is_watched: Callable[[str], bool]
    outputs: list[str]
    """What the commands write. Each workspace gets a copy once, and then makes its own."""
    rewritten: list[str]
    """Watched files that the commands write to."""
    home: Path | None = None
    """The user's tree, if this one is itself a copy."""


@dataclass
class _Manifest:
    """What a workspace holds. Without one, it is filled afresh."""

    tree: str = stored.key("tree")
    version: str = stored.key("version")
    survey: Survey = stored.key("survey", of=Survey)
    """The user's tree when the files that are in no version were last copied."""
    package_folders: list[str] = stored.key("package_folders")
    filled_at: int = stored.key("filled_at")
    copied: dict[str, str] = stored.key("copied", factory=dict)
    """The signature of each such file that has been copied since."""
    checked_at: int = stored.key("checked_at", 0)
    """A watched file that is older than this is as the version has it."""
    last_second: int = stored.key("last_second", 0)
    """No watched file or output has a later modification time."""
    is_built: bool = stored.key("is_built", False)
    unbuilt: list[str] = stored.key("unbuilt", factory=list)
    """Watched files that have changed since a build last succeeded."""
    withheld: list[str] = stored.key("withheld", factory=list)
    """Files that are new in the user's tree, where a run may have left them."""
    unshared: list[str] = stored.key("unshared", factory=list)
    """Folders that stand in for a link to the user's, until the next version comes."""
    is_tidy: bool = stored.key("is_tidy", False)
    """Whether a run of this version has been seen to leave nothing behind."""


class Workspace:
    """Its methods raise OSError if the folder cannot be made or changed."""

    def __init__(self, folder: Path, original: Original) -> None:
        self._folder = folder
        self._original = original
        self._snapshots = original.snapshots
        self._project = original.snapshots.project
        self._top = folder / self._project.top.name
        self._root = self._top / self._project.prefix
        self._manifest_file = folder / ".manifest.json"
        self._manifest = self._load()

    @property
    def version(self) -> str | None:
        return self._manifest.version if self._manifest else None

    @property
    def is_built(self) -> bool:
        return bool(self._manifest and self._manifest.is_built)

    @property
    def site(self) -> Site:
        changed = variables(self._project.top, self._top)
        if self._original.home:
            changed["ILOOP_TREE"] = str(self._original.home)
        return Site(self._top, self._root, changed)

    def hold(self, version: str, rebuild: Iterable[str] = ()) -> None:
        """Bring the files to this version, and to the user's tree in all else.

        The next build takes the files in `rebuild` for changed.
        """
        manifest = self._manifest or self._fill()
        manifest.unbuilt += rebuild
        checked_at = time.time_ns() - _TICK_NS
        due = {*self._snapshots.changed(manifest.version, version), *self.altered()}
        loose = self._changed_loose_files(manifest)
        new = [path for path in loose if not os.path.lexists(self._root / path)]
        loose = [path for path in loose if path not in new]
        with self._changing(manifest):
            self._share_again(manifest)
            manifest.withheld = sorted({*manifest.withheld, *new})
            manifest.is_tidy &= version == manifest.version
            self._copy_loose_files(manifest, loose)
            self._write(version, due)
            if version != manifest.version or loose or due - {*self._original.rewritten}:
                manifest.unbuilt = sorted({*manifest.unbuilt, *due})
                manifest.is_built = False
            # A build that was killed may have left half an output that looks new.
            if touched := {*manifest.unbuilt, *due}:
                self._touch(manifest, touched)
            manifest.version = version
            manifest.survey = self._original.survey
            manifest.checked_at = checked_at
        for folder in manifest.package_folders:
            self._mirror().link_packages(folder)

    def admit_new_files(self) -> bool:
        """For a version that fails without them. Returns whether there were any."""
        manifest = self._manifest
        assert manifest
        new = [path for path in manifest.withheld if os.path.lexists(self._project.root / path)]
        new = [path for path in new if not self._original.is_watched(path)]
        with self._changing(manifest):
            self._copy_loose_files(manifest, new)
            manifest.withheld = []
            manifest.is_built &= not new
        return bool(new)

    def unshare(self, folder: str, hidden: set[str]) -> None:
        """Turn the link to a folder of the user's into links to its files, but for some."""
        manifest = self._manifest
        assert manifest
        place = self._root / folder
        if not place.is_symlink() or self._is_behind_link(place):
            return
        with self._changing(manifest):
            place.unlink()
            source = self._project.root
            mirror.link_inside(source / folder, place, {source / path for path in hidden})
            manifest.unshared.append(folder)
            manifest.is_tidy = False

    def _share_again(self, manifest: _Manifest) -> None:
        for folder in manifest.unshared:
            place = self._place(folder)
            self._make_way(place)
            place.symlink_to(self._project.root / folder)
        manifest.unshared = []

    @contextmanager
    def leaving_nothing(self) -> Iterator[None]:
        """Undo what a run writes, apart from builds and the baseline's own outputs."""
        manifest = self._manifest
        assert manifest
        if manifest.is_tidy:
            yield
            return
        before = {entry.path for entry in leftovers.files_in(self._top)}
        with self._changing(manifest):
            started_at = self._next_tick()
            failure = None
            try:
                yield
            except CommandFailed as error:
                failure = error
            manifest.is_tidy = not (self._undo_writes(manifest, before, started_at) or failure)
        if failure:
            raise failure

    def _undo_writes(self, manifest: _Manifest, before: set[str], since: int) -> bool:
        """Returns whether there were any."""
        outputs = set(self._original.outputs)
        watched = self._snapshots.files(manifest.version)
        entries = leftovers.files_in(self._top)
        written = [e.path for e in entries if e.stat(follow_symlinks=False).st_ctime_ns >= since]
        found = False
        for file in written:
            path = os.path.relpath(file, self._root)
            is_old_output = file in before and survey.is_under(path, outputs)
            if path in watched or is_old_output or leftovers.is_build(path, outputs):
                continue
            found = True
            if file in before:
                self._copy_loose_files(manifest, [path])
            else:
                os.unlink(file)
        return found

    def _next_tick(self) -> int:
        """A time by the disk's clock that is later than that of any file here."""
        marker = self._folder / ".clock"
        marker.touch()
        now = mirror.changed_at(marker)
        while mirror.changed_at(marker) == now:
            time.sleep(0.001)
            marker.touch()
        return mirror.changed_at(marker)

    def note_build(self) -> None:
        manifest = self._manifest
        assert manifest
        manifest.is_built = True
        manifest.unbuilt = []
        manifest.last_second = max(manifest.last_second, int(time.time()))
        files.save(self._manifest_file, manifest, durable=False)

    def altered(self) -> list[str]:
        """The watched files that are not as the version has them."""
        manifest = self._manifest
        assert manifest
        altered = []
        for path, entry in self._snapshots.files(manifest.version).items():
            is_as_checked = 0 < mirror.changed_at(f"{self._root}/{path}") < manifest.checked_at
            if not is_as_checked and disk.entry(self._root / path) != entry:
                altered.append(path)
        return altered

    @contextmanager
    def spoilt(self, paths: list[str]) -> Iterator[None]:
        """For a while, these files hold garbage."""
        assert self._manifest
        self._manifest.unbuilt = paths
        self._manifest.is_built = False
        with self._changing(self._manifest), self._without(paths, "sources"):
            for path in paths:
                self._place(path).write_text(_GARBAGE)
            self._touch(self._manifest, paths)
            yield

    def without_outputs(self) -> AbstractContextManager[None]:
        return self._without(self._original.outputs, "outputs")

    @contextmanager
    def _without(self, paths: list[str], kind: str) -> Iterator[None]:
        hidden = self._folder / f".hidden-{kind}"
        hidden.mkdir()
        places = [self._place(path) for path in paths]
        moved = {place: hidden / str(n) for n, place in enumerate(places) if os.path.lexists(place)}
        for place, hiding_place in moved.items():
            place.rename(hiding_place)
        yield
        for place, hiding_place in moved.items():
            self._make_way(place)
            hiding_place.rename(place)
        hidden.rmdir()

    def _load(self) -> _Manifest | None:
        with suppress(OSError, IloopError):
            manifest = files.load(_Manifest, self._manifest_file)
            is_ours = manifest.tree == str(self._project.top) and self._root.is_dir()
            if is_ours and manifest.version in self._snapshots:
                return manifest
        return None

    @contextmanager
    def _changing(self, manifest: _Manifest) -> Iterator[None]:
        """If this is interrupted, the workspace is left without a manifest."""
        self._manifest_file.unlink(missing_ok=True)
        yield
        files.save(self._manifest_file, manifest, durable=False)

    def _fill(self) -> _Manifest:
        original = self._original
        shutil.rmtree(self._folder, ignore_errors=True)
        self._folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # It may hold secrets.
        self._folder.mkdir()
        ignored = set(map(self._project.from_top, original.survey.ignored))
        for path in map(self._project.from_top, self._snapshots.files(original.version)):
            ignored.difference_update([path, *map(str, Path(path).parents)])
        copier = self._mirror(linked=ignored)
        copier.copy()
        self._manifest = _Manifest(
            tree=str(self._project.top),
            version=original.version,
            survey=original.survey,
            package_folders=copier.package_folders,
            filled_at=time.time_ns(),
            last_second=int(time.time()),
        )
        return self._manifest

    def _mirror(self, linked: Iterable[str] = ()) -> Mirror:
        outputs = set(map(self._project.from_top, self._original.outputs))
        return Mirror(self._project.top, self._top, set(linked) - outputs, outputs)

    def _changed_loose_files(self, manifest: _Manifest) -> list[str]:
        """Files that are in no version, and have changed in the user's tree."""
        original = self._original
        before = manifest.survey
        now = original.survey
        changed = {path for path, _ in before.dirty.items() ^ now.dirty.items()}
        changed.update(survey.committed_between(self._project, before, now))
        changed = {path for path in changed if not original.is_watched(path)}
        new_ignored = set(now.ignored).difference(before.ignored)
        changed.update(path for path in new_ignored if not os.path.lexists(self._root / path))
        changed.difference_update(original.outputs, self._snapshots.files(original.version))
        return [path for path in sorted(changed) if self._is_a_copy(manifest, path)]

    def _is_a_copy(self, manifest: _Manifest, path: str) -> bool:
        """False for what the commands have made here: the user's belongs to another version."""
        file = self._root / path
        if survey.is_tool_cache(path.rstrip("/")) or self._is_behind_link(file):
            return False
        if mirror.changed_at(file) <= manifest.filled_at:
            return True
        return manifest.copied.get(path) == survey.by_time(file)

    def _copy_loose_files(self, manifest: _Manifest, paths: list[str]) -> None:
        copier = self._mirror()
        for path in paths:
            place = self._place(path)
            self._make_way(place)
            copier.copy(self._project.from_top(path))
            manifest.copied[path] = survey.by_time(place)

    def _write(self, version: str, paths: Iterable[str]) -> None:
        entries = self._snapshots.entries(version, sorted(paths))
        for path in (path for path, entry in entries.items() if not entry):
            if os.path.lexists(self._root / path) and not self._is_behind_link(self._root / path):
                files.delete(self._root, path)
        for path, entry in entries.items():
            if entry:
                place = self._place(path)
                self._make_way(place)
                self._snapshots.export(entry, place)

    def _touch(self, manifest: _Manifest, paths: Iterable[str]) -> None:
        """A whole second that they have not had: make and bytecode caches may see no finer."""
        manifest.last_second = max(int(time.time()), manifest.last_second + 1)
        moment = max(time.time(), manifest.last_second)
        for file in (self._root / path for path in paths):
            if file.is_file() and not file.is_symlink():
                os.utime(file, (moment, moment))

    def _place(self, path: str) -> Path:
        place = Path(os.path.normpath(self._root / path))
        if self._is_behind_link(place) or not place.is_relative_to(self._top):
            raise OSError(f"{path} lies in a folder that the workspaces share with your tree")
        return place

    def _is_behind_link(self, file: Path) -> bool:
        folder = Path(os.path.normpath(file)).parent
        return folder.resolve() != folder

    def _make_way(self, place: Path) -> None:
        if place.is_dir() and not place.is_symlink():
            shutil.rmtree(place)
        place.unlink(missing_ok=True)
        place.parent.mkdir(parents=True, exist_ok=True)


def variables(tree: Path, copy: Path) -> dict[str, str]:
    """The changes to the environment that make a command use a copy of the tree."""

    def moved(path: str) -> str:
        there = os.fsdecode(mirror.relocate(os.fsencode(path), tree, copy))
        if os.path.realpath(there) == os.path.realpath(path):  # It would only lead back.
            return path
        return there

    changed = {}
    for name, value in processes.user_environment().items():
        if str(tree) in value and not name.startswith(("ILOOP_", "CLAUDE")):
            changed[name] = os.pathsep.join(map(moved, value.split(os.pathsep)))
    python_path = changed.get("PYTHONPATH", os.environ.get("PYTHONPATH"))
    changed.update(
        PYTHONPATH=os.pathsep.join(filter(None, [str(_REDIRECT), python_path])),
        ILOOP_TREE=str(tree),
        ILOOP_WORKSPACE=str(copy),
        GIT_CEILING_DIRECTORIES=str(copy.parent),
        UV_NO_SYNC="1",  # Or `uv run` would install this copy into the user's environment.
    )
    return changed


def pair(folder: Path, original: Original) -> list[Workspace]:
    """Their paths are equally long, since even that can change a program's speed."""
    return [Workspace(folder.resolve() / name, original) for name in ("a", "b")]
