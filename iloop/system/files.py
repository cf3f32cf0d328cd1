"""Reading files as people save them, and writing them whole or not at all."""

from __future__ import annotations

import codecs
import json
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from iloop.system import clock, stored
from iloop.system.errors import IloopError, Problem

T = TypeVar("T")

MEGABYTE = 1_000_000
TEMPORARY = ".iloop-tmp"
_UTF_16 = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
# In seconds: the longest gap within one save, and the longest series of saves.
_LONGEST_SAVE = 1
_LONGEST_SERIES = 10


def read_text(path: Path, limit: int = MEGABYTE) -> str:
    with path.open("rb") as file:
        data = file.read(limit + 1)
    if len(data) > limit:
        raise IloopError(Problem.TOO_LARGE, file=path.name, megabytes=limit // MEGABYTE)
    try:
        return data.decode(_encoding(data)).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise IloopError(
            Problem.BAD_ENCODING, file=path.name, line=line, encoding="UTF-8"
        ) from None


def read_when_saved(path: Path) -> str:
    """Read a file that should exist, and that the user may be saving at this moment.

    Editors move a file away, or empty it, before they write it again, and one save may follow
    another. So it counts as missing or empty only once it has been left that way for a while.
    """
    deadline = clock.now() + _LONGEST_SERIES
    while clock.now() < deadline:
        looked_at = time.time()
        with suppress(FileNotFoundError):
            if content := read_text(path):
                return content
        if looked_at - _changed_at(path) > _LONGEST_SAVE:
            break
        time.sleep(0.01)
    return read_text(path)


def _changed_at(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except FileNotFoundError:  # Removing a file changes its folder.
        return _changed_at(path.parent)


def replace_character(path: Path, content: str, position: int, character: str) -> None:
    """In place, in a file that `read_text` has read as `content`. Both characters are ASCII."""
    with path.open("r+b") as file:
        encoding = _encoding(file.read(2))
        file.seek(-len(content[position:].encode(encoding)), os.SEEK_END)
        file.write(character.encode(encoding))


def _encoding(data: bytes) -> str:
    return _UTF_16.get(data[:2], "utf-8")


def write(path: Path, content: str | bytes, *, durable: bool = True, create: bool = True) -> None:
    """Replace a file atomically. Without `create`, a file that is gone stays gone."""
    if isinstance(content, str):
        content = content.encode("utf-8", "replace")
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{os.urandom(4).hex()}{TEMPORARY}")
    try:
        with blamed_on(path):
            with temporary.open("wb") as file:
                file.write(content)
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            if create or path.exists():
                os.replace(temporary, path)
    finally:
        with suppress(OSError):
            temporary.unlink()


def delete(root: Path, path: str) -> None:
    """Delete a file, and the folders below `root` that this leaves empty."""
    (root / path).unlink(missing_ok=True)
    with suppress(OSError):
        for folder in list(Path(path).parents)[:-1]:
            (root / folder).rmdir()


def delete_folder(folder: Path) -> None:
    for each, _, _ in os.walk(folder):
        os.chmod(each, 0o700)  # Go, for one, makes read-only folders.
    shutil.rmtree(folder)


def size_of_folder(folder: Path) -> int:
    return sum(
        os.lstat(os.path.join(top, name)).st_size
        for top, _, names in os.walk(folder)
        for name in names
    )


def load(cls: type[T], path: Path) -> T:
    """Read a JSON file of iloop's own into a dataclass."""
    try:
        return stored.load(cls, json.loads(path.read_bytes()))
    except ValueError as error:
        raise IloopError(Problem.DAMAGED_FILE, file=path, why=error) from None


def save(path: Path, record: Any, *, durable: bool = True) -> None:
    write(path, json.dumps(stored.dump(record)), durable=durable)


@contextmanager
def blamed_on(path: Path) -> Iterator[None]:
    """Make any OSError name this path, instead of no file or a temporary one."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
