"""Comparing the tables of SQLite and DuckDB misses no write, and leaves the user's connections alone."""

import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing

import duckdb
import pyarrow as pa
import pytest
import sqlalchemy

from tests.support.told import table_in

SCALED = "patients.assign(age=patients.age / patients.age.max())"


@pytest.fixture
def connect(bench):
    with ExitStack() as stack:

        def as_variable(connection, name="con"):
            bench.variables[name] = stack.enter_context(closing(connection))
            return connection

        yield as_variable


def is_given(bench, table, source="con"):
    told = bench.call("Query", sql=f"SELECT avg(age) FROM {table}", source=source)
    assert table_in(told) or "cannot show that code computed age" in told, told
    return bool(table_in(told))


def test_a_table_does_not_pass_for_its_namesake_nor_a_view_for_what_its_file_held(bench, connect, project):
    con, patients = connect(duckdb.connect(project / "clinic.duckdb")), bench.variables["patients"]
    patients.to_csv("export.csv", index=False)
    con.from_df(patients).create("people")
    con.execute("CREATE VIEW filed AS FROM 'export.csv'")
    con.register("arrow", pa.Table.from_pandas(patients))
    bench.command("protect patients con")
    bench.run("len(patients)")
    assert is_given(bench, "filed")
    bench.run(f"{SCALED}.to_csv('export.csv', index=False)")
    assert not is_given(bench, "filed")
    bench.run(f"con.execute('CREATE SCHEMA work'); con.from_df({SCALED}).create('work.people')")
    assert [is_given(bench, each) for each in ("work.people", "people", "arrow")] == [False, True, True]


def test_a_table_with_no_rowid_is_compared_too(bench, connect, project):
    con = connect(sqlite3.connect(project / "clinic.db"))
    con.execute("CREATE TABLE people (patient_id INTEGER PRIMARY KEY, age REAL) WITHOUT ROWID")
    bench.variables["patients"][["patient_id", "age"]].to_sql("people", con, if_exists="append", index=False)
    bench.command("protect con")
    bench.run("con.execute('CREATE TABLE log (line)')")
    assert is_given(bench, "people")
    bench.run("con.execute('UPDATE people SET age = age / (SELECT max(age) FROM people)')")
    assert not is_given(bench, "people")


def test_reading_a_database_with_a_log_is_no_write(bench, connect, project):
    def load(frame):
        with closing(sqlite3.connect(project / "clinic.db")) as other:
            other.execute("PRAGMA journal_mode = wal")
            frame.to_sql("people", other, if_exists="append", index=False)

    load(bench.variables["patients"][:250])
    bench.command("protect clinic.db")
    connect(sqlite3.connect(project / "clinic.db"))
    bench.run("con.execute('SELECT count(*) FROM people').fetchall()")
    load(bench.variables["patients"][250:])
    assert is_given(bench, "people", "clinic.db")


def test_no_stream_is_used_up_no_file_made_and_no_lock_dropped(shielded, connect, project):
    con = connect(duckdb.connect())
    con.register("stream", pa.table({"n": [1, 2, 3]}).to_reader())
    con.execute("ATTACH 'other.duckdb'; CREATE TABLE other.t AS SELECT 1")
    shielded.variables["engine"] = sqlalchemy.create_engine("sqlite:///later.db")
    shielded.run("path = 'other.duckdb'; len(patients)")
    assert con.sql("SELECT sum(n) FROM stream").fetchall() == [(6,)]
    assert not (project / "later.db").exists()
    second = [sys.executable, "-c", "import duckdb; duckdb.connect('other.duckdb')"]
    assert subprocess.run(second, capture_output=True).returncode != 0


def test_a_locked_database_is_not_waited_for_and_the_users_timeout_stays(shielded, connect, project):
    con = connect(sqlite3.connect(project / "other.db", timeout=3600))
    connect(sqlite3.connect(project / "other.db"), "writer").execute("BEGIN EXCLUSIVE")
    assert "without error" in shielded.run("len(patients)")
    assert con.execute("PRAGMA busy_timeout").fetchall() == [(3_600_000,)]


@pytest.mark.parametrize("table", ["cohort", "people"])
def test_a_schema_that_code_names_after_a_value_is_not_told(bench, connect, table):
    connect(duckdb.connect()).from_df(bench.variables["patients"]).create("people")
    bench.command("protect patients con")
    made = f"CREATE SCHEMA aged_{{top}}; CREATE TABLE aged_{{top}}.{table} AS FROM people"
    assert "without error" in bench.run(f"top = patients.age.max()\ncon.execute(f'{made}')")
    told = bench.call("DescribeData", name="con")
    assert "people" in told
    assert "aged_" not in told


def test_nor_is_a_catalog(bench, connect):
    connect(duckdb.connect()).from_df(bench.variables["patients"]).create("people")
    bench.command("protect patients con")
    made = "ATTACH ':memory:' AS aged_{top}; CREATE TABLE aged_{top}.cohort AS FROM people"
    assert "without error" in bench.run(f'top = patients.age.max()\ncon.execute(f"{made}")')
    assert "aged_" not in bench.call("DescribeData", name="con")
