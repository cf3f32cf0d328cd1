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
        with psycopg.connect(f"{server}/postgres") as connection:
            connection.execute(f"{ROWS} CREATE SEQUENCE s")
        yield f"{server}/postgres"


@pytest.fixture
def bench(folder, url):
    """Measures, and holds every test to leaving the database as it was."""

    def run(query="SELECT * FROM t", setup="", timeout=60):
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


@pytest.mark.parametrize(
    ("query", "setup", "cause"),
    [
        ("SELECT 1", "ROLLBACK; DELETE FROM t", "end the transaction"),
        ("SELECT 1", "DO $$ BEGIN DELETE FROM t; COMMIT; END $$", "invalid transaction"),
        ("WITH d AS (DELETE FROM t RETURNING *) SELECT * FROM d", "", "writes"),
        ("SELECT nextval('s')", "", "writes"),
        ("SELECT * INTO u FROM t", "", "writes"),
        ("SELECT nope", "", 'q.sql, line 1: column "nope"'),
        (ENDLESS, "SET statement_timeout = 0", "timed out"),
    ],
)
def test_what_cannot_be_measured_is_refused(bench, query, setup, cause):
    with pytest.raises(IloopError, match=cause):
        bench(query, setup, timeout=1)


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


@pytest.mark.parametrize("password", ["hush", "hush@hush", "hush/hush", "hush%zz", "hush hush"])
def test_a_password_is_never_printed(folder, url, password):
    folder.write({"q.sql": "SELECT 1"})
    wrong = url.replace(postgres.PASSWORD, password)
    error = measured(folder, "sql", "--db", wrong, "--query", "q.sql")["error"]
    assert "PostgreSQL" in error
    assert "hush" not in error


def test_a_campaign_on_postgresql(repo, url):
    repo.commit({"q.sql": "SELECT id FROM t, pg_sleep(0.05) ORDER BY id"})
    repo.iloop("optimize", "--mode", "sql", "--db", url, "--query", "q.sql", check=True)
    for query, verdict in (("", "the ORDER BY is gone"), (" ORDER BY id", "KEEP")):
        repo.write({"q.sql": f"SELECT id FROM t{query}"})
        assert verdict in repo.iloop("step").stdout
