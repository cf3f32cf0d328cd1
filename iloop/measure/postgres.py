"""Queries on PostgreSQL, in a transaction that is never committed."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from iloop.measure.statements import Statement
from iloop.system import clock, text
from iloop.system.errors import IloopError, Problem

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


def _connect(url: str) -> psycopg.Connection[Any]:
    # libpq's errors quote parts of a malformed URL, including the password, so check it first.
    address = url.partition("://")[2]
    credentials = address.rpartition("@")[0]
    if ":" in credentials and re.search("[@/]", credentials):
        raise IloopError(Problem.BAD_URL)
    try:
        given = conninfo_to_dict(f"postgresql://{address}")
    except (psycopg.Error, UnicodeError):
        raise IloopError(Problem.BAD_URL) from None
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
        raise IloopError(Problem.NO_CONNECTION, why=cause) from None


class Transaction:
    """`sql.measure` uses this just as it uses its copy of a SQLite database."""

    def __init__(self, url: str, timeout: float) -> None:
        self._connection = _connect(url)
        self._timeout = timeout
        cursor = self._connection.cursor()
        self.execute = cursor.execute
        self.stream = cursor.stream

    def close(self) -> None:
        with closing(self._connection), suppress(psycopg.Error):
            self._connection.rollback()  # If the connection is lost, the server does this.

    def set_up(self, script: list[Statement]) -> None:
        """Run the script, then refuse all further writing."""
        self._limit_time()
        effects = [statement for statement in script if not statement.is_tuning]
        if effects:
            with self.running(effects[0]):
                for (alteration,) in self.execute(_SEQUENCE_ALTERATIONS).fetchall():
                    self.execute(alteration)
        for statement in script:
            with self.running(statement):
                # Binary mode allows only one statement per call, so a COMMIT cannot slip through.
                self.execute(_text_for_transaction(statement), binary=True)
                self._limit_time()  # Scripts from pg_dump switch the limit off.
        self.execute("SET TRANSACTION READ ONLY")

    def reads_tables(self, query: str) -> bool:
        plans = self.execute(f"EXPLAIN (FORMAT JSON) {query}").fetchall()[0][0]
        return _scans_a_table(plans[0]["Plan"])

    def plan(self, query: str) -> list[str]:
        return [line for (line,) in self.execute(f"EXPLAIN {query}")]

    @contextmanager
    def running(self, statement: Statement) -> Iterator[None]:
        """Blame the statement for any error of the database."""
        try:
            yield
        except psycopg.errors.QueryCanceled:
            raise statement.error(Problem.SQL_TIMED_OUT, limit=clock.span(self._timeout)) from None
        except psycopg.errors.ReadOnlySqlTransaction:
            raise statement.error(Problem.QUERY_WRITES) from None
        except psycopg.Error as error:
            why = text.one_line(error.diag.message_primary or str(error))
            raise statement.error(Problem.SQL_FAILED, why=why) from None

    def _limit_time(self) -> None:
        limit = min(math.ceil(self._timeout * 1000), _LONGEST_TIMEOUT_MS)
        self.execute(f"SET LOCAL statement_timeout = {limit}")


def _text_for_transaction(statement: Statement) -> str:
    """The statement in a form that runs inside the transaction. Raises if it would end it."""
    tokens = statement.tokens
    if tokens[0] in ("rollback", "abort") or tokens[:2] == ("prepare", "transaction"):
        raise statement.error(Problem.ENDS_TRANSACTION)
    if statement.is_tuning:
        # CONCURRENTLY cannot run in a transaction, and the index is the same without it.
        return _CONCURRENTLY.sub(r"\1", statement.text)
    return statement.text


def _scans_a_table(node: dict[str, Any]) -> bool:
    is_scan = "Relation Name" in node or node["Node Type"] == "Foreign Scan"
    return is_scan or any(map(_scans_a_table, node.get("Plans", [])))
