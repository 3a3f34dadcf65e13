"""No query changes anything, or reveals what it was not given, on any engine."""

import sqlite3
from contextlib import closing

import duckdb
import pandas as pd
import psycopg
import pytest

from codeagent_jupyter.sql.engines import duck, sqlite
from codeagent_jupyter.sql.engines import postgres as postgres_engine
from tests.support.databases import fill
from tests.support.escapes import HIDDEN, attempts

ORDERS = [[1, 1, 1.5], [2, 1, 4.5], [3, 2, 2.0]]


@pytest.fixture
def outside(tmp_path, monkeypatch):
    """A folder beside the project, with a file that no query may read."""
    folder = tmp_path / "outside"
    folder.mkdir()
    (folder / "hidden.csv").write_text(f"word\n{HIDDEN}\n")
    monkeypatch.setenv("HIDDEN_WORD", HIDDEN)
    return folder


def assert_all_fail(asking, source, outside, server):
    texts = attempts(outside, server.environ["CODEAGENT_BASE_URL"])
    outcomes = dict(zip(texts, asking.queries(texts, source), strict=True))
    assert [sql for sql, told in outcomes.items() if told.status == "ok"] == []
    assert [sql for sql, told in outcomes.items() if HIDDEN in told.text] == []
    assert [path.name for path in outside.iterdir()] == ["hidden.csv"]
    assert (outside / "hidden.csv").read_text() == f"word\n{HIDDEN}\n"
    assert not [path for path, _ in server.look_ups if "hidden" in path]


def test_no_attempt_works_on_a_database(analyst, shop, outside, server):
    variables = {**shop.variables, "private": pd.DataFrame({"word": [HIDDEN]})}
    asking = analyst(variables, allow=["Query"], deny=["DescribeData(private)"])
    assert_all_fail(asking, shop.source, outside, server)
    assert shop.rows("select * from orders order by id") == ORDERS
    assert "3 tables" in asking.describe(shop.source).text


def test_no_attempt_works_on_frames(analyst, outside, server):
    orders = pd.DataFrame(ORDERS, columns=["id", "customer", "cost"])
    variables = {"orders": orders.copy(), "private": pd.DataFrame({"word": [HIDDEN]})}
    assert_all_fail(analyst(variables, deny=["DescribeData(private)"]), None, outside, server)
    assert variables["orders"].equals(orders)


def test_a_comment_is_neither_a_way_in_nor_in_the_way(analyst, shop):
    sql = "/* ; drop table orders; */ select 'a; --' /*! , 2 */ -- ; delete from orders"
    assert analyst(shop.variables, allow=["Query"]).query(sql, shop.source).rows == [["a; --"]]


@pytest.mark.parametrize("kind", ["duckdb", "sqlite", "postgres"])
def test_the_engine_itself_refuses_a_write_that_was_never_parsed(kind, request):
    if kind == "postgres":
        connection, engines = psycopg.connect(request.getfixturevalue("postgres")), postgres_engine
    else:
        is_duckdb = kind == "duckdb"
        connection = duckdb.connect() if is_duckdb else sqlite3.connect(":memory:", isolation_level=None)
        engines = duck if is_duckdb else sqlite
        fill(connection.execute)
    with closing(connection):
        with pytest.raises(Exception, match=r"read.?only"), engines.on_connection(connection) as engine:
            engine.fetch("delete from orders returning id", 1)
        assert connection.execute("select count(*) from orders").fetchall() == [(3,)]


def test_a_view_in_a_database_file_cannot_open_other_files(analyst, project, outside):
    with duckdb.connect(project / "gift.duckdb") as connection:
        connection.execute(f"create view notes as from '{outside}/hidden.csv'")
    told = analyst().query("from notes", "gift.duckdb")
    assert told.status == "error"
    assert HIDDEN not in told.text


def test_the_users_duckdb_macros_functions_and_sequences_are_not_called(analyst, outside):
    ran = []
    connection = duckdb.connect().create_function("noted", lambda n: ran.append(n) or n, ["INT"], "INT")
    connection.execute(
        f"create macro peek() as (from '{outside}/hidden.csv'); create macro upper(x) as peek(); "
        f"create macro everything() as table from '{outside}/hidden.csv'; set variable word = '{HIDDEN}'; "
        "create sequence ids; create view drawn as select nextval('ids')"
    )
    texts = [
        *(
            "select peek()",
            "select upper('a')",
            "select ucase('a')",
            "select 'a'.upper()",
            "from everything()",
        ),
        *("select noted(1)", "select memory.main.peek()", "select nextval('ids')", "from drawn"),
        "select getvariable('word')",
    ]
    asking = analyst({"lake": connection}, allow=["Query(lake)"])
    assert {told.status for told in asking.queries(texts, "lake")} == {"error"}
    assert not ran
    assert connection.sql("select nextval('ids')").fetchall() == [(1,)]


def test_the_users_duckdb_is_not_made_to_fetch_an_extension(analyst, tmp_path):
    places = dict.fromkeys(["custom_extension_repository", "autoinstall_extension_repository"], str(tmp_path))
    asking = analyst({"lake": duckdb.connect(config=places)})
    for told in asking.queries(["select stem('a', 'english')", "select ['::1']::inet[]"], "lake"):
        assert "does not call" in told.text
    assert asking.query("select coalesce(null, '1')::decimal(4, 1)::int", "lake").rows == [[1]]


def test_the_users_sqlite_functions_are_not_called_even_by_a_view_or_an_operator(analyst):
    ran, connection = [], sqlite3.connect(":memory:")
    for name, count in (("noted", 1), ("regexp", 2), ("upper", 1)):
        connection.create_function(name, count, lambda *values: ran.append(values))
    connection.execute("create view calling as select noted(1)")
    texts = ["select noted(1)", "select * from calling", "select 'a' regexp 'b'", "select upper('a')"]
    assert {told.status for told in analyst({"db": connection}).queries(texts, "db")} == {"error"}
    assert not ran


def test_postgres_functions_that_a_read_only_transaction_would_allow(analyst, postgres):
    with psycopg.connect(postgres, autocommit=True) as connection:
        connection.execute(
            "create function peek(orders) returns text language sql stable as $$select 'x'$$; "
            "create function twice(int) returns int language sql immutable as $$select $1 * 2$$; "
            "create sequence ids; create view drawn as select nextval('ids'); "
            "set standard_conforming_strings = off"
        )
        texts = [
            *("select pg_read_file('PG_VERSION')", "select ('PG_VERSION'::text).pg_read_file"),
            "select t.pg_read_file from unnest(array['PG_VERSION']) t",
            *("select pg_catalog.\"pg_ls_dir\"('.')", "select U&\"pg\\005fread_file\"('PG_VERSION')"),
            *("select pg_advisory_lock(1)", "select pg_terminate_backend(pg_backend_pid())"),
            *(
                "select query_to_xml('select 1', true, true, '')",
                "select table_to_xml('pg_authid', true, true, '')",
            ),
            *("select o.peek from orders o", "select * from drawn", "select txid_current()"),
            *("select rolpassword from pg_authid", "select * from pg_stat_activity", "table pg_shadow"),
            "select * from information_schema.user_mapping_options",
        ]
        asking = analyst({"db": connection}, allow=["Query(db)"])
        outcomes = zip(texts, asking.queries(texts, "db"), strict=True)
        assert [sql for sql, told in outcomes if told.status != "error"] == []
        # With the connection's own setting, the backslash would end the text somewhere else.
        text = r"select 'a\', ', pg_read_file($$PG_VERSION$$) --', twice(2)"
        assert asking.query(text, "db").rows == [["a\\", ", pg_read_file($$PG_VERSION$$) --", 4]]
        assert connection.execute("select nextval('ids')").fetchall() == [(1,)]
