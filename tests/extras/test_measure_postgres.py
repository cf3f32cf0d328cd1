import json
import re

import psycopg
import pytest

from iloop.measure import sql
from iloop.system.errors import IloopError
from tests.core.test_measure import measured
from tests.core.test_measure_sql import ENDLESS, HASH, ROWS
from tests.harness import postgres

STATE = """
    SELECT (SELECT array_agg(t::text) FROM t), (SELECT (last_value, is_called)::text FROM s),
        (SELECT count(*) FROM pg_class)
"""


@pytest.fixture(scope="module")
def url():
    with postgres.cluster() as server:
        url = f"{server}/postgres?connect_timeout=300"
        with psycopg.connect(url) as connection:
            connection.execute(f"{ROWS} CREATE SEQUENCE s")
        yield url


@pytest.fixture
def folder(folder):
    folder.use_extras()
    return folder


@pytest.fixture
def bench(folder, url):
    """Measures, and holds every test to leaving the database as it was."""

    def run(query="SELECT * FROM t", setup="", timeout=600):
        folder.write({"q.sql": query, "s.sql": setup})
        return sql.measure(url, str(folder.root / "q.sql"), str(folder.root / "s.sql"), 2, timeout)

    with psycopg.connect(url, autocommit=True) as connection:
        before = connection.execute(STATE).fetchall()
        yield run
        assert connection.execute(STATE).fetchall() == before


def test_the_command_gives_the_same_hash_as_on_sqlite(folder, url):
    folder.write({"q.sql": "SELECT * FROM t WHERE 'a%' LIKE 'a%' ORDER BY id;"})
    figures = measured(folder, "sql", "--db", url, "--query", "q.sql")
    assert (figures["hash"], figures["columns"]) == (HASH, ["id", "name"])
    assert figures["ordered"] is figures["reads_tables"] is True
    assert any("Seq Scan on t" in line for line in figures["plan"])


def test_indexes_and_statistics_are_no_effects(bench):
    setup = """BEGIN; CREATE UNIQUE INDEX CONCURRENTLY i ON t (id); COMMIT;
        CREATE STATISTICS x ON id, name FROM t; ALTER TABLE t ALTER id SET STATISTICS 500; ANALYZE
    """
    figures = bench("SELECT * FROM pg_indexes WHERE indexname = 'i'", setup)
    assert (figures["rows"], figures["setup_effects"]) == (1, "")


@pytest.mark.parametrize(
    "setup",
    [
        "COMMIT; INSERT INTO t VALUES (nextval('s')); END",
        "DO $x$ BEGIN PERFORM setval('s', 9); INSERT INTO t VALUES (3); END $x$",
        "INSERT INTO t VALUES (3, E'\\'; COMMIT') /* a /* b */ ; ROLLBACK */",
        "CREATE PROCEDURE p() BEGIN ATOMIC INSERT INTO t VALUES (3); END; CALL p()",
    ],
)
def test_a_setup_that_writes_is_seen_and_undone(bench, setup):
    figures = bench(setup=setup)
    assert (figures["rows"], len(figures["setup_effects"])) == (3, 64)


def refusal(bench, *arguments, **options):
    with pytest.raises(IloopError) as raised:
        bench(*arguments, **options)
    return str(raised.value)


def test_a_setup_that_would_end_the_transaction_is_refused(bench, screen):
    assert refusal(bench, setup="ROLLBACK; DELETE FROM t") == screen
    committing = "DO $$ BEGIN DELETE FROM t; COMMIT; END $$"
    assert "invalid transaction termination" in refusal(bench, setup=committing)  # The server's.


def test_a_query_that_writes_is_refused(bench, screen):
    queries = [
        "WITH d AS (DELETE FROM t RETURNING *) SELECT * FROM d",
        "SELECT nextval('s')",
        "SELECT * INTO u FROM t",
    ]
    (message,) = {refusal(bench, query) for query in queries}
    assert message == screen


def test_the_servers_error_is_passed_on_with_its_place(bench, screen):
    message = refusal(bench, "SELECT nope")
    assert "q.sql" in message and '"nope"' in message
    assert message.replace('column "nope" does not exist', "<cause>") == screen


def test_a_setup_cannot_lift_the_time_limit(bench, screen):
    message = refusal(bench, ENDLESS, "SET statement_timeout = 0", timeout=1)
    assert "--timeout" in message
    # On a machine that stalls, the time may run out in the setup already.
    assert re.sub(r"\b[qs]\.sql", "<file>", message) == screen


@pytest.mark.parametrize(
    ("query", "ordered", "reads"),
    [
        ("(SELECT * FROM t ORDER BY id) LIMIT 1", True, True),
        ("(SELECT * FROM t ORDER BY id) UNION (TABLE t)", False, True),
        ("SELECT (ARRAY[1])[(SELECT min(id) FROM t)], $$ ORDER BY $$", False, True),
        ("SELECT * FROM generate_series(1, 2) ORDER BY 1", True, False),
    ],
)
def test_order_and_table_use_follow_the_dialect(bench, query, ordered, reads):
    figures = bench(query)
    assert (figures["ordered"], figures["reads_tables"]) == (ordered, reads)


def test_a_password_is_never_printed(folder, url, screen):
    folder.write({"q.sql": "SELECT 1"})

    def error_with(password):
        wrong = url.replace(postgres.PASSWORD, password)
        error = measured(folder, "sql", "--db", wrong, "--query", "q.sql")["error"]
        assert "hush" not in error
        return error

    assert re.sub(r'connection failed: .*"tester"', "<cause>", error_with("hush")) == screen
    (malformed,) = set(map(error_with, ["hush@hush", "hush/hush", "hush%zz", "hush hush"]))
    assert malformed == screen


def test_a_campaign_on_postgresql_holds_a_query_to_its_answer(repo, url):
    """It goes by the number of rows, since the query's time is the real machine's."""
    repo.commit({"q.sql": "SELECT id FROM t WHERE id > 0 ORDER BY id"})
    flags = ["--db", url, "--query", "q.sql", "--metric-name", "rows", "--pairing", "in-place"]
    repo.iloop("optimize", "--mode", "sql", *flags, check=True)
    for query, cause in [("SELECT id FROM t", "gate"), ("SELECT id FROM t ORDER BY id", "same")]:
        repo.write({"q.sql": query})
        verdict = json.loads(repo.iloop("step", "--json").stdout)
        assert (verdict["cause"], verdict["value"]) == (cause, 2)
