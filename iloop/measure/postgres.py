"""Queries on PostgreSQL, in a transaction that is never committed."""

from __future__ import annotations

import math
import re
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from iloop.measure.statements import Statement
from iloop.system import clock, text
from iloop.system.errors import IloopError

_LONGEST_TIMEOUT_MS = 2**31 - 1
_CONNECT_TIMEOUT_SECONDS = 10
_MAX_ERROR_LENGTH = 300
# `CREATE UNIQUE INDEX CONCURRENTLY`; the group holds the words before CONCURRENTLY.
_CONCURRENTLY = re.compile(r"\A((?:\w+\s+){2,3}?)concurrently\b", re.IGNORECASE)
# A rollback leaves a sequence advanced, unless the transaction has altered it first.
# This query returns an ALTER statement that changes nothing for each sequence.
_SEQUENCE_ALTERATIONS = """
    SELECT format('ALTER SEQUENCE %s INCREMENT %s', seqrelid::regclass, seqincrement)
    FROM pg_sequence JOIN pg_class ON oid = seqrelid
    WHERE pg_has_role(relowner, 'USAGE') AND has_schema_privilege(relnamespace, 'USAGE')
        AND relpersistence <> 't'
"""


@contextmanager
def rolled_back(url: str, timeout: float) -> Iterator[Transaction]:
    with closing(_connect(url)) as connection:
        try:
            yield Transaction(connection, timeout)
        finally:
            with suppress(psycopg.Error):  # A lost connection is rolled back by the server.
                connection.rollback()


def _connect(url: str) -> psycopg.Connection[Any]:
    # libpq's errors quote parts of a malformed URL, including the password, so check it first.
    address = url.partition("://")[2]
    credentials = address.rpartition("@")[0]
    malformed = IloopError(
        "the PostgreSQL URL is malformed.",
        "Write postgresql://USER:PASSWORD@HOST:PORT/NAME, "
        "with any @ / % or space inside a part as %40 %2F %25 %20.",
    )
    if ":" in credentials and re.search("[@/]", credentials):
        raise malformed
    try:
        given = conninfo_to_dict(f"postgresql://{address}")
    except (psycopg.Error, UnicodeError):
        raise malformed from None
    settings: dict[str, Any] = {
        "connect_timeout": _CONNECT_TIMEOUT_SECONDS,
        "client_encoding": "utf8",
        **given,
    }
    try:
        # With prepared statements, only the first runs would include the planning time.
        return psycopg.connect(prepare_threshold=None, **settings)
    except psycopg.Error as error:
        cause = text.one_line(str(error), _MAX_ERROR_LENGTH)
        raise IloopError(f"cannot connect to PostgreSQL: {cause}.", "Check --db.") from None


class Transaction:
    def __init__(self, connection: psycopg.Connection[Any], timeout: float) -> None:
        self._cursor = connection.cursor()
        self._timeout = timeout

    def set_up(self, script: list[Statement]) -> None:
        self._limit_time()
        effects = [statement for statement in script if not statement.is_tuning]
        if effects:
            with self._running(effects[0]):
                for (alteration,) in self._cursor.execute(_SEQUENCE_ALTERATIONS).fetchall():
                    self._cursor.execute(alteration)
        for statement in script:
            with self._running(statement):
                # Binary mode allows only one statement per call, so a COMMIT cannot slip through.
                self._cursor.execute(_text_for_transaction(statement), binary=True)
                self._limit_time()  # Scripts from pg_dump switch the limit off.
        self._cursor.execute("SET TRANSACTION READ ONLY")

    def reads_tables(self, query: Statement) -> bool:
        with self._running(query):
            rows = self._cursor.execute(f"EXPLAIN (FORMAT JSON) {query.text}").fetchall()
        plans = rows[0][0]
        return _scans_a_table(plans[0]["Plan"])

    def plan(self, query: Statement) -> list[str]:
        with self._running(query):
            return [line for (line,) in self._cursor.execute(f"EXPLAIN {query.text}")]

    def warm_up(self, query: Statement) -> None:
        with self._running(query):
            deque(self._cursor.stream(query.text), maxlen=0)  # Reads and discards the rows.

    def fetch(self, query: Statement) -> tuple[list[str], list[Any]]:
        with self._running(query):
            rows = self._cursor.execute(query.text).fetchall()
        return [column.name for column in self._cursor.description or []], rows

    def _limit_time(self) -> None:
        limit = min(math.ceil(self._timeout * 1000), _LONGEST_TIMEOUT_MS)
        self._cursor.execute(f"SET LOCAL statement_timeout = {limit}")

    @contextmanager
    def _running(self, statement: Statement) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            raise IloopError(f"{statement.where}: {self._explain(error)}") from None

    def _explain(self, error: psycopg.Error) -> str:
        if isinstance(error, psycopg.errors.QueryCanceled):
            return f"timed out after {clock.span(self._timeout)}. Fix it, or raise --timeout."
        if isinstance(error, psycopg.errors.ReadOnlySqlTransaction):
            return "the query writes. Only a SELECT can be measured."
        return f"{text.one_line(error.diag.message_primary or str(error))}. Fix that statement."


def _text_for_transaction(statement: Statement) -> str:
    """The statement in a form that runs inside the transaction. Raises if it would end it."""
    tokens = statement.tokens
    if tokens[0] in ("rollback", "abort") or tokens[:2] == ("prepare", "transaction"):
        raise IloopError(
            f"{statement.where}: this would end the transaction that protects the database.",
            "Remove it.",
        )
    if statement.is_tuning:
        # CONCURRENTLY cannot run in a transaction, and the index is the same without it.
        return _CONCURRENTLY.sub(r"\1", statement.text)
    return statement.text


def _scans_a_table(node: dict[str, Any]) -> bool:
    is_scan = "Relation Name" in node or node["Node Type"] == "Foreign Scan"
    return is_scan or any(map(_scans_a_table, node.get("Plans", [])))
