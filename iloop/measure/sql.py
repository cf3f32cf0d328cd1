"""Timing a query and hashing its result."""

from __future__ import annotations

import hashlib
import re
import statistics
import time
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any, Protocol

from iloop.measure import paths, sqlite, statements
from iloop.measure.statements import Statement
from iloop.system import dependencies, files
from iloop.system.errors import IloopError

_LONGEST_SCRIPT = 20 * files.MEGABYTE


class Database(Protocol):
    """A database whose changes are thrown away."""

    def set_up(self, script: list[Statement]) -> None:
        """Run the script, then refuse all further writing."""

    def reads_tables(self, query: Statement) -> bool: ...

    def plan(self, query: Statement) -> list[str]:
        """The lines of the query plan."""

    def warm_up(self, query: Statement) -> None:
        """Run the query without keeping its rows, so that an endless one fills no memory."""

    def fetch(self, query: Statement) -> tuple[list[str], list[Any]]:
        """The column names and the rows."""


def measure(
    db: str, query_file: str, setup_file: str | None, repeat: int, timeout: float
) -> dict[str, Any]:
    postgres = db.lower().startswith(("postgresql://", "postgres://"))
    query = _only_query(_read(query_file, "query file", postgres), query_file)
    setup = _read_setup(setup_file, postgres)
    times = []
    with _open(db, timeout, postgres) as database:
        database.set_up(setup)
        database.warm_up(query)
        reads_tables = database.reads_tables(query)
        plan = database.plan(query)
        for _ in range(repeat):
            rows: list[Any] = []  # Free the previous rows before the timer starts.
            started = time.perf_counter()
            columns, rows = database.fetch(query)
            times.append((time.perf_counter() - started) * 1000)
    row_texts = [repr(row) for row in rows]
    return {
        "median_ms": round(statistics.median(times), 4),
        "min_ms": round(min(times), 4),
        "rows": len(rows),
        "hash": _digest(sorted(row_texts)),
        "columns": columns,
        "ordered": query.is_ordered,
        "ordered_hash": _digest(row_texts),
        "setup_effects": _digest_effects(setup),
        "reads_tables": reads_tables,
        "plan": plan,
    }


def _read(name: str, role: str, postgres: bool) -> list[Statement]:
    script = files.read_text(paths.existing_file(name, role), _LONGEST_SCRIPT)
    if "\0" in script:
        raise IloopError(f"the {role} {name} is not text.", "Save it as UTF-8.")
    return statements.split(script, name, postgres=postgres)


def _read_setup(name: str | None, postgres: bool) -> list[Statement]:
    if name is None:
        return []
    script = _read(name, "setup file", postgres)
    return [statement for statement in script if not statement.is_wrapper]


def _only_query(found: list[Statement], name: str) -> Statement:
    if not found:
        raise IloopError(f"{name} holds no query.", "Write one SELECT in it.")
    if len(found) > 1:
        raise IloopError(
            f"{found[1].where}: a second statement.", "Keep one query here, the rest in --setup."
        )
    if not found[0].is_query:
        raise IloopError(f"{found[0].where}: not a query. Only a SELECT can be measured.")
    return found[0]


def _open(db: str, timeout: float, postgres: bool) -> AbstractContextManager[Database]:
    if postgres:
        dependencies.require("postgres")
        from iloop.measure.postgres import rolled_back

        return rolled_back(db, timeout)
    # `mysql://…` or `host=… password=…`. The message leaves it out, as it may hold a password.
    if re.search(r"://|password\s*=", db):
        raise IloopError("--db takes a SQLite file or a postgresql:// URL.", "Give one of those.")
    return sqlite.copy_of(paths.existing_file(db, "database"), timeout)


def _digest_effects(setup: list[Statement]) -> str:
    """A hash of the setup statements that do more than tune, or "" if there are none."""
    effects = [repr(statement.tokens) for statement in setup if not statement.is_tuning]
    if not effects:
        return ""
    return _digest(effects)


def _digest(lines: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()
