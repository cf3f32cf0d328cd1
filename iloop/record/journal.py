"""Append-only JSON Lines: the history that every view is built from."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import ClassVar, TypeVar

from iloop.system import clock, files, stored
from iloop.system.errors import IloopError, Problem

FORMAT = 1
_BLOCK = 1 << 16


class Row:
    """The base of the dataclasses that journals hold."""

    TYPE: ClassVar[str]
    """The stored name of this kind of row."""
    at = ""
    """When the row was written."""


R = TypeVar("R", bound=Row)


class Journal:
    """Readers name the kinds of row that they want, and all other kinds are passed over."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def append(self, *rows: Row) -> None:
        """Add the rows in one write and one flush to disk."""
        now = clock.stamp()
        lines = []
        for row in rows:
            row.at = row.at or now
            fields = {"format": FORMAT, "type": row.TYPE, "at": row.at, **stored.dump(row)}
            lines.append(json.dumps(fields, separators=(",", ":")) + "\n")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with files.blamed_on(self.path), self.path.open("ab+") as file:
            if file.tell():
                file.seek(-1, os.SEEK_END)
                if file.read(1) != b"\n":  # A torn line must not swallow the next.
                    lines.insert(0, "\n")
            file.write("".join(lines).encode())
            file.flush()
            os.fsync(file.fileno())

    @property
    def size(self) -> int:
        if not self.path.exists():
            return 0
        return self.path.stat().st_size

    def has_line_end(self, offset: int) -> bool:
        """False if the file was cut short of an offset that was once its size."""
        with self.path.open("rb") as file:
            file.seek(offset - 1)
            return file.read(1) == b"\n"

    def oldest_first(self, *kinds: type[R], offset: int = 0) -> Iterator[R]:
        return self._rows(self._lines(offset), kinds)

    def newest_first(self, *kinds: type[R], mentioning: str = "") -> Iterator[R]:
        """Reads no further back than the caller does.

        `mentioning` only saves time in a long journal: it is an ASCII word that the wanted rows
        hold as a key or a value, and lines without it are not parsed.
        """
        word = mentioning.encode()
        return self._rows((line for line in self._lines_backwards() if word in line), kinds)

    def last(self, *kinds: type[R]) -> R | None:
        return next(self.newest_first(*kinds), None)

    def torn_lines(self) -> list[int]:
        numbered = enumerate(self._lines(), 1)
        return [number for number, line in numbered if line.strip() and not self._parse(line)]

    def _rows(self, lines: Iterable[bytes], kinds: Iterable[type[R]]) -> Iterator[R]:
        by_name = {kind.TYPE: kind for kind in kinds}
        for line in lines:
            fields = self._parse(line)
            if fields and fields["type"] in by_name:
                yield self._load(by_name[fields["type"]], fields)

    def _load(self, kind: type[R], fields: stored.Json) -> R:
        try:
            row = stored.load(kind, fields)
        except stored.Malformed as error:
            raise IloopError(
                Problem.DAMAGED_ROW,
                file=self.path,
                type=kind.TYPE,
                time=fields.get("at"),
                why=error,
            ) from None
        row.at = fields.get("at", "")
        return row

    def _lines(self, offset: int = 0) -> Iterator[bytes]:
        if self.size:
            with self.path.open("rb") as file:
                file.seek(offset)
                yield from file

    def _lines_backwards(self) -> Iterator[bytes]:
        if not self.size:
            return
        with self.path.open("rb") as file:
            position = file.seek(0, os.SEEK_END)
            partial_line = b""
            while position:
                size = min(position, _BLOCK)
                position = file.seek(position - size)
                partial_line, *lines = (file.read(size) + partial_line).split(b"\n")
                yield from reversed(lines)
            yield partial_line

    def _parse(self, line: bytes) -> stored.Json | None:
        try:
            fields = json.loads(line)
        except ValueError:
            return None  # Torn by a crash, so what it recorded never took effect.
        if not isinstance(fields, dict) or not isinstance(fields.get("type"), str):
            return None
        if not isinstance(fields.get("format"), int):
            return None
        if fields["format"] > FORMAT:
            raise IloopError(Problem.NEWER_FORMAT, file=self.path)
        return fields
