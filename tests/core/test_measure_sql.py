import re
import shutil
import sqlite3
import sys
from contextlib import closing

import pytest

from iloop.measure import sql
from iloop.system.errors import IloopError
from tests.core.test_measure import measured
from tests.harness.environment import CHECKOUT

ROWS = "CREATE TABLE t (id int, name text); INSERT INTO t VALUES (1, 'a'), (2, NULL);"
HASH = "cd0c3326558833e635880771763710e4758b02414673e4c468bbf4b266aa5353"
ENDLESS = "WITH RECURSIVE c(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM c) SELECT x FROM c"
DB = "my #1 100%?.db"


@pytest.fixture
def connection(folder, monkeypatch):
    monkeypatch.chdir(folder.root)
    with closing(sqlite3.connect(DB, isolation_level=None)) as opened:
        opened.executescript(ROWS)
        yield opened


@pytest.fixture
def bench(folder, connection):
    def run(query="SELECT * FROM t", setup="", timeout=60):
        folder.write({"q.sql": query, "s.sql": setup})
        return sql.measure(DB, "q.sql", "s.sql", 1, timeout)

    return run


def others(folder):
    return {path.name: path.read_bytes() for path in folder.root.iterdir() if path.suffix != ".sql"}


def test_the_hash_is_blind_to_order_and_names_and_the_other_fields_are_not(bench):
    up, down = bench("SELECT * FROM t ORDER BY id"), bench("SELECT id n, name FROM t ORDER BY -id")
    assert list(up)[:4] == ["median_ms", "min_ms", "rows", "hash"]
    assert up["hash"] == down["hash"] == up["ordered_hash"] == HASH != down["ordered_hash"]
    assert (up["columns"], down["columns"]) == (["id", "name"], ["n", "name"])


@pytest.mark.parametrize(
    ("query", "ordered"),
    [
        ("SELECT * FROM t order /* ) */\n bY id", True),
        ("SELECT id FROM t UNION SELECT '(' ORDER BY 1", True),
        ("SELECT * FROM t -- ORDER BY id", False),
        ("SELECT * FROM t /* ORDER BY id", False),
        ("SELECT 'it''s ORDER BY', 1 [order by], 2 \"order by\", 3 `order by` FROM t", False),
        ("WITH c AS (SELECT * FROM t ORDER BY id) SELECT * FROM (SELECT 1 ORDER BY 1), c", False),
        ("SELECT rank() OVER (ORDER BY id), rank() OVER w FROM t WINDOW w AS (ORDER BY id)", False),
    ],
)
def test_only_the_outermost_order_by_counts(bench, query, ordered):
    assert bench(query)["ordered"] is ordered


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_query_reads_the_same_however_it_was_saved(bench, encoding):
    clean = bench("SELECT 'a;\nb' x, count(*) FROM t")
    query = "-- it's; é\r\n;SELECT\u00a0'a;\r\nb' x, count(*)\r\nFROM t;;\r\n/* end */"
    saved = bench(query.encode(encoding))
    assert (saved["hash"], saved["columns"]) == (clean["hash"], clean["columns"])


def test_indexes_statistics_comments_and_spacing_are_no_effects(bench):
    tuning = "BEGIN; create /**/ UNIQUE index i ON t(id); DROP INDEX i; COMMIT; ANALYZE; -- x"
    assert bench(setup=tuning)["setup_effects"] == ""
    view = bench(setup="CREATE VIEW v AS SELECT 'a',1")["setup_effects"]
    assert bench(setup=f"create view v\n as select 'a' , 1; {tuning}")["setup_effects"] == view
    assert bench(setup="CREATE VIEW v AS SELECT 'A',1")["setup_effects"] != view


@pytest.mark.parametrize(
    "setup",
    [
        "CREATE INDEX i ON t(id); CREATE TABLE answer AS SELECT * FROM t",
        "CREATE TEMP TABLE t AS SELECT * FROM t",
        "/* CREATE INDEX */ UPDATE t SET id = 3; COMMIT",
        "CREATE TRIGGER g AFTER INSERT ON t BEGIN DELETE FROM t; END; INSERT INTO t VALUES (1, 1)",
        "VACUUM",
    ],
)
def test_any_other_setup_is_an_effect_on_the_copy_alone(bench, folder, setup):
    before = others(folder)
    assert len(bench(setup=setup)["setup_effects"]) == 64
    assert others(folder) == before


@pytest.mark.parametrize(
    ("query", "reads"),
    [
        ("SELECT count(*) FROM T", True),
        ("SELECT * FROM v", True),
        ("VALUES (1, 'a'), (2, NULL)", False),
        ("WITH t AS (VALUES (1), (2)) SELECT count(*) FROM t", False),
        ("SELECT value FROM json_each('[1, 2]')", False),
        ("SELECT 1 FROM sqlite_master", False),
    ],
)
def test_hard_coded_rows_read_no_table(bench, query, reads):
    assert bench(query, "CREATE VIEW v AS SELECT * FROM t")["reads_tables"] is reads


@pytest.fixture
def refusal(bench, folder):
    """Why a measurement is refused, which must leave every file as it was."""

    def run(*scripts, **options):
        before = others(folder)
        with pytest.raises(IloopError) as raised:
            bench(*scripts, **options)
        assert others(folder) == before
        return str(raised.value)

    return run


# A query, its setup, and the file and line that are to blame.
UNMEASURABLE = {
    "attaching the original": (
        "SELECT 1",
        f"\nATTACH '{DB}' AS real; DELETE FROM real.t",
        r"s\.sql\D+2",
    ),
    "attaching a new file": ("SELECT 1", "ATTACH 'new' || '.db' AS new", r"s\.sql\D+1"),
    "vacuuming into a file": ("SELECT 1", "VACUUM INTO 'new.db'", r"s\.sql\D+1"),
    "a delete": ("DELETE FROM t", "", r"q\.sql\D+1"),
    "a delete after WITH": ("WITH c AS (SELECT 1) DELETE FROM t", "", r"q\.sql\D+1"),
    "two statements": ("SELECT 1;\nDELETE FROM t", "", r"q\.sql\D+2"),
    "only a comment": ("-- nothing", "", r"q\.sql"),
}


def test_what_cannot_be_measured_is_refused_and_changes_nothing(refusal, screen):
    said = {}
    for case, (query, setup, place) in UNMEASURABLE.items():
        said[case] = refusal(query, setup)
        assert re.search(place, said[case])
    assert said == screen


def test_an_error_of_sqlites_is_passed_on_with_its_place(refusal):
    assert re.search(r"q\.sql\D+3.*no such column", refusal("/*\n*/\nSELECT nope FROM t"))


@pytest.mark.parametrize(
    ("file", "scripts"),
    [("q.sql", [ENDLESS]), ("s.sql", ["SELECT 1", ENDLESS])],
    ids=["query", "setup"],
)
def test_an_endless_statement_is_stopped_and_changes_nothing(refusal, file, scripts, screen):
    said = refusal(*scripts, timeout=0.01)
    assert file in said and "--timeout" in said
    assert said == screen


def test_rows_in_the_wal_are_seen_and_an_idle_database_gains_no_files(bench, folder, connection):
    connection.executescript("PRAGMA journal_mode = WAL; INSERT INTO t VALUES (3, 'c')")
    assert bench()["rows"] == 3
    connection.close()
    assert bench()["rows"] == 3
    assert list(others(folder)) == [DB]


def test_a_locked_database_is_not_awaited_for_ever(bench, connection, screen):
    connection.execute("BEGIN EXCLUSIVE")
    with pytest.raises(IloopError) as raised:
        bench(timeout=0.1)
    assert str(raised.value) == screen


def test_a_bad_flag_is_named_and_creates_nothing(folder, connection, screen):
    def error(*flag):
        said = measured(folder, "sql", "--db", DB, "--query", "q.sql", *flag)["error"]
        assert sorted(path.name for path in folder.root.iterdir()) == [DB, "q.sql"]
        return said

    folder.write({"q.sql": "SELECT 1"})
    # These are in the words of SQLite and of click.
    assert "not a database" in error("--db", "q.sql")
    assert "--repeat" in error("--repeat", "0")
    assert "--timeout" in error("--timeout", "soon")
    said = {flag: error(flag, "gone") for flag in ("--db", "--query", "--setup")}
    assert all("gone" in each for each in said.values())
    said["URL"] = error("--db", "mysql://me:secret@127.0.0.1/x")
    assert "postgresql://" in said["URL"] and "secret" not in said["URL"]
    assert said == screen


def test_the_sql_example_answers_the_same_with_an_index(folder):
    shutil.copytree(CHECKOUT / "examples/sql", folder.root, dirs_exist_ok=True)
    folder.run(sys.executable, "seed.py", check=True)
    command = ["sql", "--db", "shop.db", "--query", "query.sql", "--setup", "indexes.sql"]
    slow = measured(folder, *command)
    folder.write({"indexes.sql": "CREATE INDEX by_customer ON orders (customer_id, cents);"})
    fast = measured(folder, *command)
    assert (slow["rows"], slow["ordered"], slow["reads_tables"]) == (10, True, True)
    assert (fast["ordered_hash"], fast["setup_effects"]) == (slow["ordered_hash"], "")
