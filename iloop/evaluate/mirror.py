"""Keeping a folder as a copy of a work tree. Only bulky inputs link back into that tree.

Workspaces, iloop's own git worktrees and the replicas on a cluster are all made this way.
"""

from __future__ import annotations

import fcntl
import marshal
import os
import re
import shutil
import stat
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from iloop.evaluate import inventory
from iloop.evaluate.inventory import FOLDER, REPOSITORY, SHARED, Stamp
from iloop.record.project import Project
from iloop.system import files, git
from iloop.system.files import MEGABYTE
from iloop.system.git import Git
from iloop.system.process import processes
from iloop.system.process.result import never

_REDIRECT = Path(__file__).with_name("redirect")
# Installers and build systems note absolute paths in small text files, as CMake does in its cache.
_LARGEST_RELOCATED = MEGABYTE
_FICLONE = 0x40049409
_GIT_CONFIG = """\
[core]
repositoryformatversion = 1
trustctime = false
checkStat = minimal
[extensions]
objectformat = {}
"""
_SHA_1_LENGTH = 40

Chooses = Callable[[str], bool]


class Mirror:
    """Its methods raise OSError if the target cannot be changed."""

    def __init__(self, source: Path, target: Path, notes: Path, relocates: Chooses = never) -> None:
        """`notes` is a file outside the target. `relocates` says which files may have the
        source's path in them replaced by the target's.
        """
        self._source = source
        self._target = target
        self._notes = notes
        self._relocates = relocates
        self.copied: dict[str, tuple[int, ...]] = {}
        """Each file's stamp in the source when it was copied. Plain tuples load much faster."""
        self._updated_at = 0
        self._altered: set[str] = set()
        """Files that had been changed in the target by then, and were left that way."""
        with suppress(OSError, ValueError, TypeError, EOFError):
            if target.is_dir():
                self.copied, self._updated_at, self._altered = marshal.loads(notes.read_bytes())

    def update(
        self, wanted: Mapping[str, tuple[int, ...]], own: Chooses = never, may_stay: Chooses = never
    ) -> bool:
        """Make the target hold what is wanted, and nothing else. Returns whether that took work.

        The target's `own` files are left alone. So are changes made there that `may_stay`.
        """
        self._target.mkdir(parents=True, exist_ok=True)
        present = dict(inventory.walk(self._target))
        altered = self._altered | (present.keys() ^ self.copied.keys())
        altered |= _folders(present) ^ _folders(self.copied)
        since = self._updated_at
        altered.update(path for path, stamp in present.items() if stamp.changed_at >= since)

        def is_left(path: str) -> bool:
            return own(path) or (path in altered and may_stay(path))

        unwanted = [path for path in reversed(present) if path not in wanted and not is_left(path)]
        due = [path for path in wanted if path in altered or self.copied.get(path) != wanted[path]]
        stay = set(filter(is_left, due))
        no_folders = {path for path in stay if present.get(path, FOLDER) != FOLDER}
        due = [path for path in due if not (path in stay or inventory.is_under(path, no_folders))]
        for path in unwanted:
            self._remove(path, present[path])
        for path in due:
            self._copy(path, Stamp(*wanted[path]))
        if unwanted or due:
            gone = [path for path in self.copied if path not in wanted and path not in present]
            for path in (*unwanted, *gone):
                self.copied.pop(path, None)
            self.copied.update((path, tuple(wanted[path])) for path in due)
            self._altered = altered.difference(unwanted, gone, due)
            self._save()
        return bool(unwanted or due)

    def make_way(self, path: str) -> Path:
        """Returns the free place of a file. Nothing is ever written through a link."""
        place = self._target / path
        if os.path.realpath(place.parent) != str(place.parent) or not place.parent.is_dir():
            self.make_way(os.path.dirname(path)).mkdir()
        if place.is_dir() and not place.is_symlink():
            shutil.rmtree(place)
        place.unlink(missing_ok=True)
        return place

    def _save(self) -> None:
        self._updated_at = inventory.now(self._notes.with_suffix(".clock"))
        noted = [self.copied, self._updated_at, self._altered]
        files.write(self._notes, marshal.dumps(noted), durable=False)

    def _remove(self, path: str, stamp: Stamp) -> None:
        if stamp == FOLDER:
            with suppress(OSError):  # It holds something that stays.
                (self._target / path).rmdir()
        else:
            self.make_way(path)

    def _copy(self, path: str, stamp: Stamp) -> None:
        source = self._source / path
        place = self._target / path
        if stamp == FOLDER and place.is_dir() and os.path.realpath(place) == str(place):
            return
        self.make_way(path)
        if stamp == FOLDER:
            place.mkdir()
        elif stamp == SHARED:
            place.symlink_to(source)
        elif stamp.mode == REPOSITORY:
            _copy_repository(source.parent, place)
        elif stat.S_ISLNK(stamp.mode):
            place.symlink_to(self._link_target(source))
        else:
            # The commands could not read a file that is gone or closed to us in the source either.
            with suppress(FileNotFoundError, PermissionError):
                may_relocate = stamp.size <= _LARGEST_RELOCATED and self._relocates(path)
                is_relocated = may_relocate and self._copy_relocated(source, place)
                if not (is_relocated or _clone(source, place)):
                    shutil.copyfile(source, place)
                shutil.copystat(source, place)

    def _link_target(self, link: Path) -> str:
        written = os.readlink(link)
        leads_to = Path(os.path.normpath(link.parent / written))
        if not leads_to.is_relative_to(self._source):
            return str(leads_to)
        if os.path.isabs(written):
            return str(self._target / leads_to.relative_to(self._source))
        return written

    def _copy_relocated(self, source: Path, place: Path) -> bool:
        content = source.read_bytes()
        if b"\0" in content or os.fsencode(self._source) not in content:
            return False
        place.write_bytes(_relocate(content, self._source, self._target))
        return True


def _folders(stamps: Mapping[str, tuple[int, ...]]) -> set[str]:
    return {path for path, stamp in stamps.items() if stamp == FOLDER}


def can_clone(file: Path, folder: Path) -> bool:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        return os.access(file, os.R_OK) and _clone(file, folder / ".clone")
    finally:
        (folder / ".clone").unlink(missing_ok=True)


def _clone(source: Path, target: Path) -> bool:
    """A copy that takes no room until one side changes. APFS, btrfs and XFS can make one."""
    if sys.platform == "darwin":
        import ctypes

        return not ctypes.CDLL(None).clonefile(os.fsencode(source), os.fsencode(target), 0)
    with source.open("rb") as original, target.open("wb") as copy, suppress(OSError):
        fcntl.ioctl(copy, _FICLONE, original.fileno())
        return True
    return False


def _copy_repository(top: Path, git_dir: Path) -> None:
    """A repository of the copy's own, which reads the objects of the user's and can change none."""
    found = git.locate(top)
    if not found or found.top != top:
        return
    theirs = Git(top)
    refs = (theirs.maybe("show-ref", "--head") or "").splitlines()
    head = refs.pop(0).split()[0] if refs and refs[0].endswith(" HEAD") else ""
    branch = theirs.maybe("symbolic-ref", "-q", "HEAD")
    contents = {
        "HEAD": f"ref: {branch}" if branch else head,
        "config": _GIT_CONFIG.format("sha256" if len(head) > _SHA_1_LENGTH else "sha1"),
        "packed-refs": "\n".join(refs),
        "objects/info/alternates": str(found.git_dir / "objects"),
    }
    for name in ("refs", "info", "objects/info"):
        (git_dir / name).mkdir(parents=True)
    for name, content in contents.items():
        if content:
            (git_dir / name).write_bytes(os.fsencode(f"{content}\n"))
    for folder, pattern in (
        (found.own_git_dir, "index"),
        (found.own_git_dir, "sharedindex.*"),
        (found.git_dir, "shallow"),
        (found.git_dir, "info/exclude"),
    ):
        for file in folder.glob(pattern):
            shutil.copy2(file, git_dir / file.relative_to(folder))


def variables(tree: Path, copy: Path) -> dict[str, str]:
    """The changes to the environment that make a command use a copy of the tree."""

    def moved(path: str) -> str:
        there = os.fsdecode(_relocate(os.fsencode(path), tree, copy))
        is_left_out = os.path.exists(path) and not os.path.exists(there)
        return path if is_left_out else there

    changed = {}
    for name, value in processes.user_environment().items():
        if str(tree) in value and not name.startswith(("ILOOP_", "CLAUDE", "XDG_", "HOME")):
            changed[name] = os.pathsep.join(map(moved, value.split(os.pathsep)))
    python_path = changed.get("PYTHONPATH", os.environ.get("PYTHONPATH"))
    changed.update(
        PYTHONPATH=os.pathsep.join(filter(None, [str(_REDIRECT), python_path])),
        ILOOP_TREE=str(Project(tree).original_top or tree),
        ILOOP_WORKSPACE=str(copy),
        GIT_CEILING_DIRECTORIES=str(copy.parent),
    )
    return changed


def _relocate(content: bytes, old: Path, new: Path) -> bytes:
    """Replace a folder's path, but not the start of a longer name."""
    pattern = re.escape(os.fsencode(old)) + rb"(?![\w.-])"
    return re.sub(pattern, lambda _: os.fsencode(new), content)
