"""The files that the arguments of `iloop measure` name, and how big they are."""

from __future__ import annotations

import os
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NoReturn

from iloop.system.errors import IloopError, Problem
from iloop.system.files import MEGABYTE

_GZIP_FRAMING = 16 + zlib.MAX_WBITS


def existing_file(name: str, role: str) -> Path:
    path = Path(name).expanduser()
    if not path.is_file():
        problem = "is not a file" if path.exists() else "does not exist"
        raise IloopError(Problem.NO_SUCH_FILE, role=role, name=name, problem=problem)
    return path


def files_in(names: Iterable[str], skip: Callable[[Path], bool] = lambda _: False) -> list[Path]:
    """The named files and those in the named folders, each once.

    `skip` filters what is found inside a folder, never a path that was named.
    """
    found: dict[Path, Path] = {}
    for name in names:
        path = Path(name).expanduser()
        is_folder = name and path.is_dir()  # Path("") would be the current folder.
        for file in _walk(path, skip) if is_folder else [existing_file(name, "path")]:
            found.setdefault(file.resolve(), file)
    return list(found.values())


def _walk(top: Path, skip: Callable[[Path], bool]) -> Iterator[Path]:
    def fail(error: OSError) -> NoReturn:
        raise error  # Skipping an unreadable folder would look like a gain.

    for folder, subfolders, names in os.walk(top, onerror=fail):
        subfolders[:] = sorted(name for name in subfolders if not skip(Path(folder, name)))
        for name in sorted(names):
            path = Path(folder, name)
            if path.is_file() and not skip(path):
                yield path


def total_size(names: Sequence[str], *, gzip: bool) -> dict[str, int]:
    files = files_in(names)
    if not files:
        raise IloopError(Problem.EMPTY_FOLDER, names=list(names))
    return {"size_bytes": sum(map(_gzipped_size if gzip else _size, files)), "files": len(files)}


def _size(path: Path) -> int:
    with path.open("rb") as file:
        file.read(1)  # A campaign learns from access times which files its metric depends on.
    return path.stat().st_size


def _gzipped_size(path: Path) -> int:
    compressor = zlib.compressobj(zlib.Z_BEST_COMPRESSION, wbits=_GZIP_FRAMING)
    size = 0
    with path.open("rb") as file:
        while chunk := file.read(MEGABYTE):
            size += len(compressor.compress(chunk))
    return size + len(compressor.flush())
