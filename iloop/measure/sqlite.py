"""Queries on a throw-away copy of a SQLite database."""

from __future__ import annotations

import math
import sqlite3
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from iloop.measure.statements import Statement
from iloop.system import clock
from iloop.system.errors import IloopError

_STEPS_BETWEEN_CLOCK_READS = 100_000
_SQLITE_BUSY = 5
_SQLITE_LOCKED = 6
_WRITE_VERSION_OFFSET = 18  # In the header of a database file.
_WAL_WRITE_VERSION = b"\2"
_READ_OPCODES = {"OpenRead", "ReopenIdx", "VOpen"}
_TABLES = """
    SELECT name FROM (SELECT * FROM sqlite_master UNION SELECT * FROM sqlite_temp_master)
    WHERE type = 'table'
"""


@contextmanager
def copy_of(path: Path, timeout: float) -> Iterator[Copy]:
    # A database without a name is a temporary file that is deleted even if the process is killed.
    with closing(sqlite3.connect("", isolation_level=None)) as connection:
        _back_up(path, connection, timeout)
        yield Copy(connection, timeout)


def _back_up(path: Path, target: sqlite3.Connection, timeout: float) -> None:
    deadline = clock.now() + (timeout or math.inf)

    def give_up_if_locked(status: int, *_: int) -> None:
        if status in (_SQLITE_BUSY, _SQLITE_LOCKED) and clock.now() > deadline:
            raise IloopError(f"{path} stayed locked.", "Close the program that is writing to it.")

    try:
        uri = _read_only_uri(path.resolve())
        with closing(sqlite3.connect(uri, uri=True, timeout=0)) as source:
            source.backup(target, progress=give_up_if_locked)
    except sqlite3.Error as error:
        raise IloopError(f"cannot copy {path}: {error}.", "Give a sound SQLite database.") from None


def _read_only_uri(path: Path) -> str:
    with path.open("rb") as file:
        header = file.read(_WRITE_VERSION_OFFSET + 1)
    uses_wal = header[_WRITE_VERSION_OFFSET:] == _WAL_WRITE_VERSION
    uri = f"{path.as_uri()}?mode=ro"
    if uses_wal and not Path(f"{path}-wal").exists():
        # Otherwise even reading an idle WAL database would leave -wal and -shm files beside it.
        uri += "&immutable=1"
    return uri


class Copy:
    def __init__(self, connection: sqlite3.Connection, timeout: float) -> None:
        self._connection = connection
        self._timeout = timeout
        self._deadline = math.inf
        self._names_read: set[str] = set()
        connection.set_authorizer(self._authorize)
        connection.set_progress_handler(self._is_late, _STEPS_BETWEEN_CLOCK_READS)

    def set_up(self, script: list[Statement]) -> None:
        for statement in script:
            self.warm_up(statement)
        self._connection.execute("PRAGMA query_only = ON")

    def reads_tables(self, query: Statement) -> bool:
        # Both checks are needed: the opcodes count json_each() as a table, and the names count
        # a CTE that is named like a table.
        with self._running(query):
            tables = {name.lower() for (name,) in self._connection.execute(_TABLES)}
            self._names_read.clear()
            opcodes = {step[1] for step in self._connection.execute(f"EXPLAIN {query.text}")}
        opens_a_cursor = not opcodes.isdisjoint(_READ_OPCODES)
        names_a_table = not tables.isdisjoint(self._names_read)
        return opens_a_cursor and names_a_table

    def plan(self, query: Statement) -> list[str]:
        with self._running(query):
            steps = self._connection.execute(f"EXPLAIN QUERY PLAN {query.text}").fetchall()
        depths = {0: -1}
        lines = []
        for step, parent, _, detail in steps:
            depths[step] = depths.get(parent, -1) + 1
            lines.append("  " * depths[step] + detail)
        return lines

    def warm_up(self, query: Statement) -> None:
        with self._running(query):
            deque(self._connection.execute(query.text), maxlen=0)  # Reads and discards the rows.

    def fetch(self, query: Statement) -> tuple[list[str], list[Any]]:
        with self._running(query):
            cursor = self._connection.execute(query.text)
            return [column[0] for column in cursor.description], cursor.fetchall()

    def _authorize(self, action: int, name: str | None, *_: str | None) -> int:
        if action == sqlite3.SQLITE_READ and name:
            self._names_read.add(name.lower())
        # VACUUM INTO attaches its target too; a plain VACUUM attaches the nameless database.
        if action == sqlite3.SQLITE_ATTACH and name != "":
            return sqlite3.SQLITE_DENY
        return sqlite3.SQLITE_OK

    def _is_late(self) -> bool:
        return clock.now() > self._deadline

    @contextmanager
    def _running(self, statement: Statement) -> Iterator[None]:
        self._deadline = clock.now() + (self._timeout or math.inf)
        try:
            yield
        except (sqlite3.Error, sqlite3.Warning) as error:
            raise IloopError(f"{statement.where}: {self._explain(str(error))}") from None

    def _explain(self, problem: str) -> str:
        if problem == "interrupted":
            if not self._is_late():
                # It was Ctrl-C: sqlite3 swallows an exception raised in the progress handler.
                raise KeyboardInterrupt
            return f"timed out after {clock.span(self._timeout)}. Fix it, or raise --timeout."
        if problem in ("not authorized", "authorization denied"):
            return "ATTACH and VACUUM INTO could change files, so they are refused. Remove it."
        if "readonly database" in problem:
            return "the query writes. Only a SELECT can be measured."
        return f"{problem}. Fix that statement."
