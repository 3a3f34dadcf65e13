"""Query with a source: the answer, and the state in which the user's connection is left."""

import asyncio
import os
import signal
import sqlite3
import threading
import time

import duckdb
import pandas as pd
import psycopg
import pytest
import sqlalchemy
from psycopg.rows import dict_row

from codeagent_jupyter.core.events import ToolPreview
from codeagent_jupyter.sql import engine, stopping
from codeagent_jupyter.sql.engines import duck
from codeagent_jupyter.sql.querying import plan
from codeagent_jupyter.sql.results import MAX_ROWS
from tests.support.databases import fill

COUNT = "select count(*) from orders"
NUMBERS = "with recursive n(i) as (select 1 union all select i + 1 from n where i < {})"
ENDLESS = f"{NUMBERS.format(2 * 10**9)} select count(*) from n"


def test_answers_are_those_of_the_bare_engine(analyst, shop):
    texts = [
        "select name, sum(cost) from orders join customers on customers.id = customer group by 1 order by 1",
        "select 7 / 2, 7 % 2, '100%', ':name', 'it''s', null, cast('1.5' as real)",
        "select id, rank() over (order by cost desc), lag(cost) over (order by id) from orders order by id",
        "select id from LARGE union select id from customers order by 1 desc limit 2 offset 1",
        'select "name" as "Who" from Customers where name like \'A%\' or id not in (select 2)',
        "with large as (select cost * 2 as cost from orders) select max(large.cost) from large",
        "select substr(name, 1, 1), coalesce(nullif(id, 1), 0), abs(-id) from customers order by 1",
        "select count(*) filter (where cost > 1.5), avg(case when id = 1 then cost end) from orders",
        f"{NUMBERS.format(4)} select sum(i) from n",
        "values (1, 'a')",
    ]
    outcomes = analyst(shop.variables, allow=["Query(shop)"]).queries(texts, shop.source)
    for sql, told in zip(texts, outcomes, strict=True):
        assert told.rows == shop.rows(sql), sql


def test_errors_limits_and_the_schema_views(analyst, shop):
    schema = (
        "name from sqlite_master" if shop.title == "SQLite" else "table_name from information_schema.tables"
    )
    table, column, text, long, listed = analyst(shop.variables, allow=["Query(shop)"]).queries(
        [
            "select * from order_s",
            'select avg("costs") from orders',
            'select * from customers where name = "Ada"',
            f"{NUMBERS.format(2 * 10**9 if shop.title != 'DuckDB' else 1000)} select * from n",
            f"select {schema} where {schema.split()[0]} like 'ord%'",
        ],
        shop.source,
    )
    assert "nearest is orders" in table.text
    assert "nearest column is cost" in column.text
    assert "single quotes" in text.text
    assert len(long.rows) == MAX_ROWS
    assert "orders" in listed.text


def test_a_huge_result_is_refused(analyst, monkeypatch):
    monkeypatch.setattr(engine, "MAX_RESULT_CHARACTERS", 1_000)
    assert "limit of 1,000 characters" in analyst().query("select repeat('x', 600) from range(2)").text


def test_a_query_past_the_memory_limit_is_refused(analyst, project, monkeypatch):
    monkeypatch.setattr(duck, "MEMORY_LIMIT", "20MB")
    duckdb.connect(project / "lake.duckdb").close()
    assert "memory limit" in analyst().query("select list(range) from range(50000000)", "lake.duckdb").text


def test_the_time_limit_cancels_the_query_in_the_engine(analyst, shop, monkeypatch):
    asking = analyst(shop.variables, allow=["Query(shop)"])
    with monkeypatch.context() as patch:
        patch.setattr(stopping, "SECONDS", 0.3)
        assert "limit of 0.3 seconds" in asking.query(ENDLESS, shop.source).text
    assert_idle(shop)
    assert asking.query(COUNT, shop.source).rows == [[3]]


def test_stop_cancels_the_query_in_the_engine(analyst, shop, monkeypatch):
    run = engine.Engine.run

    def run_and_interrupt(self, tree, limit):
        threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
        return run(self, tree, limit)

    asking = analyst(shop.variables, allow=["Query(shop)"])
    with monkeypatch.context() as patch:
        patch.setattr(engine.Engine, "run", run_and_interrupt)
        assert asking.query(ENDLESS, shop.source).status == "interrupted"
    assert_idle(shop)
    assert asking.query(COUNT, shop.source).rows == [[3]]
    if isinstance(connection := shop.variables.get("shop"), sqlite3.Connection | duckdb.DuckDBPyConnection):
        connection.execute("delete from orders")


def assert_idle(shop):
    deadline = time.monotonic() + 10
    while any(thread.name == "codeagent-query" for thread in threading.enumerate()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    if shop.title == "PostgreSQL":
        assert (
            shop.rows("select query from pg_stat_activity where state <> 'idle' and query ~* '^with'") == []
        )


def test_a_sqlite_transaction_cursor_and_settings_stay_as_they_were(analyst):
    connection = sqlite3.connect(":memory:")
    fill(connection.execute)
    connection.row_factory = lambda cursor, row: {"row": row}
    connection.text_factory = bytes
    reading = connection.execute("select name from customers")
    reading.fetchone()
    counted, failed = analyst({"db": connection}).queries([COUNT, "select nothing_ from orders"], "db")
    assert (counted.rows, failed.status) == ([[3]], "error")
    assert connection.in_transaction
    assert reading.fetchall() == [{"row": (b"Bo",)}]
    connection.execute("delete from customers")
    connection.rollback()
    assert connection.execute(COUNT).fetchall() == [{"row": (0,)}]


@pytest.mark.parametrize("pool", [sqlalchemy.StaticPool, sqlalchemy.SingletonThreadPool])
def test_a_pool_with_one_connection_keeps_the_users_uncommitted_rows(analyst, pool):
    database = sqlalchemy.create_engine("sqlite://", poolclass=pool)
    with database.connect() as connection:
        fill(connection.exec_driver_sql)
        asking = analyst({"database": database, "connection": connection})
        assert asking.query(COUNT, "database").rows == asking.query(COUNT, "connection").rows == [[3]]
        assert connection.exec_driver_sql(COUNT).scalar() == 3
        connection.rollback()
        assert connection.exec_driver_sql(COUNT).scalar() == 0


def test_duckdb_temporary_tables_and_the_search_path_are_the_users(analyst):
    connection = duckdb.connect()
    fill(connection.execute)
    connection.execute("create schema old; create table old.orders as select 1 id; use old")
    connection.execute("create temp table picked as select 5 id")
    texts = [COUNT, "select count(main.orders.id) from main.orders", "from picked"]
    assert [told.rows for told in analyst({"db": connection}).queries(texts, "db")] == [[[1]], [[3]], [[5]]]


def test_a_duckdb_transaction_or_unfetched_result_survives_even_an_error(analyst):
    connection = duckdb.connect()
    fill(connection.execute)
    asking = analyst({"db": connection})
    connection.execute("begin; insert into orders values (4, 1, 1)")
    counted, failed = asking.queries([COUNT, "select name::int from customers"], "db")
    assert (counted.rows, failed.status) == ([[3]], "error")
    assert "uncommitted" in counted.text
    connection.execute("commit")
    connection.execute("from range(10000)").fetchone()
    assert asking.query(COUNT, "db").rows == [[4]]
    assert len(connection.fetchall()) == 9_999


def test_the_duckdb_module_stands_for_its_default_connection(analyst):
    duckdb.sql("create temp table loose as select 7")
    assert analyst({"duckdb": duckdb}).query("from loose", "duckdb").rows == [[7]]
    duckdb.sql("drop table loose")


@pytest.mark.parametrize("still_open", [False, True])
def test_a_wal_database_and_its_folder_are_left_as_they_were(analyst, project, still_open):
    connection = sqlite3.connect(project / "shop.sqlite", isolation_level=None)
    connection.execute("pragma journal_mode = wal")
    fill(connection.execute)
    if not still_open:
        connection.close()

    def files():
        return {path.name: "shm" in path.name or path.stat().st_mtime_ns for path in project.glob("shop*")}

    before = files()
    assert analyst().query(COUNT, "shop.sqlite").rows == [[3]]
    assert files() == before


def test_a_duckdb_file_that_the_session_has_open_is_not_opened_again(analyst, project):
    with duckdb.connect(project / "lake.duckdb"):
        assert "connection's variable" in analyst().query("select 1", "lake.duckdb").text


@pytest.mark.parametrize("state", ["idle", "autocommit", "open"])
def test_a_postgres_connection_keeps_its_transaction_and_settings(analyst, postgres, state):
    settings = "select name, setting from pg_settings where name ~ '^(transaction|statement|standard)_'"
    with psycopg.connect(postgres, autocommit=state == "autocommit", row_factory=dict_row) as connection:
        before = connection.execute(settings).fetchall()
        connection.commit()
        if state == "open":
            connection.execute("insert into orders values (4, 1, 1)")
        status = connection.info.transaction_status
        asking = analyst({"db": connection}, allow=["Query(db)"])
        counted, failed = asking.queries([COUNT, "select 1 / (id - 1) from orders"], "db")
        assert (counted.rows, failed.status) == ([[3 + (state == "open")]], "error")
        assert connection.info.transaction_status == status
        assert connection.execute(settings).fetchall() == before
        connection.execute("insert into orders values (5, 1, 1)")
        connection.rollback()
        assert connection.execute(COUNT).fetchone()["count"] == 3 + (state == "autocommit")


def test_queries_in_one_open_engine_share_a_snapshot(postgres):
    with psycopg.connect(postgres) as connection, psycopg.connect(postgres, autocommit=True) as other:

        def count_twice(query):
            first = query.run(1).rows
            other.execute("delete from orders")
            return first, query.engine.run(query.tree.where("cost > 1.5"), 1).rows

        assert asyncio.run(plan(COUNT, "db", {"db": connection}).checked(count_twice)) == ([(3,)], [(2,)])


def test_the_one_database_in_play_is_filled_in_as_the_source_and_judged(analyst, shop):
    variables = {**shop.variables, "duckdb": duckdb, "customer": pd.DataFrame({"id": [1]})}
    asking = analyst(variables, allow=["Query(shop)"])
    asking.describe(shop.source)
    assert asking.query(COUNT).rows == [[3]]
    assert asking.host.of(ToolPreview)[0].arguments["source"] == shop.source
    near_a_frame = asking.query("select * from customers").text
    assert "nearest is customer." in near_a_frame and f"source={shop.source!r}" in near_a_frame
    asking.agent.command(f"deny Query({shop.source})")
    assert asking.query(COUNT).status == "denied"


def test_a_closed_connection_or_a_file_that_is_no_database_says_so(analyst, project):
    (project / "notes.db").write_text("Not a database, though long enough to be taken for one. " * 5)
    closed = {"lite": sqlite3.connect(":memory:"), "lake": duckdb.connect()}
    for connection in closed.values():
        connection.close()
    sources = [*closed, "notes.db", "gone.db"]
    lite, lake, notes, gone = analyst(closed).calls(("Query", {"sql": COUNT, "source": s}) for s in sources)
    assert "closed" in lite.text and "closed" in lake.text
    assert "not a database" in notes.text
    assert "no file" in gone.text
    assert not (project / "gone.db").exists()
