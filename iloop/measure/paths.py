"""Finding the files that the arguments of `iloop measure` name."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NoReturn

from iloop.system.errors import IloopError


def existing_file(name: str, role: str) -> Path:
    path = Path(name).expanduser()
    if path.is_file():
        return path
    if path.exists():
        raise IloopError(f"the {role} {name} is not a file.", "Check the path.")
    raise IloopError(f"the {role} {name} does not exist.", "Check the path.")


def files_in(names: Iterable[str], skip: Callable[[Path], bool] = lambda _: False) -> list[Path]:
    """The named files and those in the named folders, each once.

    `skip` filters what is found inside a folder, never a path that was named.
    """
    found: dict[Path, Path] = {}
    for name in names:
        for file in _expand(name, skip):
            found.setdefault(file.resolve(), file)
    return list(found.values())


def _expand(name: str, skip: Callable[[Path], bool]) -> Iterable[Path]:
    path = Path(name).expanduser()
    if name and path.is_dir():  # Path("") would be the current folder.
        return _walk(path, skip)
    return [existing_file(name, "path")]


def _walk(top: Path, skip: Callable[[Path], bool]) -> Iterator[Path]:
    def fail(error: OSError) -> NoReturn:
        raise error  # Skipping an unreadable folder would look like a gain.

    for folder, subfolders, names in os.walk(top, onerror=fail):
        subfolders[:] = sorted(name for name in subfolders if not skip(Path(folder, name)))
        for name in sorted(names):
            path = Path(folder, name)
            if path.is_file() and not skip(path):
                yield path
