"""Timing a query and hashing its result, on a throw-away copy of SQLite or on PostgreSQL."""

from __future__ import annotations

import hashlib
import math
import re
import sqlite3
import statistics
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from iloop.measure import paths, statements
from iloop.measure.statements import Statement
from iloop.system import clock, dependencies, files
from iloop.system.errors import IloopError, Problem

if TYPE_CHECKING:
    from iloop.measure.postgres import Transaction

_LONGEST_SCRIPT = 20 * files.MEGABYTE


def measure(
    db: str, query_file: str, setup_file: str | None, repeat: int, timeout: float
) -> dict[str, Any]:
    postgres = db.lower().startswith(("postgresql://", "postgres://"))
    query = _only_query(_read(query_file, "query file", postgres), query_file)
    script = [] if setup_file is None else _read(setup_file, "setup file", postgres)
    setup = [statement for statement in script if not statement.is_wrapper]
    times = []
    with closing(_open(db, timeout, postgres)) as database:
        database.set_up(setup)
        with database.running(query):
            # The warm-up keeps no rows, so that an endless query fills no memory.
            deque(database.stream(query.text), maxlen=0)
            reads_tables = database.reads_tables(query.text)
            plan = database.plan(query.text)
            for _ in range(repeat):
                rows: list[Any] = []  # Free the previous rows before the timer starts.
                started = time.perf_counter()
                cursor = database.execute(query.text)
                rows = cursor.fetchall()
                times.append((time.perf_counter() - started) * 1000)
        columns = [column[0] for column in cursor.description or []]
    row_texts = [repr(row) for row in rows]
    effects = [repr(statement.tokens) for statement in setup if not statement.is_tuning]
    return {
        "median_ms": round(statistics.median(times), 4),
        "min_ms": round(min(times), 4),
        "rows": len(rows),
        "hash": _digest(sorted(row_texts)),
        "columns": columns,
        "ordered": query.is_ordered,
        "ordered_hash": _digest(row_texts),
        "setup_effects": _digest(effects) if effects else "",
        "reads_tables": reads_tables,
        "plan": plan,
    }


def _read(name: str, role: str, postgres: bool) -> list[Statement]:
    script = files.read_text(paths.existing_file(name, role), _LONGEST_SCRIPT)
    if "\0" in script:
        raise IloopError(Problem.NOT_TEXT, role=role, name=name)
    return statements.split(script, name, postgres=postgres)


def _only_query(found: list[Statement], name: str) -> Statement:
    if not found:
        raise IloopError(Problem.NO_QUERY, file=name)
    if len(found) > 1:
        raise found[1].error(Problem.SECOND_STATEMENT)
    if not found[0].is_query:
        raise found[0].error(Problem.NOT_A_QUERY)
    return found[0]


def _open(db: str, timeout: float, postgres: bool) -> _SqliteCopy | Transaction:
    """A database whose changes are thrown away when it is closed."""
    if postgres:
        dependencies.require("postgres")
        from iloop.measure.postgres import Transaction

        return Transaction(db, timeout)
    # `mysql://…` or `host=… password=…`. The message leaves it out, as it may hold a password.
    if re.search(r"://|password\s*=", db):
        raise IloopError(Problem.UNKNOWN_DATABASE)
    return _SqliteCopy(paths.existing_file(db, "database"), timeout)


def _digest(lines: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()


# ---- SQLite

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


class _SqliteCopy:
    def __init__(self, path: Path, timeout: float) -> None:
        # A database without a name is a temporary file, which is deleted even after a kill.
        self._connection = sqlite3.connect("", isolation_level=None)
        self._timeout = timeout or math.inf
        self._deadline = clock.now() + self._timeout
        self._names_read: set[str] = set()
        self._copy(path)
        self._connection.set_authorizer(self._authorize)
        self._connection.set_progress_handler(self._is_late, _STEPS_BETWEEN_CLOCK_READS)

    def close(self) -> None:
        self._connection.close()

    def execute(self, sql: str) -> sqlite3.Cursor:
        self._deadline = clock.now() + self._timeout
        return self._connection.execute(sql)

    stream = execute  # SQLite makes each row only when it is read.

    def set_up(self, script: list[Statement]) -> None:
        """Run the script, then refuse all further writing."""
        for statement in script:
            with self.running(statement):
                deque(self.stream(statement.text), maxlen=0)
        self.execute("PRAGMA query_only = ON")

    def reads_tables(self, query: str) -> bool:
        # Both checks are needed: the opcodes count json_each() as a table, and the names count
        # a CTE that is named like a table.
        tables = {name.lower() for (name,) in self.execute(_TABLES)}
        self._names_read.clear()
        opcodes = {step[1] for step in self.execute(f"EXPLAIN {query}")}
        return bool(opcodes & _READ_OPCODES and tables & self._names_read)

    def plan(self, query: str) -> list[str]:
        depths = {0: -1}
        lines = []
        for step, parent, _, detail in self.execute(f"EXPLAIN QUERY PLAN {query}"):
            depths[step] = depths.get(parent, -1) + 1
            lines.append("  " * depths[step] + detail)
        return lines

    @contextmanager
    def running(self, statement: Statement) -> Iterator[None]:
        """Blame the statement for any error of the database."""
        try:
            yield
        except (sqlite3.Error, sqlite3.Warning) as error:
            raise self._explain(statement, str(error)) from None

    def _explain(self, statement: Statement, why: str) -> IloopError:
        if why == "interrupted":
            if not self._is_late():
                # It was Ctrl-C: sqlite3 swallows an exception raised in the progress handler.
                raise KeyboardInterrupt
            return statement.error(Problem.SQL_TIMED_OUT, limit=clock.span(self._timeout))
        if why in ("not authorized", "authorization denied"):
            return statement.error(Problem.ATTACHES)
        if "readonly database" in why:
            return statement.error(Problem.QUERY_WRITES)
        return statement.error(Problem.SQL_FAILED, why=why)

    def _copy(self, path: Path) -> None:
        def give_up_if_locked(status: int, *_: int) -> None:
            if status in (_SQLITE_BUSY, _SQLITE_LOCKED) and self._is_late():
                raise IloopError(Problem.DATABASE_LOCKED, file=path)

        try:
            uri = _read_only_uri(path.resolve())
            with closing(sqlite3.connect(uri, uri=True, timeout=0)) as source:
                source.backup(self._connection, progress=give_up_if_locked)
        except sqlite3.Error as error:
            raise IloopError(Problem.BAD_DATABASE, file=path, why=error) from None

    def _authorize(self, action: int, name: str | None, *_: str | None) -> int:
        if action == sqlite3.SQLITE_READ and name:
            self._names_read.add(name.lower())
        # VACUUM INTO attaches its target too; a plain VACUUM attaches the nameless database.
        if action == sqlite3.SQLITE_ATTACH and name != "":
            return sqlite3.SQLITE_DENY
        return sqlite3.SQLITE_OK

    def _is_late(self) -> bool:
        return clock.now() > self._deadline


def _read_only_uri(path: Path) -> str:
    with path.open("rb") as file:
        header = file.read(_WRITE_VERSION_OFFSET + 1)
    uses_wal = header[_WRITE_VERSION_OFFSET:] == _WAL_WRITE_VERSION
    uri = f"{path.as_uri()}?mode=ro"
    if uses_wal and not Path(f"{path}-wal").exists():
        # Otherwise even reading an idle WAL database would leave -wal and -shm files beside it.
        uri += "&immutable=1"
    return uri
