"""Saving what iloop is about to replace, and making sure that the user hears of it."""

from __future__ import annotations

import filecmp
import hashlib
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from iloop.concerns import Concern
from iloop.record.project import Project
from iloop.system import text
from iloop.system.errors import IloopError, Problem
from iloop.system.git import nul_joined
from iloop.tree import objects
from iloop.tree.objects import LARGEST_IN_MEMORY, UP, VERSIONS_KEPT

# Beside a folder of copies, a file with this suffix lists the paths at which there was nothing.
_ABSENT = ".absent"


def save(
    project: Project, paths: Iterable[str], *, routine: bool = False, user_in: Project | None = None
) -> str:
    """Copy files before they are replaced. Returns a sentence on how to have them back.

    `routine` marks files that the commands rewrite in every experiment. Of a large one, only the
    first copy and the last few stay. `user_in` is where to have them back, if that is not here.
    """
    paths = list(paths)
    present = [path for path in paths if _is_file_or_link(project.root / path)]
    if not present:
        return ""
    folder = project.paths.new_aside_folder()
    for path in present:
        copy = folder / objects.in_tree(project.from_top(path))
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(project.root / path, copy, follow_symlinks=False)
        if routine:
            _thin_out(folder.parent, project.root / path, copy)
    if absent := [path for path in paths if not os.path.lexists(project.root / path)]:
        folder.with_suffix(_ABSENT).write_bytes(nul_joined(map(project.from_top, absent)))
    return _way_back(user_in or project, folder)


def _way_back(project: Project, folder: Path) -> str:
    return f"To get that back: {project.command(f'restore {folder.name}')}"


def saved_in(project: Project, folder: Path) -> dict[str, Path]:
    """The copies in a folder, by the paths that they belong at."""
    copies = filter(_is_file_or_link, folder.rglob("*"))
    names = {copy.relative_to(folder).as_posix(): copy for copy in copies}
    return {project.from_root(name.replace(UP, "../")): names[name] for name in sorted(names)}


def absent_in(project: Project, folder: Path) -> list[str]:
    listing = folder.with_suffix(_ABSENT)
    names = os.fsdecode(listing.read_bytes()).split("\0")[:-1] if listing.exists() else []
    return list(map(project.from_root, names))


def save_and_notify(
    project: Project, paths: list[str], why: Concern, *, routine: bool = False, **facts: str
) -> None:
    """Save files, and leave a notice that reaches the user even if iloop is killed."""
    if way_back := save(project, paths, routine=routine):
        notify(project, f"{why.about(files=paths, **facts)} {way_back}")


def move_out_of_the_way(project: Project, path: str) -> None:
    """Move a file or folder away until its place is free again."""
    waiting = project.paths.displaced / project.from_top(path)
    if project.from_top(path).startswith("../"):
        raise IloopError(Problem.IN_THE_WAY, path=project.root / path)
    if os.path.lexists(waiting) or any(map(_is_file_or_link, waiting.parents)):
        _keep_displaced(project)
    waiting.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(project.root / path, waiting)


def hold_back(project: Project, path: str, replaced: Path) -> None:
    """Move a file away for a while. An earlier version that waits there goes to `replaced`."""
    waiting = project.paths.displaced / project.from_top(path)
    place = project.root / path
    if waiting.is_file() and place.is_file() and filecmp.cmp(waiting, place, shallow=False):
        waiting.unlink()
    elif _is_file_or_link(waiting):
        if not replaced.exists():
            replaced.mkdir(parents=True)
            notify(project, Concern.WRITTEN_OFTEN.about(file=path, folder=replaced))
        number = max((int(name.partition("-")[0]) for name in os.listdir(replaced)), default=0)
        copy = waiting.rename(replaced / f"{number + 1}-{waiting.name}")
        _thin_out(replaced.parent, place, copy)
    move_out_of_the_way(project, path)


def _thin_out(folder: Path, file: Path, copy: Path) -> None:
    """Note a routine copy of a large file. Of those noted, the first and the last few stay."""
    if copy.lstat().st_size <= LARGEST_IN_MEMORY:
        return
    notes = folder / f".{hashlib.sha256(os.fsencode(file)).hexdigest()}"
    noted = notes.read_bytes().split(b"\0") if notes.exists() else []
    noted.append(os.fsencode(copy.relative_to(folder)))
    for old in noted[1:-VERSIONS_KEPT]:
        (folder / os.fsdecode(old)).unlink(missing_ok=True)
    del noted[1:-VERSIONS_KEPT]
    notes.write_bytes(b"\0".join(noted))


def notify(project: Project, notice: str) -> None:
    """Keep a notice until somebody can show it to the user."""
    if not notice:
        return
    project.paths.notices.parent.mkdir(parents=True, exist_ok=True)
    with project.paths.notices.open("ab") as notices:
        notices.write(os.fsencode(f"{notice}\n"))


def bring_back_displaced(project: Project) -> None:
    if project.paths.displaced.exists():
        _move_into(project.paths.displaced, project.top)


def has_notices(project: Project) -> bool:
    return project.paths.notices.exists() or project.paths.displaced.exists()


def take_notices(project: Project) -> str:
    """What has been set aside since the user was last told."""
    bring_back_displaced(project)
    _keep_displaced(project)
    if not project.paths.notices.exists():
        return ""
    notices = os.fsdecode(project.paths.notices.read_bytes()).strip()
    project.paths.notices.unlink()
    return notices


def _keep_displaced(project: Project) -> None:
    """Set the displaced files aside for good, because their places are still taken."""
    displaced = project.paths.displaced
    if not displaced.exists():
        return
    folder = project.paths.new_aside_folder()
    folder.parent.mkdir(exist_ok=True)
    if found := saved_in(project, displaced):
        notify(project, f"Moved {text.some(found)} out of the way. {_way_back(project, folder)}")
    displaced.rename(folder)


def _move_into(source: Path, target: Path) -> None:
    for waiting in list(source.iterdir()):
        place = target / waiting.name
        if not os.path.lexists(place):
            shutil.move(waiting, place)
        elif not (_is_file_or_link(waiting) or _is_file_or_link(place)):
            _move_into(waiting, place)
    with suppress(OSError):
        source.rmdir()


def _is_file_or_link(path: Path) -> bool:
    return path.is_symlink() or path.is_file()
